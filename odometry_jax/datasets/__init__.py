"""TFDS builders of labelled walks, and mixing them. An example is one whole recording."""

import dataclasses
import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds
from ml_collections import ConfigDict

from indoor_core.datasets import Example, FileBuilder
from indoor_core.errors import InputError
from indoor_core.files import cache_dir, find_public_data
from indoor_core.io.recordings import find_recordings, is_recording, read_recording
from indoor_core.recording import Imu, Recording
from indoor_core.registry import Registry
from indoor_core.simulators.gait import PLACEMENTS, random_path, simulate_walk
from indoor_core.track import Track
from odometry_jax.labels.displacements import LABEL_SIGMA_M
from odometry_jax.labels.headings import steered_by_truth

_IMU_WIDTHS = {"acc_mps2": 3, "gyro_radps": 3, "mag_ut": 3, "attitude_wxyz": 4}
_TEXTS = ("name", "person", "placement")
_SIMULATED_WALK_S = 30.0


class Entry(NamedTuple):
    """A recording, who walked it (else its own name), and how they carried the phone."""

    recording: Recording
    person: str
    placement: str
    weight: float = 1.0
    mixed_in: bool = False


Splits = dict[str, list[Entry]]


class WalkSplits(NamedTuple):
    """What a config's data sets hold, and hashes of it. `test` may be empty."""

    title: str
    train: list[Entry]
    test: list[Entry]
    sha256: str


# An entry maps `config.data` to its "train" and, if it has one, its "test" split.
DATASETS: Registry[Callable[[ConfigDict], Splits]] = Registry("set of walks")


def _encode(entry: Entry) -> Example:
    """What a recording lacks has no rows."""
    recording, imu = entry.recording, entry.recording.imu
    arrays = {name: getattr(imu, name, None) for name in ("time_s", *_IMU_WIDTHS)}
    arrays["truth_attitude_wxyz"] = recording.truth_attitude_wxyz
    for kind in LABEL_SIGMA_M:
        track = getattr(recording, kind)
        if track is not None:
            sigma_m = np.full(len(track), np.nan) if track.sigma_m is None else track.sigma_m
            track = np.c_[track.time_s, track.xy_m, sigma_m]
        arrays[kind] = track
    texts = dict(zip(_TEXTS, (recording.name, entry.person, entry.placement), strict=True))
    return texts | {k: np.ravel([] if a is None else a).astype(float) for k, a in arrays.items()}


def _decode(example: Example) -> Entry:
    def rows(key: str, width: int) -> Any:
        return example[key].reshape(-1, width) if example[key].size else None

    name, person, placement = (example[key].decode() for key in _TEXTS)
    sensors = {key: rows(key, width) for key, width in _IMU_WIDTHS.items()}
    tables = {kind: rows(kind, 4) for kind in LABEL_SIGMA_M}
    tracks: dict[str, Any] = {
        kind: Track(table[:, 0], table[:, 1:3], table[:, 3], name=name)
        for kind, table in tables.items()
        if table is not None
    }
    imu = Imu(example["time_s"], **sensors) if example["time_s"].size else None
    recording = Recording(name, imu, truth_attitude_wxyz=rows("truth_attitude_wxyz", 4), **tracks)
    return Entry(recording, person, placement)


def _placement_by_tilt(recording: Recording) -> str:
    acc_mps2 = np.zeros(3) if recording.imu is None else np.median(recording.imu.acc_mps2, axis=0)
    return "held flat" if acc_mps2[2] > np.hypot(*acc_mps2[:2]) else "upright or stowed"


class WalkFolder(FileBuilder):
    """Every recording under a folder, in any format that `read_recording` knows.

    Each is named by its path within the folder, and its top subfolder stands for the person.
    """

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        """The split that a recording belongs to, and what is known about it."""
        return "train", Entry(
            recording, recording.name.split("/")[0], _placement_by_tilt(recording)
        )

    def features(self) -> dict[str, Any]:
        column = tfds.features.Tensor(shape=(None,), dtype=np.float64, encoding="bytes")
        names = ("time_s", *_IMU_WIDTHS, "truth_attitude_wxyz", *LABEL_SIGMA_M)
        return dict.fromkeys(_TEXTS, tfds.features.Text()) | dict.fromkeys(names, column)

    def splits(self) -> Mapping[str, Iterable[Example]]:
        splits: dict[str, list[Example]] = {}
        for path in find_recordings(self.source):
            recording = read_recording(path)
            name = path.relative_to(self.source).with_name(recording.name).as_posix()
            split, entry = self.describe(dataclasses.replace(recording, name=name))
            splits.setdefault(split, []).append(_encode(entry))
        if not splits:
            raise InputError(f"{self.source} holds no recordings; see docs/recordings.md.")
        return splits

    def entries(self) -> Splits:
        """Each split's recordings, from the cache where it has them."""
        return {split: list(map(_decode, examples)) for split, examples in self.load().items()}


class Mall(WalkFolder):
    """Site 2 of the Indoor Location Competition: phones held flat, with waypoints."""

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        split, *_, name = recording.name.split("/")
        return split, Entry(dataclasses.replace(recording, name=name), name, "held flat")


class Oxiod(WalkFolder):
    """OxIOD, tested on user3, user5 and floor4.

    In its Vicon room the phone's heading drifts by up to 255 degrees, so Vicon's is used instead.
    """

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        name = re.sub(r"^Oxford[^/]*/|/syn", "", recording.name)
        person = found[0] if (found := re.search(r"user\d", name)) else name
        placement = _placement_by_tilt(recording)
        if stated := re.search("running|trolley", name):
            placement = stated[0]
        recording = dataclasses.replace(steered_by_truth(recording), name=name)
        split = "test" if re.search("user3|user5|floor4", name) else "train"
        return split, Entry(recording, person, placement)


class Ridi(WalkFolder):
    """RIDI, tested on hao and yajie."""

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        person = recording.name.split("/")[-1].split("_")[0]
        placement = "on the body" if "_body" in recording.name else _placement_by_tilt(recording)
        return "test" if person in ("hao", "yajie") else "train", Entry(
            recording, person, placement
        )


def _register_public(name: str, builder: type[WalkFolder]) -> None:
    @DATASETS.register(name)
    def load(_: ConfigDict) -> Splits:
        if (folder := find_public_data(name)) is None:
            raise InputError(
                f"There is no folder {name} in $HYTRA_DATA or {cache_dir()}. Put that data set "
                "there (see docs/data.md), or give your own walks with --config.data.path=DIR."
            )
        return builder(folder).entries()


_register_public("ilc_site2", Mall)
_register_public("oxiod", Oxiod)
_register_public("ridi", Ridi)


@DATASETS.register("simulated")
def _simulated(options: ConfigDict) -> Splits:
    def walks() -> Iterator[Entry]:
        for seed in range(options.simulated_walks):
            placement = ["hand", *PLACEMENTS][seed % (len(PLACEMENTS) + 1)]
            path = random_path(_SIMULATED_WALK_S, seed=seed, stairs=True)
            recording = simulate_walk(*path, placement=placement, seed=seed)
            yield Entry(recording, recording.name, f"{placement} (simulated)")

    return {"train": list(walks())}


def _own(path: str, split_by: str) -> list[Entry]:
    source = Path(path).expanduser()
    if source.is_file() or is_recording(source):  # Its labels lie beside it, where no hash looks.
        recording = read_recording(source)
        return [Entry(recording, recording.name, _placement_by_tilt(recording))]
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


def _hashes(entries: list[Entry]) -> str:
    """One of every bit, and one that ignores the last bits, in which processors differ."""
    exact, rough, total = hashlib.sha256(), hashlib.sha256(), 0.0
    for entry in entries:
        for value in _encode(entry).values():
            if isinstance(value, str):
                exact.update(value.encode())
                rough.update(repr(value).encode())
            else:
                exact.update(value)
                rough.update(repr(len(value)).encode())
                # Rounding each of millions of values would put some on the edge; one sum is safe.
                total += np.nansum(np.sin(value + np.arange(len(value))))
    rough.update(f"{total:.5f}".encode())
    return f"{exact.hexdigest()}|{rough.hexdigest()}"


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
    return WalkSplits(" + ".join(names), train, test, _hashes([*train, *test]))
