"""Reading recordings, whichever app or data set they come from. See docs/recordings.md.

Each format is a module with `locate(path)`, which gives the file or folder that stands for the
recording if `path` is one of its kind, and `read(path, labels)`.
"""

import contextlib
import dataclasses
from pathlib import Path
from types import ModuleType

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.recordings import (
    getsensordata,
    l5in,
    l5in_5g,
    mall,
    oxiod,
    phyphox,
    plain,
    ridi,
    ronin,
    sensor_logger,
    side_tables,
)
from indoor_core.io.recordings.candidate import TEXT_SUFFIXES, Candidate
from indoor_core.recording import Recording

# The plain table is last: the public sets' tables would pass for it.
_FORMATS = (mall, getsensordata, oxiod, ronin, l5in, sensor_logger, phyphox, ridi, l5in_5g, plain)


def _identify(path: Path) -> tuple[ModuleType, Path] | None:
    candidate = Candidate(path)
    for file_format in _FORMATS:
        if (root := file_format.locate(candidate)) is not None:
            return file_format, root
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
    file_format, root = found or (plain, path)  # The plain reader says what is missing.
    recording = side_tables.add(file_format.read(root, labels), root, labels)
    return dataclasses.replace(recording, name=side_tables.stem(root))


def side_table(path: PathLike, kind: str) -> Path:
    """Where a recording's `waypoints`, `truth`, `fixes`, `wifi` or `pressure` table belongs."""
    found = _identify(Path(path))
    return side_tables.beside(found[1] if found else Path(path), kind)


def find_recordings(folder: PathLike) -> list[Path]:
    """Every recording in or under a folder, sorted. Plans and side tables are passed over."""
    folder = Path(folder)
    if not folder.exists():
        raise InputError(f"{folder} does not exist.")
    return sorted(_search(folder, set()))


def _search(path: Path, visited: set[Path]) -> set[Path]:
    if side_tables.belongs_to_another(path) or oxiod.has_synchronised_twin(path):
        return set()
    try:
        found = _identify(path)
    except InputError:
        return {path}  # Reading it will name the damage, which is better than losing a walk.
    if found:
        return {found[1]}
    if not path.is_dir():
        labelled = path.suffix.lower() in TEXT_SUFFIXES and side_tables.has_waypoints(path)
        return {path} if labelled else set()
    if path.resolve() in visited:  # A link may lead back up.
        return set()
    visited.add(path.resolve())
    children = (child for child in path.iterdir() if not child.name.startswith((".", "__MACOSX")))
    return set().union(*(_search(child, visited) for child in sorted(children)))
