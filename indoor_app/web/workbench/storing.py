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
from indoor_app.web.workbench.project import Item, Project
from indoor_core.errors import InputError
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.recording import Recording
from indoor_core.track import Track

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


def add_recording(project: Project, recording: Recording, label: str, **fields: Any) -> Item:
    """The sensors alone. Waypoints and truth are items of their own."""
    item = Item.new("recording", label, **fields)
    sensors = dataclasses.replace(recording, waypoints=None, truth=None, truth_attitude_wxyz=None)
    indoor_core.write_recording(sensors, project.path(item))
    return layers.add(project, item, unless_present=True)
