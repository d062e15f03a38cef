"""Turns a plan, a drawing or a table into items, with the readers that the commands use."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

import indoor_core
from indoor_app.web.workbench import geometry, layers
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import Item
from indoor_app.web.workbench.storing import add_drawing, add_plan, add_points, add_track
from indoor_core.errors import InputError
from indoor_core.floors import floor_number
from indoor_core.geometry import projection
from indoor_core.geometry.coordinates import box_holds_degrees
from indoor_core.io.tables import plain_name, read_table
from indoor_core.io.tracks import points_of
from indoor_core.plans.floor_plan import FloorPlan

MAX_TRAJECTORIES = 50


def is_json(path: Path) -> bool:
    """Whether a file is named as GeoJSON."""
    return path.suffix.lower() in (".geojson", ".json")


def _level(properties: Mapping[str, Any]) -> str:
    """The floor that a feature names, if any."""
    for key, value in properties.items():
        if key.lower() in ("floor", "level") and isinstance(value, str | int | float):
            return str(value).strip().removesuffix(".0")
    return ""


def load_plan(project: Project, path: Path, floor: str | None) -> list[Item]:
    """One item for each floor that the features name, or else one on `floor`."""
    if not is_json(path):
        raise InputError(f"{path} is not GeoJSON. Export the plan as .geojson.")
    crs = project.read().crs
    plan = FloorPlan.from_geojson(path, crs)
    if plan.crs is None and (source := geometry.declared_projection(path)):
        polygons, crs = geometry.into_project(plan.polygons, source, crs)
        plan = FloorPlan(polygons, plan.properties, crs)
    levels = list(map(_level, plan.properties))
    named = set(levels) - {""}
    if all(floor_number(level) is None for level in named):  # Such as "floor": "carpet".
        named = set()
    if len(named) < 2:
        levels = [floor or next(iter(named), "")] * len(levels)
    items, floors = [], np.array(levels)
    for level in dict.fromkeys(floors.tolist()):
        rows = np.flatnonzero(floors == level)
        part = FloorPlan(plan.polygons[rows], tuple(plan.properties[n] for n in rows), plan.crs)
        label = f"Floor {level}" if level else path.stem
        items.append(add_plan(project, part, label, level or None))
    return items


def load_drawings(project: Project, path: Path) -> list[Item]:
    """One item for each feature of a GeoJSON file."""
    shapes, properties = geometry.read_shapes(path)
    if len(shapes) and box_holds_degrees(shapely.total_bounds(shapes).reshape(2, 2), path):
        lon_lat = geometry.parse_crs(projection.LON_LAT)
        shapes, crs = geometry.into_project(shapes, lon_lat, project.read().crs)
    else:
        crs = None
    return [
        add_drawing(
            project, shape, str(said.get("name") or path.stem), crs=crs, floor=_level(said) or None
        )
        for shape, said in zip(shapes, properties, strict=True)
    ]


def load_table(project: Project, path: Path, kind: str) -> list[Item]:
    """Antennas, waypoints, or one item for each trajectory."""
    table, name = read_table(path), plain_name(path).stem
    if kind == "antennas":
        xy_m, crs = points_of(table, project.read().crs)
        return [add_points(project, xy_m, name, crs=crs)]
    if kind == "waypoints":
        return [add_track(project, kind, indoor_core.read_waypoints(path), name)]
    tracks = indoor_core.read_tracks(path, simultaneous=kind != "truth")
    if len(tracks) > MAX_TRAJECTORIES:
        raise InputError(f"{path} has {len(tracks)} trajectories; the limit is {MAX_TRAJECTORIES}.")
    if kind == "track" and table.find("quality", "received") is not None:
        kind = "fixes"
    elif kind == "track" and tracks[0].step_cov_m2 is not None:
        kind = "odometry"
    if len(tracks) == 1 and not tracks[0].crs and path.suffix.lower() == ".csv":
        item = Item.new(kind, name)  # Kept as it is, so that a simulator's columns survive.
        project.path(item).parent.mkdir(parents=True)
        shutil.copyfile(path, project.path(item))
        return [layers.add(project, item, unless_present=True)]
    return [add_track(project, kind, track, track.name or name) for track in tracks]
