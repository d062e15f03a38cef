"""Simulated 5G fixes, radio signals and gait."""
