"""The default model of a walk, and its steps.

With points of the plane as complex numbers, the state is (position, gain, bias):

    position' = position + gain * move + drift
    gain'     = gain + turn
    bias'     = decay * bias + noise
    fix       = position + loading * bias + white noise

`move` is the odometry's step, so the gain holds its heading offset and scale, and the model stays
linear with no start pose. Without odometry, `move` is the time that passes and the gain is the
velocity. The bias has unit variance and carries the error that neighbouring fixes share.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Float64

from fusion import gaussians
from fusion.gaussians import Gaussian, Matrix, Spread, choose
from fusion.legs import Leg, Path, as_complex
from fusion.noise import DEFAULT_NOISE, Noise, gate_limit
from fusion.scans import take
from indoor_core.metrics import radius_in_sigmas
from indoor_core.track import Track

_BLIND_M2_PER_S = 4.0
_SMALLEST_SIGMA_M = 1e-3
# Where errors are correlated at all, the fixes within this time count as one.
BURST_S = 1.0
# A bias that outlasts the walk cannot be seen in it. Where errors are seen to persist, this
# multiple of their variance is taken to persist for good.
_UNSEEN_BIAS = 0.75

# A fix is good or bad, in spells. A bad one has a heavy-tailed error, five times as wide and
# some metres more.
_TURNS_BAD, _STAYS_BAD, _BAD_WIDTH, _BAD_M = 0.02, 0.75, 5.0, 6.0
# A rival filter supposes that the position and heading jumped. Each second of fixes that it
# explains better is worth at most _EVIDENCE_PER_S, and it takes over after PATIENCE_S of them.
PATIENCE_S, _EVIDENCE_PER_S, _MOST_S_PER_FIX = 15.0, 2.0, 3.0
JUMP_M2, JUMP_GAIN = 300.0**2, 0.5


class Levels(NamedTuple):
    """The five fields of Noise that apply to one walk; `level_names` says which."""

    fix: Any
    share: Any
    correlation_s: Any
    drift: Any
    turn: Any


def level_names(noise: Noise, fixes_stated: bool, odometry: bool, steps_stated: bool) -> Levels:
    """Stated uncertainty is scaled by a factor, unless `noise` gives the level outright."""
    return Levels(
        "fix_factor" if fixes_stated and noise.fix_sigma_m is None else "fix_sigma_m",
        "correlated_share",
        "correlation_s",
        "step_factor"
        if steps_stated and noise.drift_m_per_sqrt_s is None
        else "drift_m_per_sqrt_s",
        "turn_per_sqrt_s" if odometry else "speed_change_mps_per_sqrt_s",
    )


def given_or_default(noise: Noise, names: Levels) -> Levels:
    """The levels that need no fitting."""
    values = DEFAULT_NOISE.given() | noise.given()
    return Levels(*(values[name] for name in names))


class Walk(NamedTuple):
    """One trajectory's inputs. `unit_m` is what the `fix` level multiplies."""

    fixes: Track
    unit_m: Float64[np.ndarray, " fix"]
    path: Path
    names: Levels

    @classmethod
    def of(cls, fixes: Track, odometry: Track | None, noise: Noise) -> "Walk":
        """A fix that states no sigma, among others that do, takes that of the one before."""
        steps_stated = odometry is not None and odometry.step_cov_m2 is not None
        names = level_names(noise, fixes.sigma_m is not None, odometry is not None, steps_stated)
        unit_m = np.ones(len(fixes))
        if names.fix == "fix_factor":
            unit_m = pd.Series(fixes.sigma_m).ffill().fillna(DEFAULT_NOISE.fix_sigma_m).to_numpy()
        return cls(fixes, unit_m, Path(odometry, stated=names.drift == "step_factor"), names)


def roughness_of(xy_m: np.ndarray, unit_m: np.ndarray, quantile: float = 0.5) -> float:
    """The `fix` level that would explain how far each fix lies from its neighbours."""
    if len(xy_m) < 5:
        return np.nan
    bends = np.abs(np.diff(as_complex(xy_m), 2)) / np.maximum(unit_m[1:-1], 1e-3)
    return max(float(np.quantile(bends, quantile)) / (6**0.5 * radius_in_sigmas(quantile)), 0.01)


class Motion(NamedTuple):
    """A leg with its noise: the entries of the transition and of the process covariance."""

    move: Any
    lever: Any
    decay: Any
    drift_m2: Any
    turn: Any

    @classmethod
    def of(cls, leg: Leg, levels: Levels) -> "Motion":
        """Exact for random walks, so that splitting a leg in two changes nothing."""
        turn = levels.turn**2 * leg.duration_s
        drift_m2 = levels.drift**2 * leg.drift + turn * leg.scatter + _BLIND_M2_PER_S * leg.blind_s
        decay = np.exp(-leg.duration_s / np.maximum(levels.correlation_s, 1e-6))
        return cls(leg.move, leg.lever, decay, drift_m2, turn)

    def jumping(self, share: Any) -> "Motion":
        """The motion with this share of a jump in it."""
        turn = self.turn + share * JUMP_GAIN
        return self._replace(drift_m2=self.drift_m2 + share * JUMP_M2, turn=turn)

    def matrices(self) -> tuple[Matrix, Spread]:
        """The transition and its noise."""
        transition = [[1, self.move, 0], [0, 1, 0], [0, 0, self.decay]]
        weights = [self.drift_m2, self.turn, 1 - self.decay**2]
        return transition, Spread([[1, self.lever, 0], [0, 1, 0], [0, 0, 1]], weights)


class Reading(NamedTuple):
    """A fix and the leg from the fix before. `slot` counts from 1, where a walk starts afresh."""

    slot: Any
    leg: Leg
    fix: Any
    unit_m: Any

    @classmethod
    def of(cls, path: Path, slot: Any, before_s: Any, time_s: Any, xy_m: Any, unit_m: Any) -> Any:
        """From times and coordinates."""
        leg = path.legs(np.where(slot == 1, time_s, before_s), time_s)
        return cls(slot, leg, as_complex(xy_m), unit_m)


class FixStep(NamedTuple):
    """A Reading with its noise."""

    slot: Any
    motion: Motion
    fix: Any
    loading_m: Any
    white_m2: Any
    worth_s: Any
    crowding: Any

    @classmethod
    def of(cls, reading: Reading, levels: Levels) -> "FixStep":
        """Levels may be numbers, or arrays like the reading's."""
        sigma_m = np.maximum(levels.fix * reading.unit_m, _SMALLEST_SIGMA_M)
        since_s = reading.leg.duration_s
        crowded = (levels.share > 0) & (since_s > 0)
        return cls(
            reading.slot,
            Motion.of(reading.leg, levels),
            reading.fix,
            sigma_m * np.sqrt(levels.share),
            sigma_m**2 * (1 - levels.share),
            np.minimum(since_s, _MOST_S_PER_FIX),
            np.where(crowded, BURST_S / np.clip(since_s, 1e-4, BURST_S), 1),
        )


def unknown_state(position: Any = 0j) -> Gaussian:
    """Anywhere, at any heading."""
    zero = np.complex128(0)
    variances = [np.float64(variance) for variance in (1e10, 1, 1)]
    return Gaussian([zero + position, zero, zero], [[zero, zero], [zero], []], variances)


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
    states = gaussians.predict(old.states, *step.motion.matrices())
    expected, spread_m2 = gaussians.project(states, row)
    miss = step.fix - expected
    miss_m2 = miss.real**2 + miss.imag**2
    log_density, bad, white_m2 = _weigh(miss_m2, spread_m2, step, old.bad)

    passes = miss_m2[1] <= gate_limit() * (spread_m2[1] + step.white_m2)
    evidence = jnp.clip((log_density[1] - log_density[0] - 0.5) / _EVIDENCE_PER_S, -1, 1)
    progress_s = old.progress_s + step.worth_s * jnp.where(passes, evidence, -1)
    born = (progress_s < 0) | (step.slot == 1)
    reborn = is_rival & born & (step.slot > 1)
    states = choose(reborn, take(states, 0), states)
    jump = Spread([[1, 0], [0, 1], [0, 0]], [reborn * JUMP_M2, reborn * JUMP_GAIN])
    states = gaussians.predict(states, np.eye(3, dtype=int).tolist(), jump)
    white_m2 = jnp.where(reborn, step.white_m2, white_m2 * step.crowding)
    bad = jnp.where(reborn, 0, bad)
    states, _ = gaussians.condition(states, row, step.fix, white_m2, jnp.array(True))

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
        _UNSEEN_BIAS / precision,
    )
    return Contest(pairs[0], pairs[1], pairs[2], progress_s, precision), verdict


def fresh_history(depth: int) -> Contest:
    """Room for the contests after the latest `depth` fixes."""
    return jax.tree.map(lambda entry: np.stack([entry] * depth), Contest.start())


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


def position_of(state: Gaussian) -> tuple[Any, Any]:
    """The position and its variance per axis."""
    return gaussians.project(state, [1, 0, 0])


def join(trees: Sequence[Any]) -> Any:
    """Concatenates trees of arrays."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)
