"""Tables named like `<stem>.<kind>.csv`, which add to a recording of any format."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from indoor_core.io.recordings.app_columns import PRESSURE
from indoor_core.io.recordings.candidate import FILE_SUFFIXES
from indoor_core.io.recordings.scans import read_scans
from indoor_core.io.recordings.streams import SensorSeries, make_pressure
from indoor_core.io.recordings.waypoints import timed_waypoints
from indoor_core.io.tables import TABLE_SUFFIXES, plain_name, read_table
from indoor_core.io.tracks import TIME, read_track
from indoor_core.notes import listed, note
from indoor_core.recording import Pressure, Recording


def _read_pressure(path: Path) -> Pressure | None:
    table = read_table(path)
    time, pressure = table.require(*TIME), table.require(*PRESSURE)
    table.note_unused([time, pressure])
    return make_pressure(path, SensorSeries.of(table, time, [pressure]))


# Each kind's field of Recording, and its reader.
KINDS: dict[str, tuple[str, Callable[[Path], Any]]] = {
    "wifi": ("scans", lambda path: read_scans(read_table(path))),
    "pressure": ("pressure", _read_pressure),
    "fixes": ("fixes", lambda path: read_track(path, simultaneous=True)),
    "waypoints": ("waypoints", timed_waypoints),
    "truth": ("truth", read_track),
}
_LABELS = ("waypoints", "truth")
_MAIN_SUFFIXES = (*FILE_SUFFIXES, ".zip", ".hdf5", ".CSV", ".TXT")


def _named(path: Path) -> Path:
    return path if path.name not in ("", "..") else Path(os.path.normpath(path.absolute()))


def saved_forms(base: Path | str, suffixes: Sequence[str] = TABLE_SUFFIXES) -> list[Path]:
    """What exists under a name with one of the suffixes, gzipped or not, in their order."""
    names = (f"{base}{suffix}{packing}" for suffix in suffixes for packing in ("", ".gz"))
    return [Path(name) for name in names if os.access(name, os.F_OK)]


def stem(path: Path) -> str:
    """A recording's name: its folder's, or its file's without the suffix."""
    return _named(path).name if path.is_dir() else plain_name(path).stem.removesuffix(".wifi")


def _base(path: Path) -> Path:
    return _named(path).with_name(stem(path))


def csv_beside(path: Path, kind: str) -> Path:
    """The name that a recording's side table is written under."""
    return Path(f"{_base(path)}.{kind}.csv")


def existing(path: Path, kind: str) -> list[Path]:
    """A recording's side tables of one kind. The first is the one that is read."""
    return saved_forms(f"{_base(path)}.{kind}")


def beside(path: Path, kind: str) -> Path:
    """A recording's side table, or the name that a new one should have."""
    return next(iter(existing(path, kind)), csv_beside(path, kind))


def has_waypoints(path: Path) -> bool:
    """Whether waypoints lie beside a file, which shows that it is meant as a recording."""
    return bool(existing(path, "waypoints"))


def owner(path: Path) -> Path | None:
    """If a file is named like a side table, its recording's path without a suffix."""
    name, _, kind = plain_name(path).stem.rpartition(".")
    return path.with_name(name) if name.strip(".") and kind.lower() in KINDS else None


def belongs_to_another(path: Path) -> bool:
    """Whether a file is a side table. WiFi scans with no main file are a recording themselves."""
    if (base := owner(path)) is None:
        return False
    is_wifi = plain_name(path).stem.lower().endswith(".wifi")
    return not is_wifi or bool(saved_forms(base, _MAIN_SUFFIXES))


def add(recording: Recording, path: Path, labels: bool) -> Recording:
    """Reads the side tables of `path`; each replaces what the recording has of its kind."""
    changes, base = {}, _base(path)
    for kind, (field, read) in KINDS.items():
        files = saved_forms(f"{base}.{kind}") if labels or kind not in _LABELS else []
        if files and files[0] != path:
            changes[field] = read(files[0])
        if len(files) > 1:
            note(f"{files[0]}: it is read instead of {listed(file.name for file in files[1:])}.")
    changes = {field: value for field, value in changes.items() if value is not None}
    if "truth" in changes and recording.truth is not None:
        changes["truth_attitude_wxyz"] = None  # It was in the frame of the truth that is replaced.
    return dataclasses.replace(recording, **changes)
