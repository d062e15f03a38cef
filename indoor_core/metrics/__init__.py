"""Pairing an estimate with its truth, and scoring it."""
