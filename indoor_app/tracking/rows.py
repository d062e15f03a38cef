"""From the particle filter's estimates to the rows of a track, with their sigma."""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from fusion.particle.matcher import Estimates
from fusion.particle.model import Fix, Likelihood
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import HISTORY_S
from indoor_app.tracking.outside import OutsideSurvey
from indoor_app.tracking.sensors import TimedStep
from indoor_app.tracking.set_aside import Cause, SetAside
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.track import Track

LEAST_SIGMA_M = 0.3  # Neither a plan nor a waypoint is surer.
_SILENT_WIFI_S = 10.0
_DIP_STEPS = 21
_REPORTED_CHANCE = 0.9  # How sure the filter is of what it says that it set aside.


class SigmaScales(NamedTuple):
    """The factors on the particles' spread under which WiFi tracks' 95% regions held."""

    smoothed: float = 1.0
    online: float = 1.0
    smoothed_without_odometry: float = 1.0
    online_without_odometry: float = 1.0


class _Pending(NamedTuple):
    """What is known of a step before its estimate is."""

    time_s: float
    sensed_share: float
    since_fix_s: float
    since_scan_s: float
    outside_chance: float


class RowMaker:
    """Sees one walk's steps go into the filter, and makes rows of the estimates that come out."""

    def __init__(
        self, layout: Layout, scales: SigmaScales, hindsight: bool, set_aside: SetAside
    ) -> None:
        self._layout, self._set_aside, self._outside = layout, set_aside, OutsideSurvey(hindsight)
        self._hindsight = hindsight
        self._scales = scales.online, scales.online_without_odometry
        if hindsight:
            self._scales = scales.smoothed, scales.smoothed_without_odometry
        self._pending: list[_Pending] = []
        self._latest_s = {Fix: -math.inf, Likelihood: -math.inf}

    def expect(self, timed: TimedStep) -> None:
        """Takes the next step."""
        time_s, step, outside_chance = timed
        self._latest_s |= {type(observation): time_s for observation in step.seen}
        since_s = time_s - self._latest_s[Fix], time_s - self._latest_s[Likelihood]
        sensed_share = 1 - step.move.blind_s / step.move.duration_s
        self._pending.append(_Pending(time_s, sensed_share, *since_s, outside_chance))

    def rows(self, estimates: Estimates, name: str | None = None) -> Track:
        """The rows of the steps since the last call, but for those that nothing places."""
        pending, self._pending = np.reshape(self._pending, (-1, len(_Pending._fields))), []
        time_s, sensed_share, since_fix_s, since_scan_s, outside_chance = pending.T
        x_m, y_m, spread_m, floor, odometry_fails, fix_is_wrong = estimates.T.astype(float)
        placed, rests_on_wifi = ~np.isnan(x_m), since_fix_s > HISTORY_S

        if self._hindsight:
            spread_m = _without_dips(spread_m)
        share = sensed_share * (1 - odometry_fails)
        scale = share * self._scales[0] + (1 - share) * self._scales[1]
        # The factors were measured on WiFi. Once that falls silent, they may only widen.
        scale = np.where(since_scan_s > _SILENT_WIFI_S, np.maximum(scale, 1), scale)
        outside_m = np.where(rests_on_wifi, self._outside.radius_m(time_s, outside_chance), 0)
        sigma_m = np.hypot(np.where(rests_on_wifi, scale, 1) * spread_m, LEAST_SIGMA_M)
        sigma_m = np.maximum(sigma_m, outside_m / radius_in_sigmas())

        for row in np.flatnonzero(placed):
            record, row_s = self._set_aside.record, time_s[row]
            record(Cause.OUTSIDE, row_s, outside_m[row] > 0)
            record(
                Cause.ODOMETRY, row_s, sensed_share[row] * odometry_fails[row] > _REPORTED_CHANCE
            )
            if not since_fix_s[row]:
                record(Cause.WRONG_FIXES, row_s, fix_is_wrong[row] > _REPORTED_CHANCE)

        layout, floor = self._layout, floor[placed].astype(int)
        return Track(
            time_s[placed],
            (np.c_[x_m, y_m][placed] + layout.origin_m[floor]).round(3),
            sigma_m[placed].round(3),
            None if layout.floors == (None,) else np.array(layout.floors, object)[floor],
            name=name,
            crs=layout.crs,
        )


def _without_dips(spread_m: Float64[np.ndarray, " step"]) -> Float64[np.ndarray, " step"]:
    """No less than its running median: where few ancestors survive, a smoother looks too sure."""
    if not len(spread_m):
        return spread_m
    padded_m = np.pad(np.nan_to_num(spread_m), _DIP_STEPS // 2, "symmetric")
    windows_m = np.lib.stride_tricks.sliding_window_view(padded_m, _DIP_STEPS)
    return np.maximum(spread_m, np.median(windows_m, axis=1))
