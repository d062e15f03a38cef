"""Adds an item to its project, with its summary and its layer of the map."""

import collections
import hashlib
import html
import itertools

import numpy as np
import shapely

from indoor_app.reports.page import COLOURS
from indoor_app.web.workbench.geometry import geojson, to_degrees
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.shapes import Shape, read_item_track, shapes_of
from indoor_app.web.workbench.state import MAX_ITEMS, TRACKS, Item, State, shows_on
from indoor_app.web.workbench.wording import counted, duration
from indoor_core.errors import InputError
from indoor_core.files import staged
from indoor_core.io.recordings import read_recording
from indoor_core.notes import collect_notes
from indoor_core.track import Track

MAX_SHAPES = {"plan": 50_000, "antennas": 200, "waypoints": 2000}
_COLOURS = {"plan": "#9aa4b2", "recording": "#9aa4b2", "antennas": "#b9281f"}
_COLOURS |= {"table": "#9aa4b2", "waypoints": "#1c2430"}
_TRUTH_COLOURS = ("#1c2430", "#8a5a2b", "#7c8798")
_FIRST_COLOURS = {"fused": 0, "fixes": 1, "odometry": 2, "tracked": 3, "track": 4}
_DRAWING_COLOUR = "#7b3fbf"


@collect_notes()  # Reading the project's own copy would repeat the notes on the original.
def add(project: Project, item: Item, *, unless_present: bool = False) -> Item:
    """Checks an item's files and lists it. With `unless_present`, an equal one stands in."""
    shapes, state = _describe(project, item), project.read()
    same = (item.kind, item.digest, item.floor)
    for other in state.of() if unless_present else ():
        if (other.kind, other.digest, other.floor) == same and not other.is_of_another_walk(item):
            return other
    with project.edit() as state:
        if len(state.of()) >= MAX_ITEMS:
            raise InputError(f"A project holds {MAX_ITEMS} items. Remove some, or start another.")
        labels = {other.label for other in state.of()}
        numbered = (f"{item.label} ({number})" for number in itertools.count(2))
        item.label = next(x for x in itertools.chain([item.label], numbered) if x not in labels)
        item.colour = _colour(state, item.kind)
        if item.crs and not state.crs:
            reframe(project, state, item.crs)
        _write_view(project, state, item, shapes)
        state.items.append(item)
    return item


def reframe(project: Project, state: State, crs: str | None) -> None:
    """Says which projection the project's metres are in, and draws its layers again."""
    drawn = [(item, shapes_of(project, item)) for item in state.of() if item.bounds_deg]
    state.crs = crs
    for _, shapes in drawn:  # No layer changes unless all fit the projection.
        to_degrees(state, shapely.get_coordinates([shape.geometry for shape in shapes]))
    for item, shapes in drawn:
        _write_view(project, state, item, shapes)


def _describe(project: Project, item: Item) -> list[Shape]:
    path = project.path(item)
    if item.kind == "recording":
        if not item.digest:
            describe_recording(project, item)
        return []
    if item.kind == "table":
        item.detail, item.digest = "add its recording", _digest(path.read_bytes())
        return []
    track = read_item_track(project, item) if item.kind in ("waypoints", *TRACKS) else None
    shapes = shapes_of(project, item, track)
    most = MAX_SHAPES.get(item.kind, 2000)
    if not 0 < len(shapes) <= most:
        raise InputError(f"{item.label} has {len(shapes):,} parts. It must have 1 to {most:,}.")
    item.digest = _digest(path.read_bytes() if track is None else _content(track))
    geometry = shapes[0].geometry
    if track is not None and np.isfinite(track.time_s).all():
        item.span_s = track.time_s[[0, -1]].tolist()
    if item.kind == "waypoints" and track is not None:
        elapsed_s = enumerate(track.time_s - track.time_s[0], 1)
        item.rows = [f"{n} · {s:.0f} s" if np.isfinite(s) else f"{n}" for n, s in elapsed_s]
    if item.kind in TRACKS and track is not None:
        item.detail = f"{counted(len(track), 'row')}, {duration(np.ptp(track.time_s))}"
    elif item.kind in ("line", "polygon"):
        item.detail = f"{geometry.area:,.0f} m²" if geometry.area else f"{geometry.length:,.1f} m"
    else:
        item.detail = counted(len(shapes), "polygon" if item.kind == "plan" else "point")
    return shapes


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _content(track: Track) -> bytes:
    """The same for the same rows, in whichever format they came."""
    numbers = [c for c in (track.time_s, track.xy_m, track.sigma_m) if c is not None]
    floors = [] if track.floor is None else track.floor.tolist()
    return np.column_stack(numbers).tobytes() + str(floors).encode()


def describe_recording(project: Project, item: Item) -> None:
    """Says what a recording holds, or what it waits for."""
    if not item.complete:
        names = {"acc": "accelerometer", "gyr": "gyroscope"}
        missing = [name for sensor, name in names.items() if sensor not in item.sensors]
        item.detail = f"add its {' and '.join(missing)} file"
        return
    recording = read_recording(project.path(item), labels=False)
    times_s = [sensor.time_s for sensor in (recording.imu, recording.fixes) if sensor]
    times_s.append(np.array([scan.time_s for scan in recording.scans]))
    item.span_s = start_s, end_s = np.quantile(np.concatenate(times_s), [0, 1]).tolist()
    held: dict[str, object] = {"IMU": recording.imu, "WiFi": recording.scans}
    held |= {"pressure": recording.pressure, "5G": recording.fixes}
    item.detail = ", ".join([*(name for name in held if held[name]), duration(end_s - start_s)])
    main = project.path(item) / "sensors/acc/acc.csv" if item.sensors else project.path(item)
    item.digest = _digest(main.read_bytes())
    item.walk = item.walk or item.digest


def _colour(state: State, kind: str) -> str:
    if kind not in TRACKS:
        return _COLOURS.get(kind, _DRAWING_COLOUR)
    uses = collections.Counter(item.colour for item in state.of(*TRACKS))
    choices = _TRUTH_COLOURS if kind == "truth" else np.roll(COLOURS[:-1], -_FIRST_COLOURS[kind])
    return str(min(choices, key=uses.__getitem__))


def _write_view(project: Project, state: State, item: Item, shapes: list[Shape]) -> None:
    if not shapes:
        return
    geometries = np.array([shape.geometry for shape in shapes], dtype=object)
    if state.origin_m is None or not any(other.bounds_deg for other in state.of()):
        state.origin_m = shapely.total_bounds(geometries).reshape(2, 2).mean(0).round().tolist()
    dots = np.array([shape.style == "dots" for shape in shapes])
    # As lines of no length, all the dots are one path to the browser.
    geometries[dots] = [
        shapely.multilinestrings(shapely.get_coordinates(points)[:, None].repeat(2, axis=1))
        for points in geometries[dots]
    ]
    geometries = shapely.transform(geometries, lambda xy: to_degrees(state, xy).round(8))
    item.bounds_deg = shapely.total_bounds(geometries)[[1, 0, 3, 2]].tolist()
    spelling = {
        floor: next((known for known in state.floors if shows_on(known, floor)), floor)
        for floor in {shape.floor for shape in shapes}
        if floor is not None
    }
    item.floors = sorted(spelling.values())
    properties = (
        # Leaflet takes a tooltip as HTML.
        {"style": s.style, "floor": spelling.get(s.floor or ""), "tooltip": html.escape(s.name)}
        for s in shapes
    )
    with staged(project.view(item.id)) as partial:
        partial.write_text(geojson(geometries, properties), encoding="utf-8")
