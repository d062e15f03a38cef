"""The public sets of walks, and how each is split. docs/data.md credits them."""

import dataclasses
import hashlib
import re

from indoor_core.recording import Recording
from odometry_jax.datasets.builder import Entry, WalkFolder, placement_by_tilt
from odometry_jax.labels.headings import steered_by_truth


class Mall(WalkFolder):
    """Site 2 of the Indoor Location Competition: phones held flat, with waypoints.

    It is published without a split. Unless it lies in train/ and test/, a trace is tested on if
    the SHA-256 of its id, modulo 10, is 0 or 1.
    """

    name = HOME = "ilc_site2"

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        folders = recording.name.split("/")
        split, trace = folders[0], folders[-1]
        if split not in ("train", "test"):
            digit = int(hashlib.sha256(trace.encode()).hexdigest(), 16) % 10
            split = "test" if digit < 2 else "train"
        return split, Entry(dataclasses.replace(recording, name=trace), trace, "held flat")


class Oxiod(WalkFolder):
    """OxIOD, tested on user3, user5 and floor4.

    In its Vicon room the phone's heading drifts by up to 255 degrees, so Vicon's is used instead.
    """

    HOME = "oxiod"

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        name = re.sub(r"^Oxford[^/]*/|/syn", "", recording.name)
        person = found[0] if (found := re.search(r"user\d", name)) else name
        placement = placement_by_tilt(recording)
        if stated := re.search("running|trolley", name):
            placement = stated[0]
        recording = dataclasses.replace(steered_by_truth(recording), name=name)
        split = "test" if re.search("user3|user5|floor4", name) else "train"
        return split, Entry(recording, person, placement)


class Ridi(WalkFolder):
    """RIDI, tested on hao and yajie."""

    HOME = "ridi"

    def describe(self, recording: Recording) -> tuple[str, Entry]:
        person = recording.name.split("/")[-1].split("_")[0]
        placement = "on the body" if "_body" in recording.name else placement_by_tilt(recording)
        split = "test" if person in ("hao", "yajie") else "train"
        return split, Entry(recording, person, placement)
