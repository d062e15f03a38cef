"""A building's floors for route guidance, from its plans or from a trained venue."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from fusion.routing.graph import Storey, lined_up
from indoor_app.tracking.layout import STOREY_M, Floor, Layout, floors_of
from indoor_app.tracking.walks import read_plans
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.floors import floor_number, storeys
from indoor_core.geometry.coordinates import point_in_building
from indoor_core.labels import label_key
from indoor_core.model_folder import load_part
from indoor_core.plans.areas import areas_of, trace_areas
from indoor_core.plans.readers import floor_names, read_plan
from indoor_core.plans.zones import Grid, Plan, floor_shifts_m

_NUMBER = r"\s*[-+]?\d*\.?\d+\s*"
_POINT = re.compile(rf"(?P<x>{_NUMBER}),(?P<y>{_NUMBER})(?P<floor>([,@].*)?)")


class Building(NamedTuple):
    """Floors from the bottom up, and their projection if the plans were in degrees."""

    storeys: list[Storey]
    crs: str | None = None

    def in_metres(self, place: str) -> str:
        """A route's end as `Router` takes it: a point that is given in degrees is converted."""
        areas = [area for storey in self.storeys for area in storey.areas]
        if not (given := _POINT.fullmatch(place)) or any(area.name == place for area in areas):
            return place
        bounds_m = shapely.total_bounds([area.shape for area in areas]).reshape(2, 2)
        point = np.array([float(given["x"]), float(given["y"])])
        xy_m = point_in_building(point, bounds_m, self.crs, place)
        if np.array_equal(xy_m, point):
            return place
        return f"{xy_m[0]:.3f},{xy_m[1]:.3f}{given['floor']}"


def building_of_plans(paths: Sequence[PathLike]) -> Building:
    """Reads one folder of plans, named as for a survey, or a file for each floor."""
    files = list(map(Path, paths))
    plans = read_plans(files[0]) if len(files) == 1 and files[0].is_dir() else _read_files(files)
    if not plans:
        raise InputError(f"{files[0]} holds no floor plan. docs/surveying.md says what one is.")
    floors = floors_of(plans, ())
    shift_m = floor_shifts_m([plans[floor] for floor in floors])
    level = storeys(floors)
    stacked = [
        Storey(floor, areas_of(plans[floor]), STOREY_M * level[floor], tuple(shift.tolist()))
        for floor, shift in zip(floors, shift_m, strict=True)
    ]
    crs = next((plan.crs for plan in plans.values() if plan.crs), None)
    return Building(lined_up(stacked), crs)


def _read_files(files: Sequence[Path]) -> dict[Floor, Plan]:
    plans: dict[Floor, Plan] = {}
    crs = None
    for path in files:
        names = floor_names(path.absolute())
        floor = next((name for name in names if floor_number(name) is not None), names[0])
        if label_key(floor) in map(label_key, plans):
            raise InputError(f"{path} is a second plan of floor {floor}. Give one for each floor.")
        plans[floor] = read_plan(path, crs)
        crs = crs or plans[floor].crs
    return plans


def building_of_model(directory: PathLike) -> Building:
    """The plans that a venue was trained with.

    A model that holds them only as a grid has its walls, but no names, stairs or lifts.
    """
    layout, stacked = Layout.from_part(load_part(directory, "venue")), []
    for number, floor in enumerate(layout.floors):
        origin_m, zones = layout.origin_m[number], layout.zones[number]
        areas = (layout.areas and layout.areas[number]) or trace_areas(
            zones, Grid(origin_m, layout.square_m, zones.shape)
        )
        shift_m = tuple((layout.origin_m[0] - origin_m).tolist())
        stacked.append(Storey(floor, areas, float(layout.height_m[number]), shift_m))
    return Building(lined_up(stacked), layout.crs)
