"""Sweeps, one a file. Run: python main.py sweep --config=configs/sweeps/FILE.py."""
