"""Fits the default model's noise levels and clock offset to each walk, many walks at a time.

The fit maximises the robust filter's likelihood. Weak priors around the defaults settle what the
data leaves open, as it does with a handful of fixes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64, Int

from fusion.kalman.loop import join, run_tape, take
from fusion.walk.filter import Contest, scoring_step
from fusion.walk.model import (
    BURST_S,
    FixStep,
    Levels,
    Reading,
    WalkInputs,
    given_or_default,
    roughness_of,
)
from fusion.walk.noise import Noise

MAX_OFFSET_S, _FAR_OFFSET_S = 20, 120
_STRETCHES, _STRETCH_FIXES = 6, 300
_WALKS_AT_ONCE = 16
_TYPICAL_FIX_M, _FEW_FIXES = 1.0, 150
# Each prior's standard deviation, in the logarithm of its level (for the share, its log odds).
_PRIOR_WIDTH = {
    "fix_sigma_m": 1.5,
    "fix_factor": 0.2,
    "correlated_share": 1.5,
    "correlation_s": 1.0,
    "drift_m_per_sqrt_s": 0.8,
    "step_factor": 0.8,
    "turn_per_sqrt_s": 1.0,
    "speed_change_mps_per_sqrt_s": 0.7,
}
# The log-likelihood that independent errors, and a clock offset, must gain to be believed.
_INDEPENDENCE_NATS, _OFFSET_NATS = 0.2, 6.0
_NUDGE, _ROUNDS, _CONVERGED_NATS = 1e-4, 25, 0.02
_Readings = tuple[Reading, np.ndarray]
Points = Float64[np.ndarray, "problem 5"]


class Fit(NamedTuple):
    """One walk's levels and the seconds to add to its fixes' times."""

    levels: Levels
    clock_offset_s: float


class _Sample(NamedTuple):
    """The part of a walk that the fit sees. Each row is the mean of `averaged` fixes."""

    walk: WalkInputs
    slot: np.ndarray
    time_s: np.ndarray
    xy_m: np.ndarray
    unit_m: np.ndarray
    averaged: np.ndarray

    def readings(self, offsets_s: float | np.ndarray) -> "_Readings":
        """The readings at each offset, end to end."""
        time_s = np.add.outer(offsets_s, self.time_s).ravel()
        rows = np.arange(len(time_s)) % len(self.time_s)
        slot, xy_m, unit_m = self.slot[rows], self.xy_m[rows], self.unit_m[rows]
        reading = Reading.of(self.walk.path, slot, np.roll(time_s, 1), time_s, xy_m, unit_m)
        return reading, self.averaged[rows]


def _sample(walk: WalkInputs, offset_s: float) -> _Sample:
    fixes, known_s = walk.fixes, walk.path.time_s
    frame = pd.DataFrame(fixes.xy_m, columns=["x", "y"])
    frame = frame.assign(t=fixes.time_s, v=walk.unit_m**2, n=1)
    if len(known_s):
        near = frame.t.between(*(known_s[[0, -1]] - offset_s + (-MAX_OFFSET_S, MAX_OFFSET_S)))
        frame = frame[near] if near.any() else frame
    # The fine structure of fast fixes says little of their error over seconds, so average it out.
    bins = ((frame.t - frame.t.iloc[0]) / BURST_S + 1e-3).astype(int)
    if bins.duplicated().any():
        middle = frame.groupby(bins).transform("median")
        away_m = np.hypot(frame.x - middle.x, frame.y - middle.y)
        groups = frame[away_m <= 3 * away_m.groupby(bins).transform("median")].groupby(bins)
        frame = groups.mean().assign(n=groups.size())
    rows, slot = np.arange(len(frame)), np.arange(len(frame)) + 1
    if len(frame) > _STRETCHES * _STRETCH_FIXES:
        starts = np.linspace(0, len(frame) - _STRETCH_FIXES, _STRETCHES).astype(int)
        rows = np.add.outer(starts, np.arange(_STRETCH_FIXES)).ravel()
        slot = np.tile(slot[:_STRETCH_FIXES], _STRETCHES)
    x_m, y_m, time_s, unit_m2, averaged = frame.to_numpy()[rows].T
    return _Sample(walk, slot, time_s, np.column_stack([x_m, y_m]), np.sqrt(unit_m2), averaged)


def _to_point(levels: Levels) -> Float64[np.ndarray, "5"]:
    odds = levels.share / (1 - levels.share)
    return np.log(np.maximum(levels._replace(share=odds), 1e-300))


def _to_levels(points: np.ndarray) -> Levels:
    levels = Levels(*np.where(points > -600, np.exp(points), 0).T)
    return levels._replace(share=np.minimum(levels.share / (1 + levels.share), 0.9999))


class _Problems:
    """Sequences of readings, laid end to end so that one scan scores any choice of them."""

    def __init__(self, readings: Sequence[_Readings], each: int = 1) -> None:
        """Each of `readings` holds `each` problems of one size."""
        self.sizes = np.repeat([len(averaged) // each for _, averaged in readings], each)
        self._starts, self._readings = np.cumsum(self.sizes) - self.sizes, join(readings)

    def log_densities(self, which: Int[np.ndarray, " job"], points: Points) -> np.ndarray:
        """Of every fix of problem `which[job]` under `points[job]`, end to end."""
        sizes = self.sizes[which]
        shifts = np.repeat(self._starts[which] - (np.cumsum(sizes) - sizes), sizes)
        reading, averaged = take(self._readings, np.arange(sizes.sum()) + shifts)
        levels = Levels(*(np.repeat(level, sizes) for level in _to_levels(points)))
        unit_m = reading.unit_m / np.where(levels.share == 0, np.sqrt(averaged), 1)
        steps = FixStep.of(reading._replace(unit_m=unit_m), levels)
        return run_tape(scoring_step, Contest.start(), steps)[1]

    def totals(self, which: Int[np.ndarray, " job"], values: np.ndarray) -> np.ndarray:
        """Sums values that lie end to end, job by job."""
        return np.add.reduceat(values, np.cumsum(self.sizes[which]) - self.sizes[which])

    def log_likelihoods(self, which: Int[np.ndarray, " job"], points: Points) -> np.ndarray:
        return self.totals(which, self.log_densities(which, points))


class _Prior(NamedTuple):
    centre: Points
    precision: Points
    free: Bool[np.ndarray, "problem 5"]

    def cost(self, points: Points) -> np.ndarray:
        return (self.free * self.precision * (points - self.centre) ** 2).sum(axis=-1) / 2


def _ascent(problems: _Problems, active: np.ndarray, points: Points, prior: _Prior) -> Points:
    """A Newton step, with the curvature from each fix's score (Berndt et al. 1974)."""
    nudges = _NUDGE * np.vstack([np.zeros(5), np.eye(5)])
    nudged = (nudges[:, None] * prior.free + points).reshape(-1, 5)
    densities = problems.log_densities(np.tile(active, 6), nudged).reshape(6, -1)
    scores = np.clip((densities[1:] - densities[0]).T / _NUDGE, -30, 30)
    pull = prior.free * prior.precision * (points - prior.centre)
    gradient = problems.totals(active, scores) - pull
    curvature = problems.totals(active, scores[:, :, None] * scores[:, None])
    curvature += prior.precision[:, None] * np.eye(5)
    step = np.linalg.solve(curvature, gradient[..., None])[..., 0] * prior.free
    return step / np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)


def _maximise(problems: _Problems, start: Points, prior: _Prior) -> tuple[Points, np.ndarray]:
    """Each problem's best point and its log posterior."""
    points, everything = start.copy(), np.arange(len(start))
    best = problems.log_likelihoods(everything, points) - prior.cost(points)
    active, strides = everything[prior.free.any(axis=1)], np.array([0.3, 1.0, 2.5])
    for _ in range(_ROUNDS):
        if not len(active):
            break
        here, their_prior = points[active], take(prior, active)
        tries = here + strides[:, None, None] * _ascent(problems, active, here, their_prior)
        values = problems.log_likelihoods(np.tile(active, len(strides)), tries.reshape(-1, 5))
        values = np.nan_to_num(values.reshape(len(strides), -1), nan=-1e300)
        values -= their_prior.cost(tries)
        gain = values.max(axis=0) - best[active]
        better = np.flatnonzero(gain > 0)
        points[active[better]] = tries[values.argmax(axis=0)[better], better]
        best[active[better]] += gain[better]
        active = active[gain > _CONVERGED_NATS]
    return points, best


def _could_be_independent(sample: _Sample, point: np.ndarray) -> bool:
    """Fixes that were filtered at their source look exact, while their error passes for drift."""
    levels, walk = _to_levels(point), sample.walk
    if roughness_of(walk.fixes.xy_m, walk.unit_m) < 0.6 * levels.fix:
        return False
    if walk.names.fix == "fix_factor" and levels.fix > 0.7:
        return True
    drift_m2 = levels.drift**2 * np.median(sample.readings(0.0)[0].leg.drift / sample.averaged)
    return bool(np.median(levels.fix * sample.unit_m) ** 2 > drift_m2 / 2)


def _hypothesis(sample: _Sample, noise: Noise, share: float) -> tuple[np.ndarray, ...]:
    """Where to start, and the fields of a _Prior, for this share of correlated error."""
    names, roughness = sample.walk.names, roughness_of(sample.xy_m, sample.unit_m)
    levels = given_or_default(noise, names)
    free = np.array([name not in noise.given() for name in names])
    widths = np.array([_PRIOR_WIDTH[name] for name in names])
    if noise.correlated_share is None:
        levels = levels._replace(share=share)
    free[1:3] &= levels.share > 0
    centre = _to_point(levels)
    if free[0] and levels.share and names.fix == "fix_sigma_m":
        # Slow errors hardly show, so their size leans on the prior. Fingerprint fixes stick and
        # then leap, so it goes by the larger bends.
        leaps_m = 3 * roughness_of(sample.xy_m, sample.unit_m, 0.85)
        centre[0], widths[0] = np.log(np.fmax(_TYPICAL_FIX_M, leaps_m)), 0.4
    start = centre.copy()
    if free[0] and not np.isnan(roughness):
        start[0] = max(np.log(roughness), centre[0]) if levels.share else np.log(roughness)
    return start, centre, widths**-2, free


def _fit_levels(
    samples: Sequence[_Sample], offsets_s: np.ndarray, noise: Noise
) -> tuple[Points, np.ndarray]:
    """Fits each sample with correlated and with independent errors, and keeps the likelier."""
    readings = [s.readings(offset_s) for s, offset_s in zip(samples, offsets_s, strict=True)]
    hypotheses = [_hypothesis(sample, noise, share) for share in (0.5, 0.0) for sample in samples]
    start, *prior = map(np.array, zip(*hypotheses, strict=True))
    points, values = _maximise(_Problems(readings * 2), start, _Prior(*prior))
    count = len(samples)
    plausible = list(map(_could_be_independent, samples, points[count:]))
    # With no stated sigma to fall back on, a few smooth fixes must not pass for precise ones.
    margins = [
        _INDEPENDENCE_NATS + (s.walk.names.fix == "fix_sigma_m") * _FEW_FIXES / s.averaged.sum()
        for s in samples
    ]
    independent = plausible & (values[count:] > values[:count] + margins)
    kept = np.arange(count) + count * independent
    return points[kept], values[kept]


def _best_offsets(
    samples: Sequence[_Sample], points: Points, centres_s: np.ndarray, step_s: float, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest offset on a grid around each centre, and what it gains over the centre."""
    grid_s = centres_s[:, None] + step_s * np.arange(-reach, reach + 1)
    problems = _Problems(list(map(_Sample.readings, samples, grid_s)), grid_s.shape[1])
    each = np.repeat(points, grid_s.shape[1], axis=0)
    values = problems.log_likelihoods(np.arange(grid_s.size), each).reshape(grid_s.shape)
    values -= np.abs(grid_s) / 5  # Of two offsets that fit alike, as on a loop, take the smaller.
    best_s = grid_s[np.arange(len(samples)), values.argmax(axis=1)]
    return best_s, values.max(axis=1) - values[:, reach]


def _luck(
    samples: Sequence[_Sample], plain: Points, shifted: Points, offsets_s: np.ndarray
) -> np.ndarray:
    """The standard error of an offset's gain (Vuong 1989): any shift deals the noise anew."""
    which = np.arange(len(samples))
    before = _Problems([sample.readings(0.0) for sample in samples])
    after = _Problems([s.readings(offset) for s, offset in zip(samples, offsets_s, strict=True)])
    change = after.log_densities(which, shifted) - before.log_densities(which, plain)
    squares, sums = (before.totals(which, values) for values in (change**2, change))
    return np.sqrt(np.maximum(squares - sums**2 / before.sizes, 0))


def _seems_poor(sample: _Sample, point: np.ndarray) -> bool:
    levels, usual = _to_levels(point), given_or_default(Noise(), sample.walk.names)
    return bool(levels.drift > 2.5 * usual.drift or levels.turn > 5 * usual.turn)


def _fit_group(
    walks: Sequence[WalkInputs], noise: Noise, clock_offset_s: float | None
) -> list[Fit]:
    offsets_s = np.full(len(walks), clock_offset_s or 0.0)
    samples = [_sample(walk, clock_offset_s or 0.0) for walk in walks]
    points, values = _fit_levels(samples, offsets_s, noise)
    open_ = np.flatnonzero([clock_offset_s is None and len(w.path.time_s) > 1 for w in walks])
    if len(open_):
        chosen = [samples[k] for k in open_]
        found_s, gain = _best_offsets(chosen, points[open_], offsets_s[open_], 1.0, MAX_OFFSET_S)
        # Odometry that seems far worse than most may only be on a clock beyond the usual search.
        for k in np.flatnonzero(list(map(_seems_poor, chosen, points[open_]))):
            found = _best_offsets([chosen[k]], points[open_[[k]]], np.zeros(1), 1.0, _FAR_OFFSET_S)
            (found_s[k],), (gain[k],) = found
        found_s, more = _best_offsets(chosen, points[open_], found_s, 0.125, 4)
        # Noise fitted at a wrong offset hides much of the gain, so a hint earns a second fit.
        hinted = gain + more > _OFFSET_NATS / 3
        open_, found_s = open_[hinted], found_s[hinted]
    if len(open_):
        chosen = [samples[k] for k in open_]
        for step_s in (0.1, 0.01):
            shifted, _ = _fit_levels(chosen, found_s, noise)
            found_s, _ = _best_offsets(chosen, shifted, found_s, step_s, 8)
        shifted, shifted_values = _fit_levels(chosen, found_s, noise)
        gain = shifted_values - np.abs(found_s) / 5 - values[open_]
        luck = _luck(chosen, points[open_], shifted, found_s)
        shown = gain > np.maximum(_OFFSET_NATS, np.where(np.abs(found_s) < 0.5, 3.5, 2) * luck)
        offsets_s[open_[shown]], points[open_[shown]] = found_s[shown].round(3), shifted[shown]
    levels = np.transpose(_to_levels(points)).tolist()
    return [
        Fit(Levels(*row), offset) for row, offset in zip(levels, offsets_s.tolist(), strict=True)
    ]


def fit_walks(walks: Sequence[WalkInputs], noise: Noise, clock_offset_s: float | None) -> list[Fit]:
    """Fits whatever is not given. Each walk's result is what it would be alone."""
    groups = (walks[k : k + _WALKS_AT_ONCE] for k in range(0, len(walks), _WALKS_AT_ONCE))
    return [fit for group in groups for fit in _fit_group(group, noise, clock_offset_s)]
