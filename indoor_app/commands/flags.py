"""Flags that several commands share."""

import argparse


def add_output(parser: argparse.ArgumentParser) -> None:
    """Adds --out and --overwrite; check them with `refuse_existing` before any long work."""
    parser.add_argument("--out", metavar="FILE", help="write here instead of standard output")
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")
