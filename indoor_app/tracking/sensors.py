"""From sensors at any rate and in any pieces to the even steps that map matching takes.

The step that ends at time t uses no sample after t + `LOOKAHEAD_S`, and does not depend on how the
samples were cut into pieces.
"""

import bisect
import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float64

from fusion.map_matching import Step
from fusion.particles import Fix, Likelihood, Move
from hytra_jax.walk_scans import FreshReadings
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.start import Start, Steering
from indoor_app.tracking.wifi import Wifi, in_dbm
from indoor_core import geo
from indoor_core.errors import InputError
from indoor_core.recording import Imu, Pressure, Scan
from indoor_core.track import Track
from odometry_jax.odometer import Odometer

STEP_S, LOOKAHEAD_S = 0.5, 0.45
MAX_BLIND_S = 120.0  # A longer silence has no steps, and the walk begins afresh after it.
MAX_SILENCE_S = 6 * 3600.0
FIX_SIGMA_M = 1.5  # Of a fix that does not state its own.
_IMU_PATIENCE_S = 2.0  # How long a step waits for an IMU that lags behind the other sensors.
_HISTORY_S = 30.0
_SHARPEST_FIX_M, _TYPICAL_SPEED_MPS = 0.3, 1.0
_FARTHEST_FIX_M = 1000.0  # Fixes that are all farther from the map are in another frame.
_SCALE_HEIGHT_M = 8600.0  # Of air at room temperature.
_CLIMBING_MPS = 0.1


def height_m(pressure_hpa: Any) -> Any:
    """The barometric height, of which only changes mean anything."""
    return -_SCALE_HEIGHT_M * np.log(pressure_hpa / 1013.25)


class _Queue:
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


class _Odometry:
    """Running sums of the odometer's x, y and variance, and of the time that it has covered."""

    def __init__(self, odometer: Odometer, heading_deg: float | None) -> None:
        self._steer = None if heading_deg is None else Steering(heading_deg)
        self._stream, self._gap_s = odometer.stream(), 1.5 * odometer.network.step_s
        self.waiting, self._optional = _Queue(), dict[str, int]()
        self._sums = np.zeros((5, 0))  # The first row is the time.
        self._coasting = False  # Then the last column is only a guess.
        self.latest_s, self.first_compass_s = -np.inf, np.inf

    def put(self, imu: Imu) -> None:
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
        if not self._sums.size:
            return np.zeros((4, *np.shape(time_s)))
        return np.array([np.interp(time_s, self._sums[0], sums) for sums in self._sums[1:]])


class _Barometer:
    """Changes of height, smoothed without looking ahead."""

    def __init__(self) -> None:
        self.waiting = _Queue()
        self._height_m = self._slow_m = self._raw_m = math.nan
        self._latest_s = -math.inf

    def step(self, time_s: float) -> tuple[float, float]:
        """The rise, or NaN while there are no readings; and 1 if the walker is climbing."""
        if time_s - self._latest_s > _HISTORY_S:
            self._height_m = math.nan
        if len(rows := self.waiting.take(time_s + LOOKAHEAD_S)):
            self._raw_m, self._latest_s = height_m(np.median(rows[:, 1])), time_s
        if time_s - self._latest_s > _HISTORY_S:
            return math.nan, 0.0
        if math.isnan(self._height_m):
            self._height_m = self._slow_m = self._raw_m
        rise_m = (self._raw_m - self._height_m) * 0.35
        self._height_m += rise_m
        self._slow_m += (self._height_m - self._slow_m) * STEP_S / 3
        return rise_m, float(abs(self._height_m - self._slow_m) > 2.5 * _CLIMBING_MPS)


class StepMaker:
    """Queues one walk's sensors, and makes the steps that they complete.

    Args:
        layout: The venue.
        wifi: Without it, scans are passed over.
        odometer: Likewise for the IMU.
        hindsight: For the smoother: a scan or fix counts when it was measured, not when it
            arrived, and the odometer runs ahead in large pieces.
        start: Counts as a fix at the first sample.
    """

    def __init__(
        self,
        layout: Layout,
        wifi: Wifi | None,
        odometer: Odometer,
        hindsight: bool = False,
        start: Start | None = None,
    ) -> None:
        self._layout, self._wifi, self._hindsight, self._start = layout, wifi, hindsight, start
        self._odometry = _Odometry(odometer, start.heading_deg if start else None)
        self._barometer, self._fixes = _Barometer(), _Queue()
        if start:
            self._check_start(start)
            # With no WiFi and no walls to find the heading by, the phone's own has to do.
            if start.heading_deg is not None or not (wifi or layout.has_plan):
                self._odometry.first_compass_s = -math.inf
        self._fresh, self._scans = FreshReadings(), list[tuple[float, Scan]]()
        self._sums, self._last_scan = np.zeros(4), (-math.inf, np.zeros(4))
        self._first_s, self._latest_s, self._ran_s = math.inf, -math.inf, -math.inf
        self._next: int | None = None
        self._silences: list[tuple[int, int]] = []  # The steps before and after each.
        self._afresh = False

    @property
    def has_imu(self) -> bool:
        """Whether any motion has been sensed."""
        return self._odometry.latest_s > -math.inf

    @property
    def backlog(self) -> int:
        """How many samples and readings are waiting for their step."""
        queues = self._odometry.waiting, self._barometer.waiting, self._fixes
        return sum(map(len, queues)) + sum(len(scan.rss_dbm) for _, scan in self._scans)

    def _check_start(self, start: Start) -> None:
        if self._fix_rows(start.as_fix(0.0))[0, 5] < 0:
            floors = ", ".join(map(str, self._layout.floors))
            raise InputError(f"The start needs one of the venue's floors: {floors}.")

    def put(
        self,
        imu: Imu | None = None,
        scans: Sequence[Scan] = (),
        pressure: Pressure | None = None,
        fixes: Track | None = None,
    ) -> None:
        """Queues new samples. If they are refused, nothing has changed."""
        fix_rows = np.zeros((0, 6)) if fixes is None else self._fix_rows(fixes)
        timed = (part.time_s for part in (imu, pressure) if part is not None)
        time_s = np.concatenate([*timed, [scan.time_s for scan in scans], fix_rows[:, 0]])
        if not len(time_s):
            return
        silences = self._silences_in(time_s)
        scans = [dataclasses.replace(scan, rss_dbm=in_dbm(scan.rss_dbm)) for scan in scans]
        if imu is not None and len(imu.time_s):
            self._odometry.put(imu)
        for report in sorted(scans, key=lambda scan: scan.time_s) if self._wifi else ():
            if (scan := self._fresh(report)).rss_dbm:
                due_s = scan.time_s if self._hindsight else report.time_s
                bisect.insort(self._scans, (due_s, scan), key=lambda pair: pair[0])
        if pressure is not None:
            rows = np.c_[pressure.time_s, pressure.pressure_hpa]
            self._barometer.waiting.put(rows[np.isfinite(rows[:, 1]) & (rows[:, 1] > 0)])
        if self._start and self._first_s == math.inf:
            self._fixes.put(self._fix_rows(self._start.as_fix(time_s.min())))
        self._fixes.put(fix_rows)
        self._silences = sorted(self._silences + silences)
        self._first_s = min(self._first_s, time_s.min())
        self._latest_s = max(self._latest_s, time_s.max())

    def _silences_in(self, time_s: np.ndarray) -> list[tuple[int, int]]:
        if not np.isfinite(time_s).all():
            raise InputError("Every sample needs a time.")
        if self._latest_s > -math.inf:
            time_s = np.r_[time_s, self._latest_s]
        time_s = np.sort(time_s)
        if len(gaps := np.flatnonzero(np.diff(time_s) > MAX_SILENCE_S)):
            raise InputError(
                f"Nothing was sensed from {time_s[gaps[0]]:.15g} to {time_s[gaps[0] + 1]:.15g} s,"
                f" over {MAX_SILENCE_S / 3600:.0f} hours. Put all sensors on one clock, in seconds,"
                " or split the walk."
            )
        gaps = np.flatnonzero(np.diff(time_s) > MAX_BLIND_S)
        ahead = gaps if self._next is None else gaps[time_s[gaps] >= self._latest_s]
        return [(math.ceil(time_s[n] / STEP_S), math.floor(time_s[n + 1] / STEP_S)) for n in ahead]

    def _fix_rows(self, fixes: Track) -> Float64[np.ndarray, "fix 6"]:
        """When each counts, its time, x, y, sigma and floor."""
        fixes, layout = fixes.tidy(simultaneous=True), self._layout
        if fixes.crs and layout.crs:
            xy_m = geo.reproject(fixes.xy_m, fixes.crs, layout.crs)
            fixes = dataclasses.replace(fixes, xy_m=xy_m)
        due_s = fixes.time_s
        if fixes.received_s is not None and not self._hindsight:
            due_s = np.fmax(fixes.received_s, due_s)
        sigma_m = np.full(len(fixes), np.nan) if fixes.sigma_m is None else fixes.sigma_m
        sigma_m = np.where(np.isfinite(sigma_m), sigma_m, FIX_SIGMA_M).clip(_SHARPEST_FIX_M)
        floor = layout.floor_index(fixes.floor, len(fixes))
        xy_m = layout.inside_m(fixes)[:, :2]
        size_m = np.multiply(layout.cost.shape[1:], layout.square_m)
        off_m = np.hypot(*(xy_m - xy_m.clip(0, size_m)).T)
        if len(off_m) and off_m.min() > _FARTHEST_FIX_M:
            raise InputError(
                f"The nearest fix or start lies {off_m.min():,.0f} m outside the venue. Give"
                " positions in the frame of its waypoints and plans."
            )
        return np.c_[due_s, fixes.time_s, xy_m, sigma_m, floor]

    def steps(self, finish: bool = False) -> Iterator[tuple[float, Step]]:
        """Each step that is ready, with the time of its end; with `finish`, all that are left."""
        if self._latest_s == -math.inf:
            return
        ready_s = max(self._odometry.latest_s, self._latest_s - _IMU_PATIENCE_S)
        if not self.has_imu and self._next is not None:
            ready_s = self._latest_s
        # Strictly before, since more samples of that very time may follow.
        last = (
            math.ceil((self._latest_s if finish else ready_s - LOOKAHEAD_S) / STEP_S) - 1 + finish
        )
        number = math.floor(self._first_s / STEP_S) if self._next is None else self._next
        while number <= last:
            if self._silences and number > self._silences[0][0]:
                self._next = number = max(number, self._silences.pop(0)[1])
                self._afresh = True
            else:
                time_s, afresh, self._afresh = number * STEP_S, self._afresh, False
                self._next = number = number + 1
                yield time_s, self._step(time_s, finish)._replace(afresh=afresh)

    def _step(self, time_s: float, finish: bool) -> Step:
        # Online, the network is much of the cost, so it runs only at whole seconds.
        coasts = not self._hindsight and time_s % 1 and self._odometry.coast(time_s)
        if not coasts and self._ran_s < time_s + (
            2 * LOOKAHEAD_S if self._hindsight else LOOKAHEAD_S
        ):
            self._ran_s = time_s + (300.0 if self._hindsight else LOOKAHEAD_S)
            last = finish and self._ran_s > self._latest_s
            self._odometry.run(self._ran_s, time_s - _HISTORY_S, last)
            self._ran_s = math.inf if last else self._ran_s
        before, self._sums = self._sums, self._odometry.at(time_s)
        x_m, y_m, variance_m2, covered_s = self._sums - before
        blind_s = max(STEP_S - covered_s, 0.0)
        move = Move(
            STEP_S, np.array([x_m, y_m]), variance_m2, blind_s, *self._barometer.step(time_s)
        )
        seen: list[Likelihood | Fix] = [*self._likelihood(time_s), *self._fix(time_s)]
        known_s = math.inf if self._hindsight else time_s + LOOKAHEAD_S
        return Step(move, seen, bool(self._odometry.first_compass_s < known_s))

    def _likelihood(self, time_s: float) -> Iterator[Likelihood]:
        count = bisect.bisect_right(self._scans, time_s, key=lambda pair: pair[0])
        due = [scan for _, scan in self._scans[:count] if scan.time_s > time_s - _HISTORY_S]
        del self._scans[:count]
        # Of one step's scans, the largest that is known speaks for all.
        for scan in sorted(due, key=lambda scan: -len(scan.rss_dbm)):
            if (likelihood := self._likelihood_of(scan)) is not None:
                yield likelihood
                return

    def _likelihood_of(self, scan: Scan) -> Likelihood | None:
        assert self._wifi is not None
        weights = self._wifi.weights
        earlier, sums, later = self._odometry.at(scan.time_s + np.array([-0.5, 0, 0.5])).T
        waited_s, moved = max(scan.time_s - self._last_scan[0], 0), sums - self._last_scan[1]
        moved_m = math.hypot(*moved[:2]) + _TYPICAL_SPEED_MPS * max(waited_s - moved[3], 0)
        log_p = self._wifi.log_likelihood(scan, weights.novelty(moved_m, waited_s))
        if log_p is None:
            return None
        self._last_scan = scan.time_s, sums
        ahead = (later - earlier)[:2] / max(math.hypot(*(later - earlier)[:2]), 0.5)
        offset_m = (sums - self._sums)[:2] + weights.lead_m * ahead
        return Likelihood(log_p, offset_m.astype(np.float32))

    def _fix(self, time_s: float) -> Iterator[Fix]:
        """One step's fixes as one, no surer than each: their errors are much the same."""
        rows = self._fixes.take(time_s)
        if len(rows) and len(rows := rows[rows[:, 1] > time_s - _HISTORY_S]):
            weight = rows[:, 4] ** -2 / (rows[:, 4] ** -2).sum()
            since = self._odometry.at(rows[:, 1]) @ weight - self._sums
            blind_s = max(time_s - weight @ rows[:, 1] + since[3], 0)
            sigma_m = math.hypot(weight @ rows[:, 4], _TYPICAL_SPEED_MPS * blind_s)
            xy_m, offset_m = (weight @ rows[:, 2:4]).astype("f4"), since[:2].astype("f4")
            yield Fix(xy_m, sigma_m, int(rows[:, 5].max()), offset_m)
