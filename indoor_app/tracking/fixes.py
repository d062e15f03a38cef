"""A walk's fixes on their way to the particle filter: at most one a step, and each value once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64

from fusion.particle.model import Fix
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import HISTORY_S, TYPICAL_SPEED_MPS, Odometry, Queue
from indoor_app.tracking.set_aside import Cause, SetAside
from indoor_app.tracking.start import Start
from indoor_core.errors import InputError
from indoor_core.labels import label_key
from indoor_core.track import Track

FIX_SIGMA_M = 1.5  # The first guess for a fix that does not state its own.
_SHARPEST_FIX_M = 0.1
_FARTHEST_FIX_M = 1000.0  # From the map. Fixes that are all farther are in another frame.
_AGREEING_SIGMAS = 4.0
_REMEMBERED = 1024  # Values.
_HELD_S = 2.0  # A logger may repeat a value for this long merely since it outruns the source.


class _QueuedFix(NamedTuple):
    """`due_s` is when it counts, and `time_s` when it was measured."""

    due_s: float
    time_s: float
    x_m: float
    y_m: float
    sigma_m: float
    least_sigma_m: float
    floor: float
    is_origin: float
    is_off_the_map: float


class FixQueue:
    """Holds fixes until their step.

    A source that measures is noisy, so it does not give the very same value again. One that has
    lost its signal does: its last value, or a placeholder. So a value counts only once, unless it
    has been absent for `HISTORY_S`; and (0, 0) not even once, if it is repeated.

    Attributes:
        waiting: Rows of `_QueuedFix`.
        disowns_first: Whether this step showed that the only fix so far, (0, 0), was a placeholder.
    """

    def __init__(self, layout: Layout, hindsight: bool, set_aside: SetAside) -> None:
        self._layout, self._hindsight, self._set_aside = layout, hindsight, set_aside
        self.waiting, self._latest_s, self.disowns_first = Queue(), -math.inf, False
        self._seen_s: dict[tuple[float, float], tuple[float, float]] = {}  # First and last.
        self._in_frame = self._rests_on_origin = False

    def check(self, fixes: Track) -> None:
        """Refuses fixes that are all far from the map, unless earlier ones were on it."""
        fixes = fixes.tidy(simultaneous=True)
        if not self._in_frame:
            self._require_near(fixes.take(~_is_origin(fixes)).in_crs(self._layout.crs))

    def check_start(self, start: Start) -> None:
        """Refuses a start that is far from the map, or on none of its floors."""
        self._require_near(fix := start.as_fix(0.0))
        if self._layout.floor_index(fix.floor, 1)[0] < 0:
            floors = ", ".join(map(str, self._layout.floors))
            raise InputError(f"The start needs one of the venue's floors: {floors}.")

    def put_start(self, start: Start, time_s: float) -> None:
        """Queues a start, which is never a placeholder."""
        self.waiting.put(self._rows(start.as_fix(time_s), np.zeros(1, bool)))

    def put(self, fixes: Track) -> None:
        """Queues fixes that passed `check`."""
        fixes = fixes.tidy(simultaneous=True)
        is_origin = _is_origin(fixes)
        self._in_frame |= not is_origin.all()
        rows = self._rows(fixes.in_crs(self._layout.crs), is_origin)
        if self._hindsight and is_origin.sum() > 1:
            first = _QueuedFix(*rows[is_origin.argmax()])
            self._seen_s[first.x_m, first.y_m] = -math.inf, math.inf
        self.waiting.put(rows)

    def take(self, time_s: float, odometry: Odometry) -> Fix | None:
        """One step's fixes as one, no surer than each: their errors are much the same."""
        due = [_QueuedFix(*row) for row in self.waiting.take(time_s).tolist()]
        counted = [fix for fix in due if self._counts(fix, time_s)]
        self.disowns_first = self._rests_on_origin and any(fix.is_origin for fix in due)
        self._rests_on_origin &= not (self.disowns_first or counted)
        if not counted:
            return None
        self._rests_on_origin = self._latest_s == -math.inf and all(f.is_origin for f in counted)
        _, measured_s, x_m, y_m, sigma_m, least_m, floor, *_ = np.transpose(_agreeing(counted))
        weight = sigma_m**-2 / (sigma_m**-2).sum()
        *offset_m, _, covered_s = odometry.at(measured_s) @ weight - odometry.at(time_s)
        blind_m = TYPICAL_SPEED_MPS * max(time_s - weight @ measured_s + covered_s, 0)
        elapsed_s, self._latest_s = min(time_s - self._latest_s, HISTORY_S), time_s
        return Fix(
            xy_m=np.array([weight @ x_m, weight @ y_m], np.float32),
            sigma_m=math.hypot(weight @ sigma_m, blind_m),
            floor=int(floor.max()),
            offset_m=np.array(offset_m, np.float32),
            elapsed_s=elapsed_s,
            least_sigma_m=math.hypot(weight @ least_m, blind_m),
        )

    def _require_near(self, fixes: Track) -> None:
        if len(fixes) and (off_m := self._off_the_map_m(fixes).min()) > _FARTHEST_FIX_M:
            raise InputError(
                f"The nearest fix or start lies {off_m:,.0f} m outside the venue. Give positions in"
                " the frame of its waypoints and plans."
            )

    def _counts(self, fix: _QueuedFix, time_s: float) -> bool:
        is_late = fix.time_s <= time_s - HISTORY_S
        self._set_aside.record(Cause.LATE, fix.time_s, is_late)
        if is_late or self._repeats(fix):
            return False
        if fix.is_off_the_map:
            self._set_aside.record_once(Cause.WRONG_FIXES, fix.time_s)
        return not fix.is_off_the_map

    def _repeats(self, fix: _QueuedFix) -> bool:
        value, seen_s = (fix.x_m, fix.y_m), self._seen_s
        first_s, last_s = seen_s.pop(value, (fix.time_s, -math.inf))
        is_repeat = last_s >= fix.time_s - HISTORY_S
        seen_s[value] = first_s if is_repeat else fix.time_s, max(last_s, fix.time_s)
        if len(seen_s) > _REMEMBERED:
            del seen_s[next(iter(seen_s))]
        is_stuck = is_repeat and (fix.is_origin or fix.time_s - first_s > _HELD_S)
        self._set_aside.record(Cause.REPEATED_FIXES, fix.time_s, bool(is_stuck))
        return is_repeat

    def _rows(
        self, fixes: Track, is_origin: Bool[np.ndarray, " fix"]
    ) -> Float64[np.ndarray, "fix 9"]:
        due_s = fixes.time_s
        if fixes.received_s is not None and not self._hindsight:
            due_s = np.fmax(fixes.received_s, due_s)
        stated_m = np.full(len(fixes), np.nan) if fixes.sigma_m is None else fixes.sigma_m
        sigma_m = np.where(np.isfinite(stated_m), stated_m, FIX_SIGMA_M).clip(_SHARPEST_FIX_M)
        least_m = np.where(np.isfinite(stated_m), sigma_m, _SHARPEST_FIX_M)
        xy_m = self._layout.inside_m(fixes)[:, :2]
        floor = self._layout.floor_index(fixes.floor, len(fixes))
        is_off = self._off_the_map_m(fixes) > _FARTHEST_FIX_M
        return np.c_[due_s, fixes.time_s, xy_m, sigma_m, least_m, floor, is_origin, is_off]

    def _off_the_map_m(self, fixes: Track) -> Float64[np.ndarray, " fix"]:
        xy_m = self._layout.inside_m(fixes)[:, :2]
        size_m = np.multiply(self._layout.cost.shape[1:], self._layout.square_m)
        return np.hypot(*(xy_m - xy_m.clip(0, size_m)).T)


def _is_origin(fixes: Track) -> Bool[np.ndarray, " fix"]:
    """Exactly (0, 0), on no floor or floor 0: a source without a fix knows no floor either."""
    at_zero = (fixes.xy_m == 0).all(axis=1)
    if fixes.floor is None:
        return at_zero
    return at_zero & np.array([label_key(floor) in (None, "0") for floor in fixes.floor], bool)


def _agreeing(fixes: Sequence[_QueuedFix]) -> list[_QueuedFix]:
    """Those near the most central one, so that a wild fix does not spoil their mean."""
    places_m = np.array([(fix.x_m, fix.y_m) for fix in fixes])
    central = fixes[np.hypot(*(places_m - np.median(places_m, axis=0)).T).argmin()]
    return [
        fix
        for fix in fixes
        if math.hypot(fix.x_m - central.x_m, fix.y_m - central.y_m)
        <= _AGREEING_SIGMAS * fix.sigma_m + TYPICAL_SPEED_MPS * abs(fix.time_s - central.time_s)
    ]
