"""`hytra route`: the shortest walk between two points or rooms."""

import argparse

from indoor_app.commands.output import add_output, check_outputs, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the flags."""
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument(
        "--plans",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="a folder of floor plans, or a file for each floor",
    )
    source.add_argument("--model", metavar="DIR", help="a trained venue")
    place = "x,y,floor, longitude,latitude,floor, a room's name, or name@floor"
    parser.add_argument("--from", dest="start", required=True, metavar="PLACE", help=place)
    parser.add_argument("--to", dest="end", required=True, metavar="PLACE", help="the same")
    parser.add_argument("--step_free", action="store_true", help="keep off stairs and escalators")
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the route's corners as a track, and the directions to standard error."""
    check_outputs(args)
    from indoor_app.operations.route import route
    from indoor_core.io.tracks import write_tracks

    (corners, directions), notes = route(
        args.start, args.end, plan_paths=args.plans, model_dir=args.model, step_free=args.step_free
    )
    print_notes([*notes, directions])
    write_tracks(corners, args.out)
