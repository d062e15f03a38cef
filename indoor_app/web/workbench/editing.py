"""The steps that need no command: the example, drawing, walking a line, and the projection."""

from typing import Any

import numpy as np
import shapely

from indoor_app.demo import simulated_site
from indoor_app.web.workbench import geometry, layers
from indoor_app.web.workbench.outcome import FieldError, Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import LONGEST_LABEL
from indoor_app.web.workbench.storing import (
    add_drawing,
    add_plan,
    add_points,
    add_recording,
    add_track,
)
from indoor_app.web.workbench.wording import duration
from indoor_core.errors import InputError
from indoor_core.plans.floor_plan import FloorPlan
from indoor_core.recording import Recording
from indoor_core.simulators.gait import simulate_walk
from indoor_core.track import Track

MAX_WALK_S = 2 * 3600
_EXAMPLE_SEED = 3
_FIRST_START_S = 1.7e9  # The L5IN+ web app's files count in Unix time.
_TRUTH_STRIDE = 5  # From the IMU's 50 Hz to 10 Hz.
_TOOLS = {  # The fewest points, and what they make.
    "antennas": (1, None),
    "waypoints": (2, None),
    "markers": (1, shapely.multipoints),
    "line": (2, shapely.linestrings),
    "polygon": (3, shapely.polygons),
}


def example(project: Project) -> Outcome:
    """A simulated walk over two floors of the demo's north building."""
    building, floors = simulated_site.BUILDINGS[0], [1, 2]
    for floor in floors:
        spaces = [*building.spaces(floor), *(("", "door", door) for door in building.doors())]
        properties = tuple({"name": name, "type": kind} for name, kind, _ in spaces)
        plan = FloorPlan(np.array([outline for *_, outline in spaces]), properties)
        add_plan(project, plan, f"Floor {floor}", str(floor))
    walk = simulated_site.DemoSite().walk(building, floors, visits=3, seed=_EXAMPLE_SEED)
    assert walk.waypoints is not None
    recorded = add_recording(project, walk, "Simulated walk")
    add_track(project, "waypoints", walk.waypoints, "Waypoints", walk=recorded.walk)
    add_track(project, "truth", _true_path(walk), "True path", walk=recorded.walk)
    west_m, south_m, east_m, north_m = shapely.total_bounds(plan.polygons)
    corners_m = [(x, y) for x in (west_m + 1, east_m - 6) for y in (south_m + 1, north_m - 1)]
    add_points(project, np.array(corners_m), "Antennas")
    with project.edit() as state:
        state.name = "Simulated example" if state.name.startswith("Project ") else state.name
    return Outcome(
        "Loaded two floors, a simulated walk, its waypoints and true path, and antennas."
    )


def _true_path(simulated: Recording) -> Track:
    assert simulated.truth is not None
    return simulated.truth.take(slice(None, None, _TRUTH_STRIDE))


def draw(project: Project, tool: str, points: list[list[float]], floor: str | None) -> Outcome:
    """Keeps what was clicked on the map, given as latitude and longitude."""
    (fewest, make), floor = _TOOLS[tool], None if floor is None else str(floor)
    xy_m = geometry.to_metres(project.read(), np.reshape(points, (-1, 2))[:, ::-1]).round(3)
    xy_m = xy_m[np.diff(xy_m, axis=0, prepend=np.nan).any(axis=1)]  # A double click is one point.
    if len(xy_m) < fewest:
        raise InputError(f"Click at least {fewest} different places on the map.")
    if tool == "antennas":
        item = add_points(project, xy_m, "Placed antennas")
    elif make is None:
        floors = None if floor is None else np.full(len(xy_m), floor, dtype=object)
        marks = Track(np.full(len(xy_m), np.nan), xy_m, floor=floors)
        item = add_track(project, "waypoints", marks, "Placed waypoints")
    elif not (shape := make(xy_m)).is_valid:
        raise InputError("The outline crosses itself. Click its corners in order.")
    else:
        item = add_drawing(project, shape, f"Drawn {tool}", floor=floor)
    return Outcome(f"{item.label}: {item.detail}.")


def walk(project: Project, line: str, speed: float, placement: str, seed: int) -> Outcome:
    """A drawn line as a ground truth, with what a phone would have sensed along it."""
    state = project.read()
    drawn = state[line]
    xy_m = shapely.get_coordinates(geometry.read_shapes(project.path(drawn))[0])
    elapsed_s = np.r_[0, np.cumsum(np.hypot(*np.diff(xy_m, axis=0).T))] / speed
    if not 1 <= elapsed_s[-1] <= MAX_WALK_S:
        took = duration(elapsed_s[-1])
        raise FieldError("line", f"It takes {took} to walk, and must take from 1 s to 2 hours.")
    # Each walk gets a time of its own, by which its tracks know each other.
    ends_s = [np.ceil(item.span_s[1]) + 60 for item in state.items if item.span_s]
    start_s = float(max([_FIRST_START_S, *ends_s]))
    floor = None if drawn.floor is None else np.full(len(xy_m), drawn.floor, dtype=object)
    path = Track(start_s + elapsed_s, xy_m, floor=floor).tidy()
    recording = simulate_walk(path, placement=placement, seed=seed)
    made = {"speed": speed, "placement": placement, "seed": seed, "start": start_s}
    origin: dict[str, Any] = {"settings": made, "inputs": [line]}
    origin["walk"] = add_recording(project, recording, f"{drawn.label}, simulated", **origin).walk
    item = add_track(project, "truth", _true_path(recording), f"{drawn.label}, walked", **origin)
    return Outcome(f"{item.label}: {item.detail}, and a simulated recording.")


def settings(project: Project, name: str, crs: str | None) -> Outcome:
    """Renames the project, and says which projection its metres are in."""
    try:
        parsed = geometry.parse_crs(crs) if crs else None
        if parsed and not geometry.is_in_metres(parsed):
            raise InputError(f"{crs} is not in true metres. Give one such as EPSG:32632.")
        with project.edit() as state:
            state.name, wanted = name[:LONGEST_LABEL], parsed.to_string() if parsed else None
            if wanted != state.crs:
                if bound := [item for item in state.of() if item.crs]:
                    raise InputError(f"{bound[0].label} is in {state.crs}. Remove it first.")
                layers.reframe(project, state, wanted)
    except InputError as error:
        raise FieldError("crs", str(error)) from None
    return Outcome("Saved.")


def remove(project: Project, item: str) -> Outcome:
    """Takes an item off the list. Its files stay for as long as something made from it does."""
    with project.edit() as state:
        state[item].removed = True
    return Outcome()
