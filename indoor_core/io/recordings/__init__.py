"""Reading recordings, whichever app or data set they come from. See docs/recordings.md."""

import contextlib
import dataclasses
from pathlib import Path
from typing import Protocol

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.recordings import (
    getsensordata,
    l5in,
    mall,
    oxiod,
    phyphox,
    plain,
    ronin,
    sensor_logger,
    side_tables,
)
from indoor_core.io.recordings.app_columns import APPS
from indoor_core.io.recordings.bundle import is_hidden
from indoor_core.io.recordings.candidate import FILE_SUFFIXES, Candidate
from indoor_core.io.recordings.sensor_table import SensorTableFormat
from indoor_core.io.tables import plain_name
from indoor_core.notes import listed, note
from indoor_core.recording import Recording
from indoor_core.registry import Registry


class RecordingFormat(Protocol):
    """A module, a class or an object with these two functions."""

    def locate(self, candidate: Candidate) -> Path | None:
        """The file or folder that stands for the recording, if the candidate is of this format."""

    def read(self, path: Path, labels: bool) -> Recording:
        """Reads what `locate` gave; its waypoints and truth only if `labels`."""


# The latest entry is asked first: a plugin's before all, and the plain table after the tables of
# apps and data sets, which would pass for it.
RECORDING_FORMATS: Registry[RecordingFormat] = Registry(
    "format of recordings",
    {
        "plain": plain,
        **{name: SensorTableFormat(app) for name, app in APPS.items()},
        "phyphox": phyphox,
        "Sensor Logger": sensor_logger,
        "L5IN": l5in,
        "RoNIN": ronin,
        "OxIOD": oxiod,
        "GetSensorData": getsensordata,
        "Indoor Location Competition": mall,
    },
)


def _identify(path: Path) -> tuple[RecordingFormat, Path] | None:
    candidate = Candidate(path)
    for name in reversed(list(RECORDING_FORMATS)):
        if (root := RECORDING_FORMATS[name].locate(candidate)) is not None:
            return RECORDING_FORMATS[name], root
    return None


def is_recording(path: PathLike) -> bool:
    """Whether a file or folder looks like a recording. Only its beginning is read."""
    with contextlib.suppress(InputError, OSError):
        return _identify(Path(path)) is not None
    return False


def read_recording(path: PathLike, *, labels: bool = True) -> Recording:
    """Reads a recording of any known format, together with the side tables beside it.

    Args:
        path: A file, a zip or a folder.
        labels: If false, waypoints and truth are left unread, as tracking requires.
    """
    path = Path(path)
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    found = _identify(path)
    if found is None and (path.is_dir() or path.suffix.lower() == ".zip"):
        raise InputError(
            f"{path} is not one recording. Give one walk's file, or an export of Sensor Logger"
            " or phyphox; docs/recordings.md lists the formats."
        )
    # The plain reader says what is missing.
    file_format, root = found or (RECORDING_FORMATS["plain"], path)
    recording = side_tables.add(file_format.read(root, labels), root, labels)
    return dataclasses.replace(recording, name=side_tables.stem(root))


def side_table(path: PathLike, kind: str) -> Path:
    """Where a recording's `waypoints`, `truth`, `fixes`, `wifi` or `pressure` table belongs."""
    found = _identify(Path(path))
    return side_tables.beside(found[1] if found else Path(path), kind)


def find_recordings(folder: PathLike) -> list[Path]:
    """Every recording in or under a folder, sorted. A note names the files that are none."""
    folder = Path(folder)
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    others: list[Path] = []
    found = _search(folder, set(), others)
    if found:
        _note_passed_over(folder, found, others)
    return sorted(found)


def _search(path: Path, visited: set[Path], others: list[Path]) -> set[Path]:
    if side_tables.belongs_to_another(path) or oxiod.has_synchronised_copy(path):
        others.append(path)
        return set()
    try:
        found = _identify(path)
    except InputError:
        return {path}  # Reading it will name the damage, which is better than losing a walk.
    if found:
        return {found[1]}
    if not path.is_dir():
        if _is_table_or_log(path) and side_tables.has_waypoints(path):
            return {path}
        others.append(path)
        return set()
    if path.resolve() in visited:  # A link may lead back up.
        return set()
    visited.add(path.resolve())
    children = (child for child in path.iterdir() if not is_hidden(child.name))
    return set().union(*(_search(child, visited, others) for child in sorted(children)))


def _is_table_or_log(path: Path) -> bool:
    return plain_name(path).suffix.lower() in FILE_SUFFIXES


def _note_passed_over(folder: Path, found: set[Path], others: list[Path]) -> None:
    """Tables come first, being the likeliest to be meant as recordings. GeoJSON never is."""
    read = {file for path in found for file in oxiod.truth_files(path)}
    owners = {path.parent / side_tables.stem(path) for path in found}
    passed = [
        path
        for path in others
        if path not in read and side_tables.owner(path) not in owners and path.suffix != ".geojson"
    ]
    if passed:
        passed.sort(key=lambda path: not _is_table_or_log(path))
        names = listed((path.relative_to(folder) for path in passed), most=3)
        note(f"{folder}: files that are not read as recordings: {names}.")
