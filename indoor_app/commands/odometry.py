"""`odometry`: turns an IMU recording into a track that starts at (0, 0)."""

import argparse

from indoor_app.commands.track_flags import add_track_output, write_track_output
from indoor_core.files import refuse_existing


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
    import indoor_core
    import odometry_jax

    refuse_existing(args.out, args.overwrite)
    recording = indoor_core.read_recording(args.recording, labels=False)
    odometer = odometry_jax.Odometer.load(args.model)
    if args.attitude:
        odometer = odometer.with_attitude(args.attitude)
    write_track_output([odometer.track(recording)], args)
