"""`hytra truth`: a ground-truth track from a recording and its waypoints."""

import argparse

from indoor_app.commands.flags import add_output
from indoor_core.errors import InputError
from indoor_core.files import refuse_existing


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags."""
    parser.add_argument("recording", metavar="RECORDING", help="one walk with IMU readings")
    parser.add_argument(
        "--waypoints",
        metavar="FILE",
        help="[time,] x, y [, floor] in the order walked (default: the recording's own)",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--model", metavar="DIR", help="an odometry run (default: shipped weights)")
    source.add_argument("--steps", action="store_true", help="count steps, as the L5IN+ paper does")
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the track from the first waypoint to the last."""
    import fusion
    import indoor_core
    import odometry_jax
    from indoor_core.io.recordings import side_table

    refuse_existing(args.out, args.overwrite)
    beside = side_table(args.recording, "waypoints")
    table = args.waypoints or (beside if beside.is_file() else None)
    recording = indoor_core.read_recording(args.recording, labels=table is None)
    waypoints = recording.waypoints if table is None else indoor_core.read_waypoints(table)
    if waypoints is None:
        raise InputError(f"{args.recording} has no waypoints. Pass --waypoints, or add {beside}.")
    reckon = (
        odometry_jax.count_steps if args.steps else odometry_jax.Odometer.load(args.model).track
    )
    odometry = reckon(recording)
    try:
        truth = fusion.bend_through_waypoints(odometry, waypoints, check_frame=True)
    except InputError as error:
        raise InputError(f"{table or args.recording}: {error}") from None
    indoor_core.write_tracks(truth, args.out)
