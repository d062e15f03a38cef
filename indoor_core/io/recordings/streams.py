"""Puts separately stamped sensors on one clock, and refuses values that cannot be right."""

import itertools
import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.tables.table import Column, Table
from indoor_core.recording import GRAVITY_MPS2, Imu, Pressure
from indoor_core.track import Track

MAX_BRIDGED_S = 0.25  # No acceleration is made up across a longer silence.
_SLOWEST_SAMPLE_S = 0.5
_MOST_MPS2, _MOST_RADPS = 500.0, 100.0  # Phones' sensors end at 32 g and 4,000 degrees a second.
_STALEST_S = 1.0  # For attitude and magnetic field, which change slowly and may start late.
_RESTART_S, _RESTART_ROWS = 1.0, 50  # Shuffled or late rows make no such jump, or no such run.
_TURN_S, _CLEAR_TURN_RAD, _MIN_TURNS = 2.0, 0.5, 3
_log = logging.getLogger(__name__)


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

    def complete(self) -> "SensorSeries":
        """The rows that have a time and every value."""
        keep = np.isfinite(self.time_s) & np.isfinite(self.values).all(axis=1)
        return self if keep.all() else SensorSeries(self.time_s[keep], self.values[keep])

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
    _check_gravity(name, acc)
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
    mag = _optional(name, "magnetometer", mag, time_s)
    attitude = _optional(name, "attitude", attitude, time_s)
    wxyz = None if attitude is None else _upright(name, attitude, time_s, acc_mps2)
    if wxyz is not None and not follows_gyroscope(wxyz, time_s, gyro_radps):
        raise InputError(
            f"{name}: the attitude does not turn as the gyroscope does. It must take the phone's"
            " frame to the world's, and the gyroscope be in rad/s. Correct or remove the attitude."
        )
    return Imu(time_s, acc_mps2, gyro_radps, None if mag is None else mag.at(time_s), wxyz)


def _possible(name: object, stream: SensorSeries, most: float) -> SensorSeries:
    """Without the samples that no sensor can give, such as a logger's -9999 for "none"."""
    keep = (np.abs(stream.values) <= most).all(axis=1)
    if keep.all() or keep.mean() < 0.8:  # So many show a wrong unit, which is refused.
        return stream
    _log.info("%s: left out %d impossible IMU samples.", name, (~keep).sum())
    return SensorSeries(stream.time_s[keep], stream.values[keep])


def _required(name: object, sensor: str, stream: SensorSeries | None) -> SensorSeries:
    if stream is None or not len((stream := stream.complete()).time_s):
        raise InputError(
            f"{name} has no {sensor} readings. Record both accelerometer and gyroscope."
        )
    _check_one_clock(name, stream)
    tidy = stream.tidy()
    if 2 * len(tidy.time_s) < len(stream.time_s):
        raise InputError(
            f"{name}: most {sensor} rows repeat another's time. Save the times with all their"
            " digits; a spreadsheet may have rounded them."
        )
    return tidy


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
    live = stream.values.any(axis=1)  # Phones report zeros until a sensor is ready.
    stream = SensorSeries(stream.time_s[live], stream.values[live]).tidy()
    if not len(stream.time_s):
        return None
    reach = SensorSeries(np.r_[stream.time_s[0] - _STALEST_S, stream.time_s], stream.values)
    near_end = np.abs(at_s - stream.time_s[-1]) <= _STALEST_S
    if not (reach.covers(at_s, 2 * _STALEST_S) | near_end).all():
        _log.info("%s: the %s is missing for part of the walk, so it is not used.", name, sensor)
        return None
    return stream


def _check_rate(name: object, gyro: SensorSeries) -> None:
    if len(gyro.time_s) > 1 and (step_s := np.median(np.diff(gyro.time_s))) >= _SLOWEST_SAMPLE_S:
        raise InputError(
            f"{name}: samples are {step_s:.3g} s apart, too slow to follow steps. If time is not"
            " in seconds, name the column with its unit: time_ms, time_us or time_ns."
        )


def _check_gravity(name: object, acc: SensorSeries) -> None:
    # The walker's own acceleration averages out over a few steps, and gravity does not.
    seconds = np.flatnonzero(np.diff(np.floor(acc.time_s - acc.time_s[0]), prepend=-1))
    counts = np.diff(seconds, append=len(acc.time_s))[:, None]
    size = np.median(np.linalg.norm(np.add.reduceat(acc.values, seconds) / counts, axis=1))
    if 5 <= size <= 15:
        return
    if 0.8 <= size <= 1.2:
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


def points_up(wxyz: Float64[np.ndarray, "time 4"], acc: Float64[np.ndarray, "time 3"]) -> bool:
    """Whether the attitude turns the mean acceleration to within 45 degrees of the vertical."""
    return bool(quaternions.rotate(wxyz, acc)[:, 2].mean() > GRAVITY_MPS2 * np.sqrt(0.5))


def follows_gyroscope(
    wxyz: Float64[np.ndarray, "time 4"],
    time_s: Float64[np.ndarray, " time"],
    gyro_radps: Float64[np.ndarray, "time 3"],
) -> bool:
    """Whether the attitude makes most of the gyroscope's clear turns.

    One that is frozen or inverted still points up while the phone is held flat.
    """
    step_s = np.diff(time_s)[:, None]
    spans = np.flatnonzero(np.diff((time_s[:-1] - time_s[0]) // _TURN_S, prepend=-1))
    stated_rad = 2 * quaternions.multiply(quaternions.conjugate(wxyz[:-1]), wxyz[1:])[:, 1:]
    stated_rad, sensed_rad = (
        np.add.reduceat(turn_rad * (step_s <= MAX_BRIDGED_S), spans)
        for turn_rad in (stated_rad, gyro_radps[1:] * step_s)
    )
    square = (sensed_rad**2).sum(axis=1)
    followed = ((stated_rad * sensed_rad).sum(axis=1) > square / 4)[square > _CLEAR_TURN_RAD**2]
    return len(followed) < _MIN_TURNS or bool(followed.mean() >= 0.5)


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
