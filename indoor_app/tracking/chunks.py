"""A stream's samples as they arrive, and the wait that keeps a stray time from moving its clock."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float64

from indoor_app.tracking.set_aside import Cause, SetAside
from indoor_core.recording import Imu, Pressure, Scan
from indoor_core.track import Track

Times = Float64[np.ndarray, " sample"]
MAX_SILENCE_S = 6 * 3600.0  # Times further apart are taken to be on two clocks.
_MOST_LEAP_S = 5.0  # A sample that is further ahead of all others waits for a later one.


class SensorChunk(NamedTuple):
    """The arguments of `TrackStream.push`."""

    imu: Imu | None = None
    scans: Sequence[Scan] = ()
    pressure: Pressure | None = None
    fixes: Track | None = None

    @property
    def times_by_sensor_s(self) -> list[Times]:
        """In the order of arrival."""
        timed = [part.time_s for part in (self.imu, self.pressure, self.fixes) if part]
        return [*timed, np.array([scan.time_s for scan in self.scans], float)]

    @property
    def time_s(self) -> Times:
        """Of every sample, scan and fix."""
        return np.concatenate(self.times_by_sensor_s)

    @property
    def size(self) -> int:
        """How many samples and readings it holds."""
        return len(self.time_s) + sum(len(scan.rss_dbm) for scan in self.scans)

    def where(self, wanted: Callable[[Times], Bool[np.ndarray, " sample"]]) -> "SensorChunk":
        """The samples whose times are `wanted`."""
        imu, pressure, fixes = (
            take_samples(part, wanted(part.time_s)) if part else None
            for part in (self.imu, self.pressure, self.fixes)
        )
        kept = np.flatnonzero(wanted(self.times_by_sensor_s[-1])).tolist()
        return SensorChunk(imu, tuple(self.scans[index] for index in kept), pressure, fixes)


def take_samples(part: Any, rows: np.ndarray) -> Any:
    """The rows of an `Imu`, `Pressure` or `Track` that a mask or an index picks; None for none."""
    if not len(part.time_s[rows]):
        return None
    if isinstance(part, Track):
        return part.take(rows)
    columns = {name: values[rows] for name, values in vars(part).items() if values is not None}
    return dataclasses.replace(part, **columns)


class StrayTimes:
    """Keeps a wrong time stamp from moving a stream's clock, whose rows are final.

    A lone sample far ahead of all others may be a stray, or the first after a pause. It waits, and
    the next samples tell which.
    """

    def __init__(self, set_aside: SetAside) -> None:
        self._set_aside, self._held = set_aside, SensorChunk()

    def admit(self, chunk: SensorChunk, latest_s: float) -> list[SensorChunk]:
        """The samples to take in now, in order, by a stream that has come as far as `latest_s`."""
        for stray_s in _evident_strays_s(chunk, latest_s):
            self._set_aside.record_once(Cause.STRAY_TIME, stray_s)
            chunk = chunk.where(functools.partial(np.not_equal, stray_s))
        time_s = chunk.time_s
        if not len(new_s := time_s[time_s > latest_s]):
            return [chunk]
        held, newest_s = self.release(), new_s.max()
        if held.size and _contradicts(new_s, held):
            self._set_aside.record_once(Cause.STRAY_TIME, held.time_s[0])
            held = SensorChunk()
        before_s = np.r_[latest_s, held.time_s, new_s]
        if newest_s - before_s[before_s < newest_s].max() <= _MOST_LEAP_S:
            return [held, chunk]
        self._held = chunk.where(lambda time_s: time_s == newest_s)
        return [held, chunk.where(lambda time_s: time_s < newest_s)]

    def release(self) -> SensorChunk:
        """What is waiting, which then waits no longer."""
        held, self._held = self._held, SensorChunk()
        return held


def _contradicts(new_s: Times, held: SensorChunk) -> bool:
    """Whether the stream goes on from before the held time, or on another clock altogether."""
    after_s = new_s.min() - held.time_s[0]
    # The IMU comes in order, but one sensor may be a little behind another.
    return bool(after_s > MAX_SILENCE_S or after_s <= (0 if held.imu else -_MOST_LEAP_S))


def _evident_strays_s(chunk: SensorChunk, latest_s: float) -> list[float]:
    """A lone time on another clock, or a leap after which its own sensor goes on from before."""
    time_s = np.unique(np.r_[chunk.time_s, latest_s])
    time_s = time_s[np.isfinite(time_s)]
    if len(time_s) < 2:
        return []
    gaps_s, strays_s = np.diff(time_s), []
    if gaps_s[0] > MAX_SILENCE_S and (len(time_s) > 2 or time_s[1] == latest_s):
        strays_s.append(time_s[0])
    overtaken = any(
        time_s[-1] in sensor_s and sensor_s[-1] < time_s[-1] for sensor_s in chunk.times_by_sensor_s
    )
    if gaps_s[-1] > (_MOST_LEAP_S if overtaken else MAX_SILENCE_S) and not strays_s:
        strays_s.append(time_s[-1])
    return [float(stray_s) for stray_s in strays_s if stray_s != latest_s]
