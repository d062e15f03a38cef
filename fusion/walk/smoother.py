"""The default model's smoother: settle which fixes to trust, then smooth with those weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Complex128, Float64, Int

from fusion.kalman import factored
from fusion.kalman.factored import Gaussian, choose
from fusion.kalman.loop import join, run_tape, take
from fusion.walk.filter import PATIENCE_S, Verdict, fresh_history, robust_step
from fusion.walk.model import (
    FixStep,
    Levels,
    Reading,
    Transition,
    WalkInputs,
    position_of,
    roughness_of,
    unknown_state,
)

_BLOCK = 1 << 16


class Course(NamedTuple):
    """Estimates at the output's times, the fix that labels each, and what became of the fixes."""

    time_s: Float64[np.ndarray, " time"]
    position: Complex128[np.ndarray, " time"]
    variance_m2: Float64[np.ndarray, " time"]
    source: Int[np.ndarray, " time"]
    gain: Complex128[np.ndarray, " fix"]
    rejected: Bool[np.ndarray, " fix"]


def _hindsight(steps: FixStep, verdicts: Verdict) -> tuple[np.ndarray, ...]:
    """Traces the winning filter back: each fix's variance, which were bad, and where it jumped."""
    count = len(steps.slot)
    side, jumps, refuted = np.zeros(count, int), np.zeros(count, bool), np.zeros(count, bool)
    births, swaps = np.flatnonzero(verdicts.born), np.flatnonzero(verdicts.swapped)
    unsupported = np.flatnonzero(verdicts.support_s == 0)
    end = count
    while (latest := np.searchsorted(swaps, end) - 1) >= 0:
        swap = swaps[latest]
        birth = births[np.searchsorted(births, swap, side="right") - 1]
        if latest and swaps[latest - 1] >= birth:  # The old leader won back: a spell has ended.
            end = swaps[latest - 1]
            side[end + 1 : swap + 1] = 1
            continue
        side[birth : swap + 1], end = 1, birth
        if verdicts.support_s[birth] < PATIENCE_S / 5:  # The loser rested on a bad fix or two.
            since = unsupported[np.searchsorted(unsupported, birth, side="right") - 1]
            refuted[max(since - 1, 0) : birth] = True
        else:
            jumps[birth] = True
    white_m2, bad = (pair[np.arange(count), side] for pair in (verdicts.white_m2, verdicts.bad))
    return np.where(refuted, 1e12, white_m2), refuted | (bad > 0.5), jumps


def _forward(state: Gaussian, step: FixStep) -> tuple[Gaussian, Gaussian]:
    state = factored.predict(state, *step.motion.matrices())
    row = [1, 0, step.loading_m]
    state, _ = factored.condition(state, row, step.fix, step.white_m2, jnp.array(True))
    return state, state


def _backward(later: Gaussian, step: tuple[Gaussian, Transition, Any]) -> tuple[Gaussian, Gaussian]:
    filtered, motion, has_later = step
    state = choose(has_later, factored.smooth(filtered, later, *motion.matrices()), filtered)
    return state, state


def _between(
    _: None, row: tuple[Gaussian, Transition, Transition, Gaussian, Any]
) -> tuple[None, Any]:
    earlier, since, until, later, has_later = row
    predicted = factored.predict(earlier, *since.matrices())
    return None, position_of(_backward(later, (predicted, until, has_later))[0])


def smooth_walk(
    walk: WalkInputs,
    levels: Levels,
    clock_offset_s: float,
    time_s: Float64[np.ndarray, " time"],
    straight_s: float,
) -> Course:
    """The position at `time_s`, given every fix. Legs well under `straight_s` run straight."""
    fix_s, count = walk.fixes.time_s + clock_offset_s, len(walk.fixes)
    slot = np.arange(1, count + 1)
    readings = Reading.of(walk.path, slot, np.roll(fix_s, 1), fix_s, walk.fixes.xy_m, walk.unit_m)
    steps = FixStep.of(readings, levels)
    # The fit saw means of fast fixes. Single ones scatter more, which must not pass for outliers.
    scatter_m2 = (roughness_of(walk.fixes.xy_m, walk.unit_m) * walk.unit_m) ** 2
    wider = np.minimum(np.fmax(scatter_m2 / steps.white_m2, 1), steps.crowding)
    steps = steps._replace(white_m2=steps.white_m2 * wider, crowding=steps.crowding / wider)
    _, verdicts = run_tape(robust_step, fresh_history(1), steps)
    white_m2, rejected, jumps = _hindsight(steps, verdicts)
    steps = steps._replace(white_m2=white_m2, motion=steps.motion.jumping(jumps))
    start = unknown_state(steps.fix[np.argmin(rejected)])
    _, filtered = run_tape(_forward, start, steps)
    backwards = slice(None, None, -1)
    tape = filtered, take(steps.motion, slot % count), slot < count
    smoothed = take(run_tape(_backward, start, take(tape, backwards))[1], backwards)

    # Only a rival that is still undecided at the end leaves doubt.
    undecided = slot > np.flatnonzero(verdicts.born | verdicts.swapped)[-1]
    settled = verdicts.swapped[verdicts.born | verdicts.swapped][-1]
    extra_m2 = verdicts.bias_m2 + undecided * (not settled) * verdicts.doubt_m2[-1]

    def at(row_s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        following = np.searchsorted(fix_s, row_s, side="right")
        before, after = np.maximum(following - 1, 0), np.minimum(following, count - 1)
        inside = before < after
        leg_s = np.maximum(fix_s[after] - fix_s[before], 1e-12)
        share = (row_s - fix_s[before]) / leg_s
        jump = inside & jumps[after]
        since = Transition.of(walk.path.legs(fix_s[before], row_s), levels).jumping(jump * share)
        until = Transition.of(walk.path.legs(row_s, fix_s[after]), levels).jumping(
            jump * (1 - share)
        )
        earlier = take(filtered, before)
        for ours, theirs in zip(jax.tree.leaves(earlier), jax.tree.leaves(smoothed), strict=True):
            ours[following == 0] = theirs[0]  # Before the first fix, run back from it.
        rows = earlier, since, until, take(smoothed, after), inside
        position, variance_m2 = run_tape(_between, None, rows)[1]
        pull = (inside & ~jump) * straight_s**2 / (straight_s**2 + leg_s**2)
        position = position + pull * (np.interp(row_s, fix_s, smoothed.mean[0]) - position)
        return position, variance_m2 + extra_m2[before]

    parts = [at(time_s[row : row + _BLOCK]) for row in range(0, len(time_s), _BLOCK)]
    position, variance_m2 = join(parts)
    nearest = np.searchsorted((fix_s[1:] + fix_s[:-1]) / 2, time_s)
    return Course(time_s, position, variance_m2, nearest, smoothed.mean[1], rejected)
