"""What commands share: results go to --out or standard output, and notes to standard error."""

import argparse
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from indoor_core.files import PathLike, refuse_existing, refuse_same_file

if TYPE_CHECKING:
    from indoor_core.track import Track


def add_output(parser: argparse.ArgumentParser) -> None:
    """Adds --out and --overwrite; check them with `check_outputs` before any work."""
    parser.add_argument("--out", metavar="FILE", help="write here instead of standard output")
    parser.add_argument("--overwrite", action="store_true", help="replace --out if it exists")


def add_track_output(parser: argparse.ArgumentParser) -> None:
    """Adds --out, --overwrite, --format and --crs."""
    add_output(parser)
    parser.add_argument(
        "--format",
        choices=("csv", "tum", "l5in", "geojson"),
        help="by default the suffix of --out, else csv; l5in is the L5IN+ web app's",
    )
    parser.add_argument("--crs", help="the projection of x and y, such as EPSG:32632, for GeoJSON")


def check_outputs(args: argparse.Namespace, **others: PathLike | None) -> None:
    """Refuses outputs that are one file, or that exist. `others` are those beside --out."""
    named = {f"--{flag}": path for flag, path in others.items()}
    if args.out is None:  # The shell may have sent it to one of the others.
        refuse_same_file({"Standard output": "/dev/stdout", **named})
    else:
        refuse_same_file({"--out": args.out, **named})
    for path in (args.out, *others.values()):
        refuse_existing(path, args.overwrite)


def write_track_output(tracks: Sequence["Track"], args: argparse.Namespace) -> None:
    """Writes the tracks where and how those flags say."""
    from indoor_core.io.tracks import write_tracks

    write_tracks(tracks, args.out, file_format=args.format, crs=args.crs)


def print_notes(notes: Sequence[str]) -> None:
    """Prints an operation's notes to standard error."""
    for text in notes:
        print(text, file=sys.stderr)
