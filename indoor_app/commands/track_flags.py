"""The output of commands that write tracks."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING

from indoor_app.commands.flags import add_output

if TYPE_CHECKING:
    from indoor_core.track import Track


def add_track_output(parser: argparse.ArgumentParser) -> None:
    """Adds --out, --overwrite, --format and --crs."""
    add_output(parser)
    parser.add_argument(
        "--format",
        choices=("csv", "tum", "l5in", "geojson"),
        help="by default the suffix of --out, else csv; l5in is the L5IN+ web app's",
    )
    parser.add_argument("--crs", help="the projection of x and y, such as EPSG:32632, for GeoJSON")


def write_track_output(tracks: Sequence["Track"], args: argparse.Namespace) -> None:
    """Writes the tracks where and how those flags say."""
    from indoor_core.io.tracks import write_tracks

    write_tracks(tracks, args.out, file_format=args.format, crs=args.crs)
