"""Reading a venue's folder: its walks, where they went, and the plan of each floor."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indoor_app.tracking.layout import Floor, floors_of
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.floors import bare_floor, floor_number
from indoor_core.io.recordings import find_recordings, read_recording
from indoor_core.labels import label_key
from indoor_core.notes import listed, merge_notes, note
from indoor_core.plans.readers import find_plans, read_plan
from indoor_core.plans.zones import Plan
from indoor_core.recording import Recording
from indoor_core.track import Track
from indoor_core.waypoints import with_possible_waypoints


def marks_of(walk: Recording) -> Track:
    """Where a walk is known to have been: its waypoints, or else its tracked truth."""
    marks = walk.waypoints or walk.truth
    assert marks is not None
    return dataclasses.replace(marks, name=walk.name)


def read_walks(folder: PathLike, crs: str | None = None) -> list[Recording]:
    """The recordings under a folder that have waypoints: the possible ones, in one projection."""
    with merge_notes():
        found = [read_recording(path) for path in find_recordings(Path(folder).expanduser())]
    walks = [with_possible_waypoints(walk) for walk in found if walk.waypoints or walk.truth]
    if not walks:
        raise InputError(
            f"None of the {len(found)} recordings in {folder} has waypoints with times."
            " docs/surveying.md says how to add them."
        )
    if unmarked := [walk.name for walk in found if not (walk.waypoints or walk.truth)]:
        note(f"Passed over, as they have no waypoints with times: {listed(unmarked)}.")
    crs = crs or next(filter(None, (marks_of(walk).crs for walk in walks)), None)
    return [dataclasses.replace(walk, waypoints=marks_of(walk).in_crs(crs)) for walk in walks]


def require_floors(walks: Sequence[Recording], floors: Sequence[Floor]) -> None:
    """Refuses WiFi that cannot be put on one of several floors."""
    for walk in walks if len(floors) > 1 else ():
        labels = marks_of(walk).floor
        if walk.scans and (labels is None or np.any([label_key(x) is None for x in labels])):
            raise InputError(
                f"A waypoint of {walk.name} has no floor, but the venue has several"
                f" ({', '.join(map(str, floors))}). Fill in the column `floor`."
            )


def read_plans(folder: PathLike, walks: Sequence[Recording] = ()) -> dict[Floor, Plan]:
    """The plans under a folder, each by the floor that its file or its folder is named after."""
    marks = list(map(marks_of, walks))
    surveyed, found = floors_of({}, marks), find_plans(Path(folder).expanduser())
    by_key = {label_key(floor): floor for floor in surveyed}
    paths: dict[Floor, Path] = {}
    for path, names in found.items():
        names = [*names, *map(bare_floor, names)]
        matches = [by_key[key] for key in map(label_key, names) if key in by_key]
        if len(found) == len(surveyed) == 1:
            matches = list(surveyed)
        matches += [bare_floor(name) for name in names if floor_number(name) is not None]
        if not matches:
            raise InputError(
                f"{path} is named after no floor. Rename it, as in {surveyed[0] or 'F1'}"
                f"{path.suffix}, or move it out of {folder}."
            )
        if paths.setdefault(matches[0], path) != path:
            raise InputError(f"{paths[matches[0]]} and {path} are plans of one floor. Keep one.")
    bare = [floor for floor in surveyed if floor is not None and floor not in paths]
    if bare and (spare := [path for floor, path in paths.items() if floor not in surveyed]):
        raise InputError(
            f"No waypoint is on the floor of {spare[0]}, and floor {bare[0]} has no plan."
            " Name each plan as the waypoints name its floor."
        )
    if bare and paths:
        note(f"Without a plan, and so open space: {', '.join(bare)}.")
    crs, plans = next(filter(None, (track.crs for track in marks)), None), {}
    for floor, path in paths.items():
        plans[floor] = read_plan(path, crs)
        crs = crs or plans[floor].crs
    return plans
