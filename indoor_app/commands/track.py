"""`track`: follows recordings through a building with WiFi, IMU and floor plan."""

import argparse
from pathlib import Path

from indoor_app.commands.output import (
    add_track_output,
    check_outputs,
    print_notes,
    write_track_output,
)
from indoor_core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument(
        "recordings", nargs="+", type=Path, metavar="RECORDING", help="walks, or folders of them"
    )
    parser.add_argument(
        "--model", required=True, metavar="DIR", help="the workdir of a run of configs/venue.py"
    )
    parser.add_argument(
        "--online", action="store_true", help="use only the past; by default tracks are smoothed"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="FILE", help="also draw the tracks on the plan, as PNG or SVG"
    )
    add_track_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes `time, x, y, sigma, floor, trajectory` at 2 Hz."""
    check_outputs(args, plot=args.plot)
    if args.plot and args.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{args.plot} must end in .png, .svg or .pdf.")
    from indoor_core.training.devices import one_thread_a_program

    if args.online:
        one_thread_a_program()
    from indoor_app.operations.track import track

    (tracks, layout), notes = track(args.recordings, args.model, online=args.online)
    print_notes(notes)
    write_track_output(tracks, args)
    if args.plot:
        from indoor_app.reports.plan_figures import save_figure, tracks_figure

        save_figure(tracks_figure(layout, tracks), args.plot)
