"""What the map and its figure draw for each item, in metres and thinned to a drawable size."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely

from indoor_app.web.workbench.geometry import read_shapes
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import DRAWINGS, Item
from indoor_core.io.recordings.waypoints import read_waypoints
from indoor_core.io.tracks import read_points, read_track
from indoor_core.metrics.alignment import fit_alignment, match_times
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.notes import collect_notes
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.track import Track

_MOST_DOTS, _MOST_CORNERS, _MOST_PIECES = 5000, 40_000, 1000
_ANCHORS = ("truth", "waypoints", "fixes", "tracked")
_TOLERANCE_M = 0.02
_WIDEST_RADIUS_M = 30.0  # A track that is not yet placed would cover the plan.


class Shape(NamedTuple):
    """One thing to draw.

    Attributes:
        style: `plan`, `band`, `line`, `dots`, `area`, `pin` or `antenna`.
        geometry: In the project's metres.
        floor: With None, it shows on every floor.
        name: Shown on hovering.
    """

    style: str
    geometry: shapely.Geometry
    floor: str | None = None
    name: str = ""


@collect_notes()  # The step that made the item has told them already.
def read_item_track(project: Project, item: Item) -> Track:
    """The rows of waypoints or of any kind of track."""
    path = project.path(item)
    return read_waypoints(path) if item.kind == "waypoints" else read_track(path, simultaneous=True)


def shapes_of(project: Project, item: Item, track: Track | None = None) -> list[Shape]:
    """The shapes of anything but a recording. `track` saves reading the item's rows again."""
    path = project.path(item)
    if item.kind == "plan":
        plan = FloorPlan.from_geojson(path)
        names = [str(each.get("name") or each.get("usage") or "") for each in plan.properties]
        largest_first = np.argsort(-shapely.area(plan.polygons), kind="stable")
        return [Shape("plan", plan.polygons[n], item.floor, names[n]) for n in largest_first]
    if item.kind in DRAWINGS:
        style = {"line": "line", "polygon": "area", "markers": "pin"}[item.kind]
        parts = shapely.get_parts(read_shapes(path)[0])
        return [Shape(style, part, item.floor, item.label) for part in parts]
    if item.kind == "antennas":
        points = enumerate(shapely.points(read_points(path)), 1)
        return [Shape("antenna", point, None, f"Antenna {n}") for n, point in points]
    track = track or read_item_track(project, item)
    if item.kind == "waypoints":
        marks = enumerate(zip(shapely.points(track.xy_m), _floors(track), strict=True), 1)
        return [Shape("pin", point, floor, f"Waypoint {n}") for n, (point, floor) in marks]
    if item.kind == "odometry":
        track = _placed(project, item, track)
    return list(_track_shapes(track, dots=item.kind == "fixes"))


def _floors(track: Track) -> list[str | None]:
    return [None] * len(track) if track.floor is None else track.floor.tolist()


def _placed(project: Project, item: Item, odometry: Track) -> Track:
    """Odometry has a frame of its own, so it is fitted rigidly to a track of the same walk."""
    state, span_s = project.read(), odometry.time_s[[0, -1]].tolist()
    others = [o for kind in _ANCHORS for o in reversed(state.of(kind)) if o.overlaps(span_s)]
    others.sort(
        key=lambda other: (other.walk != item.walk, _ANCHORS.index(other.kind), bool(other.command))
    )
    for other in itertools.filterfalse(item.is_of_another_walk, others):
        ours, theirs = match_times(odometry, read_item_track(project, other))
        if len(theirs) > 1:
            moved = fit_alignment(ours.xy_m, theirs.xy_m, "rigid").apply(odometry)
            return Track(moved.time_s, moved.xy_m, floor=theirs.at(moved.time_s).floor)
    return Track(odometry.time_s, odometry.xy_m + (state.origin_m or 0))


def _track_shapes(track: Track, dots: bool) -> Iterator[Shape]:
    stride = len(track) // (_MOST_DOTS if dots else _MOST_CORNERS) + 1
    track = track.take(np.unique(np.r_[: len(track) : stride, len(track) - 1]))
    floors = _floors(track)
    radius_m = track.radius_m
    if radius_m is None and track.sigma_m is not None:
        radius_m = radius_in_sigmas() * track.sigma_m
    visits: dict[str | None, list[np.ndarray]] = {}
    for floor, group in itertools.groupby(range(len(track)), floors.__getitem__):
        visits.setdefault(floor, []).append(np.array(list(group)))
    for floor, stays in visits.items():
        if dots or len(track) == 1:
            yield Shape("dots", shapely.multipoints(track.xy_m[np.concatenate(stays)]), floor)
            continue
        stays = [np.r_[rows, min(rows[-1] + 1, len(track) - 1)] for rows in stays]
        if radius_m is not None and not (band := _band(track, radius_m, stays)).is_empty:
            yield Shape("band", band, floor)
        lines = shapely.MultiLineString([track.xy_m[rows] for rows in stays])
        yield Shape("line", lines.simplify(_TOLERANCE_M, preserve_topology=False), floor)


def _band(track: Track, radius_m: np.ndarray, stays: list[np.ndarray]) -> shapely.Geometry:
    """The region that holds the truth 95% of the time, from a bounded number of straight pieces."""
    stride = len(track) // _MOST_PIECES + 1
    ends = np.concatenate(
        [np.c_[rows[:-1:stride], np.r_[rows[stride:-1:stride], rows[-1]]] for rows in stays]
    )
    ends = ends[radius_m[ends].mean(axis=1) < _WIDEST_RADIUS_M]
    pieces = shapely.linestrings(track.xy_m[ends])
    union = shapely.union_all(shapely.buffer(pieces, radius_m[ends].mean(axis=1), quad_segs=4))
    return union.simplify(_TOLERANCE_M)
