"""Turns uploaded files into items, with the readers that the commands use."""

import functools
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

import indoor_core
from indoor_app.web.workbench import geometry, inbox, layers
from indoor_app.web.workbench.project import SITE_DEG, Item, Outcome, Project, State
from indoor_app.web.workbench.restoring import find_exports, restore
from indoor_app.web.workbench.sensor_files import load_sensor, sensor_of
from indoor_app.web.workbench.storing import (
    add_drawing,
    add_plan,
    add_points,
    add_recording,
    add_track,
)
from indoor_app.web.workbench.worker import overheard, report
from indoor_core.errors import InputError
from indoor_core.floors import bare_floor, floor_number
from indoor_core.geometry import projection
from indoor_core.io.recordings import side_tables
from indoor_core.io.tables.table import read_table
from indoor_core.io.tracks import points_of
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.plans.readers import find_plans
from indoor_core.track import Track

MAX_TRAJECTORIES = 50
_MOST_ERRORS = 3
_TABLES = (".csv", ".tsv", ".txt", ".tum")
# What the name of a table, or of its folder, says that it is. These cover the L5IN+ web app's.
_NAMES = {
    "waypoints": "waypoint",
    "antennas": "antenna",
    "truth": r"truth|\bgt\b|\bgt_",
    "fixes": r"\bsm\b|\bsim_|fixes",
    "track": "trajector|track",
}
Loader = Callable[[Project, Path], list[Item]]


def upload(project: Project, kind: str, folder: str, floor: str = "") -> Outcome:
    """Loads what was dropped on one field. A bad file does not keep the good ones out."""
    root, before, errors = Path(folder), {item.id for item in project.read().items}, []
    found: dict[str, Item] = {}
    work: list[tuple[Loader, Path]] = []
    said: list[str] = []
    try:
        report("Unpacking")
        inbox.unpack(root)
        work = list(_sort(root, kind, floor.strip()))
        for number, (load, path) in enumerate(work):
            report(f"Reading {path.name}", number / len(work))
            try:
                with overheard() as records:
                    found |= {item.id: item for item in load(project, path)}
                said += [record.getMessage() for record in records]
            except InputError as error:
                errors.append(str(error))
        if not work:
            errors.append("Nothing here can be read. Each field says which files it takes.")
    except InputError as error:
        errors.append(str(error))
    if more := errors[_MOST_ERRORS:]:
        errors[_MOST_ERRORS:] = [f"And {len(more)} more files cannot be read."]
    items = [item for item in found.values() if not item.removed]
    if len(items) == 1:
        message = f"Loaded {items[0].label}: {items[0].detail}."
    else:
        message = f"Loaded {len(items)} items." if items else ""
    if items and not any(item.id not in before or item.sensors for item in items):
        message = "That is in the project already."
    # The project's own copy of a file is read too, and would say it all again.
    notes = [line for line in dict.fromkeys(said) if f"{project.root}/" not in line][:_MOST_ERRORS]
    notes += [_passed_over(root, work), _apart(project.read())] if items else []
    error_text, note_text = (
        "\n".join(filter(None, lines)).replace(f"{root}/", "").replace(folder, "The upload")
        for lines in (errors, notes)
    )
    return Outcome(message, error_text, notes=note_text)


def _passed_over(root: Path, work: list[tuple[Loader, Path]]) -> str:
    """A note on the tables whose names did not say what they are."""
    read = {path.parent if load is restore else path for load, path in work}
    tables = (path for path in sorted(root.rglob("*")) if path.suffix.lower() in _TABLES)
    unread = (path for path in tables if read.isdisjoint([path, *path.parents]))
    if names := [path.name for path in unread if not side_tables.belongs_to_another(path)]:
        return f"Not read: {len(names)}, such as {names[0]}. Give those to their own field."
    return ""


def _apart(state: State) -> str:
    """A note if the newest layer is nowhere near the others, which means another frame."""
    drawn = [item for item in state.of() if item.bounds_deg]
    boxes = shapely.box(*np.reshape([item.bounds_deg for item in drawn], (-1, 4)).T)
    if len(boxes) < 2 or shapely.distance(boxes[-1], boxes[:-1]).min() < SITE_DEG:
        return ""
    return f"{drawn[-1].label} lies kilometres from the rest. Check that all are in one frame."


def _sort(root: Path, kind: str, floor: str) -> Iterator[tuple[Loader, Path]]:
    """Each file with its loader: that of the field, or for `project` the one that its name says."""
    if kind == "project" and (exports := find_exports(root)):
        yield from ((restore, path) for path in exports)
        return
    files = sorted(path for path in root.rglob("*") if path.is_file())
    if kind in ("project", "plan"):
        plans = {p: names for p, names in find_plans(root).items() if _is_json(p)}
        # A plan too broken to be found must be named all the same.
        meant = [p for p in files if p.parent == root or p.suffix.lower() == ".geojson"]
        meant = [p for p in meant if kind == "plan" and p.name != "floor_info.json"]
        for path in dict.fromkeys([*plans, *meant]):
            if path.parent.name != "draw":
                names = [name for name in plans.get(path, ()) if floor_number(name) is not None]
                label = floor or (bare_floor(names[0]) if names else None)
                yield functools.partial(_load_plan, floor=label), path
    if kind == "project":
        yield from ((_load_drawings, path) for path in files if path.match("draw/*.geojson"))
    recordings = []
    if kind in ("project", "recording"):
        sensors = {path: sensor for path in files if (sensor := sensor_of(path))}
        for path, sensor in sensors.items():
            yield functools.partial(load_sensor, sensor=sensor), path
        found = indoor_core.find_recordings(root)
        recordings = [p for p in found if not any(file.is_relative_to(p) for file in sensors)]
        if kind == "recording" and not (sensors or recordings):
            recordings = files[:1]  # Its reader says what is wrong with it.
        yield from ((_load_recording, path) for path in recordings)
    for path in files if kind not in ("plan", "recording") else ():
        guess = _kind_by_name(path.relative_to(root))
        is_table = path.suffix.lower() in _TABLES
        is_part = path in recordings or (recordings and side_tables.belongs_to_another(path))
        if kind != "project" or (guess and is_table and not is_part):
            yield functools.partial(_load_table, kind=guess if kind == "project" else kind), path


def _is_json(path: Path) -> bool:
    return path.suffix.lower() in (".geojson", ".json")


def _kind_by_name(path: Path) -> str:
    """A file's own name counts before its folder's, unless that is one of the web app's."""
    names = [part.lower() for part in path.parts[::-1]]
    if path.parent.name in ("waypoints", "antennas", "groundtruth"):
        del names[0]
    return next((k for name in names[:2] for k in _NAMES if re.search(_NAMES[k], name)), "")


def _level(properties: Mapping[str, Any]) -> str:
    """The floor that a feature names, if any."""
    for key, value in properties.items():
        if key.lower() in ("floor", "level") and isinstance(value, str | int | float):
            return str(value).strip().removesuffix(".0")
    return ""


def _load_plan(project: Project, path: Path, floor: str | None) -> list[Item]:
    if not _is_json(path):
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


def _load_drawings(project: Project, path: Path) -> list[Item]:
    shapes, properties = geometry.read_shapes(path)
    points = shapely.get_coordinates(shapes)
    if len(points) and projection.could_be_degrees(points) and np.ptp(points, axis=0).max() < 1:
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


def _load_table(project: Project, path: Path, kind: str) -> list[Item]:
    table = read_table(path)
    if kind == "antennas":
        xy_m, crs = points_of(table, project.read().crs)
        return [add_points(project, xy_m, path.stem, crs=crs)]
    if kind == "waypoints":
        return [add_track(project, kind, indoor_core.read_waypoints(path), path.stem)]
    tracks = indoor_core.read_tracks(path, simultaneous=kind != "truth")
    if len(tracks) > MAX_TRAJECTORIES:
        raise InputError(f"{path} has {len(tracks)} trajectories; the limit is {MAX_TRAJECTORIES}.")
    if kind == "track" and table.find("quality", "received") is not None:
        kind = "fixes"
    elif kind == "track" and tracks[0].step_cov_m2 is not None:
        kind = "odometry"
    if len(tracks) == 1 and not tracks[0].crs:  # As it is, so that a simulator's columns survive.
        item = Item.new(kind, path.stem)
        project.path(item).parent.mkdir(parents=True)
        shutil.copyfile(path, project.path(item))
        return [layers.add(project, item, unless_present=True)]
    return [add_track(project, kind, track, track.name or path.stem) for track in tracks]


def _load_recording(project: Project, path: Path) -> list[Item]:
    recording = indoor_core.read_recording(path)
    name = "Recording" if path.name == "upload" else recording.name
    items = [add_recording(project, recording, name)]
    for kind in ("waypoints", "truth", "fixes"):
        track: Track | None = getattr(recording, kind)
        if kind == "waypoints" and side_tables.has_waypoints(path):  # Those without times too.
            track = indoor_core.read_waypoints(side_tables.beside(path, kind))
        if track:
            items.append(add_track(project, kind, track, f"{name}, {kind}", walk=items[0].walk))
    return items
