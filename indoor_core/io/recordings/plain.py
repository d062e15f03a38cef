"""The plain table that anyone can write: `time, acc_x..z, gyro_x..z`, or WiFi scans alone."""

import dataclasses
import logging
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from indoor_core.errors import InputError
from indoor_core.files import PathLike, refuse_existing
from indoor_core.geometry import quaternions
from indoor_core.io.recordings import side_tables
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import BSSID, RSS, read_scans, scans_frame
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.tables.table import Column, Table, read_table, split_unit, write_table
from indoor_core.io.tracks import TIME, tracks_frame
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording

_ACC = ("acc", "accel", "acce", "acceleration", "accelerometer", "a")
_LINEAR = ("linear_acceleration", "linacc", "user_acceleration")
_GYRO = ("gyro", "gyr", "gyroscope", "g")
_MAG = ("mag", "magnet", "magnetometer", "magnetic_field", "m")
_ATTITUDE = ("q", "quat", "quaternion", "attitude")
_ACC_UNITS = dict.fromkeys(["m/s^2", "m/s2", "m/s²", "m/s/s", "mps2"], 1.0)
_ACC_UNITS |= {"g": GRAVITY_MPS2, "mg": GRAVITY_MPS2 / 1000}
_GYRO_UNITS = dict.fromkeys(["rad/s", "rad/sec", "rad_s", "radps", "rad"], 1.0)
_GYRO_UNITS |= dict.fromkeys(["deg/s", "deg/sec", "deg_s", "°/s", "dps", "deg"], math.pi / 180)
_MAG_UNITS = {"ut": 1.0, "µt": 1.0, "μt": 1.0, "nt": 1e-3, "gauss": 100.0}
_PLACES = ("x", "longitude", "floor", "building", "room", "location", "label")
_log = logging.getLogger(__name__)


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has motion columns, or WiFi readings without the places of a survey."""
    if (header := candidate.header) is None:
        return None
    is_survey = header.find(*_PLACES) is not None
    return candidate.path if _has_motion(header) or (_has_wifi(header) and not is_survey) else None


def _has_motion(table: Table) -> bool:
    return any(
        table.find(f"{prefix}_x") is not None and table.find(f"{prefix}_y") is not None
        for prefix in _ACC + _GYRO
    )


def _has_wifi(table: Table) -> bool:
    return all(table.find(*aliases) is not None for aliases in (TIME, BSSID, RSS))


def read(path: Path, labels: bool) -> Recording:
    """Reads the main table. Sensors may share rows, or leave each other's cells empty."""
    table = read_table(path)
    if table.find(*BSSID, *RSS) is not None and not _has_motion(table):
        return Recording(path.stem, scans=read_scans(table))
    if not _axes(table, _ACC, "xyz") and _axes(table, _LINEAR, "xyz"):
        raise InputError(f"{path}: gravity is missing. Record total acceleration, not linear.")
    acc, gyro = _axes(table, _ACC, "xyz", required=True), _axes(table, _GYRO, "xyz", required=True)
    time_s = table.times_s(table.require(*TIME))

    def stream(
        columns: list[Column], units: Mapping[str, float] | None = None
    ) -> SensorSeries | None:
        if not columns:
            return None
        factors = [_factor(table, column, units) if units else 1.0 for column in columns]
        return SensorSeries(time_s, table.numbers(columns) * factors)

    imu = make_imu(
        path,
        stream(acc, _ACC_UNITS),
        stream(gyro, _GYRO_UNITS),
        stream(_axes(table, _MAG, "xyz"), _MAG_UNITS),
        stream(_axes(table, _ATTITUDE, "wxyz") or _axes(table, ("q",), "0123")),
    )
    if imu.attitude_wxyz is None and np.median(imu.acc_mps2[:, 2]) < -GRAVITY_MPS2 / 2:
        _log.warning(
            "%s: the phone seems to face down throughout. If it did not, this is iOS's sign, which"
            " mirrors the track: negate the three acceleration columns.",
            path,
        )
    pressure = table.find(*side_tables.PRESSURE)
    recording = Recording(
        path.stem, imu, pressure=make_pressure(path, stream([pressure] if pressure else []))
    )
    true = stream(_axes(table, ("truth_q",), "wxyz")) if labels else None
    if true is None or not len((true := true.tidy()).time_s):
        return recording
    wxyz = quaternions.interpolate(imu.time_s, *true)
    return dataclasses.replace(recording, truth_attitude_wxyz=wxyz)


def _axes(
    table: Table, prefixes: tuple[str, ...], axes: str, required: bool = False
) -> list[Column]:
    """A sensor's columns: all of them, or none."""
    aliases = [[f"{prefix}_{axis}" for prefix in prefixes] for axis in axes]
    if not required and all(table.find(*names) is None for names in aliases):
        return []
    return [table.require(*names) for names in aliases]


def _factor(table: Table, column: Column, units: Mapping[str, float]) -> float:
    unit = split_unit(column)[1].replace(" ", "")
    if unit and unit not in units:
        raise InputError(
            f"{table.name}: the unit of {column!r} is unknown. Use one of {', '.join(units)}."
        )
    return units.get(unit, 1.0)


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
    files = {kind: side_tables.beside(path, kind) for kind in side_tables.KINDS}
    for file in (path, *files.values()):
        refuse_existing(file, overwrite)
    for kind, file in files.items():
        if kind in frames:
            write_table(frames[kind], file)
        else:
            file.unlink(missing_ok=True)  # Or it would be read as part of this recording.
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
