"""Tables named `<stem>.<kind>.csv`, which add to a recording of any format."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from indoor_core.io.recordings.candidate import TEXT_SUFFIXES
from indoor_core.io.recordings.scans import read_scans
from indoor_core.io.recordings.streams import SensorSeries, make_pressure
from indoor_core.io.recordings.waypoints import timed_waypoints
from indoor_core.io.tables.table import read_table
from indoor_core.io.tracks import TIME, read_track
from indoor_core.recording import Pressure, Recording

PRESSURE = ("pressure", "baro", "bar", "barometer")


def _read_pressure(path: Path) -> Pressure | None:
    table = read_table(path)
    return make_pressure(
        path, SensorSeries.of(table, table.require(*TIME), [table.require(*PRESSURE)])
    )


# Each kind's field of Recording, and its reader.
KINDS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    "wifi": ("scans", lambda path: read_scans(read_table(path))),
    "pressure": ("pressure", _read_pressure),
    "fixes": ("fixes", lambda path: read_track(path, simultaneous=True)),
    "waypoints": ("waypoints", timed_waypoints),
    "truth": ("truth", read_track),
}
_LABELS = ("waypoints", "truth")
_MAIN_SUFFIXES = (*TEXT_SUFFIXES, ".zip", ".hdf5", ".CSV", ".TXT")


def _named(path: Path) -> Path:
    return path if path.name not in ("", "..") else Path(os.path.normpath(path.absolute()))


def stem(path: Path) -> str:
    """A recording's name: its folder's, or its file's without the suffix."""
    return _named(path).name if path.is_dir() else path.stem.removesuffix(".wifi")


def beside(path: Path, kind: str) -> Path:
    """The name of a recording's side table."""
    return _named(path).with_name(f"{stem(path)}.{kind}.csv")


def has_waypoints(path: Path) -> bool:
    """Whether waypoints lie beside a file, which shows that it is meant as a recording."""
    return beside(path, "waypoints").is_file()


def belongs_to_another(path: Path) -> bool:
    """Whether a file is a side table. WiFi scans with no main file are a recording themselves."""
    kind = Path(path.stem).suffix[1:].lower()
    if kind != "wifi":
        return kind in KINDS
    return any(path.with_name(stem(path) + suffix).exists() for suffix in _MAIN_SUFFIXES)


def add(recording: Recording, path: Path, labels: bool) -> Recording:
    """Reads the side tables of `path`; each replaces what the recording has of its kind."""
    changes = {
        field: read(file)
        for kind, (field, read) in KINDS.items()
        if (labels or kind not in _LABELS) and (file := beside(path, kind)).is_file()
    }
    changes = {field: value for field, value in changes.items() if value is not None}
    if "truth" in changes and recording.truth is not None:
        changes["truth_attitude_wxyz"] = None  # It was in the frame of the truth that is replaced.
    return dataclasses.replace(recording, **changes)
