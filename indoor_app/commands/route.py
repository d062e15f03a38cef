"""`hytra route`: the shortest walk between two points or rooms."""

import argparse
import logging

from indoor_app.commands.flags import add_output
from indoor_core.files import refuse_existing

_log = logging.getLogger(__name__)
_WALKING_MPS, _LIFT_S = 1.3, 30.0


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
    place = "x,y,floor or a room's name or name@floor"
    parser.add_argument("--from", dest="start", required=True, metavar="PLACE", help=place)
    parser.add_argument("--to", dest="end", required=True, metavar="PLACE", help="the same")
    parser.add_argument("--step_free", action="store_true", help="keep off stairs and escalators")
    add_output(parser)


def run(args: argparse.Namespace) -> None:
    """Writes the route's corners as a track, and the directions to standard error."""
    import numpy as np

    import indoor_core
    from fusion.routing.router import Router
    from indoor_app.building import building_of_model, building_of_plans

    refuse_existing(args.out, args.overwrite)
    building = building_of_plans(args.plans) if args.plans else building_of_model(args.model)
    route = Router(building.storeys).route(args.start, args.end, args.step_free)
    _log.info("%s. %.1f m in all.", ". ".join(route.directions()), route.length_m)
    by = np.array(route.by, object)
    track = indoor_core.Track(
        (route.distance_m / _WALKING_MPS + _LIFT_S * np.cumsum(by == "lift")).round(3),
        route.xy_m.round(3),
        floor=None if route.floor[0] is None else np.array(route.floor, object),
        crs=building.crs,
        extra={"distance": route.distance_m.round(3), "by": by},
    )
    indoor_core.write_tracks(track, args.out)
