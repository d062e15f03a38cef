"""How far a walker moved and climbed in each step, from samples that arrive in any pieces."""

import math
from typing import Any

import numpy as np
from jaxtyping import Float64

from indoor_app.tracking.start import Steering
from indoor_core.errors import InputError
from indoor_core.recording import Imu, Pressure
from odometry_jax.odometer import Odometer

STEP_S, LOOKAHEAD_S = 0.5, 0.45
HISTORY_S = 30.0  # How late a scan or fix may come.
TYPICAL_SPEED_MPS = 1.0
_SCALE_HEIGHT_M = 8600.0  # Of air at room temperature.
_CLIMBING_MPS = 0.1


def height_m(pressure_hpa: Any) -> Any:
    """The barometric height, of which only changes mean anything."""
    return -_SCALE_HEIGHT_M * np.log(pressure_hpa / 1013.25)


class Queue:
    """Rows that wait, in the order of their first column."""

    def __init__(self) -> None:
        self._rows = np.zeros((0, 1))

    def __len__(self) -> int:
        return len(self._rows)

    def put(self, rows: Float64[np.ndarray, "row column"]) -> None:
        rows = np.concatenate([self._rows, rows]) if len(self._rows) else rows
        self._rows = np.asfortranarray(rows[np.argsort(rows[:, 0], kind="stable")])

    def take(self, until_s: float) -> Float64[np.ndarray, "row column"]:
        count = np.searchsorted(self._rows[:, 0], until_s, "right")
        taken, self._rows = self._rows[:count], self._rows[count:]
        return taken


class Odometry:
    """Running sums of the odometer's x, y and variance, and of the time that it has covered."""

    def __init__(self, odometer: Odometer, heading_deg: float | None) -> None:
        self._steer = None if heading_deg is None else Steering(heading_deg)
        self._stream, self._gap_s = odometer.stream(), 1.5 * odometer.network.step_s
        self.waiting, self._optional = Queue(), dict[str, int]()
        self._sums = np.zeros((5, 0))  # The first row is the time.
        self._coasting = False  # Then the last column is only a guess.
        self.latest_s, self.first_compass_s = -np.inf, np.inf

    def put(self, imu: Imu) -> None:
        """Queues samples, which must follow the earlier ones and have the same sensors."""
        optional = {k: v for k in ("mag_ut", "attitude_wxyz") if (v := getattr(imu, k)) is not None}
        widths = {name: values.shape[1] for name, values in optional.items()}
        if self.latest_s > -np.inf and widths != self._optional:
            raise InputError("Every piece of a stream's IMU must have the same sensors.")
        if (np.diff(imu.time_s, prepend=self.latest_s) <= 0).any():
            raise InputError("IMU times must increase, within a piece and from one to the next.")
        self.waiting.put(
            np.column_stack([imu.time_s, imu.acc_mps2, imu.gyro_radps, *optional.values()])
        )
        self._optional, self.latest_s = widths, imu.time_s[-1]
        if imu.attitude_wxyz is not None:
            self.first_compass_s = min(self.first_compass_s, imu.time_s[0])

    def run(self, until_s: float, keep_from_s: float, last: bool) -> None:
        """Runs the odometer on the samples up to a time, and forgets sums before `keep_from_s`."""
        rows, tracks = self.waiting.take(until_s), []
        self._sums, self._coasting = self._sums[:, : -1 if self._coasting else None], False
        if len(rows):
            parts = np.split(rows[:, 7:], np.cumsum(list(self._optional.values()), dtype=int), 1)
            optional = dict(zip(self._optional, parts, strict=False))
            tracks.append(
                self._stream.push(Imu(rows[:, 0], rows[:, 1:4], rows[:, 4:7], **optional))
            )
        for track in filter(len, [*tracks, *([self._stream.finish()] if last else [])]):
            assert track.step_cov_m2 is not None
            before = self._sums[:, -1] if self._sums.size else np.r_[track.time_s[0], np.zeros(4)]
            step_s = np.diff(track.time_s, prepend=before[0])
            added = np.array([track.step_cov_m2.trace(axis1=1, axis2=2) / 2, step_s])
            added = before[3:, None] + np.cumsum(added * (step_s < self._gap_s), axis=1)
            first = max(np.searchsorted(self._sums[0], keep_from_s) - 1, 0)
            xy_m = self._steer(track.xy_m) if self._steer else track.xy_m
            new = np.vstack([track.time_s, xy_m.T, added])
            self._sums = np.hstack([self._sums[:, first:], new])

    def coast(self, until_s: float) -> bool:
        """Carries the last step's velocity on, if it was sensed. The next `run` corrects it."""
        if self._coasting or not self._sums.size or not 0 < until_s - self._sums[0, -1] < STEP_S:
            return False
        end_s, *sums = self._sums[:, -1]
        x_m, y_m, _, covered_s = sums - self.at(end_s - STEP_S)
        if covered_s < 0.9 * STEP_S:
            return False
        rates = np.array([x_m / STEP_S, y_m / STEP_S, 0, 1])
        guess = np.r_[until_s, sums + (until_s - end_s) * rates]
        self._sums, self._coasting = np.c_[self._sums, guess], True
        return True

    def at(self, time_s: Any) -> Float64[np.ndarray, "4 *time"]:
        """The four sums at these times, interpolated."""
        if not self._sums.size:
            return np.zeros((4, *np.shape(time_s)))
        return np.array([np.interp(time_s, self._sums[0], sums) for sums in self._sums[1:]])


class Barometer:
    """Changes of height, smoothed without looking ahead."""

    def __init__(self) -> None:
        self.waiting = Queue()
        self._height_m = self._slow_m = self._raw_m = math.nan
        self._latest_s = -math.inf

    def put(self, pressure: Pressure) -> None:
        """Queues the readings that are possible."""
        rows = np.c_[pressure.time_s, pressure.pressure_hpa]
        self.waiting.put(rows[np.isfinite(rows[:, 1]) & (rows[:, 1] > 0)])

    def step(self, time_s: float) -> tuple[float, float]:
        """The rise, or NaN while there are no readings; and 1 if the walker is climbing."""
        if time_s - self._latest_s > HISTORY_S:
            self._height_m = math.nan
        if len(rows := self.waiting.take(time_s + LOOKAHEAD_S)):
            self._raw_m, self._latest_s = height_m(np.median(rows[:, 1])), time_s
        if time_s - self._latest_s > HISTORY_S:
            return math.nan, 0.0
        if math.isnan(self._height_m):
            self._height_m = self._slow_m = self._raw_m
        rise_m = (self._raw_m - self._height_m) * 0.35
        self._height_m += rise_m
        self._slow_m += (self._height_m - self._slow_m) * STEP_S / 3
        return rise_m, float(abs(self._height_m - self._slow_m) > 2.5 * _CLIMBING_MPS)
