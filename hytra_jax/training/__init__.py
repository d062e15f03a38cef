"""Fitting, fine-tuning and scoring a locator."""
