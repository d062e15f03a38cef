"""`hytra evaluate`: a track against its truth, or a locator on a labelled survey."""

import argparse
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from indoor_app.commands.output import print_notes
from indoor_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("estimate", type=Path, help="a track file, or with --model a survey")
    parser.add_argument(
        "truth", type=Path, nargs="?", help="a track file, a recording or a folder of recordings"
    )
    parser.add_argument("--model", type=Path, metavar="DIR", help="the locator to score")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a list")
    parser.add_argument(
        "--window", type=float, default=60.0, metavar="S", help="the span of RTE (default 60)"
    )
    parser.add_argument(
        "--align",
        choices=("none", "start", "rigid", "similarity"),
        default="none",
        help="move each estimate onto its truth first (default none)",
    )
    parser.add_argument("--plan", metavar="GEOJSON", help="add the share in the right polygon")
    parser.add_argument("--cdf", action="store_true", help="add the error at each percentile")
    parser.add_argument("--each", action="store_true", help="add each trajectory's own scores")


def run(args: argparse.Namespace) -> None:
    """Prints the scores."""
    if (args.truth is None) == (args.model is None):
        raise InputError("Give either ESTIMATE TRUTH, or SURVEY --model=DIR.")
    from indoor_app.operations.evaluate import evaluate, evaluate_locator

    if args.model is None:
        scores, notes = evaluate(
            args.estimate,
            args.truth,
            window_s=args.window,
            align=args.align,
            plan=args.plan,
            cdf=args.cdf,
            per_trajectory=args.each,
        )
    elif args.plan or args.cdf or args.each or args.align != "none":
        raise InputError("--align, --plan, --cdf and --each are for tracks, not for --model.")
    else:
        scores, notes = evaluate_locator(args.estimate, args.model)
    print_notes(notes)
    print(json.dumps(scores, indent=1) if args.json else "\n".join(_lines(scores)))


def _lines(scores: Mapping[str, Any], indent: str = "") -> Iterator[str]:
    for name, value in scores.items():
        if isinstance(value, Mapping):
            yield f"{indent}{name}"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{name:<17} {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_text, value))
    if isinstance(value, float):
        return f"{value:.3f}"
    return "-" if value is None else str(value)
