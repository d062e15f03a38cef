"""Recordings followed through a building with WiFi, IMU and floor plan."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import indoor_core
from indoor_app.operations.notes import returns_notes
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.tracker import Tracker
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.recordings import find_recordings, side_tables
from indoor_core.track import Track

_WALKS_AT_ONCE = 32  # Bounds the memory that a large folder takes.


class VenueTracks(NamedTuple):
    """The track of each walk that could be placed, and the floors to draw them on."""

    tracks: list[Track]
    layout: Layout


@returns_notes
def track(paths: Sequence[PathLike], model_dir: PathLike, *, online: bool = False) -> VenueTracks:
    """Tracks recordings, or folders of them, in a venue. Online, only the past is used."""
    files, tracker = _find(paths), Tracker.load(model_dir)
    tracks: list[Track] = []
    for first in range(0, len(files), _WALKS_AT_ONCE):
        batch = files[first : first + _WALKS_AT_ONCE]
        recordings = [indoor_core.read_recording(file, labels=False) for file in batch]
        tracks += [placed for placed in tracker.track(recordings, online=online) if len(placed)]
    if not tracks:
        raise InputError(f"Nothing places any of these walks. Is {model_dir} their venue?")
    return VenueTracks(tracks, tracker.layout)


def _find(paths: Sequence[PathLike]) -> list[Path]:
    by_name: dict[str, Path] = {}
    for path in map(Path, paths):
        found = find_recordings(path)
        if not (found or path.is_file()):
            raise InputError(f"{path} holds no recordings; docs/recordings.md lists the formats.")
        for file in found or [path]:  # The reader says what is wrong with such a file.
            first = by_name.setdefault(side_tables.stem(file), file)
            if not first.samefile(file):
                raise InputError(f"{first} and {file} would share a trajectory's name. Rename one.")
    return list(by_name.values())
