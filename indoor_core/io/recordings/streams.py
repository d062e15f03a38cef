"""Puts separately stamped sensors on one clock, and refuses values that cannot be right."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings.attitude import MAX_BRIDGED_S, follows_gyroscope, points_up
from indoor_core.io.tables import Column, Table
from indoor_core.notes import note
from indoor_core.recording import Imu, Pressure
from indoor_core.track import Track

_SLOWEST_SAMPLE_S = 0.5
_MOST_MPS2, _MOST_RADPS = 500.0, 100.0  # Phones' sensors end at 32 g and 4,000 degrees a second.
_STALEST_S = 1.0  # For attitude and magnetic field, which change slowly and may start late.
_RESTART_S, _RESTART_ROWS = 1.0, 50  # Shuffled or late rows make no such jump, or no such run.
_SPAN_S, _SAMPLED_SPANS = 2.0, 20  # A few steps each, and enough to tell one unit from another.


class SensorSeries(NamedTuple):
    """One sensor's samples, in any order, with NaN where it gave none."""

    time_s: Float64[np.ndarray, " time"]
    values: Float64[np.ndarray, "time axis"]

    @classmethod
    def of(cls, table: Table, time: Column, columns: Sequence[Column]) -> "SensorSeries":
        """Takes a stream from a table's columns."""
        return cls(table.times_s(time), table.numbers(columns))

    def scaled(self, factor: float | np.ndarray) -> "SensorSeries":
        """The same samples in another unit."""
        return SensorSeries(self.time_s, self.values * factor)

    def where(self, keep: Bool[np.ndarray, " time"]) -> "SensorSeries":
        """Some of the samples."""
        return self if keep.all() else SensorSeries(self.time_s[keep], self.values[keep])

    def without_zeros(self) -> "SensorSeries":
        """Without the rows of zeros that a sensor gives until it is ready."""
        if self.values.all():
            return self
        return self.where(np.count_nonzero(self.values, axis=1) > 0)

    def complete(self) -> "SensorSeries":
        """The rows that have a time and every value."""
        timed, given = np.isfinite(self.time_s), np.isfinite(self.values)
        if timed.all() and given.all():  # The usual case, and much quicker than going by rows.
            return self
        return self.where(timed & given.all(axis=1))

    def tidy(self) -> "SensorSeries":
        """The complete rows in time order; of several at one time, the first."""
        time_s, values = self.complete()
        if (np.diff(time_s) > 0).all():
            return SensorSeries(time_s, values)
        time_s, first = np.unique(time_s, return_index=True)
        return SensorSeries(time_s, values[first])

    def at(self, time_s: Float64[np.ndarray, " new"]) -> Float64[np.ndarray, "new axis"]:
        """Interpolates a tidy stream, holding its ends."""
        return np.column_stack([np.interp(time_s, self.time_s, axis) for axis in self.values.T])

    def covers(self, time_s: Float64[np.ndarray, " new"], gap_s: float) -> Bool[np.ndarray, " new"]:
        """Which times are those of a sample, or lie between two at most `gap_s` apart."""
        edges_s = np.r_[-np.inf, self.time_s, np.inf]
        after = np.searchsorted(edges_s, time_s)
        return (edges_s[after] == time_s) | (edges_s[after] - edges_s[after - 1] <= gap_s)


def make_imu(
    name: object,
    acc: SensorSeries | None,
    gyro: SensorSeries | None,
    mag: SensorSeries | None = None,
    attitude: SensorSeries | None = None,
) -> Imu:
    """Joins streams in m/s^2, rad/s, microtesla and wxyz at the gyroscope's times."""
    acc, gyro = _required(name, "accelerometer", acc), _required(name, "gyroscope", gyro)
    acc, gyro = _possible(name, acc, _MOST_MPS2), _possible(name, gyro, _MOST_RADPS)
    _check_rate(name, gyro)
    if np.percentile(np.linalg.norm(gyro.values, axis=1), 95) > 15:  # Runners stay under 10.
        raise InputError(
            f"{name}: the gyroscope reads too high for rad/s. If it is in degrees a second, name"
            " the columns like 'gyro_x (deg/s)'."
        )
    keep = acc.covers(gyro.time_s, MAX_BRIDGED_S)
    if not keep.any():
        raise InputError(f"{name}: accelerometer and gyroscope share no time. Use one clock.")
    time_s, gyro_radps = gyro.time_s[keep], gyro.values[keep]
    acc_mps2 = acc.at(time_s)
    _check_gravity(name, time_s, acc_mps2, gyro_radps)
    mag = _optional(name, "magnetometer", mag, time_s)
    attitude = _optional(name, "attitude", attitude, time_s)
    wxyz = None if attitude is None else _upright(name, attitude, time_s, acc_mps2)
    imu = Imu(time_s, acc_mps2, gyro_radps, None if mag is None else mag.at(time_s), wxyz)
    if wxyz is not None and not follows_gyroscope(wxyz, imu):
        raise InputError(
            f"{name}: the attitude does not turn as the gyroscope does. It must take the phone's"
            " frame to the world's, and the gyroscope be in rad/s. Correct or remove the attitude."
        )
    return imu


def _possible(name: object, stream: SensorSeries, most: float) -> SensorSeries:
    """Without the samples that no sensor can give, such as a logger's -9999 for "none"."""
    if (possible := np.abs(stream.values) <= most).all():
        return stream
    keep = possible.all(axis=1)
    if keep.mean() < 0.8:  # So many show a wrong unit, which is refused.
        return stream
    note(f"{name}: left out {(~keep).sum()} impossible IMU samples.")
    return stream.where(keep)


def _required(name: object, sensor: str, stream: SensorSeries | None) -> SensorSeries:
    if stream is None or np.isnan(stream.values).all():
        raise InputError(
            f"{name} has no {sensor} readings. Record both accelerometer and gyroscope."
        )
    given, stream = stream, stream.complete()
    if not len(stream.time_s):
        raise InputError(f"{name}: every {sensor} row lacks its time or an axis. Fill that column.")
    if stream is not given and (lost := _count_begun(given) - len(stream.time_s)):
        note(f"{name}: left out {lost} {sensor} rows that lack their time or an axis.")
    _check_one_clock(name, stream)
    tidy = stream.tidy()
    if 2 * len(tidy.time_s) < len(stream.time_s):
        raise InputError(
            f"{name}: most {sensor} rows repeat another's time. Save the times with all their"
            " digits; a spreadsheet may have rounded them."
        )
    return tidy


def _count_begun(stream: SensorSeries) -> int:
    """The rows with any value; the others belong to another sensor."""
    return int(np.isfinite(stream.values).any(axis=1).sum())


def _check_one_clock(name: object, stream: SensorSeries) -> None:
    """Sorting would shuffle together the parts of a walk whose clock started again."""
    jumps = np.flatnonzero(np.diff(stream.time_s) < -_RESTART_S) + 1
    edges = np.r_[0, jumps, len(stream.time_s)]
    runs = (
        SensorSeries(stream.time_s[start:end], stream.values[start:end]).tidy()
        for start, end in itertools.pairwise(edges)
        if len(jumps) and end - start >= _RESTART_ROWS
    )
    for first, second in itertools.pairwise(runs):
        differs = (first.at(second.time_s) != second.values).any(axis=1)
        if np.sum(differs & first.covers(second.time_s, MAX_BRIDGED_S)) >= _RESTART_ROWS:
            raise InputError(
                f"{name}: the clock goes back from {first.time_s[-1]:.3f} to"
                f" {second.time_s[0]:.3f} s. Save each part as a recording of its own."
            )


def _optional(
    name: object, sensor: str, stream: SensorSeries | None, at_s: np.ndarray
) -> SensorSeries | None:
    if stream is None:
        return None
    stream = stream.without_zeros().tidy()
    if not len(stream.time_s):
        return None
    reach = SensorSeries(np.r_[stream.time_s[0] - _STALEST_S, stream.time_s], stream.values)
    near_end = np.abs(at_s - stream.time_s[-1]) <= _STALEST_S
    if not (reach.covers(at_s, 2 * _STALEST_S) | near_end).all():
        note(f"{name}: the {sensor} is missing for part of the walk, so it is not used.")
        return None
    return stream


def _check_rate(name: object, gyro: SensorSeries) -> None:
    if len(gyro.time_s) > 1 and (step_s := np.median(np.diff(gyro.time_s))) >= _SLOWEST_SAMPLE_S:
        raise InputError(
            f"{name}: samples are {step_s:.3g} s apart, too slow to follow steps. If time is not"
            " in seconds, name the column with its unit: time_ms, time_us or time_ns."
        )


def _gravity(time_s: np.ndarray, acc: np.ndarray, gyro_radps: np.ndarray) -> float:
    """The size of gravity, in the unit of `acc`: the median over spans of |mean of R(t) a(t)|.

    The walker's own acceleration averages out over a few steps, but only in a frame that does not
    turn with the phone: in its own, a swinging arm always pulls the same way. R(t) is the
    gyroscope's turn since the span began, summed as if about one axis.
    """
    span = ((time_s - time_s[0]) // _SPAN_S).astype(int)
    sampled = span % (1 + len(np.unique(span)) // _SAMPLED_SPANS) == 0
    time_s, span, acc, gyro_radps = (rows[sampled] for rows in (time_s, span, acc, gyro_radps))
    _, starts, counts = np.unique(span, return_index=True, return_counts=True)
    turn_rad = np.cumsum(gyro_radps * np.diff(time_s, prepend=time_s[0])[:, None], axis=0)
    turn_rad -= np.repeat(turn_rad[starts], counts, axis=0)
    steady = quaternions.rotate(quaternions.from_rotation_vector(turn_rad), acc)
    return float(np.median(np.linalg.norm(np.add.reduceat(steady, starts), axis=1) / counts))


def _check_gravity(name: object, time_s: np.ndarray, acc: np.ndarray, gyro: np.ndarray) -> None:
    size = _gravity(time_s, acc, gyro)
    if 5 <= size <= 15:
        return
    if size < 5 and 9 <= _gravity(time_s, acc, np.zeros_like(gyro)) <= 11:
        remedy = "The gyroscope seems to be in degrees a second: name it like 'gyro_x (deg/s)'"
    elif 0.8 <= size <= 1.2:
        remedy = "It seems to be in g, not m/s^2: name the columns like 'acc_x (g)'"
    elif size < 5:
        remedy = "Gravity is missing: record total acceleration, not linear acceleration"
    else:
        remedy = "Convert it to m/s^2"
    raise InputError(
        f"{name}: acceleration averages {size:.3g} where gravity gives 9.81 m/s^2. {remedy}."
    )


def _upright(
    name: object, attitude: SensorSeries, time_s: np.ndarray, acc: np.ndarray
) -> np.ndarray:
    # A logger that averaged q with -q leaves the odd row of next to no length.
    unit = np.abs(np.linalg.norm(attitude.values, axis=1) - 1) < 0.1
    if unit.mean() < 0.9:
        raise InputError(f"{name}: the attitude is not a unit quaternion. Correct or remove it.")
    wxyz = quaternions.interpolate(time_s, attitude.time_s[unit], attitude.values[unit])
    if not points_up(wxyz, acc):
        raise InputError(
            f"{name}: the attitude does not turn the acceleration upwards. Check the quaternion's"
            " order, and that a phone lying face up reads z = +9.81 (iOS has the opposite sign)."
        )
    return wxyz


def make_pressure(name: object, stream: SensorSeries | None) -> Pressure | None:
    """Barometer readings, whose size tells hPa, kPa and Pa apart."""
    if stream is None:
        return None
    time_s, values = stream.tidy()
    live = values[:, 0] > 0
    if not live.any():
        return None
    for to_hpa in (1.0, 10.0, 0.01):
        if 300 <= np.median(values[live]) * to_hpa <= 1200:
            return Pressure(time_s[live], values[live, 0] * to_hpa)
    raise InputError(f"{name}: {np.median(values[live]):.4g} is no air pressure. Give it in hPa.")


def make_track(stream: SensorSeries) -> Track | None:
    """A track from the rows that have a position."""
    time_s, xy_m = stream.tidy()
    return Track(time_s, np.ascontiguousarray(xy_m)) if len(time_s) else None
