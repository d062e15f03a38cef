"""Scans, surveys and their labels: reading, splitting and augmenting them."""
