"""What one post brings to a stream, checked, and rid of what earlier posts brought."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import TypeVar

import numpy as np
from fastapi import HTTPException

from indoor_app.tracking.chunks import SensorChunk, take_samples
from indoor_app.tracking.wifi import in_dbm
from indoor_core.errors import InputError
from indoor_core.recording import Imu, Pressure
from indoor_core.track import Track
from odometry_jax.imu.features import MIN_RATE_HZ

MAX_SPAN_S = 300.0
_LATEST_S = 1e11  # Unix milliseconds are beyond it.
_MOST_MPS2, _MOST_RADPS, _MOST_UT = 400.0, 70.0, 1e5  # Past the range of any phone's sensors.
_REMEMBERED = 1024
_Sampled = TypeVar("_Sampled", Imu, Pressure)


def check_post(piece: SensorChunk) -> None:
    """Refuses wrong units, and more work than one post may ask for."""
    time_s = piece.time_s
    if piece.fixes and piece.fixes.received_s is not None:
        time_s = np.r_[time_s, np.fmax(piece.fixes.received_s, piece.fixes.time_s)]
    time_s = np.unique(time_s)
    if not len(time_s):
        return
    # One time at either end may be a stray, which the stream will set aside.
    span_s = min(np.ptp(time_s[1:]), np.ptp(time_s[:-1])) if len(time_s) > 2 else np.ptp(time_s)
    if abs(typical_s := np.median(time_s)) > _LATEST_S:
        raise InputError(f"{abs(typical_s):.15g} is no time in seconds.")
    if piece.imu:
        _check_imu(piece.imu)
    if span_s > MAX_SPAN_S:
        raise HTTPException(
            413,
            f"This post spans {span_s:,.0f} s, and the limit is {MAX_SPAN_S:.0f}. Put all sensors"
            " on one clock, in seconds, and send a long walk in pieces.",
        )


def dbm_notes(scans: Iterable[Mapping[str, float]]) -> list[str]:
    """What to tell the sender of scans from which `in_dbm` takes readings."""
    count = sum(len(scan) - len(in_dbm(scan)) for scan in scans)
    return [f"Left out {count} positive readings, which are not dBm."] if count else []


def _check_imu(imu: Imu) -> None:
    if len(imu.time_s) > 4 and np.median(np.diff(np.sort(imu.time_s))) > 1 / MIN_RATE_HZ:
        raise InputError(f"The IMU needs {MIN_RATE_HZ:.0f} Hz or more, with times in seconds.")
    ranges = [(imu.acc_mps2, _MOST_MPS2, "m/s^2"), (imu.gyro_radps, _MOST_RADPS, "rad/s")]
    for values, most, unit in [*ranges, (imu.mag_ut, _MOST_UT, "microtesla")]:
        if values is not None and np.abs(values).max() > most:
            raise InputError(f"No phone reads {np.abs(values).max():.4g} {unit}. Check the unit.")
    wxyz = imu.attitude_wxyz
    if wxyz is not None and np.abs(np.hypot.reduce(wxyz, axis=1) - 1).max() > 0.1:
        raise InputError("The attitude must be unit quaternions. Correct it, or leave it out.")


def _after(part: _Sampled | None, latest_s: float) -> _Sampled | None:
    """The samples after a time, in order and each time once."""
    if part is None or (part.time_s[0] > latest_s and (np.diff(part.time_s) > 0).all()):
        return part
    time_s, rows = np.unique(part.time_s, return_index=True)
    return take_samples(part, rows[time_s > latest_s])


def _last_until_s(part: Imu | Pressure | None, latest_s: float, earlier_s: float) -> float:
    return part.time_s[part.time_s <= latest_s].max(initial=earlier_s) if part else earlier_s


def _fix_keys(fixes: Track | None) -> list[Hashable]:
    return list(zip(fixes.time_s.tolist(), *fixes.xy_m.T.tolist(), strict=True)) if fixes else []


class Repeats:
    """Remembers what a stream has taken, so that nothing counts twice."""

    def __init__(self) -> None:
        self._imu_s = self._pressure_s = -math.inf
        self._taken: dict[Hashable, None] = {}  # The latest scans and fixes, oldest first.

    def without(self, piece: SensorChunk) -> SensorChunk:
        """What is new in a piece. The IMU and the barometer cannot go back in time."""
        new = np.array([key not in self._taken for key in _fix_keys(piece.fixes)], bool)
        return SensorChunk(
            _after(piece.imu, self._imu_s),
            [scan for scan in piece.scans if scan.time_s not in self._taken],
            _after(piece.pressure, self._pressure_s),
            piece.fixes.take(new) if piece.fixes and new.any() else None,
        )

    def remember(self, new: SensorChunk, latest_s: float) -> None:
        """Takes note of what `without` returned. A time after `latest_s` may prove to be stray."""
        self._imu_s = _last_until_s(new.imu, latest_s, self._imu_s)
        self._pressure_s = _last_until_s(new.pressure, latest_s, self._pressure_s)
        self._taken |= dict.fromkeys([*(scan.time_s for scan in new.scans), *_fix_keys(new.fixes)])
        for key in list(self._taken)[:-_REMEMBERED]:
            del self._taken[key]
