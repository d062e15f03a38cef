"""Sorts the files of an upload by what they are, loads each, and says what came of it."""

import functools
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import shapely

import indoor_core
from indoor_app.web.workbench import unpacking
from indoor_app.web.workbench.loading import is_json, load_drawings, load_plan, load_table
from indoor_app.web.workbench.outcome import Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.recordings import load_recording, load_side_table
from indoor_app.web.workbench.restoring import find_exports, restore
from indoor_app.web.workbench.sensor_files import load_sensor, sensor_of
from indoor_app.web.workbench.state import SITE_DEG, Item, State
from indoor_app.web.workbench.wording import counted, renamed
from indoor_app.web.workbench.worker import report
from indoor_core.errors import InputError
from indoor_core.floors import bare_floor, floor_number
from indoor_core.io.recordings import side_tables
from indoor_core.io.tables import TABLE_SUFFIXES, plain_name
from indoor_core.notes import collect_notes, listed, merge_notes
from indoor_core.plans.readers import find_plans

_MOST_ERRORS = 3
_MALL_PLAN_SIZE = "floor_info.json"  # Read with the plan beside it.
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
    root, before = Path(folder), {item.id for item in project.read().items}
    report("Unpacking")
    errors = unpacking.unpack(root)
    with collect_notes():  # Each search names what it passes over, which another may take.
        work = list(_assign_loaders(root, kind, floor.strip()))
    if not (work or errors):
        errors.append("Nothing here can be read. Each field says which files it takes.")
    loaded: set[str] = set()
    with collect_notes() as notes, merge_notes():
        for number, (load, path) in enumerate(work):
            report(f"Reading {path.name}", number / len(work))
            try:
                loaded.update(item.id for item in load(project, path))
            except InputError as error:
                errors.append(str(error))
    if more := errors[_MOST_ERRORS:]:
        errors[_MOST_ERRORS:] = [f"And {counted(len(more), 'more file')} cannot be read."]
    state = project.read()
    items = [item for item in state.of() if item.id in loaded]
    if items:
        notes += [*_passed_over(root, work), *_far_apart(state)]
    names = {f"{root}/": "", folder: "The upload"}
    names |= {str(project.path(item)): item.label for item in items}
    return Outcome(
        _summary(items, before),
        renamed("\n".join(errors), names),
        notes=renamed("\n".join(notes), names),
    )


def _summary(items: list[Item], before: set[str]) -> str:
    if not items:
        return ""
    if all(item.id in before and not item.sensors for item in items):
        return "That is in the project already."
    if len(items) == 1:
        return f"Loaded {items[0].label}: {items[0].detail}."
    return f"Loaded {len(items)} items."


def _passed_over(root: Path, work: list[tuple[Loader, Path]]) -> list[str]:
    """A note on the files that no loader took."""
    read = {path.parent if load is restore else path for load, path in work}
    stems = {_without_suffix(path) for load, path in work if load is load_recording}
    names = [
        path.name
        for path in _files(root)
        if read.isdisjoint([path, *path.parents])
        and side_tables.owner(path) not in stems
        and path.name != _MALL_PLAN_SIZE
    ]
    return [f"Not read: {listed(names, 3)}. Give each to its own field."] if names else []


def _far_apart(state: State) -> list[str]:
    """A note if the newest layer is nowhere near the others, which means another frame."""
    drawn = [item for item in state.of() if item.bounds_deg]
    boxes = shapely.box(*np.reshape([item.bounds_deg for item in drawn], (-1, 4)).T)
    if len(boxes) < 2 or shapely.distance(boxes[-1], boxes[:-1]).min() < SITE_DEG:
        return []
    return [f"{drawn[-1].label} lies kilometres from the rest. Check that all are in one frame."]


def _assign_loaders(root: Path, kind: str, floor: str) -> Iterator[tuple[Loader, Path]]:
    """Each file with its loader: that of the field, or for `project` the one that its name says."""
    files = _files(root)
    if kind == "plan":
        # A plan too broken to be found must be named all the same.
        meant = [p for p in files if p.parent == root or p.suffix.lower() == ".geojson"]
        yield from _plans(root, floor, [path for path in meant if path.name != _MALL_PLAN_SIZE])
    elif kind == "recording":
        mains = [path for path in files if not side_tables.belongs_to_another(path)]
        # If none is a recording, the reader says what is wrong with the first.
        yield from list(_recordings(root, files)) or [(load_recording, path) for path in mains[:1]]
    elif kind != "project":
        yield from ((functools.partial(load_table, kind=kind), path) for path in files)
    elif exports := find_exports(root):
        yield from ((restore, path) for path in exports)
    else:
        yield from _everything(root, floor, files)


def _everything(root: Path, floor: str, files: list[Path]) -> Iterator[tuple[Loader, Path]]:
    yield from _plans(root, floor, [])
    yield from ((load_drawings, path) for path in files if path.match("draw/*.geojson"))
    tables = [path for path in files if plain_name(path).suffix.lower() in TABLE_SUFFIXES]
    kinds = {path: kind for path in tables if (kind := _kind_by_name(path.relative_to(root)))}
    for load, path in _recordings(root, files):
        if load is load_side_table and f".{kinds.get(path)}." in path.name.lower():
            continue  # Such as `walk.truth.csv`, which is of use without its recording.
        yield load, path
        stem = _without_suffix(path)
        kinds = {t: kind for t, kind in kinds.items() if t != path and side_tables.owner(t) != stem}
    for path, kind in kinds.items():
        yield functools.partial(load_table, kind=kind), path


def _plans(root: Path, floor: str, others: list[Path]) -> Iterator[tuple[Loader, Path]]:
    plans = {path: names for path, names in find_plans(root).items() if is_json(path)}
    for path in dict.fromkeys([*plans, *others]):
        if path.parent.name != "draw":
            names = [name for name in plans.get(path, ()) if floor_number(name) is not None]
            label = floor or (bare_floor(names[0]) if names else None)
            yield functools.partial(load_plan, floor=label), path


def _recordings(root: Path, files: list[Path]) -> Iterator[tuple[Loader, Path]]:
    """The web app's sensor files, whole recordings, and side tables that came without theirs."""
    sensors = {path: sensor for path in files if (sensor := sensor_of(path))}
    for path, sensor in sensors.items():
        yield functools.partial(load_sensor, sensor=sensor), path
    found = indoor_core.find_recordings(root)
    whole = [path for path in found if not any(file.is_relative_to(path) for file in sensors)]
    yield from ((load_recording, path) for path in whole)
    stems = set(map(_without_suffix, whole))
    for path in filter(side_tables.belongs_to_another, files):
        owner = side_tables.owner(path)
        if owner and owner not in stems and not side_tables.saved_forms(owner):
            yield load_side_table, path


def _without_suffix(recording: Path) -> Path:
    return recording.with_name(side_tables.stem(recording))


def _files(root: Path) -> list[Path]:
    return sorted(path for path in root.rglob("*") if path.is_file())


def _kind_by_name(path: Path) -> str:
    """A file's own name counts before its folder's, unless that is one of the web app's."""
    names = [part.lower() for part in path.parts[::-1]]
    if path.parent.name in ("waypoints", "antennas", "groundtruth"):
        del names[0]
    return next((k for name in names[:2] for k in _NAMES if re.search(_NAMES[k], name)), "")
