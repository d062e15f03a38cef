"""A bank of filters, and the one estimate that it reports."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from fusion.walk import model
from fusion.walk.model import (
    POSITION_ROW,
    WalkState,
    squared_distance,
)
from fusion.walk.noise import NoiseLevels, NoisePrior
from fusion.walk.switching import GOOD

_NEGLIGIBLE = 0.08  # Filters with less probability than this hardly widen a 95% region.
_MEASURED_PRECISION = 10.0  # At this `fix_precision`, the fixes' scatter counts as half measured.


class FilterBank(NamedTuple):
    """The filters. Every array is [state of the odometry, state of the source, hypothesis].

    Attributes:
        state: Each filter's belief.
        fix_level: Its running estimate of `NoiseLevels.fix`.
        fix_precision: The precision of the logarithm of that level's square.
        probability: Its posterior probability.
    """

    state: WalkState
    fix_level: Float[Any, "2 3 hypothesis"]
    fix_precision: Float[Any, "2 3 hypothesis"]
    probability: Float[Any, "2 3 hypothesis"]


class BankSummary(NamedTuple):
    """The bank after a fix, as one filter.

    Attributes:
        state: The mean to report, with the leading filter's covariance.
        levels: The leader's noise levels.
        leader: Its index in the flattened bank.
        variance_m2: The leader's variance of the position.
        least_m2: The expected `NoisePrior.least_m2`.
        doubt_m2: The variance that the other filters add to the leader's position.
        noise_doubt_m2: The same, of only the likeliest filter of each hypothesis.
        log_density: Of the fix, given those before.
    """

    state: WalkState
    levels: NoiseLevels
    leader: Int[Any, "*fix"]
    variance_m2: Float[Any, "*fix"]
    least_m2: Float[Any, "*fix"]
    doubt_m2: Float[Any, "*fix"]
    noise_doubt_m2: Float[Any, "*fix"]
    log_density: Float[Any, "*fix"]


def summarise(prior: NoisePrior, bank: FilterBank, log_density: Array) -> BankSummary:
    """The estimate with the least expected squared error relative to that of the fixes.

    That weighs each filter by its probability over s^2. So the track keeps to fixes that may be
    precise until they have shown that they are not, while its variance counts every filter by its
    probability alone. Filters that put the walker somewhere else do not pull the mean.
    """
    weight = bank.probability / bank.fix_level**2
    # A filter that sets the fix aside does not keep to it, and has no claim to that favour.
    keeps_to_fix = jnp.unravel_index(weight.argmax(), weight.shape)[1] == GOOD
    weight = jnp.where(keeps_to_fix, weight, bank.probability)
    leader = weight.argmax()
    levels = jnp.broadcast_arrays(*prior.levels._replace(fix=bank.fix_level))
    state, levels = jax.tree.map(
        lambda entry: entry.reshape(*entry.shape[:-3], -1)[..., leader], (bank.state, levels)
    )
    own_m, own_m2 = model.project(state, POSITION_ROW)
    position_m, variance_m2 = model.project(bank.state, POSITION_ROW)
    weight = weight * (squared_distance(position_m, own_m) / 2 < own_m2 / _NEGLIGIBLE)
    mean, gain = jax.tree.map(
        lambda entry: (weight * entry).sum(axis=(-3, -2, -1)) / weight.sum(),
        (bank.state.given_gain.mean, bank.state.gain),
    )
    state = WalkState(state.given_gain._replace(mean=mean), gain, state.gain_variance)
    error_m2 = variance_m2 + squared_distance(position_m, mean[0]) / 2
    is_likeliest = bank.probability == bank.probability.max(axis=(0, 1))
    doubt_m2, noise_doubt_m2 = (
        jnp.maximum(_winsorised_mean(error_m2, probability, own_m2) - own_m2, 0)
        for probability in (bank.probability, bank.probability * is_likeliest)
    )
    unmeasured = 1 / (1 + (bank.fix_precision / _MEASURED_PRECISION) ** 2)
    least_m2 = prior.least_m2 + unmeasured * (prior.first_least_m2 - prior.least_m2)
    least_m2 = _winsorised_mean(least_m2, bank.probability, own_m2)
    variances_m2 = own_m2, least_m2, doubt_m2, noise_doubt_m2
    return BankSummary(state, NoiseLevels(*levels), leader, *variances_m2, log_density)


def _winsorised_mean(error_m2: Array, weight: Array, guess_m2: Array) -> Array:
    """The m with m = E[min(error, m / _NEGLIGIBLE)], which improbable filters cannot blow up."""

    def refine(_: int, mean_m2: Array) -> Array:
        return (weight * jnp.minimum(error_m2, mean_m2 / _NEGLIGIBLE)).sum() / total

    total = weight.sum()
    return jax.lax.fori_loop(0, 6, refine, guess_m2 + 1)
