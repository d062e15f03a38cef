"""The plain table that anyone can write: `time, acc_x..z, gyro_x..z`, or WiFi scans alone."""

import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd

from indoor_core.errors import InputError
from indoor_core.files import PathLike, refuse_existing
from indoor_core.io.recordings import side_tables
from indoor_core.io.recordings.app_columns import PLAIN
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import BSSID, RSS, SCAN_TIME, read_scans, scans_frame
from indoor_core.io.recordings.sensor_table import read_sensor_table
from indoor_core.io.tables import Table, read_table, write_table
from indoor_core.io.tracks import tracks_frame
from indoor_core.recording import Imu, Recording

_PLACES = ("x", "longitude", "current_longitude", "floor", "building", "room", "location", "label")


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has motion columns, or WiFi readings without the places of a survey."""
    if (header := candidate.header) is None:
        return None
    is_survey = header.find(*_PLACES) is not None
    return candidate.path if _has_motion(header) or (_has_wifi(header) and not is_survey) else None


def _has_motion(table: Table) -> bool:
    return any(all(table.find(name) is not None for name in marks) for marks in PLAIN.marks)


def _has_wifi(table: Table) -> bool:
    return all(table.find(*aliases) is not None for aliases in (SCAN_TIME, BSSID, RSS))


def read(path: Path, labels: bool) -> Recording:
    """Reads the main table."""
    table = read_table(path)
    if table.find(*BSSID, *RSS) is not None and not _has_motion(table):
        return Recording(path.stem, scans=read_scans(table))
    return read_sensor_table(table, PLAIN, labels)


def write_recording(recording: Recording, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes the plain layout: the main table at `path`, and side tables for the rest.

    Args:
        recording: What to write; it needs an IMU or scans.
        path: Such as `walk.csv`.
        overwrite: Replace a recording of that name, its side tables included.
    """
    path = Path(path)
    frames = {"wifi": scans_frame(recording.scans)} if recording.scans else {}
    if recording.imu is None and not frames:
        raise InputError(f"{recording.name} has neither IMU readings nor scans to write.")
    main = (
        frames.pop("wifi")
        if recording.imu is None
        else _imu_frame(recording.imu, recording.truth_attitude_wxyz)
    )
    if (pressure := recording.pressure) is not None:
        frames["pressure"] = pd.DataFrame(
            {"time": pressure.time_s, "pressure": pressure.pressure_hpa}
        )
    for kind in ("fixes", "waypoints", "truth"):
        if track := getattr(recording, kind):
            frames[kind] = tracks_frame(dataclasses.replace(track, name=None))
    earlier = [file for kind in side_tables.KINDS for file in side_tables.existing(path, kind)]
    for file in (path, *earlier):
        refuse_existing(file, overwrite)
    files = {side_tables.csv_beside(path, kind): frame for kind, frame in frames.items()}
    for file, frame in files.items():
        write_table(frame, file)
    for file in set(earlier) - set(files):
        file.unlink()  # Or it would be read as part of this recording.
    write_table(main, path)


def _imu_frame(imu: Imu, truth_attitude_wxyz: np.ndarray | None) -> pd.DataFrame:
    columns: dict[str, np.ndarray] = {"time": imu.time_s}
    for prefix, axes, values in (
        ("acc_", "xyz", imu.acc_mps2),
        ("gyro_", "xyz", imu.gyro_radps),
        ("mag_", "xyz", imu.mag_ut),
        ("q", "wxyz", imu.attitude_wxyz),
        ("truth_q", "wxyz", truth_attitude_wxyz),
    ):
        if values is not None:
            columns |= {prefix + axis: part for axis, part in zip(axes, values.T, strict=True)}
    return pd.DataFrame(columns)
