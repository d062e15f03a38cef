"""From sensors at any rate and in any pieces to the even steps that map matching takes.

The step that ends at time t uses no sample after t + `LOOKAHEAD_S`, and does not depend on how the
samples were cut into pieces.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fusion.particle.matcher import Step
from fusion.particle.model import Move
from indoor_app.tracking.chunks import MAX_SILENCE_S, SensorChunk, Times
from indoor_app.tracking.fixes import FixQueue
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import HISTORY_S, LOOKAHEAD_S, STEP_S, Barometer, Odometry
from indoor_app.tracking.scans import ScanQueue
from indoor_app.tracking.set_aside import SetAside
from indoor_app.tracking.start import Start
from indoor_app.tracking.wifi import Wifi, in_dbm
from indoor_core.errors import InputError
from odometry_jax.odometer import Odometer

MAX_BLIND_S = 120.0  # A longer silence has no steps, and the walk begins afresh after it.
_IMU_PATIENCE_S = 2.0  # How long a step waits for an IMU that lags behind the other sensors.
_SMOOTHER_BATCH_S = 300.0  # With hindsight, the odometer runs ahead by this much at a time.


class TimedStep(NamedTuple):
    """A step, the time of its end, and the chance that its scan is from outside the survey."""

    time_s: float
    step: Step
    outside_chance: float


class StepMaker:
    """Queues one walk's sensors, and makes the steps that they complete.

    Args:
        layout: The venue.
        wifi: Without it, scans are passed over.
        odometer: Likewise for the IMU.
        hindsight: For the smoother: a scan or fix counts when it was measured, not when it
            arrived, and the odometer runs ahead in large pieces.
        start: Counts as a fix at the first sample.

    Attributes:
        set_aside: What did not reach the steps.
        latest_s: The time of the newest sample.
    """

    def __init__(
        self,
        layout: Layout,
        wifi: Wifi | None,
        odometer: Odometer,
        hindsight: bool = False,
        start: Start | None = None,
    ) -> None:
        self._hindsight, self._start, self.set_aside = hindsight, start, SetAside()
        self._odometry = Odometry(odometer, start.heading_deg if start else None)
        self._scans = ScanQueue(wifi, hindsight, self.set_aside) if wifi else None
        self._barometer, self._fixes = Barometer(), FixQueue(layout, hindsight, self.set_aside)
        if start:
            self._fixes.check_start(start)
            # With no WiFi and no walls to find the heading by, the phone's own has to do.
            if start.heading_deg is not None or not (wifi or layout.has_plan):
                self._odometry.first_compass_s = -math.inf
        self._sums = np.zeros(4)
        self._first_s, self.latest_s, self._ran_s = math.inf, -math.inf, -math.inf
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
        queues = self._odometry.waiting, self._barometer.waiting, self._fixes.waiting
        return sum(map(len, queues)) + (self._scans.backlog if self._scans else 0)

    def check(self, chunk: SensorChunk) -> None:
        """Refuses samples without a time, or in the wrong unit or frame."""
        if not np.isfinite(chunk._replace(fixes=None).time_s).all():
            raise InputError("Every sample needs a time.")
        for scan in chunk.scans:
            in_dbm(scan.rss_dbm)
        if chunk.fixes:
            self._fixes.check(chunk.fixes)

    def put(self, chunk: SensorChunk) -> None:
        """Queues samples that passed `check`. If their times are refused, nothing has changed."""
        imu, scans, pressure, fixes = chunk
        time_s = chunk._replace(fixes=fixes and fixes.tidy(simultaneous=True)).time_s
        if not len(time_s):
            return
        silences = self._silences_in(time_s)
        if imu is not None and len(imu.time_s):
            self._odometry.put(imu)
        if self._scans:
            self._scans.put([dataclasses.replace(s, rss_dbm=in_dbm(s.rss_dbm)) for s in scans])
        if pressure is not None:
            self._barometer.put(pressure)
        if self._start and self._first_s == math.inf:
            self._fixes.put_start(self._start, time_s.min())
        if fixes:
            self._fixes.put(fixes)
        self._silences = sorted(self._silences + silences)
        self._first_s = min(self._first_s, time_s.min())
        self.latest_s = max(self.latest_s, time_s.max())

    def _silences_in(self, time_s: Times) -> list[tuple[int, int]]:
        if self.latest_s > -math.inf:
            time_s = np.r_[time_s, self.latest_s]
        time_s = np.sort(time_s)
        _require_one_clock(time_s)
        gaps = np.flatnonzero(np.diff(time_s) > MAX_BLIND_S)
        ahead = gaps if self._next is None else gaps[time_s[gaps] >= self.latest_s]
        return [(math.ceil(time_s[n] / STEP_S), math.floor(time_s[n + 1] / STEP_S)) for n in ahead]

    def steps(self, finish: bool = False) -> Iterator[TimedStep]:
        """Each step that is ready; with `finish`, all that are left."""
        if self.latest_s == -math.inf:
            return
        last = math.ceil(self.latest_s / STEP_S) if finish else self._last_ready()
        number = math.floor(self._first_s / STEP_S) if self._next is None else self._next
        while number <= last:
            if self._silences and number > self._silences[0][0]:
                self._next = number = max(number, self._silences.pop(0)[1])
                self._afresh = True
            else:
                time_s = number * STEP_S
                self._next = number = number + 1
                yield self._step(time_s, finish)

    def _last_ready(self) -> int:
        ready_s = max(self._odometry.latest_s, self.latest_s - _IMU_PATIENCE_S)
        if not self.has_imu and self._next is not None:
            ready_s = self.latest_s
        # Strictly before, since more samples of that very time may follow.
        return math.ceil((ready_s - LOOKAHEAD_S) / STEP_S) - 1

    def _step(self, time_s: float, finish: bool) -> TimedStep:
        move, fixes, scans = self._move(time_s, finish), self._fixes, self._scans
        likelihood, outside = scans.take(time_s, self._odometry) if scans else (None, math.nan)
        fix = fixes.take(time_s, self._odometry)
        seen = [observation for observation in (likelihood, fix) if observation is not None]
        afresh, self._afresh = self._afresh or fixes.disowns_first, False
        known_s = math.inf if self._hindsight else time_s + LOOKAHEAD_S
        compass = bool(self._odometry.first_compass_s < known_s)
        return TimedStep(time_s, Step(move, seen, compass, afresh), outside)

    def _move(self, time_s: float, finish: bool) -> Move:
        # Online, the network is much of the cost, so it runs only at whole seconds.
        coasts = not self._hindsight and time_s % 1 and self._odometry.coast(time_s)
        needed_s = time_s + (2 * LOOKAHEAD_S if self._hindsight else LOOKAHEAD_S)
        if not coasts and self._ran_s < needed_s:
            self._ran_s = time_s + (_SMOOTHER_BATCH_S if self._hindsight else LOOKAHEAD_S)
            last = finish and self._ran_s > self.latest_s
            self._odometry.run(self._ran_s, time_s - HISTORY_S, last)
            self._ran_s = math.inf if last else self._ran_s
        before, self._sums = self._sums, self._odometry.at(time_s)
        x_m, y_m, variance_m2, covered_s = self._sums - before
        blind_s = max(STEP_S - covered_s, 0.0)
        rise_m, climbing = self._barometer.step(time_s)
        return Move(STEP_S, np.array([x_m, y_m]), variance_m2, blind_s, rise_m, climbing)


def _require_one_clock(time_s: Times) -> None:
    """Refuses ascending times with a gap so long that two clocks are the likely cause."""
    if len(gaps := np.flatnonzero(np.diff(time_s) > MAX_SILENCE_S)):
        raise InputError(
            f"Nothing was sensed from {time_s[gaps[0]]:.15g} to {time_s[gaps[0] + 1]:.15g} s,"
            f" over {MAX_SILENCE_S / 3600:.0f} hours. Put all sensors on one clock, in seconds,"
            " or split the walk."
        )
