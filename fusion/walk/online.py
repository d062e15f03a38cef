"""The multiple-model filter run causally, on whole files or step by step."""

import bisect
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, Bool, Float, Float64

from fusion.kalman.loop import chunked_scan, join, take
from fusion.kalman.sharding import float64_devices
from fusion.walk import model
from fusion.walk.alignment import WALKING_MPS, FixWindows, require_one_unit
from fusion.walk.bank import FilterBank
from fusion.walk.clock import ClockBelief, revise_clock
from fusion.walk.estimates import FixFindings, WalkEstimates, unseen_variance_m2
from fusion.walk.faults import SensorFault, find_faults
from fusion.walk.filter import FilterRun, run_filter
from fusion.walk.model import POSITION_ROW, Disturbance, WalkState
from fusion.walk.noise import (
    DEFAULT_SIGMA_M,
    SMALLEST_SIGMA_M,
    Noise,
    NoiseLevels,
    level_names,
    noise_prior,
)
from fusion.walk.preintegration import Leg, OdometrySums
from fusion.walk.switching import HOLDS, SILENT
from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex
from indoor_core.track import Track

LOOK_AHEAD_S = 0.5
MAX_OVERTAKEN = 254
_BLOCK = 1 << 16
_REVISION_GROWTH = 1.12  # The clocks are compared again when there are this many times more fixes.
_PACE_S = 2.0  # The walker's speed is measured over this time.


class _Latest(NamedTuple):
    """The filter's view after the newest fix, as it stood at each arrival."""

    findings: FixFindings
    state: WalkState
    odometry_holds: Bool[np.ndarray, " arrival"]
    previous_s: Float64[np.ndarray, " arrival"]
    added_m2: Float64[np.ndarray, " arrival"]
    least_m2: Float64[np.ndarray, " arrival"]
    clock_doubt_s2: Float64[np.ndarray, " arrival"]


class ArrivalFilter:
    """Takes fixes in order of arrival. A late one rewinds to its own time and replays the rest."""

    def __init__(self, odometry: OdometrySums, noise: Noise, fixes_stated: bool) -> None:
        """Whether the first fix states a sigma decides the prior on the fixes' error."""
        self.names = level_names(noise, fixes_stated, odometry.states_covariances)
        self._odometry, self.prior = odometry, noise_prior(noise, self.names, len(odometry) > 0)
        self._unit_m = 1.0
        self._follows_stated = noise.fix_sigma_m is None
        self.fixes: list[list[float]] = []  # Time, x, y and unit of error, in time order.
        self._banks: dict[int, FilterBank | None] = {0: None}  # By how many fixes they have had.
        self._newest: list[_Latest] = []
        self.too_late = 0

    def absorb(self, arrivals: list[list[float]]) -> _Latest:
        """Takes rows of time, x, y and stated sigma, in which NaN repeats the last sigma."""
        results: list[_Latest] = []
        for *fix, stated_m in arrivals:
            if self._follows_stated and not np.isnan(stated_m):
                self._unit_m = self._unit_for(stated_m)
            place = bisect.bisect_left(self.fixes, fix)
            if place == len(self.fixes):
                self.fixes.append([*fix, self._unit_m])
                continue
            results += self._run_to(len(self.fixes))
            if len(self.fixes) - place > MAX_OVERTAKEN:
                self.too_late += 1
            elif self.fixes[place][:3] != fix:
                self.fixes.insert(place, [*fix, self._unit_m])
                self._banks = {count: bank for count, bank in self._banks.items() if count <= place}
                self._run_to(place)
                self._run_to(len(self.fixes))
            results += self._newest
        return join(results + self._run_to(len(self.fixes)))

    def _unit_for(self, stated_m: float) -> float:
        """A fix's level is a factor if the first fix stated a sigma, and else in metres."""
        unit_m = max(stated_m, SMALLEST_SIGMA_M)
        return unit_m if self.names[0] == "fix_factor" else unit_m / DEFAULT_SIGMA_M

    def _run_to(self, end: int) -> list[_Latest]:
        """Filters on from the last stored bank, until `end` fixes are in."""
        results = []
        while (start := max(self._banks)) < end:
            stop, known = min(end, start + MAX_OVERTAKEN), min(start, 2)
            rows = np.array(self.fixes[start - known : stop])
            run = run_filter(self.prior, self._odometry, rows, self._banks[start], known)
            self._banks[stop] = run.bank
            results.append(self._latest(run))
            self._newest = [take(results[-1], slice(-1, None))]
            needed = max(count for count in self._banks if count <= max(stop - MAX_OVERTAKEN, 0))
            self._banks = {count: bank for count, bank in self._banks.items() if count >= needed}
        return results

    def _latest(self, run: FilterRun) -> _Latest:
        summaries, fixes = run.summaries, run.fixes
        odometry, source, _ = np.unravel_index(summaries.leader, run.bank.probability.shape)
        levels, gain = summaries.levels, as_complex(summaries.state.gain)
        holds = odometry == HOLDS
        fails = (~holds | self.prior.is_worst(levels.drift)) & (len(self._odometry) > 0)
        findings = FixFindings(run.time_s, fails, source, fixes.repeats, gain, levels)
        measured_again = fixes.repeats & (source != SILENT)
        unseen_m2 = unseen_variance_m2(
            levels, fixes.unit_m, measured_again, self.prior.infers_factor
        )
        previous_s = run.time_s - fixes.leg.duration_s
        added_m2 = summaries.doubt_m2 + unseen_m2
        doubts = added_m2, summaries.least_m2, np.zeros(len(holds))
        return _Latest(findings, summaries.state, holds, previous_s, *doubts)


class ClockedFilter:
    """An `ArrivalFilter` that starts over whenever the fixes show another offset of the clocks."""

    def __init__(
        self, odometry: OdometrySums, noise: Noise, fixes_stated: bool, clock_known: bool
    ) -> None:
        """If `clock_known`, or without odometry, the fixes' times are taken as they are."""
        self._new_filter = functools.partial(ArrivalFilter, odometry, noise, fixes_stated)
        self._odometry, self.filter = odometry, self._new_filter()
        self._revises = len(odometry) > 0 and not clock_known
        self.clock = ClockBelief() if self._revises else ClockBelief(doubt_s2=0.0)
        self._arrivals: list[list[float]] = []
        self._newest_s: list[float] = []  # The latest time of a fix, at each arrival.
        self._next_revision, self._absorbed = 1.0, 0
        self._last: list[_Latest] = []

    def absorb(self, arrivals: list[list[float]]) -> _Latest:
        """As `ArrivalFilter.absorb`."""
        results, start = [], len(self._arrivals)
        for arrival in arrivals:
            self._arrivals.append(arrival)
            self._newest_s.append(max([arrival[0], *self._newest_s[-1:]]))
            if self._revises and len(self._arrivals) > self._next_revision:
                self._next_revision = _REVISION_GROWTH * len(self._arrivals) + 1
                results += self._release(start, len(self._arrivals) - 1)
                start = len(self._arrivals) - 1
                self._revise()
        return join(results + self._release(start, len(self._arrivals)))

    def _revise(self) -> None:
        rows = np.array(self.filter.fixes) - (self.clock.offset_s, 0, 0, 0)
        odometry, before_s = self._odometry.until(self._newest_s[-1]), self.clock.offset_s
        self.clock = revise_clock(before_s, self.filter.prior, odometry, rows)
        if self.clock.offset_s != before_s:
            self.filter, self._absorbed = self._new_filter(), 0

    def _release(self, start: int, stop: int) -> list[_Latest]:
        """The view at each of these arrivals. A fix that is moved to a later time waits for it."""
        if start == stop:
            return []
        offset_s, before = self.clock.offset_s, self._absorbed
        due = [
            bisect.bisect_right(self._newest_s, self._newest_s[row] - offset_s, 1, row + 1)
            for row in range(start, stop)
        ]
        shifted = [[time_s + offset_s, *rest] for time_s, *rest in self._arrivals[before : due[-1]]]
        views = join(self._last + ([self.filter.absorb(shifted)] if shifted else []))
        self._absorbed, self._last = due[-1], [take(views, slice(-1, None))]
        views = take(views, np.array(due) - due[-1] - 1)
        return [views._replace(clock_doubt_s2=np.full(len(due), self.clock.doubt_s2))]


def _ahead(_: None, row: tuple[WalkState, Leg, NoiseLevels, Array]) -> tuple[None, Any]:
    state, leg, levels, holds = row
    return None, model.project(
        model.advance(state, leg, levels, Disturbance(), holds), POSITION_ROW
    )


def _predict(
    odometry: OdometrySums, latest: _Latest, time_s: Float64[np.ndarray, " time"], chunk: int
) -> tuple[Float64[np.ndarray, "time 2"], Float64[np.ndarray, " time"]]:
    """The position and its variance at each time, from the view after the fix before it."""
    findings = latest.findings
    legs = odometry.legs(latest.previous_s, findings.time_s, np.maximum(time_s, findings.time_s))
    rows = latest.state, legs, findings.levels, latest.odometry_holds
    xy_m, variance_m2 = chunked_scan(Partial(_ahead), None, rows, chunk=chunk)[1]
    least_m2 = latest.least_m2
    if len(odometry):  # An error of the clock puts the walker ahead or behind.
        moved_m = np.abs(odometry.position_m(time_s) - odometry.position_m(time_s - _PACE_S))
        speed_mps = np.minimum(moved_m / _PACE_S, WALKING_MPS)  # Drift would inflate it.
        least_m2 = np.maximum(least_m2, latest.clock_doubt_s2 * speed_mps**2 / 2)
    return xy_m, np.maximum(variance_m2 + latest.added_m2, least_m2)


def filter_walk(
    fixes: Track,
    odometry: OdometrySums,
    noise: Noise,
    time_s: Float64[np.ndarray, " time"],
    clock_known: bool,
) -> tuple[WalkEstimates, FixFindings, ClockedFilter]:
    """The position at each time, from the fixes that had arrived by then."""
    # Without odometry a row stands for a fix, so it waits a moment for that fix. With odometry,
    # only the first rows do.
    wait_s, first_wait_s = (0.0, LOOK_AHEAD_S) if len(odometry) else (LOOK_AHEAD_S, 0.0)
    arrival_s = fixes.time_s
    if fixes.received_s is not None:
        arrival_s = np.fmax(fixes.time_s, fixes.received_s - wait_s)
    order = np.argsort(arrival_s, kind="stable")
    arrival_s = arrival_s[order]
    arrival_s[0] -= first_wait_s
    time_s = time_s[time_s >= arrival_s[0]]
    if not len(time_s):
        raise InputError("No fix arrives before the track ends. Check the `received` column.")
    stated_m = np.full(len(fixes), np.nan) if fixes.sigma_m is None else fixes.sigma_m
    rows = np.column_stack([fixes.time_s, fixes.xy_m, stated_m])[order]
    tracker = ClockedFilter(odometry, noise, not np.isnan(rows[0, 3]), clock_known)
    latest = tracker.absorb(rows.tolist())
    arrived = np.searchsorted(arrival_s, time_s, side="right") - 1
    parts = [
        _predict(odometry, take(latest, arrived[part]), time_s[part], chunk=1024)
        for part in (slice(row, row + _BLOCK) for row in range(0, len(time_s), _BLOCK))
    ]
    xy_m, variance_m2 = join(parts)
    estimates = WalkEstimates(time_s, xy_m, variance_m2, np.maximum.accumulate(order)[arrived])
    return estimates, latest.findings, tracker


class OnlineEstimate(NamedTuple):
    """A position and its standard deviation per axis."""

    time_s: float
    xy_m: Float64[np.ndarray, "2"]
    sigma_m: float


class OnlineFuser:
    """The filter of `fuse --online`, fed one measurement at a time."""

    def __init__(self, noise: Noise | None = None, clock_offset_s: float | None = None) -> None:
        """`clock_offset_s` is added to the fixes' times. What is not given is inferred."""
        self._noise, self._clock_offset_s = noise or Noise(), clock_offset_s or 0.0
        self._clock_known = clock_offset_s is not None
        self._odometry = OdometrySums(use_covariances=self._noise.drift_m_per_sqrt_s is None)
        self._clocked: ClockedFilter | None = None
        self._findings: list[FixFindings] = []
        self._waiting: list[list[float]] = []
        self._latest: _Latest | None = None
        self._now_s, self._steps_stated = -np.inf, False

    def add_odometry(
        self,
        time_s: float,
        xy_m: Float[ArrayLike, "2"] | Sequence[float],
        step_cov_m2: Float[ArrayLike, "2 2"] | Sequence[Sequence[float]] | None = None,
    ) -> None:
        """Adds the odometry's next position, in its own frame. Give every covariance or none."""
        point_m, known_s = _checked(time_s, xy_m), self._odometry.time_s
        if len(known_s) and time_s <= known_s[-1]:
            raise InputError(f"Odometry at {time_s} s is not later than that at {known_s[-1]} s.")
        if self._latest is not None and not len(known_s):
            raise InputError("This fuser began without odometry. Start another to use odometry.")
        if len(known_s) > 1 and self._steps_stated != (step_cov_m2 is not None):
            raise InputError("Give step_cov_m2 with every step of the odometry, or with none.")
        self._steps_stated = step_cov_m2 is not None
        cov_m2 = None if step_cov_m2 is None else np.asarray(step_cov_m2, float)[None]
        self._odometry.extend(Track(np.array([time_s], float), point_m[None], step_cov_m2=cov_m2))

    def add_fix(
        self,
        time_s: float,
        xy_m: Float[ArrayLike, "2"] | Sequence[float],
        sigma_m: float | None = None,
    ) -> None:
        """Adds a fix as it arrives. `time_s` is when it was measured, however long ago."""
        point_m = _checked(time_s, xy_m)
        if not 0 <= (sigma_m or 0) < np.inf:
            raise InputError(f"sigma_m is {sigma_m}. It must be 0 or more, or None.")
        stated_m = np.nan if sigma_m is None else sigma_m
        self._waiting.append([float(time_s) + self._clock_offset_s, *point_m.tolist(), stated_m])

    def estimate(self, time_s: float | None = None) -> OnlineEstimate | None:
        """The position at `time_s`, by default that of the newest odometry, or else fix.

        Returns None until there is a fix. Times must not go back from one call to the next.
        """
        known_s = self._odometry.time_s
        if time_s is None:
            newest_fix_s = max([self._now_s, *(fix[0] for fix in self._waiting)])
            time_s = max(float(known_s[-1]), self._now_s) if len(known_s) else newest_fix_s
        if time_s < self._now_s:
            raise InputError(f"{time_s} s is before the last estimate, at {self._now_s} s.")
        self._now_s = time_s
        # A fix waits until the odometry has reached it.
        ready_s = min(time_s, known_s[-1]) if len(known_s) else time_s
        ready = [fix for fix in self._waiting if fix[0] <= ready_s]
        self._waiting = [fix for fix in self._waiting if fix[0] > ready_s]
        with jax.default_device(float64_devices()[0]):
            if ready:
                self._absorb(ready)
            if self._latest is None:
                return None
            xy_m, variance_m2 = _predict(
                self._odometry, self._latest, np.array([time_s], float), chunk=1
            )
        return OnlineEstimate(time_s, xy_m[0], float(np.sqrt(variance_m2[0])))

    def set_aside(self) -> tuple[SensorFault, ...]:
        """The spells so far in which a sensor was judged wrong, as judged at the time."""
        return find_faults(join(self._findings)) if self._findings else ()

    def _absorb(self, arrivals: list[list[float]]) -> None:
        if self._clocked is None:
            stated = not np.isnan(arrivals[0][3])
            self._clocked = ClockedFilter(self._odometry, self._noise, stated, self._clock_known)
        before = len(self._clocked.filter.fixes)
        results = self._clocked.absorb(arrivals)
        fixes = self._clocked.filter.fixes
        self._latest = take(results, slice(-1, None))
        self._findings.append(results.findings)
        # The units are checked again each time that the fixes have doubled.
        if len(self._odometry) and len(fixes).bit_length() > before.bit_length():
            rows = np.array(fixes)
            require_one_unit(FixWindows.of(Track(rows[:, 0], rows[:, 1:3])), self._odometry, 0.0)


def _checked(time_s: float, xy_m: Any) -> Float64[np.ndarray, "2"]:
    point_m = np.asarray(xy_m, float)
    if point_m.shape != (2,) or not np.isfinite([time_s, *point_m]).all():
        raise InputError(f"A time and an (x, y) must be finite numbers, not {time_s} and {xy_m}.")
    return point_m
