"""The TFDS builders of labelled walks, and mixing them as a config says."""

import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax
from ml_collections import ConfigDict

from indoor_core.errors import InputError
from indoor_core.files import content_sha256
from indoor_core.io.recordings import is_recording, read_recording, side_table
from indoor_core.registry import Registry
from indoor_core.simulators.gait import PLACEMENTS, random_path, simulate_walk
from odometry_jax.datasets.builder import Entry, Splits, WalkFolder, placement_by_tilt, to_example
from odometry_jax.datasets.public import Mall, Oxiod, Ridi
from odometry_jax.labels.displacements import LABEL_SIGMA_M

__all__ = ["DATASETS", "Entry", "WalkFolder", "WalkSplits", "load_data"]
_SIMULATED_WALK_S = 30.0


class WalkSplits(NamedTuple):
    """What a config's data sets hold, and a hash of what it came from. `test` may be empty."""

    title: str
    train: list[Entry]
    test: list[Entry]
    sha256: str


def _simulated(options: ConfigDict) -> Splits:
    walks = []
    for seed in range(options.simulated_walks):
        placement = ["hand", *PLACEMENTS][seed % (len(PLACEMENTS) + 1)]
        path = random_path(_SIMULATED_WALK_S, seed=seed, stairs=True)
        recording = simulate_walk(*path, placement=placement, seed=seed)
        # The seed stands for the arrays, whose last bits differ between processors.
        walks.append(Entry(recording, recording.name, f"{placement} (simulated)", origin=str(seed)))
    return {"train": walks}


# An entry maps `config.data` to its "train" and, if it has one, its "test" split.
DATASETS: Registry[Callable[[ConfigDict], Splits]] = Registry(
    "set of walks",
    {
        "ilc_site2": lambda _: Mall().entries(),
        "oxiod": lambda _: Oxiod().entries(),
        "ridi": lambda _: Ridi().entries(),
        "simulated": _simulated,
    },
)


def _own(path: str, split_by: str) -> list[Entry]:
    source = Path(path).expanduser()
    if source.is_file() or is_recording(source):
        recording = read_recording(source)
        labels = (side_table(source, kind) for kind in LABEL_SIGMA_M)
        origin = content_sha256(source, *filter(Path.exists, labels))
        return [Entry(recording, recording.name, placement_by_tilt(recording), origin=origin)]
    entries = WalkFolder(source).entries()["train"]
    if split_by == "person":
        return entries
    return [entry._replace(person=entry.recording.name) for entry in entries]


def _refuse_shared_walks(train: list[Entry], test: list[Entry]) -> None:
    def by_content(entries: list[Entry]) -> dict[bytes, str]:
        walks = (entry.recording for entry in entries)
        return {hashlib.sha256(w.imu.acc_mps2.tobytes()).digest(): w.name for w in walks if w.imu}

    tested, trained = by_content(test), by_content(train)
    if shared := [key for key in tested if key in trained]:
        raise InputError(
            f"The test walk {tested[shared[0]]} would train too, as {trained[shared[0]]}. "
            "Move the test walks out of the training data."
        )


def _sha256(entries: list[Entry]) -> str:
    digest = hashlib.sha256()
    for entry in entries:
        values = to_example(entry) if entry.origin is None else (entry.recording.name, entry.origin)
        for value in jax.tree.leaves(values):
            digest.update(os.fsencode(value) if isinstance(value, str) else value.tobytes())
    return digest.hexdigest()


def load_data(options: ConfigDict) -> WalkSplits:
    """The user's `path`, else the `sets`; and the training splits of `mix_with`."""
    if options.split_by not in ("recording", "person"):
        raise InputError(f"data.split_by is recording or person, not {options.split_by!r}.")
    if options.path:
        names, parts = [Path(options.path).name], [{"train": _own(options.path, options.split_by)}]
    else:
        names, parts = list(options.sets), [DATASETS[name](options) for name in options.sets]
    for name in options.mix_with:
        names.append(name)
        parts.append(
            {"train": [e._replace(mixed_in=True) for e in DATASETS[name](options)["train"]]}
        )
    weights = options.weights or [1.0] * len(parts)
    if not parts or len(weights) != len(parts) or min(weights) <= 0:
        raise InputError(f"data.weights needs one positive number for each of: {', '.join(names)}.")
    train = [
        entry._replace(weight=weight)
        for part, weight in zip(parts, weights, strict=True)
        for entry in part.get("train", [])
    ]
    test = [entry for part in parts for entry in part.get("test", [])]
    if options.test_path:
        test = _own(options.test_path, "recording")
    _refuse_shared_walks(train, test)
    return WalkSplits(" + ".join(names), train, test, _sha256([*train, *test]))
