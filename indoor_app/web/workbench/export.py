"""The zip that holds a project, for this product and for the L5IN+ web app."""

import dataclasses
import importlib.metadata
import json
import re
import shlex
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely

import indoor_core
from indoor_app.web.workbench import geometry
from indoor_app.web.workbench.outcome import Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.results import read_comparison
from indoor_app.web.workbench.shapes import read_item_track
from indoor_app.web.workbench.state import DRAWINGS, TRACKS, State
from indoor_app.web.workbench.unpacking import safe_name
from indoor_app.web.workbench.wording import counted
from indoor_app.web.workbench.worker import report
from indoor_core.errors import InputError
from indoor_core.files import staged
from indoor_core.io.tracks import read_points

FORMAT = "hytra-jax workbench 1"
_SIMULATED_COLUMN = re.compile(r"error|quality|ant\d+_(dist|azim)")
# The fields of an item that an export carries, and their types in JSON.
KEPT: dict[str, Any] = {"id": str, "label": str, "floor": str | None, "crs": str | None}
KEPT |= {"settings": dict, "walk": str}
KEPT |= {"command": list, "inputs": list, "sensors": list, "shown": bool, "removed": bool}


def export(project: Project) -> Outcome:
    """Writes `downloads/workbench.zip`."""
    state, comparison = project.read(), read_comparison(project)
    if not state.of():
        raise InputError("There is nothing to export yet. Load some data first.")
    items = [{name: getattr(item, name) for name in KEPT} for item in state.items]
    version = importlib.metadata.version("hytra-jax")
    settings = {"format": FORMAT, "version": version, "name": state.name, "crs": state.crs}
    lines = [[*item.command, f"--out=again/{item.id}.csv"] for item in state.items if item.command]
    with (
        staged(project.root / "downloads" / "workbench.zip") as partial,
        zipfile.ZipFile(
            partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False
        ) as archive,
    ):
        for number, item in enumerate(state.items):
            report(f"Packing {item.label}", number / len(state.items))
            for path in sorted((project.root / item.folder).rglob("*.*")):
                archive.write(path, path.relative_to(project.root))
        report("Writing the L5IN+ formats", 0.9)
        for name, text in _original_files(project, state):
            archive.writestr(name, text)
        if comparison:
            rows = comparison["rows"]
            lines += [row["command"] for row in rows]
            scores = [{"track": r["label"], "id": r["id"], **r["scores"]} for r in rows]
            archive.writestr("metrics.json", json.dumps(scores, indent=1))
        archive.writestr("settings.json", json.dumps(settings | {"items": items}, indent=1))
        archive.writestr("commands.txt", "".join(f"hytra {shlex.join(w)}\n" for w in lines))
    return Outcome(f"Exported {counted(len(state.of()), 'item')}.", download="workbench.zip")


def _original_files(project: Project, state: State) -> Iterator[tuple[str, str]]:
    """The web app's files: one header line, single spaces, and times in milliseconds."""
    names: set[str] = set()
    for item in state.of("waypoints", *TRACKS):
        track = read_item_track(project, item)
        name = f"gt/gt_{item.id}" if item.kind == "truth" else f"trajectories/{item.id}"
        if item.kind == "waypoints":
            if not item.span_s:
                continue  # The web app needs their times.
            name, extra = f"waypoints/{item.id}", {"height": np.zeros(len(track))}
        else:
            table = indoor_core.read_table(project.path(item))
            columns = [c for c in table.columns if _SIMULATED_COLUMN.fullmatch(str(c))]
            # The track is sorted by time, which an uploaded file need not be.
            x = table.find("x")
            in_order = x is not None and np.array_equal(table.numbers(x), track.xy_m[:, 0])
            extra = {str(c): table.numbers(c) for c in columns if in_order}
        if item.kind == "fixes" and item.command:
            rate, error, users = (item.settings.get(key) for key in ("rate", "error", "users"))
            name = "sm/" + safe_name(f"sim__freq{rate}_err{error}_user{users}".replace(":", "-"))
            name += f"_{item.id}" if name in names else ""
            names.add(name)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "track.csv")
            track = dataclasses.replace(track, extra=extra)
            indoor_core.write_tracks(track, path, file_format="l5in")
            yield f"{name}.csv", path.read_text(encoding="utf-8")
    if sets := [read_points(project.path(item)) for item in state.of("antennas")]:
        frame = pd.DataFrame(np.concatenate(sets), columns=["x", "y"])
        yield "antennas/antennas.csv", frame.to_csv(sep=" ", index=False, lineterminator="\n")

    def on_earth(shapes: np.ndarray) -> np.ndarray:
        return shapely.transform(shapes, lambda xy: geometry.to_degrees(state, xy))

    place = on_earth if state.crs else np.asarray
    for item in state.of("plan"):
        shapes, properties = geometry.read_shapes(project.path(item))
        yield f"maps/{item.id}.geojson", geometry.geojson(place(shapes), properties)
    if drawings := state.of(*DRAWINGS):
        shapes = np.array([geometry.read_shapes(project.path(item))[0][0] for item in drawings])
        properties = [{"name": item.label, "floor": item.floor} for item in drawings]
        yield "draw/drawings.geojson", geometry.geojson(place(shapes), properties)
