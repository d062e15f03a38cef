"""The Oxford Inertial Odometry Dataset: `imuK.csv` and a truth file, neither with a header."""

import re
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_track
from indoor_core.io.tables import plain_name, read_table, unix_to_seconds
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording

_RATE_HZ = 100
_IPHONE_COLUMNS, _NEXUS_COLUMNS, _TRUTH_COLUMNS = 16, 10, 9


def locate(candidate: Candidate) -> Path | None:
    """The IMU file, if it is named and shaped like the set's."""
    named = re.fullmatch(r"imu\d+", plain_name(candidate.path).stem)
    columns = candidate.header.columns if named and candidate.header is not None else []
    shaped = len(columns) in (_IPHONE_COLUMNS, _NEXUS_COLUMNS) and columns[0] == 0
    return candidate.path if shaped else None


def has_synchronised_copy(path: Path) -> bool:
    """Whether this is the raw copy of a walk that is also in `syn`."""
    copy = path.parent.parent / "syn" / path.name
    return path.parent.name == "raw" and path.name.startswith("imu") and copy.is_file()


def truth_files(path: Path) -> list[Path]:
    """The files of poses that lie beside a file of the IMU."""
    if not path.name.startswith("imu"):
        return []
    files = (path.with_name(path.name.replace("imu", kind)) for kind in ("vi", "hand", "tango"))
    return [file for file in files if file.is_file()]


def read(path: Path, labels: bool) -> Recording:
    """Reads one walk. Only `raw` files have usable times; the others count rows from 0 s."""
    rows = _rows(path, _IPHONE_COLUMNS, _NEXUS_COLUMNS)
    raw = path.absolute().parent.name == "raw"
    imu = _imu(path, rows[:, 0] if raw else np.arange(len(rows)) / _RATE_HZ, rows)
    truth_path = next(iter(truth_files(path)), None) if labels else None
    if truth_path is None:
        return Recording(path.stem, imu)
    poses = _rows(truth_path, _TRUTH_COLUMNS)
    if poses[0, 0] > 1e17:  # Raw Vicon stamps, in Unix nanoseconds.
        time_s = unix_to_seconds(poses[:, 0]) - (0.0 if raw else rows[0, 0])
    else:
        poses = poses[: len(rows)]
        time_s = np.arange(len(poses)) / _RATE_HZ + (rows[0, 0] if raw else 0.0)
    attitude = None
    if not truth_path.name.startswith("tango"):  # A Tango is a second device, held differently.
        body = SensorSeries(time_s, quaternions.from_xyzw(poses[:, 5:])).tidy()
        body_wxyz = quaternions.interpolate(imu.time_s, *body)
        attitude = quaternions.multiply(body_wxyz, quaternions.about_axis(2, np.pi))
    truth = make_track(SensorSeries(time_s, poses[:, 2:4]))
    return Recording(path.stem, imu, truth=truth, truth_attitude_wxyz=attitude)


def _rows(path: Path, *widths: int) -> np.ndarray:
    table = read_table(path, header=False)
    if len(table.columns) not in widths:
        raise InputError(f"{path} has {len(table.columns)} columns where OxIOD has {widths[0]}.")
    return table.numbers(table.columns)


def _imu(path: Path, time_s: np.ndarray, rows: np.ndarray) -> Imu:
    if rows.shape[1] == _NEXUS_COLUMNS:
        return make_imu(path, *(SensorSeries(time_s, rows[:, at : at + 3]) for at in (1, 4, 7)))
    roll, pitch, yaw = (
        quaternions.about_axis(axis, rows[:, at]) for axis, at in ((1, 1), (0, 2), (2, 3))
    )
    wxyz = quaternions.multiply(quaternions.multiply(yaw, pitch), roll)
    acc_mps2 = -GRAVITY_MPS2 * (rows[:, 7:10] + rows[:, 10:13])
    sensors = (acc_mps2, rows[:, 4:7], rows[:, 13:16], wxyz)
    return make_imu(path, *(SensorSeries(time_s, values) for values in sensors))
