"""L5IN folders with one table a sensor: those of IPIN 2021, and those of the L5IN+ web app."""

from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.side_tables import saved_forms
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.recordings.waypoints import timed_waypoints
from indoor_core.io.tables import TABLE_SUFFIXES, plain_name, read_table
from indoor_core.io.tracks import read_track
from indoor_core.notes import listed, note
from indoor_core.recording import Recording


def _tables(folder: Path, *patterns: str) -> list[Path]:
    files = (file for pattern in patterns for file in folder.glob(f"{pattern}.*"))
    return sorted(file for file in files if plain_name(file).suffix.lower() in TABLE_SUFFIXES)


def _files(folder: Path, sensor: str) -> list[Path]:
    return saved_forms(folder / sensor)[:1] + _tables(folder, f"sensors/{sensor}/[!.]*")


def locate(candidate: Candidate) -> Path | None:
    """The walk's folder, given that or the accelerometer's file in it."""
    folder = candidate.path
    if plain_name(folder).stem == "acc" and folder.is_file():
        folder = folder.parent
    elif folder.match("sensors/acc/*"):
        folder = folder.parents[2]
    return folder if folder.is_dir() and _files(folder, "acc") and _files(folder, "gyr") else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one walk. The simulated fixes in these folders are not part of it."""

    def stream(sensor: str, axes: str = "xyz") -> SensorSeries | None:
        file = _only(_files(path, sensor))
        if file is None:
            return None
        table = read_table(file)
        if len(table.columns) <= len(axes):
            raise InputError(f"{file} needs {len(axes) + 1} columns, the first of them the time.")
        time, *rest = table.columns
        columns = [table.find(axis) or other for axis, other in zip(axes, rest, strict=False)]
        table.note_unused([time, *columns])
        return SensorSeries.of(table, time, columns)

    imu = make_imu(path, stream("acc"), stream("gyr"), stream("mag"))
    marks = saved_forms(path / "ref")[:1] + _tables(path, "waypoints/[!.]*")
    poses = _tables(path, "groundtruth/[!.]*")
    waypoints = truth = None
    if labels:
        if file := _only(marks):
            waypoints = timed_waypoints(file)
        if file := _only(poses + _ipin_truth(path.resolve())):
            truth = read_track(file)
    sensors = (file for sensor in ("acc", "gyr", "mag", "bar") for file in _files(path, sensor))
    if others := sorted(set(_tables(path, "**/[!.]*")) - {*sensors, *marks, *poses}):
        names = listed((file.relative_to(path) for file in others), most=3)
        note(f"{path}: parts that are not used: {names}.")
    pressure = make_pressure(path, stream("bar", "p"))
    return Recording(path.name, imu, pressure=pressure, waypoints=waypoints, truth=truth)


def _ipin_truth(folder: Path) -> list[Path]:
    name = f"groundtruth{folder.name.lower().removesuffix('experiment')}"
    files = _tables(folder.parent.parent, "*")
    return [file for file in files if plain_name(file).stem.lower() == name]


def _only(files: list[Path]) -> Path | None:
    if len(files) > 1:
        raise InputError(f"{files[0]} and {files[1]} are rivals. Keep one walk in a folder.")
    return files[0] if files else None
