"""From sensors at any rate and in any pieces to the even steps that map matching takes.

The step that ends at time t uses no sample after t + `LOOKAHEAD_S`, and does not depend on how the
samples were cut into pieces.
"""

import bisect
import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float64

from fusion.particle.matcher import Step
from fusion.particle.steps import Fix, Likelihood, Move
from hytra_jax.data.deduplicate import FreshReadings
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import HISTORY_S, LOOKAHEAD_S, STEP_S, Barometer, Odometry, Queue
from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import Wifi, in_dbm
from indoor_core.errors import InputError
from indoor_core.recording import Imu, Pressure, Scan
from indoor_core.track import Track
from odometry_jax.odometer import Odometer

MAX_BLIND_S = 120.0  # A longer silence has no steps, and the walk begins afresh after it.
MAX_SILENCE_S = 6 * 3600.0
FIX_SIGMA_M = 1.5  # Of a fix that does not state its own.
_IMU_PATIENCE_S = 2.0  # How long a step waits for an IMU that lags behind the other sensors.
_SHARPEST_FIX_M, _TYPICAL_SPEED_MPS = 0.3, 1.0
_FARTHEST_FIX_M = 1000.0  # Fixes that are all farther from the map are in another frame.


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
        self._odometry = Odometry(odometer, start.heading_deg if start else None)
        self._barometer, self._fixes = Barometer(), Queue()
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
        layout = self._layout
        fixes = fixes.tidy(simultaneous=True).in_crs(layout.crs)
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
            self._odometry.run(self._ran_s, time_s - HISTORY_S, last)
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
        due = [scan for _, scan in self._scans[:count] if scan.time_s > time_s - HISTORY_S]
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
        if len(rows) and len(rows := rows[rows[:, 1] > time_s - HISTORY_S]):
            weight = rows[:, 4] ** -2 / (rows[:, 4] ** -2).sum()
            since = self._odometry.at(rows[:, 1]) @ weight - self._sums
            blind_s = max(time_s - weight @ rows[:, 1] + since[3], 0)
            sigma_m = math.hypot(weight @ rows[:, 4], _TYPICAL_SPEED_MPS * blind_s)
            xy_m, offset_m = (weight @ rows[:, 2:4]).astype("f4"), since[:2].astype("f4")
            yield Fix(xy_m, sigma_m, int(rows[:, 5].max()), offset_m)
