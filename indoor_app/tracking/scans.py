"""A walk's WiFi reports on their way to the particle filter: at most one likelihood a step."""

import bisect
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusion.particle.model import Likelihood
from hytra_jax.data.deduplicate import FreshReadings
from hytra_jax.data.scans import Scans
from hytra_jax.radio_map.phone_offset import PhoneOffset
from indoor_app.tracking.motion import HISTORY_S, TYPICAL_SPEED_MPS, Odometry
from indoor_app.tracking.outside import OutsideFilter
from indoor_app.tracking.set_aside import Cause, SetAside
from indoor_app.tracking.wifi import ScanScores, Wifi
from indoor_core.recording import Scan

_UNKNOWN_CHANCE = 0.99
_DUE = operator.attrgetter("due_s")


class _QueuedScan(NamedTuple):
    due_s: float
    heard_s: float
    scan: Scans
    is_known: bool
    outside: bool


class ScanQueue:
    """Holds the fresh readings of each report until their step.

    Attributes:
        outside: Whether the latest scans taken say that the walker is outside the survey.
    """

    def __init__(self, wifi: Wifi, hindsight: bool, set_aside: SetAside) -> None:
        self._wifi, self._hindsight, self._set_aside = wifi, hindsight, set_aside
        self._fresh, self._outside_filter = FreshReadings(), OutsideFilter()
        self._phone = PhoneOffset(wifi.radio_map)
        self._waiting: list[_QueuedScan] = []
        self._last_s, self._last_sums = -math.inf, np.zeros(4)
        self.outside = False

    @property
    def backlog(self) -> int:
        """How many readings are waiting."""
        return sum(len(queued.scan.rss_dbm) for queued in self._waiting)

    def put(self, reports: Sequence[Scan]) -> None:
        """With hindsight a scan counts when it was heard, and otherwise when it was reported."""
        due_s, heard_s, scans = [], [], []
        for report in sorted(reports, key=lambda report: report.time_s):
            if (fresh := self._fresh(report)).rss_dbm:
                due_s.append(fresh.time_s if self._hindsight else report.time_s)
                heard_s.append(fresh.time_s)
                scans.append(Scans.from_dicts([fresh.rss_dbm]))
        chances = list(map(self._wifi.outside_probability, scans))
        is_known = [chance < _UNKNOWN_CHANCE for chance in chances]
        outside = self._outside_filter.is_outside(due_s, chances, self._hindsight)
        for queued in map(_QueuedScan, due_s, heard_s, scans, is_known, outside):
            bisect.insort(self._waiting, queued, key=_DUE)

    def take(self, time_s: float, odometry: Odometry) -> Likelihood | None:
        """Of one step's scans, the largest that is known speaks for all."""
        count = bisect.bisect_right(self._waiting, time_s, key=_DUE)
        due, self._waiting = self._waiting[:count], self._waiting[count:]
        usable = []
        for queued in due:
            is_late = queued.heard_s <= time_s - HISTORY_S
            self._set_aside.record(Cause.LATE, queued.heard_s, is_late)
            self.outside = queued.outside
            if queued.is_known and not (is_late or queued.outside):
                usable.append(queued)
        for queued in sorted(usable, key=lambda queued: -len(queued.scan.rss_dbm)):
            if (scores := self._wifi.scores(queued.scan, self._phone)) is not None:
                return self._likelihood(scores, queued.heard_s, time_s, odometry)
        return None

    def _likelihood(
        self, scores: ScanScores, heard_s: float, time_s: float, odometry: Odometry
    ) -> Likelihood:
        earlier, sums, later = odometry.at(heard_s + np.array([-0.5, 0, 0.5])).T
        x_m, y_m, _, covered_s = sums - self._last_sums
        waited_s, weights = max(heard_s - self._last_s, 0), self._wifi.weights
        moved_m = math.hypot(x_m, y_m) + TYPICAL_SPEED_MPS * max(waited_s - covered_s, 0)
        self._last_s, self._last_sums = heard_s, sums
        ahead = (later - earlier)[:2] / max(math.hypot(*(later - earlier)[:2]), 0.5)
        offset_m = (sums - odometry.at(time_s))[:2] + weights.lead_m * ahead
        return Likelihood(
            self._wifi.log_likelihood(scores),
            offset_m.astype(np.float32),
            power=weights.novelty(moved_m, waited_s),
            power_without_odometry=weights.novelty(TYPICAL_SPEED_MPS * waited_s, waited_s),
        )
