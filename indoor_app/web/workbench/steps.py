"""The steps that make tracks. Each calls an operation, and records the command that does too.

Each imports its operation when it runs, since most of them load JAX.
"""

import contextlib
import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

import indoor_core
from indoor_app.web.workbench import layers
from indoor_app.web.workbench.forms import FORMS
from indoor_app.web.workbench.outcome import FieldError, Outcome
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.shapes import read_item_track
from indoor_app.web.workbench.state import Item
from indoor_app.web.workbench.wording import renamed
from indoor_app.web.workbench.worker import report
from indoor_core.errors import InputError
from indoor_core.io.tracks import read_points
from indoor_core.simulators.five_g import Network
from indoor_core.track import Track

MAX_FIXES = 1_000_000


def warm_up(project: Project) -> Outcome:
    """Loads JAX and the odometer while the user is still choosing files."""
    import odometry_jax

    importlib.import_module("indoor_app.operations.fuse")
    odometry_jax.Odometer.load()
    return Outcome()


def run_truth(
    project: Project,
    recording: str,
    waypoints: str,
    chosen: list[int],
    method: str,
    model: str | None = None,
) -> Outcome:
    """`hytra truth` through the chosen waypoints, which include the first and the last."""
    from indoor_app.operations.truth import truth

    state = project.read()
    marks = read_item_track(project, state[waypoints])
    rows = list(range(len(marks)))
    if {0, rows[-1]} <= set(chosen):  # Else the page had not yet listed these waypoints.
        rows = sorted(set(rows) & set(chosen))
    settings = {"method": method, "chosen": [row + 1 for row in rows]}
    item = Item.new("truth", "Ground truth", settings=settings, inputs=[recording, waypoints])
    file, table, steps = state[recording].file, f"{item.folder}/waypoints.csv", method == "steps"
    item.command = _command("truth", file, waypoints=table, steps=steps, model=model)
    indoor_core.write_tracks(marks.take(np.array(rows)), project.root / table)
    with _making(project, item):
        bent, notes = truth(
            project.root / file, project.root / table, model_dir=model, count_steps=steps
        )
    if own := state.own_truth(item):
        notes.append(f"The next steps keep to {own.label}, which came with the recording.")
    return _keep(project, item, [bent], notes)


def run_simulate(project: Project, truth: str, antennas: list[str], **flags: Any) -> Outcome:
    """`hytra simulate`, with the antennas of all the chosen sets."""
    from indoor_app.operations.simulate import simulate

    state = project.read()
    if (count := np.ptp(state[truth].span_s or [0]) * flags["rate"]) > MAX_FIXES:
        raise FieldError("rate", f"That makes {count:,.0f} fixes; the limit is {MAX_FIXES:,}.")
    label = f"5G fixes, {flags['error'].replace(':', ' to ')} m, {flags['rate']:g} Hz"
    item = Item.new("fixes", label, settings=flags, inputs=[truth, *antennas])
    table = antennas_path = None
    if antennas:
        table = f"{item.folder}/antennas.csv"
        antennas_path = project.root / table
        xy_m = np.concatenate([read_points(project.path(state[each])) for each in antennas])
        indoor_core.write_table(pd.DataFrame(xy_m, columns=["x", "y"]), antennas_path)
    item.command = _command("simulate", state[truth].file, **flags, antennas=table)
    network = Network(
        error_m=_ends(flags["error"], float),
        rate_hz=flags["rate"],
        users=flags["users"],
        capacity_hz=flags["capacity"],
        spells=_ends(flags["spells"], int),
        spell_length_s=_ends(flags["spell_length"], float),
        spell_error_m=_ends(flags["spell_error"], float),
        hide_spells=flags["hide_spells"],
        quality_classes=flags["quality_classes"],
    )
    with _making(project, item):
        fixes, notes = simulate(
            project.path(state[truth]), network, antennas_path=antennas_path, seed=flags["seed"]
        )
    return _keep(project, item, fixes, notes)


def run_odometry(
    project: Project, recording: str, method: str, attitude: str, model: str | None = None
) -> Outcome:
    """`hytra odometry`."""
    from indoor_app.operations.odometry import odometry

    settings = {"method": method, "attitude": attitude}
    item = Item.new("odometry", "Odometry", settings=settings, inputs=[recording])
    file, source = project.read()[recording].file, None if attitude == "default" else attitude
    item.command = _command("odometry", file, attitude=source, model=model)
    with _making(project, item):
        steps, notes = odometry(project.root / file, model_dir=model, attitude=source)
    return _keep(project, item, [steps], notes)


def run_fuse(project: Project, fixes: str, odometry: str | None, **flags: Any) -> Outcome:
    """`hytra fuse`."""
    from fusion import Noise
    from indoor_app.operations.fuse import describe_noise, fuse

    state = project.read()
    inputs = [state[fixes], state[odometry]] if odometry else [state[fixes]]
    label = "Fused" if odometry else "Filtered"
    label += f" online: {inputs[0].label}" if flags["online"] else f": {inputs[0].label}"
    item = Item.new("fused", label, settings=flags, inputs=[each.id for each in inputs])
    odometry_file = state[odometry].file if odometry else None
    item.command = _command("fuse", fixes=state[fixes].file, odometry=odometry_file, **flags)
    with _making(project, item):
        (fused,), notes = fuse(
            *map(project.path, inputs),
            noise=Noise(fix_sigma_m=flags["fix_sigma"], drift_m_per_sqrt_s=flags["drift"]),
            online=flags["online"],
            clock_offset_s=flags["clock_offset"],
        )
    return _keep(project, item, [fused.track], notes, [describe_noise(fused.noise)])


def run_track(project: Project, recording: str, online: bool, model: str) -> Outcome:
    """`hytra track`."""
    from indoor_app.operations.track import track

    label, file = "Tracked, online" if online else "Tracked", project.read()[recording].file
    item = Item.new("tracked", label, settings={"online": online}, inputs=[recording])
    item.command = _command("track", file, online=online, model=model)
    with _making(project, item):
        (tracks, _), notes = track([project.root / file], model, online=online)
    return _keep(project, item, tracks, notes)


def _ends(text: str, number: type) -> tuple[Any, Any]:
    """Of a range such as `2:10`, or of one number."""
    low, _, high = text.partition(":")
    return number(low), number(high or low)


def _command(*words: str, model: str | None = None, **flags: Any) -> list[str]:
    """The arguments of `hytra`, to be run in the project's folder or in an export."""
    command = list(words)
    for name, value in flags.items():
        if value is True:
            command.append(f"--{name}")
        elif value is not None and value is not False:
            command.append(f"--{name}={value}")
    if model:
        command.append("--model=MODEL")  # An export must not give away this machine's folders.
    return command


@contextlib.contextmanager
def _making(project: Project, item: Item) -> Iterator[None]:
    """Checks that the item's inputs are of one walk, and words the block's errors for the page."""
    state = project.read()
    first, *others = inputs = [state[each] for each in item.inputs]
    for other in others:
        if first.is_of_another_walk(other):
            raise InputError(
                f"{first.label} and {other.label} are of different walks. Choose again."
            )
    item.walk = next((each.walk for each in inputs if each.walk), "")
    report(f"Running {item.command[0]}")
    try:
        yield
    except InputError as error:
        raise InputError(renamed(str(error), _names_on_page(project, item))) from None


def _names_on_page(project: Project, item: Item) -> dict[str, str]:
    """The label of each file and flag that the messages of the item's operation may name."""
    state = project.read()
    inputs = [state[each] for each in item.inputs]
    names = {f"--{field.name}": f'"{field.label}"' for field in FORMS[item.command[0]].fields}
    for source in inputs:
        for path in (project.root / source.folder).rglob("*"):
            names[str(path)] = source.label
        if source.kind == "recording":  # Models know a recording by its file's stem.
            names["recording: "] = f"{source.label}: "
    for table in (project.root / item.folder).glob("*"):  # The chosen waypoints or antennas.
        names[str(table)] = inputs[-1].label
    return names


def _keep(
    project: Project,
    item: Item,
    tracks: Sequence[Track],
    notes: Sequence[str],
    details: Sequence[str] = (),
) -> Outcome:
    """Stores the result as the item. The `details` show only on hovering over its layer."""
    names = _names_on_page(project, item)
    # The readers' notes on the inputs were shown when those were uploaded.
    inputs = tuple(str(project.root / "files" / each) for each in item.inputs)
    notes = [renamed(text, names) for text in notes if not text.startswith(inputs)]
    notes = [text.removeprefix("recording: ") for text in notes]  # Odometry's trajectory.
    item.notes = "\n".join([*notes, *details])
    indoor_core.write_tracks(tracks, project.path(item))
    report("Drawing the track", 0.9)
    layers.add(project, item)
    return Outcome(f"{item.label} ({item.detail}).", notes="\n".join(notes))
