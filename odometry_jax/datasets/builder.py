"""Folders of labelled walks as TFDS data sets. An example is one whole recording."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import tensorflow_datasets as tfds

from indoor_core.datasets import Example, FileBuilder, tensor
from indoor_core.errors import InputError
from indoor_core.io.recordings import find_recordings, read_recording
from indoor_core.recording import Imu, Recording
from indoor_core.track import Track
from indoor_core.waypoints import FileWaypoints
from odometry_jax.labels.displacements import LABEL_SIGMA_M

# The parts of a recording that are kept, their fields, and the shape of a row of each.
_PARTS: dict[str, dict[str, tuple[int, ...]]] = {
    "imu": {
        "time_s": (),
        "acc_mps2": (3,),
        "gyro_radps": (3,),
        "mag_ut": (3,),
        "attitude_wxyz": (4,),
    },
    **{kind: {"time_s": (), "xy_m": (2,), "sigma_m": ()} for kind in LABEL_SIGMA_M},
}
_PARTS["waypoints"]["line"] = ()  # With "waypoints_file", it lets messages point to a waypoint.


class Entry(NamedTuple):
    """One walk of a data set.

    Attributes:
        recording: With its truth, waypoints or fixes.
        person: Who walked it, or else its own name.
        placement: How they carried the phone.
        weight: How often its seconds are drawn, relative to the others'.
        mixed_in: Whether it is from `data.mix_with`.
        origin: Changes when the walk does, as a hash of its files would. With None, its arrays
            are hashed instead.
    """

    recording: Recording
    person: str
    placement: str
    weight: float = 1.0
    mixed_in: bool = False
    origin: str | None = None


Splits = dict[str, list[Entry]]


def to_example(entry: Entry) -> Example:
    """The walk as text and arrays. What it lacks has no rows."""

    def rows(owner: object, name: str, shape: tuple[int, ...]) -> np.ndarray:
        values = getattr(owner, name, None)
        return np.empty((0, *shape)) if values is None else np.asarray(values, float)

    recording = entry.recording
    example: Example = {
        "name": recording.name,
        "person": entry.person,
        "placement": entry.placement,
        "waypoints_file": getattr(recording.waypoints, "file", ""),
        "truth_attitude_wxyz": rows(recording, "truth_attitude_wxyz", (4,)),
    }
    for part, fields in _PARTS.items():
        owner = getattr(recording, part)
        example[part] = {name: rows(owner, name, shape) for name, shape in fields.items()}
    return example


def _from_example(example: Example, origin: str) -> Entry:
    parts: dict[str, Any] = {}
    for part in _PARTS:
        fields = {name: rows for name, rows in example[part].items() if len(rows)}
        if "line" in fields:
            fields |= {"line": fields["line"].astype(int), "file": example["waypoints_file"]}
            parts[part] = FileWaypoints(**fields, name=example["name"])
        elif fields:
            parts[part] = Imu(**fields) if part == "imu" else Track(**fields, name=example["name"])
    if len(example["truth_attitude_wxyz"]):
        parts["truth_attitude_wxyz"] = example["truth_attitude_wxyz"]
    recording = Recording(example["name"], **parts)
    return Entry(recording, example["person"], example["placement"], origin=origin)


def placement_by_tilt(recording: Recording) -> str:
    """How the phone was carried, as far as the direction of gravity tells."""
    acc_mps2 = np.zeros(3) if recording.imu is None else np.median(recording.imu.acc_mps2, axis=0)
    return "held flat" if acc_mps2[2] > np.hypot(*acc_mps2[:2]) else "upright or stowed"


class WalkFolder(FileBuilder):
    """Every recording under a folder, in any format that `read_recording` knows.

    Each is named by its path within the folder, and its top subfolder stands for the person.
    """

    READERS = (*FileBuilder.READERS, "odometry_jax.imu", "odometry_jax.labels")

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        """The split that a recording belongs to, and what is known about it."""
        person = recording.name.split("/")[0]
        return "train", Entry(recording, person, placement_by_tilt(recording))

    def entries(self) -> Splits:
        """Each split's recordings, from the cache where it has them."""
        return {
            split: [_from_example(example, self.sha256) for example in examples]
            for split, examples in self.load().items()
        }

    def files(self) -> list[Path]:
        """The recordings and the files beside them, which may hold their labels."""
        recordings = find_recordings(self.source)
        folders = {path.parent for path in recordings if path != self.source}
        beside = (path for folder in folders for path in folder.glob("[!.]*") if path.is_file())
        return sorted({*recordings, *beside})

    def parse(self) -> dict[str, list[Example]]:
        splits: dict[str, list[Example]] = {}
        for path in find_recordings(self.source):
            recording = read_recording(path)
            name = (path.relative_to(self.source).parent / recording.name).as_posix()
            split, entry = self.describe(dataclasses.replace(recording, name=name))
            splits.setdefault(split, []).append(to_example(entry))
        if not splits:
            raise InputError(f"{self.source} holds no recordings; see docs/recordings.md.")
        return splits

    def features(self) -> dict[str, Any]:
        texts = ("name", "person", "placement", "waypoints_file")
        features = {name: tfds.features.Text() for name in texts}
        for part, fields in _PARTS.items():
            features[part] = {name: tensor(None, *shape) for name, shape in fields.items()}
        return features | {"truth_attitude_wxyz": tensor(None, 4)}

    def examples(self) -> dict[str, list[Example]]:
        return self.load()
