"""The demo: a simulated site, and the whole pipeline run on it."""
