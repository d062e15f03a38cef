"""Frames, rotations and grids."""
