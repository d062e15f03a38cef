"""The shortest walk between two points or rooms."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusion.routing.router import Router
from indoor_app.building import building_of_model, building_of_plans
from indoor_app.operations.notes import returns_notes
from indoor_core.files import PathLike
from indoor_core.track import Track

_WALKING_MPS, _LIFT_S = 1.3, 30.0


class Itinerary(NamedTuple):
    """A route's corners, timed at walking pace and with `distance` and `by`, and its directions."""

    corners: Track
    directions: str


@returns_notes
def route(
    start: str,
    end: str,
    *,
    plan_paths: Sequence[PathLike] = (),
    model_dir: PathLike | None = None,
    step_free: bool = False,
) -> Itinerary:
    """The shortest walk.

    Args:
        start: `x,y,floor`, a room's `name`, or `name@floor`.
        end: The same.
        plan_paths: A folder of floor plans, or a file for each floor.
        model_dir: A trained venue, whose plans are used instead.
        step_free: Keep off stairs and escalators.
    """
    building = building_of_plans(plan_paths) if model_dir is None else building_of_model(model_dir)
    found = Router(building.storeys).route(
        building.in_metres(start), building.in_metres(end), step_free
    )
    by = np.array(found.by, object)
    corners = Track(
        (found.distance_m / _WALKING_MPS + _LIFT_S * np.cumsum(by == "lift")).round(3),
        found.xy_m.round(3),
        floor=None if found.floor[0] is None else np.array(found.floor, object),
        crs=building.crs,
        extra={"distance": found.distance_m.round(3), "by": by},
    )
    return Itinerary(corners, f"{'. '.join(found.directions())}. {found.length_m:.1f} m in all.")
