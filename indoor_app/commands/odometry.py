"""`odometry`: turns an IMU recording into a track that starts at (0, 0)."""

import argparse

from indoor_app.commands.output import (
    add_track_output,
    check_outputs,
    print_notes,
    write_track_output,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Declares the flags."""
    parser.add_argument("recording", metavar="RECORDING", help="one walk's file, zip or folder")
    parser.add_argument(
        "--model", metavar="DIR", help="the workdir of a run (default: the shipped weights)"
    )
    parser.add_argument(
        "--attitude",
        metavar="SOURCE",
        help="auto (the phone's own, else madgwick), madgwick or madgwick_compass "
        "(default: as the model was trained)",
    )
    add_track_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes `time, x, y` and each step's covariance."""
    check_outputs(args)
    from indoor_app.operations.odometry import odometry

    track, notes = odometry(args.recording, model_dir=args.model, attitude=args.attitude)
    print_notes(notes)
    write_track_output([track], args)
