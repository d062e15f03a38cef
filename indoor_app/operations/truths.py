"""The truth that a command is given: a track file, a recording, or a folder of recordings."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

import indoor_core
from indoor_core.errors import InputError
from indoor_core.io.tracks import read_tracks
from indoor_core.notes import merge_notes, note
from indoor_core.track import Track


def read_truths(path: Path, names: Collection[str | None] | None = None) -> list[Track]:
    """The true tracks at `path`. From a folder, `names` picks the recordings by stem."""
    if indoor_core.is_recording(path):
        return [_recorded_truth(path)]
    if not path.is_dir():
        return read_tracks(path)
    found = indoor_core.find_recordings(path)
    wanted = [file for file in found if names is None or {file.stem, file.name} & set(names)]
    if not wanted:
        raise InputError(
            f"None of the {len(found)} recordings in {path} is named in the estimate's "
            "`trajectory` column. Give the recording itself, or a track file."
        )
    if len(wanted) < len(found):
        note(f"{len(found) - len(wanted)} recordings in {path} have no estimate.")
    truths: dict[str | None, Track] = {}
    with merge_notes():
        for truth in map(_recorded_truth, wanted):
            if truths.setdefault(truth.name, truth) is not truth:
                raise InputError(f"{path} has two recordings called {truth.name}. Rename one.")
    return list(truths.values())


def _recorded_truth(path: Path) -> Track:
    recording = indoor_core.read_recording(path)
    truth = recording.truth or recording.waypoints
    if not truth:
        raise InputError(f"{path} has no tracked path and no waypoints with times.")
    return dataclasses.replace(truth, name=recording.name)
