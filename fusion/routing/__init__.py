"""Shortest walks through a building."""
