"""`hytra truth`: a ground-truth track from a recording and its waypoints."""

import argparse

from indoor_app.commands.output import add_output, check_outputs, print_notes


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
    check_outputs(args)
    from indoor_app.operations.truth import truth
    from indoor_core.io.tracks import write_tracks

    track, notes = truth(
        args.recording, args.waypoints, model_dir=args.model, count_steps=args.steps
    )
    print_notes(notes)
    write_tracks(track, args.out)
