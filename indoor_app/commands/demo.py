"""`demo`: the whole pipeline on a simulated site."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument(
        "--workdir", type=Path, metavar="DIR", help="where to write (default: a new folder)"
    )
    parser.add_argument("--seed", type=int, default=0, help="draws the site (default 0)")


def run(args: argparse.Namespace) -> None:
    """Runs the demo."""
    from indoor_app.demo import pipeline

    pipeline.run(args.workdir, args.seed)
