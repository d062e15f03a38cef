"""The steps that make tracks. Each runs a command in the project's folder, and keeps its line."""

import contextlib
import importlib
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

import indoor_core
from indoor_app import cli
from indoor_app.web.workbench import layers
from indoor_app.web.workbench.forms import FORMS
from indoor_app.web.workbench.project import FieldError, Item, Outcome, Project
from indoor_app.web.workbench.shapes import read_item_track
from indoor_app.web.workbench.worker import overheard, report
from indoor_core.errors import InputError
from indoor_core.io.tracks import read_points

MAX_FIXES = 1_000_000


def warm_up(project: Project) -> Outcome:
    """Loads JAX and the odometer while the user is still choosing files."""
    import odometry_jax

    importlib.import_module("fusion.walk.fuse")
    odometry_jax.Odometer.load()
    return Outcome()


def truth(
    project: Project,
    recording: str,
    waypoints: str,
    chosen: list[int],
    method: str,
    model: str = "",
) -> Outcome:
    """`hytra truth` through the chosen waypoints, which include the first and the last."""
    state = project.read()
    marks = read_item_track(project, state[waypoints])
    rows = list(range(len(marks)))
    if {0, rows[-1]} <= set(chosen):  # Else the page had not yet listed these waypoints.
        rows = sorted(set(rows) & set(chosen))
    settings = {"method": method, "chosen": [row + 1 for row in rows]}
    item = Item.new("truth", "Ground truth", settings=settings, inputs=[recording, waypoints])
    table = f"{item.folder}/waypoints.csv"
    indoor_core.write_tracks(marks.take(np.array(rows)), project.root / table)
    flags = {"waypoints": table, "steps": method == "steps"} | _model_flag(method)
    outcome = _run(project, item, ["truth", state[recording].file], flags, model)
    if own := state.own_truth(item):
        kept = f"The next steps keep to {own.label}, which came with the recording."
        return outcome._replace(notes=f"{outcome.notes} {kept}")
    return outcome


def simulate(project: Project, truth: str, antennas: list[str], **flags: Any) -> Outcome:
    """`hytra simulate`, with the antennas of all the chosen sets."""
    state = project.read()
    if (count := np.ptp(state[truth].span_s or [0]) * flags["rate"]) > MAX_FIXES:
        raise FieldError("rate", f"That makes {count:,.0f} fixes; the limit is {MAX_FIXES:,}.")
    label = f"5G fixes, {flags['error'].replace(':', ' to ')} m, {flags['rate']:g} Hz"
    item = Item.new("fixes", label, settings=dict(flags), inputs=[truth, *antennas])
    if antennas:
        xy_m = np.concatenate([read_points(project.path(state[each])) for each in antennas])
        flags["antennas"] = table = f"{item.folder}/antennas.csv"
        indoor_core.write_table(pd.DataFrame(xy_m, columns=["x", "y"]), project.root / table)
    return _run(project, item, ["simulate", state[truth].file], flags)


def odometry(
    project: Project, recording: str, method: str, attitude: str, model: str = ""
) -> Outcome:
    """`hytra odometry`."""
    settings = {"method": method, "attitude": attitude}
    item = Item.new("odometry", "Odometry", settings=settings, inputs=[recording])
    flags = {"attitude": None if attitude == "default" else attitude} | _model_flag(method)
    return _run(project, item, ["odometry", project.read()[recording].file], flags, model)


def fuse(project: Project, fixes: str, odometry: str | None, **flags: Any) -> Outcome:
    """`hytra fuse`."""
    state = project.read()
    label = ("Fused" if odometry else "Filtered") + " online" * flags["online"]
    label += f": {state[fixes].label}"
    item = Item.new("fused", label, settings=flags, inputs=[*filter(None, [fixes, odometry])])
    files = {"fixes": state[fixes].file, "odometry": odometry and state[odometry].file}
    return _run(project, item, ["fuse"], files | flags)


def track(project: Project, recording: str, online: bool, model: str) -> Outcome:
    """`hytra track`."""
    label = "Tracked" + ", online" * online
    item = Item.new("tracked", label, settings={"online": online}, inputs=[recording])
    flags = {"online": online} | _model_flag("model")
    return _run(project, item, ["track", project.read()[recording].file], flags, model)


def _model_flag(method: str) -> dict[str, Any]:
    # An export must not give away the folders of this machine.
    return {"model": "MODEL"} if method == "model" else {}


def _run(
    project: Project, item: Item, words: list[str], flags: Mapping[str, Any], model: str = ""
) -> Outcome:
    given = {k: value for k, value in flags.items() if value is not None and value is not False}
    item.command = words + [f"--{k}" if v is True else f"--{k}={v}" for k, v in given.items()]
    argv = [f"--model={model}" if word == "--model=MODEL" else word for word in item.command]
    state = project.read()
    first, *others = map(state.__getitem__, item.inputs)
    for other in filter(first.is_of_another_walk, others):
        raise InputError(f"{first.label} and {other.label} are of different walks. Choose again.")
    item.walk = next((each.walk for each in (first, *others) if each.walk), "")
    labels = {other.id: other.label for other in state.items}
    labels[item.id] = labels[item.inputs[-1]]
    fields = {field.name: f'"{field.label}"' for field in FORMS[words[0]].fields}

    def named(text: str) -> str:
        """Files and flags as the page calls them."""
        text = re.sub(r"--(\w+)", lambda m: fields.get(m[1], m[0]), text)
        return re.sub(r"files/([\w-]+)/[\w./]*\w", lambda m: labels.get(m[1], m[0]), text)

    report(f"Running {words[0]}")
    try:
        with contextlib.chdir(project.root), overheard() as records:
            cli.run([*argv, f"--out={item.file}"])
        said = " ".join(" ".join(record.getMessage().split()) for record in records)
        item.notes = named(re.sub(r"^(recording|Fused): clock", "Clock", said))
    except InputError as error:
        raise InputError(named(str(error))) from None
    report("Drawing the track", 0.9)
    layers.add(project, item)
    brief = re.sub(r" Noise: .*?\.(?= [A-Z]|$)", "", item.notes)  # The layer's tooltip has all.
    return Outcome(f"{item.label} ({item.detail}).", notes=brief)
