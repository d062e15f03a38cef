"""The default model as a causal filter, on whole files or step by step."""

import bisect
import logging
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Complex128, Float, Float64

from fusion.kalman import factored
from fusion.kalman.factored import Gaussian
from fusion.kalman.loop import CHUNK, join, run_tape, take
from fusion.walk.filter import Verdict, fresh_history, robust_step
from fusion.walk.gauge import SPAN_S, Gauge
from fusion.walk.model import (
    FixStep,
    Levels,
    Reading,
    Transition,
    WalkInputs,
    given_or_default,
    level_names,
    position_of,
)
from fusion.walk.noise import Noise
from fusion.walk.preintegration import Path
from fusion.walk.smoother import Course
from indoor_core.errors import InputError
from indoor_core.track import Track

LOOK_AHEAD_S = 0.5
MAX_OVERTAKEN = 254
_BLOCK = 1 << 16
_log = logging.getLogger(__name__)


class _Latest(NamedTuple):
    """The newest fix after each arrival: its time, levels and least variance, and what it did.

    `shift` moves the estimate onto a fix that is followed. The filter itself is left alone, so a
    wrong decision to follow does no lasting harm.
    """

    time_s: Float64[np.ndarray, " arrival"]
    levels: Levels
    least_m2: Float64[np.ndarray, " arrival"]
    shift: Complex128[np.ndarray, " arrival"]
    verdict: Verdict


class _Filter:
    """Takes fixes in order of arrival. A late one rewinds to its own time and replays the rest."""

    def __init__(self, path: Path, noise: Noise, chunk: int) -> None:
        self._path, self._gauge, self._chunk = path, Gauge(path, noise), chunk
        self._history = fresh_history(MAX_OVERTAKEN + 2)
        self._fixes: list[list[float]] = []  # Time, x, y and what the gauge says, in time order.
        self.too_late = 0

    def _earlier(self, place: int) -> list[list[float]]:
        """The fixes that the gauge compares this one with."""
        known = self._fixes
        far = max(bisect.bisect(known, [known[place][0] - SPAN_S + 1e-3]) - 1, 0)
        furthest = bisect.bisect(known, [known[far][0] - SPAN_S + 1e-3]) - 1
        return [known[max(k, 0)][:3] for k in (place - 1, place - 2, far, furthest)]

    def absorb(self, fixes: list[list[float]], levels: Levels) -> _Latest | None:
        """Takes rows of time, x, y and stated sigma. None if there were none."""
        known, tape, newest, fresh, earlier = self._fixes, [], [], [], []
        for fix in fixes:
            place = bisect.bisect_left(known, fix[:3])
            if len(known) - place > MAX_OVERTAKEN:
                self.too_late += 1
            elif place == len(known) or known[place][:3] != fix[:3]:
                known.insert(place, fix)
                fresh.append(fix)
                earlier.append(self._earlier(place))
                tape += [(k + 1, known[k - 1][0], known[k]) for k in range(place, len(known))]
            if not tape:  # Take the newest again, so that every arrival has a result.
                tape.append((len(known), known[max(len(known) - 2, 0)][0], known[-1]))
            newest.append(len(tape) - 1)
        if not tape:
            return None
        if fresh:
            gauged = self._gauge.adapt(levels, np.array(fresh), np.array(earlier))
            for fix, its_levels in zip(fresh, gauged.tolist(), strict=True):
                fix[3:] = its_levels
        slot, before_s, rows = map(np.array, zip(*tape, strict=True))
        readings = Reading.of(self._path, slot, before_s, rows[:, 0], rows[:, 1:3], 1.0)
        levels = Levels(*rows[:, 3:-2].T)
        steps = FixStep.of(readings, levels)
        self._history, verdicts = run_tape(robust_step, self._history, steps, self._chunk)
        shift = rows[:, -1] * (verdicts.bad[:, 0] < 0.5) * (steps.fix - verdicts.state.mean[0])
        return take(_Latest(rows[:, 0], levels, rows[:, -2], shift, verdicts), np.array(newest))


def _ahead(_: None, row: tuple[Gaussian, Transition]) -> tuple[None, Any]:
    return None, position_of(factored.predict(row[0], *row[1].matrices()))


def _predict(
    path: Path, latest: _Latest, time_s: np.ndarray, chunk: int
) -> tuple[np.ndarray, np.ndarray]:
    fix_s, levels, least_m2, shift, verdict = latest
    motion = Transition.of(path.legs(fix_s, time_s), levels)
    position, variance_m2 = run_tape(_ahead, None, (verdict.state, motion), chunk)[1]
    return position + shift, np.maximum(variance_m2 + verdict.doubt_m2 + verdict.bias_m2, least_m2)


def filter_walk(
    walk: WalkInputs,
    noise: Noise,
    levels: Levels,
    clock_offset_s: float,
    time_s: Float64[np.ndarray, " time"],
) -> tuple[Course, Levels]:
    """The position at each time, from the fixes that had arrived by then; and the usual levels."""
    fixes, alone = walk.fixes, not len(walk.path.time_s)
    arrival_s = fixes.time_s
    if fixes.received_s is not None:
        # Without odometry a row stands for a fix, so it waits a moment for that fix.
        arrival_s = np.fmax(fixes.time_s, fixes.received_s - alone * LOOK_AHEAD_S)
    order = np.argsort(arrival_s, kind="stable")
    arrival_s = arrival_s[order] + clock_offset_s
    stated_m = np.full(len(fixes), np.nan) if fixes.sigma_m is None else fixes.sigma_m
    rows = np.column_stack([fixes.time_s + clock_offset_s, fixes.xy_m, stated_m])[order]
    arrival_s[0] -= (not alone) * LOOK_AHEAD_S
    time_s = time_s[time_s >= arrival_s[0]]
    if not len(time_s):
        raise InputError("No fix arrives before the track ends. Check the `received` column.")
    tracker = _Filter(walk.path, noise, CHUNK)
    blocks = (rows[row : row + CHUNK].tolist() for row in range(0, len(rows), CHUNK))
    latest = join([tracker.absorb(block, levels) for block in blocks])
    if tracker.too_late:
        _log.info(
            "Left out %d fixes that over %d others overtook.", tracker.too_late, MAX_OVERTAKEN
        )
    arrived = np.searchsorted(arrival_s, time_s, side="right") - 1
    parts = [
        _predict(walk.path, take(latest, arrived[part]), time_s[part], CHUNK)
        for part in (slice(row, row + _BLOCK) for row in range(0, len(time_s), _BLOCK))
    ]
    position, variance_m2 = join(parts)
    newest, verdicts = np.maximum.accumulate(order)[arrived], latest.verdict
    gain, rejected = verdicts.state.mean[1], verdicts.bad[:, 0] > 0.5
    usual = Levels(*np.median(latest.levels, axis=1).tolist())
    course = Course(time_s, position, variance_m2, newest, gain, rejected)
    return course, usual if walk.names.fix == "fix_sigma_m" else usual._replace(fix=levels.fix)


class OnlineEstimate(NamedTuple):
    """A position and its standard deviation per axis."""

    time_s: float
    xy_m: Float64[np.ndarray, "2"]
    sigma_m: float


class OnlineFuser:
    """The filter of `fuse --online`, fed one measurement at a time."""

    def __init__(self, noise: Noise | None = None, clock_offset_s: float = 0.0) -> None:
        """`clock_offset_s` is added to the fixes' times; levels not in `noise` adapt."""
        self._noise, self._clock_offset_s = noise or Noise(), clock_offset_s
        self._path = Path(stated=self._noise.drift_m_per_sqrt_s is None)
        self._filter = _Filter(self._path, self._noise, chunk=4)
        self._waiting: list[list[float]] = []
        self._latest: _Latest | None = None
        self._now_s, self._steps_stated = -np.inf, False

    def add_odometry(
        self,
        time_s: float,
        xy_m: Float[ArrayLike, "2"],
        step_cov_m2: Float[ArrayLike, "2 2"] | None = None,
    ) -> None:
        """Adds the odometry's next position, in its own frame. Give every covariance or none."""
        point_m, known_s = _checked(time_s, xy_m), self._path.time_s
        if len(known_s) and time_s <= known_s[-1]:
            raise InputError(f"Odometry at {time_s} s is not later than that at {known_s[-1]} s.")
        if self._latest is not None and not len(known_s):
            raise InputError("This fuser began without odometry. Start another to use odometry.")
        if len(known_s) > 1 and self._steps_stated != (step_cov_m2 is not None):
            raise InputError("Give step_cov_m2 with every step of the odometry, or with none.")
        self._steps_stated = step_cov_m2 is not None
        cov_m2 = None if step_cov_m2 is None else np.asarray(step_cov_m2, float)[None]
        self._path.extend(Track(np.array([time_s], float), point_m[None], step_cov_m2=cov_m2))

    def add_fix(
        self, time_s: float, xy_m: Float[ArrayLike, "2"], sigma_m: float | None = None
    ) -> None:
        """Adds a fix as it arrives. `time_s` is when it was measured, however long ago."""
        point_m = _checked(time_s, xy_m)
        if not 0 <= (sigma_m or 0) < np.inf:
            raise InputError(f"sigma_m is {sigma_m}. It must be 0 or more, or None.")
        stated_m = np.nan if sigma_m is None else sigma_m
        self._waiting.append([time_s + self._clock_offset_s, *point_m.tolist(), stated_m])

    def estimate(self, time_s: float | None = None) -> OnlineEstimate | None:
        """The position at `time_s`, by default that of the newest odometry, or else fix.

        Returns None until there is a fix. Times must not go back from one call to the next.
        """
        known_s = self._path.time_s
        if time_s is None:
            newest_fix_s = max([self._now_s, *(fix[0] for fix in self._waiting)])
            time_s = max(float(known_s[-1]), self._now_s) if len(known_s) else newest_fix_s
        if time_s < self._now_s:
            raise InputError(f"{time_s} s is before the last estimate, at {self._now_s} s.")
        self._now_s = time_s
        names = level_names(self._noise, False, len(known_s) > 0, self._steps_stated)
        levels = given_or_default(self._noise, names)
        # A fix waits until the odometry has reached it.
        ready_s = min(time_s, known_s[-1]) if len(known_s) else time_s
        ready = [fix for fix in self._waiting if fix[0] <= ready_s]
        self._waiting = [fix for fix in self._waiting if fix[0] > ready_s]
        if (results := self._filter.absorb(ready, levels)) is not None:
            self._latest = take(results, slice(-1, None))
        if self._latest is None:
            return None
        place, variance_m2 = _predict(self._path, self._latest, np.array([time_s]), 1)
        return OnlineEstimate(time_s, place.view(float), float(np.sqrt(variance_m2[0])))


def _checked(time_s: float, xy_m: Any) -> Float64[np.ndarray, "2"]:
    point_m = np.asarray(xy_m, float)
    if point_m.shape != (2,) or not np.isfinite([time_s, *point_m]).all():
        raise InputError(f"A time and an (x, y) must be finite numbers, not {time_s} and {xy_m}.")
    return point_m
