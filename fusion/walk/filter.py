"""The robust filter: it doubts bad fixes, and runs a rival in case the position has jumped."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from fusion.kalman import factored
from fusion.kalman.factored import Gaussian, Spread, choose
from fusion.kalman.loop import take
from fusion.walk.model import JUMP_GAIN, JUMP_M2, FixStep, unknown_state
from indoor_core.metrics.coverage import radius_in_sigmas

# A bias that outlasts the walk cannot be seen in it. Where errors are seen to persist, this
# multiple of their variance is taken to persist for good.
UNSEEN_BIAS = 0.75

# A fix is good or bad, in spells. A bad one has a heavy-tailed error, five times as wide and
# some metres more.
_TURNS_BAD, _STAYS_BAD, _BAD_WIDTH, _BAD_M = 0.02, 0.75, 5.0, 6.0
# A rival filter supposes that the position and heading jumped. Each second of fixes that it
# explains better is worth at most _EVIDENCE_PER_S, and it takes over after PATIENCE_S of them.
PATIENCE_S, _EVIDENCE_PER_S = 15.0, 2.0
GATE = radius_in_sigmas(0.99) ** 2  # The squared Mahalanobis distance that the rival accepts.


class Contest(NamedTuple):
    """The main filter and its rival, side by side along the axis of `states` and `bad`.

    Attributes:
        states: Their beliefs.
        bad: The probability, for each, that the last fix was bad.
        support_s: For each, the seconds of good fixes that have confirmed it, up to PATIENCE_S.
        progress_s: The rival's evidence so far.
        bias_precision: A running mean of one over the fixes' correlated variance.
    """

    states: Gaussian
    bad: Any
    support_s: Any
    progress_s: Any
    bias_precision: Any

    @classmethod
    def start(cls, position: Any = 0j) -> "Contest":
        """Before the first fix."""
        states = jax.tree.map(lambda entry: entry + np.zeros(2), unknown_state(position))
        return cls(states, np.zeros(2), np.zeros(2), np.float64(0), np.float64(0))


class Verdict(NamedTuple):
    """What one fix did. Pairs are (main, rival), as they stood before any swap.

    Attributes:
        state: The belief of whichever filter leads afterwards.
        log_density: Of the fix, under the main filter.
        white_m2: The variance that each filter gave the fix.
        bad: The probability that each gave to its being bad.
        born: Whether the rival was started at this fix.
        swapped: Whether the rival took over after it.
        support_s: The main filter's support before the fix.
        doubt_m2: Variance to add for the chance that the rival is right.
        bias_m2: Variance to add for the bias that cannot be seen.
    """

    state: Gaussian
    log_density: Any
    white_m2: Any
    bad: Any
    born: Any
    swapped: Any
    support_s: Any
    doubt_m2: Any
    bias_m2: Any


def _weigh(miss_m2: Any, spread_m2: Any, step: FixStep, was_bad: Any) -> tuple[Any, Any, Any]:
    """The fix's log density, its probability of being bad, and the variance that it deserves."""
    good_m2 = spread_m2 + step.white_m2
    wide_m2 = _BAD_WIDTH**2 * (step.white_m2 + step.loading_m**2) + _BAD_M**2
    bad_white_m2 = wide_m2 + miss_m2 / 2  # Student's t with two degrees of freedom.
    bad_m2 = spread_m2 + bad_white_m2
    prior = _TURNS_BAD + (_STAYS_BAD - _TURNS_BAD) * was_bad
    if_good = (1 - prior) * jnp.exp(-miss_m2 / (2 * good_m2)) / good_m2
    if_bad = prior * (spread_m2 + wide_m2) / bad_m2**2
    bad = if_bad / (if_good + if_bad)
    # The two cases' gains are averaged, but a fix under no real suspicion keeps its full weight.
    shares = (1 - bad) / good_m2, jnp.maximum(bad - 0.1, 0) / bad_m2
    white_m2 = (shares[0] * step.white_m2 + shares[1] * bad_white_m2) / (shares[0] + shares[1])
    return jnp.log((if_good + if_bad) / (2 * jnp.pi)), bad, white_m2


def _contest_step(old: Contest, step: FixStep) -> tuple[Contest, Verdict]:
    old = choose(step.slot == 1, Contest.start(step.fix), old)
    row, is_rival = [1, 0, step.loading_m], np.array([False, True])
    states = factored.predict(old.states, *step.motion.matrices())
    expected, spread_m2 = factored.project(states, row)
    miss = step.fix - expected
    miss_m2 = miss.real**2 + miss.imag**2
    log_density, bad, white_m2 = _weigh(miss_m2, spread_m2, step, old.bad)

    passes = miss_m2[1] <= GATE * (spread_m2[1] + step.white_m2)
    evidence = jnp.clip((log_density[1] - log_density[0] - 0.5) / _EVIDENCE_PER_S, -1, 1)
    progress_s = old.progress_s + step.worth_s * jnp.where(passes, evidence, -1)
    born = (progress_s < 0) | (step.slot == 1)
    reborn = is_rival & born & (step.slot > 1)
    states = choose(reborn, take(states, 0), states)
    jump = Spread([[1, 0], [0, 1], [0, 0]], [reborn * JUMP_M2, reborn * JUMP_GAIN])
    states = factored.predict(states, np.eye(3, dtype=int).tolist(), jump)
    white_m2 = jnp.where(reborn, step.white_m2, white_m2 * step.crowding)
    bad = jnp.where(reborn, 0, bad)
    states, _ = factored.condition(states, row, step.fix, white_m2, jnp.array(True))

    # A fix that nothing could contradict, such as the first after a silence, confirms nothing.
    unchecked = reborn | (spread_m2 > _BAD_WIDTH**2 * (step.white_m2 + step.loading_m**2))
    support_s = jnp.minimum(old.support_s + step.worth_s * (1 - bad), PATIENCE_S)
    support_s = jnp.where(unchecked, 0, support_s)
    progress_s = jnp.where(born, 0, progress_s)
    needed_s = jnp.minimum(support_s[0] + PATIENCE_S / 10, PATIENCE_S)
    swapped = progress_s > needed_s
    pairs = states, bad, support_s
    pairs = choose(swapped, take(pairs, slice(None, None, -1)), pairs)
    progress_s = jnp.where(swapped, needed_s, progress_s)  # The old leader may yet win back.
    precision = 1 / (step.loading_m**2 + 1e-12)
    precision = jnp.where(step.slot == 1, precision, 0.9 * old.bias_precision + 0.1 * precision)
    apart = states.mean[0][1] - states.mean[0][0]
    doubt_m2 = (progress_s / needed_s) ** 2 * (apart.real**2 + apart.imag**2) / 2
    verdict = Verdict(
        take(pairs[0], 0),
        log_density[0],
        white_m2,
        bad,
        born,
        swapped,
        old.support_s[0],
        doubt_m2,
        UNSEEN_BIAS / precision,
    )
    return Contest(pairs[0], pairs[1], pairs[2], progress_s, precision), verdict


def fresh_history(depth: int) -> Contest:
    """Room for the contests after the latest `depth` fixes."""
    return jax.tree.map(lambda entry: np.repeat(np.asarray(entry)[None], depth, 0), Contest.start())


def robust_step(history: Contest, step: FixStep) -> tuple[Contest, Verdict]:
    """Takes a fix in after that of the slot before, which lets a late fix rewind the filter."""
    depth = len(history.progress_s)
    new, verdict = _contest_step(take(history, (step.slot - 1) % depth), step)
    new = choose(step.slot > 0, new, take(history, 0))  # Slot 0 is padding.
    put = jax.lax.dynamic_update_index_in_dim
    return jax.tree.map(lambda a, b: put(a, b, step.slot % depth, 0), history, new), verdict


def scoring_step(contest: Contest, step: FixStep) -> tuple[Contest, Any]:
    """The same filter on fixes in order, for their log densities alone."""
    contest, verdict = _contest_step(contest, step)
    return contest, verdict.log_density
