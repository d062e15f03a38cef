"""Loads recordings and their side tables, which may be uploaded together or in any order."""

import shutil
from pathlib import Path

import indoor_core
from indoor_app.web.workbench import layers
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import Item
from indoor_app.web.workbench.storing import add_recording, add_track
from indoor_core.io.recordings import side_tables
from indoor_core.io.tables import plain_name
from indoor_core.track import Track


def load_recording(project: Project, path: Path, earlier: Item | None = None) -> list[Item]:
    """Adds a recording, with the side tables that lie beside it or wait in the project.

    Its waypoints, truth and fixes become items of their own.
    """
    waiting = _bring_waiting_tables(project, path)
    recording = indoor_core.read_recording(path)
    name = "Recording" if path.name == "upload" else recording.name
    items = [add_recording(project, recording, name, earlier)]
    for kind in ("waypoints", "truth", "fixes"):
        track: Track | None = getattr(recording, kind)
        if kind == "waypoints" and side_tables.has_waypoints(path):  # Those without times too.
            track = indoor_core.read_waypoints(side_tables.beside(path, kind))
        if track:
            items.append(add_track(project, kind, track, f"{name}, {kind}", walk=items[0].walk))
    if waiting:
        with project.edit() as state:
            for table in waiting:
                state[table.id].removed = True
    return items


def load_side_table(project: Project, path: Path) -> list[Item]:
    """Joins a table such as `walk.pressure.csv` to the recording `walk`, or keeps it waiting."""
    name = Path(plain_name(path).stem).stem
    known = [item for item in project.read().of("recording") if item.is_called(name)]
    if known and not known[-1].sensors:
        main = Path(shutil.copyfile(project.path(known[-1]), path.with_name(f"{name}.csv")))
        try:
            return load_recording(project, main, known[-1])
        finally:
            main.unlink()
    indoor_core.read_table(path)  # What is no table is refused now, not when its recording comes.
    item = Item.new("table", plain_name(path).stem)
    project.path(item).parent.mkdir(parents=True)
    shutil.copyfile(path, project.path(item))
    return [layers.add(project, item, unless_present=True)]


def _bring_waiting_tables(project: Project, path: Path) -> list[Item]:
    """Copies the project's tables of this recording beside it, unless a newer one lies there."""
    waiting = []
    for kind in side_tables.KINDS:
        place = side_tables.csv_beside(path, kind)
        tables = [item for item in project.read().of("table") if item.is_called(place.stem)]
        if tables and not side_tables.existing(path, kind):
            shutil.copyfile(project.path(tables[-1]), place)
        waiting += tables
    return waiting
