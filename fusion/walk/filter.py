"""The multiple-model filter, which infers the sensors' states and the noise levels with the walk.

It runs one Kalman filter for each state of the odometry, state of the source of fixes and
hypothesis about the noise, and weighs them by how well they predict the fixes (Magill 1965). Of the
histories that lead into one of them, the likeliest survives, as in the Viterbi algorithm for
switching linear systems (Pavlovic, Rehg and MacCormick 2000).
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Float64, Int

from fusion.kalman import factored
from fusion.kalman.factored import CovarianceFactors, Matrix
from fusion.kalman.loop import choose, chunked_scan, take, unfused
from fusion.walk import model, switching
from fusion.walk.bank import BankSummary, FilterBank, summarise
from fusion.walk.model import (
    FIX_ROW,
    Disturbance,
    squared_distance,
)
from fusion.walk.noise import NoiseLevels, NoisePrior
from fusion.walk.preintegration import Leg, OdometrySums
from fusion.walk.switching import BIASED, GOOD, HOLDS, SILENT, SWITCHES, FixInput

_BETWEEN_NOISE_CHANGES_S = 1e9
_CHUNK = 32  # Fixes for each call of the compiled loop.


_ODOMETRY_STATE = np.arange(2)[:, None, None]
_SOURCE_STATE = np.arange(3)[:, None]


class Ancestry(NamedTuple):
    """Where each filter came from at a fix, for the smoother to trace back.

    Attributes:
        switch: Its row of `SWITCHES`.
        toggled: Whether, before that, the odometry changed its state.
        renewed: Whether, before that, its hypothesis took over the filters of `donor`.
        donor: The likeliest hypothesis before the fix.
        donor_fix_level: The levels that the donor had reached.
    """

    switch: Int[Any, "*fix 2 3 hypothesis"]
    toggled: Bool[Any, "*fix 2 3 hypothesis"]
    renewed: Bool[Any, "*fix hypothesis"]
    donor: Int[Any, "*fix"]
    donor_fix_level: Float[Any, "*fix 2 3"]


class FilterRun(NamedTuple):
    """A pass over fixes in time order: the bank at its end, and for each fix what it did."""

    bank: FilterBank
    time_s: Float64[np.ndarray, " fix"]
    fixes: FixInput
    summaries: BankSummary
    ancestry: Ancestry


def run_filter(
    prior: NoisePrior,
    odometry: OdometrySums,
    rows: Float64[np.ndarray, "fix 4"],
    bank: FilterBank | None = None,
    known: int = 0,
) -> FilterRun:
    """Filters rows of time, x, y and unit of error.

    To go on from a `bank`, begin the rows with the last two that it has taken in, or as many as
    there are, and say how many are `known`.
    """
    time_s, xy_m, unit_m = rows[:, 0], rows[:, 1:3], rows[:, 3]
    hop_m2 = np.append(np.inf, np.sum(np.diff(xy_m, axis=0) ** 2, axis=1))
    fixes = take(FixInput(xy_m, unit_m, hop_m2, odometry.legs_between(time_s)), slice(known, None))
    bank = bank or _initial_bank(prior, take(fixes, 0))
    bank, results = chunked_scan(Partial(filter_step, prior), bank, fixes, chunk=_CHUNK)
    return FilterRun(bank, time_s[known:], fixes, *results)


def _initial_bank(prior: NoisePrior, first: FixInput) -> FilterBank:
    """The filters before the first fix."""
    probability = switching.initial_odds()[..., None] * prior.probability
    every = np.ones(probability.shape)
    levels = prior.levels._replace(fix=prior.levels.fix * first.unit_m)
    state = model.initial_state(
        first.xy_m, every * switching.initial_bias_m2(levels, _SOURCE_STATE)
    )
    fix_level, precision = every * prior.levels.fix, every * prior.fix_precision
    return FilterBank(state, fix_level, precision, probability / probability.sum())


def filter_step(
    prior: NoisePrior, bank: FilterBank, fix: FixInput
) -> tuple[FilterBank, tuple[BankSummary, Ancestry]]:
    """Takes in one fix."""
    bank, renewed, donor, donor_fix_level = _switch_noise(prior, bank, fix.leg)
    bank, toggled = _switch_odometry(bank, fix.leg)
    holds = _ODOMETRY_STATE == HOLDS
    extra = Disturbance(bias_lasts=_SOURCE_STATE == BIASED)
    state = model.advance(bank.state, fix.leg, _levels(prior, bank, fix), extra, holds)
    state = choose(holds, state, model.relearn_gain(state, fix.leg, prior.levels))
    bank, switch = _switch_source(prior, bank._replace(state=state), fix)
    bank = _take_in(prior, bank, fix, jnp.asarray(SWITCHES[:, 2])[switch])
    density = bank.probability.sum()
    bank = bank._replace(probability=bank.probability / density)
    ancestry = Ancestry(switch.astype(jnp.int8), toggled, renewed, donor, donor_fix_level)
    return bank, (summarise(prior, bank, jnp.log(density)), ancestry)


def _levels(prior: NoisePrior, bank: FilterBank, fix: FixInput) -> NoiseLevels:
    return prior.levels._replace(fix=bank.fix_level * fix.unit_m)


def _turn_part(prior: NoisePrior, fix: FixInput) -> Array:
    return switching.unseen_turn(fix.leg, prior.levels, _ODOMETRY_STATE == HOLDS)


def _switch_noise(
    prior: NoisePrior, bank: FilterBank, leg: Leg
) -> tuple[FilterBank, Array, Array, Array]:
    """The noise may change, so a hypothesis that is ruled out starts again from the likeliest."""
    probability = bank.probability.sum(axis=(0, 1))
    donor = probability.argmax()
    change = switching.chance(leg, _BETWEEN_NOISE_CHANGES_S) * prior.probability
    renewed = probability < change * probability[donor]
    best = jax.tree.map(lambda entry: jax.lax.dynamic_index_in_dim(entry, donor, -1), bank)
    fresh = FilterBank(best.state, prior.levels.fix, prior.fix_precision, change * best.probability)
    return choose(renewed, fresh, bank), renewed, donor, best.fix_level[..., 0]


@unfused
def _switch_odometry(bank: FilterBank, leg: Leg) -> tuple[FilterBank, Array]:
    """The odometry may fail or come back. Its next leg counts only where it holds."""
    fails, returns = switching.odometry_chances(leg)
    leaving = bank.probability * jnp.where(_ODOMETRY_STATE == HOLDS, fails, returns)
    staying, arriving = bank.probability - leaving, leaving[::-1]
    toggled = arriving > staying
    bank = choose(toggled, jax.tree.map(lambda entry: jnp.flip(entry, -3), bank), bank)
    return bank._replace(probability=jnp.maximum(staying, arriving)), toggled


@unfused
def _switch_source(prior: NoisePrior, bank: FilterBank, fix: FixInput) -> tuple[FilterBank, Array]:
    """Weighs the fix in. Each state of the source keeps the likeliest way into it."""
    likelihoods = switching.event_likelihoods(
        bank.state, _levels(prior, bank, fix), prior.stickiness, _turn_part(prior, fix), fix
    )
    chances = switching.switch_chances(fix)
    joint = jnp.stack(
        [
            (bank.probability * likelihoods[event])[:, origin] * chances[origin, to, event]
            for origin, to, event in SWITCHES.tolist()
        ]
    )
    ways = [np.flatnonzero(SWITCHES[:, 1] == state) for state in (GOOD, SILENT, BIASED)]
    switch = jnp.stack([rows[0] + joint[rows].argmax(axis=0) for rows in ways], axis=1)
    origin = jnp.asarray(SWITCHES[:, 0])[switch]
    # A history that does not survive must not lend its probability to one that does.
    survives = origin[:, SWITCHES[:, 1]].swapaxes(0, 1) == SWITCHES[:, :1, None]
    probability = jnp.stack([(joint * survives)[rows].sum(axis=0) for rows in ways], axis=1)

    def inherit(entry: Array) -> Array:
        good, silent, biased = jnp.split(entry, 3, axis=-2)
        return jnp.where(origin == GOOD, good, jnp.where(origin == SILENT, silent, biased))

    return jax.tree.map(inherit, bank)._replace(probability=probability), switch


@unfused
def _take_in(prior: NoisePrior, bank: FilterBank, fix: FixInput, event: Array) -> FilterBank:
    """Updates each filter's state, and its estimate of the fixes' variance s^2.

    With an innovation e of variance S, of which the part f is new error of the fixes, the score of
    log s^2 is f (|e|^2 / 2S - 1) and its information is f^2. One step of recursive maximum
    likelihood adds the score over the information so far.
    """
    levels, extra = (
        _levels(prior, bank, fix),
        switching.disturbance(event, fix.leg, _turn_part(prior, fix)),
    )
    duration_s = fix.leg.duration_s
    kept = jnp.where(extra.bias_ends, 0.0, 1.0)
    noise = CovarianceFactors(
        [[1, duration_s, 0], [0, 1, 0], [0, 0, 1]],
        [
            extra.position_m2,
            extra.velocity_m2_per_s2,
            extra.bias_m2 + (1 - kept) * levels.shared_m2,
        ],
    )
    matrix: Matrix = [[1, 0, 0], [0, jnp.where(extra.stops, 0.0, 1.0), 0], [0, 0, kept]]
    state = bank.state._replace(given_gain=factored.predict(bank.state.given_gain, matrix, noise))
    expected_m, spread_m2 = model.project(state, FIX_ROW)
    measured = switching.is_measured(event)
    state = model.take_fix(state, fix.xy_m, levels.white_m2, measured)

    spread_m2 = spread_m2 + levels.white_m2
    renewal = 2 * duration_s / (levels.correlation_s + 2 * duration_s + 1e-9)
    part = (levels.white_m2 + renewal * levels.shared_m2) / spread_m2 * (measured & ~fix.repeats)
    score = part * (squared_distance(fix.xy_m, expected_m) / (2 * spread_m2) - 1)
    precision = bank.fix_precision + part**2
    fix_level = bank.fix_level * jnp.exp(jnp.clip(score / precision, -1, 1) / 2)
    return FilterBank(state, fix_level, precision, bank.probability)
