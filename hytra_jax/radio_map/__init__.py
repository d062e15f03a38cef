"""A physical model of every radio's signal, which reaches beyond the survey."""
