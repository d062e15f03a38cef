"""A walk's WiFi reports on their way to the particle filter: at most one likelihood a step."""

import bisect
import dataclasses
import math
import operator
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from fusion.particle.model import Likelihood
from hytra_jax.data.deduplicate import FreshReadings
from hytra_jax.data.scans import Scans
from hytra_jax.inference.calibration import is_located
from hytra_jax.radio_map.phone_offset import PhoneOffset
from indoor_app.tracking.motion import HISTORY_S, TYPICAL_SPEED_MPS, Odometry
from indoor_app.tracking.set_aside import Cause, SetAside
from indoor_app.tracking.wifi import ScanScores, Wifi
from indoor_core.recording import Scan

_DUE = operator.itemgetter(0)
_SURELY_INSIDE = 0.01  # A scan's chance of being from outside.


class ScanQueue:
    """Holds the fresh readings of each report until their step."""

    def __init__(self, wifi: Wifi, hindsight: bool, set_aside: SetAside) -> None:
        self._wifi, self._hindsight, self._set_aside = wifi, hindsight, set_aside
        self._fresh, self._phone = FreshReadings(), PhoneOffset(wifi.radio_map)
        self._waiting: list[tuple[float, Scan]] = []  # With the time at which each counts.
        self._last_s, self._last_sums = -math.inf, np.zeros(4)
        self._gain_db = np.float32(0)

    @property
    def backlog(self) -> int:
        """How many readings are waiting."""
        return sum(len(scan.rss_dbm) for _, scan in self._waiting)

    def put(self, reports: Sequence[Scan]) -> None:
        """With hindsight a scan counts when it was heard, and otherwise when it was reported."""
        for report in sorted(reports, key=lambda report: report.time_s):
            if (scan := self._fresh(report)).rss_dbm:
                due_s = scan.time_s if self._hindsight else report.time_s
                bisect.insort(self._waiting, (due_s, scan), key=_DUE)

    def take(self, time_s: float, odometry: Odometry) -> tuple[Likelihood | None, float]:
        """A step's likelihood, and the chance that its scan is from outside; NaN without a scan.

        Of several scans, the largest that can be located speaks for all.
        """
        count = bisect.bisect_right(self._waiting, time_s, key=_DUE)
        due, self._waiting = [scan for _, scan in self._waiting[:count]], self._waiting[count:]
        for scan in due:
            self._set_aside.record(Cause.LATE, scan.time_s, scan.time_s <= time_s - HISTORY_S)
        in_time, chance = [scan for scan in due if scan.time_s > time_s - HISTORY_S], math.nan
        for scan in sorted(in_time, key=lambda scan: -len(scan.rss_dbm)):
            readings = Scans.from_dicts([scan.rss_dbm])
            (chance,) = chances = self._outside_chance(readings)
            if is_located(chances)[0] and (scores := self._wifi.scores(readings, self._phone)):
                return self._likelihood(scores, scan.time_s, time_s, odometry), float(chance)
        return None, float(chance)

    def _outside_chance(self, scan: Scans) -> Float[np.ndarray, " 1"]:
        """The locator's chance, once the phone's own faintness is made up for.

        An outer wall makes a phone seem faint too. So the offset is the phone's own only as it
        stood at the last scan that was surely from inside without any such help.
        """
        outside_probability = self._wifi.locator.outside_probability
        chance = outside_probability(scan)
        if chance[0] < _SURELY_INSIDE:
            self._gain_db = np.float32(max(-self._phone.offset_db, 0))
        elif self._gain_db:
            return outside_probability(
                dataclasses.replace(scan, rss_dbm=scan.rss_dbm + self._gain_db)
            )
        return chance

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
