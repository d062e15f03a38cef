"""The RoNIN data set: `<sequence>/data.hdf5`, calibrated by the `info.json` beside it."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from indoor_core.errors import InputError
from indoor_core.files import read_json
from indoor_core.geometry import quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_track
from indoor_core.notes import note
from indoor_core.recording import Recording

MAX_ROWS = 20_000_000
_FILE = "data.hdf5"
_MOST_DRIFT_DEG = 20.0


def locate(candidate: Candidate) -> Path | None:
    """The sequence's folder, or the HDF5 file itself if it has another name."""
    path = candidate.path
    if path.is_dir():
        return path if (path / _FILE).is_file() else None
    if path.name == _FILE:
        return path.parent
    return path if path.suffix == ".hdf5" else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one sequence from its `start_frame` on."""
    import h5py  # Slow to load, and no other format needs it.

    file = path / _FILE if path.is_dir() else path
    info_path = file.with_name("info.json")
    info = read_json(info_path) if info_path.exists() else {}
    try:
        with h5py.File(file, "r") as store:
            return _read(file, store, info, labels)
    except InputError:
        raise
    except (OSError, KeyError, ValueError, TypeError, AttributeError, IndexError) as error:
        raise InputError(f"{file} and its info.json are not a RoNIN sequence: {error}") from None


def _read(file: Path, store: Any, info: dict[str, Any], labels: bool) -> Recording:
    def array(key: str, *width: int) -> np.ndarray:
        data, rows = store[key], len(store["synced/time"])
        if data.external or data.is_virtual or data.file != store:
            raise InputError(f"{file}: {key} is kept in another file. Store it in this one.")
        if data.shape != (rows, *width) or rows > MAX_ROWS:
            raise InputError(
                f"{file}: {key} has shape {data.shape}, not {(rows, *width)} with at most"
                f" {MAX_ROWS:,} rows."
            )
        return np.asarray(data, np.float64)

    start = int(info.get("start_frame", 0))
    time_s = array("synced/time")

    def stream(values: np.ndarray) -> SensorSeries:
        return SensorSeries(time_s[start:], values[start:])

    acc = (array("synced/acce", 3) - info.get("imu_acce_bias", 0)) * info.get("imu_acce_scale", 1)
    if "imu_init_gyro_bias" in info and "synced/gyro_uncalib" in store:
        gyro = array("synced/gyro_uncalib", 3) - info["imu_init_gyro_bias"]
    else:
        gyro = array("synced/gyro", 3)
    mag = stream(array("synced/magnet", 3)) if "synced/magnet" in store else None
    own = array("synced/game_rv", 4)
    imu = make_imu(file, stream(acc), stream(gyro), mag, stream(own))
    if not labels or "pose/tango_pos" not in store:
        return Recording(file.stem, imu, device=info.get("device"))
    attitude = None
    if "start_calibration" in info:
        sources = {
            "grv_ori_error": lambda: own,
            "gyro_integration_error": lambda: quaternions.integrate(time_s, gyro),
        }
        if "pose/ekf_ori" in store:
            sources["ekf_ori_error"] = lambda: array("pose/ekf_ori", 4)
        turns = _steadiest(file, sources, info)
        # The Tango is a second device, which was held against the phone at the first frame.
        calibration = np.asarray(info["start_calibration"], np.float64)
        first = quaternions.multiply(array("pose/tango_ori", 4)[0], calibration)
        since_first = quaternions.multiply(quaternions.conjugate(turns[0]), turns)
        aligned = quaternions.multiply(first, since_first)
        attitude = quaternions.interpolate(imu.time_s, *stream(aligned).tidy())
    truth = make_track(stream(array("pose/tango_pos", 3)[:, :2]))
    return Recording(
        file.stem, imu, truth=truth, truth_attitude_wxyz=attitude, device=info.get("device")
    )


def _steadiest(
    file: Path, sources: dict[str, Callable[[], np.ndarray]], info: dict[str, Any]
) -> np.ndarray:
    """The orientation that RoNIN's authors train with. Each is keyed by its drift in `info`.

    That is the game rotation vector, unless it ends 20 degrees or more off; then the one that
    drifts least. The choice rests on the truth, so the phone's own attitude stays as it is.
    """
    if (drift_deg := info.get("grv_ori_error", 0.0)) < _MOST_DRIFT_DEG:
        return sources["grv_ori_error"]()
    best = min(sources, key=lambda key: info.get(key, np.inf))
    note(
        f"{file}: game_rv drifts by {drift_deg:.0f} degrees, so the true attitude is the one with"
        f" the least error, {best}."
    )
    return sources[best]()
