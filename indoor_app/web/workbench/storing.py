"""Writes plans, recordings, tracks and drawings into a project, in the formats of the commands."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

import indoor_core
from indoor_app.web.workbench import layers
from indoor_app.web.workbench.geometry import Points, geojson
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import Item
from indoor_core.errors import InputError
from indoor_core.notes import collect_notes
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.recording import Recording
from indoor_core.track import Track

_SENSORS = ("imu", "scans", "pressure", "fixes")
_DRAWN = {"Point": "markers", "LineString": "line", "Polygon": "polygon"}


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True)
    path.write_text(text, encoding="utf-8")


def add_plan(project: Project, plan: FloorPlan, label: str, floor: str | None) -> Item:
    """A plan that is in the project's metres."""
    item = Item.new("plan", label, floor=floor, crs=plan.crs)
    _write_text(project.path(item), geojson(plan.polygons, plan.properties, plan.crs))
    return layers.add(project, item, unless_present=True)


def add_drawing(project: Project, shape: shapely.Geometry, label: str, **fields: Any) -> Item:
    """Points, a line or a polygon."""
    if (kind := _DRAWN.get(shape.geom_type.removeprefix("Multi"))) is None:
        raise InputError(f"{label} holds a {shape.geom_type}. Draw points, lines or polygons.")
    item = Item.new(kind, label, **fields)
    _write_text(project.path(item), geojson(np.array([shape], dtype=object), [{}]))
    return layers.add(project, item, unless_present=True)


def add_points(project: Project, xy_m: Points, label: str, **fields: Any) -> Item:
    """Antennas."""
    item = Item.new("antennas", label, **fields)
    indoor_core.write_table(pd.DataFrame(xy_m, columns=["x", "y"]), project.path(item))
    return layers.add(project, item, unless_present=True)


def add_track(project: Project, kind: str, track: Track, label: str, **fields: Any) -> Item:
    """Waypoints or any kind of track. One that came in degrees moves into the project's metres."""
    crs = track.crs and (project.read().crs or track.crs)
    item = Item.new(kind, label, crs=crs, **fields)
    track = dataclasses.replace(track.in_crs(crs), crs=None, name=None)
    indoor_core.write_tracks(track, project.path(item))
    return layers.add(project, item, unless_present=True)


@collect_notes()  # As in `layers.add`.
def add_recording(
    project: Project, recording: Recording, label: str, earlier: Item | None = None, **fields: Any
) -> Item:
    """The sensors alone; waypoints and truth are items of their own.

    An `earlier` upload of the same walk, given or found, adds the sensors that this one lacks, and
    is replaced. Its files stay unchanged, so that the commands of earlier results still hold.
    """
    item = Item.new("recording", label, **fields)
    sensors = dataclasses.replace(recording, waypoints=None, truth=None, truth_attitude_wxyz=None)
    indoor_core.write_recording(sensors, project.path(item))
    layers.describe_recording(project, item)
    earlier = earlier or _earlier_upload(project, item, sensors)
    if earlier is None:
        return layers.add(project, item)
    known = indoor_core.read_recording(project.path(earlier))
    lacking = {name: getattr(known, name) for name in _SENSORS if not getattr(sensors, name)}
    joined = dataclasses.replace(sensors, **lacking)
    indoor_core.write_recording(joined, project.path(item), overwrite=True)
    if _content(project, item) == _content(project, earlier):
        return earlier
    item.label, item.colour, item.walk = earlier.label, earlier.colour, earlier.walk
    layers.describe_recording(project, item)
    with project.edit() as state:
        state[earlier.id].removed = True
        state.items.append(item)
    return item


def _earlier_upload(project: Project, item: Item, recording: Recording) -> Item | None:
    """The recording with the same main table; or with that name and time, if one has no IMU."""
    for other in reversed(project.read().of("recording")):
        if other.digest == item.digest:
            return other
        if not (other.is_called(item.label) and other.overlaps(item.span_s)):
            continue
        if recording.imu is None or indoor_core.read_recording(project.path(other)).imu is None:
            return other
    return None


def _content(project: Project, item: Item) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in (project.root / item.folder).glob("*.csv")}
