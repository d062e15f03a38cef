"""The default model of a walk.

With points of the plane as complex numbers, the state is (position, gain, bias):

    position' = position + gain * move + drift
    gain'     = gain + turn
    bias'     = decay * bias + noise
    fix       = position + loading * bias + white noise

`move` is the odometry's step, so the gain holds its heading offset and scale, and the model stays
linear with no start pose. Without odometry, `move` is the time that passes and the gain is the
velocity. The bias has unit variance and carries the error that neighbouring fixes share.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float64

from fusion.kalman import factored
from fusion.kalman.factored import Gaussian, Matrix, Spread
from fusion.walk.noise import DEFAULT_NOISE, Noise
from fusion.walk.preintegration import Leg, Path
from indoor_core.geometry.plane import as_complex
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.track import Track

_BLIND_M2_PER_S = 4.0
_SMALLEST_SIGMA_M = 1e-3
# Where errors are correlated at all, the fixes within this time count as one.
BURST_S = 1.0
_MOST_S_PER_FIX = 3.0  # As evidence, a fix is worth the seconds since the last, up to this.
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


class WalkInputs(NamedTuple):
    """One trajectory's inputs. `unit_m` is what the `fix` level multiplies."""

    fixes: Track
    unit_m: Float64[np.ndarray, " fix"]
    path: Path
    names: Levels

    @classmethod
    def of(cls, fixes: Track, odometry: Track | None, noise: Noise) -> "WalkInputs":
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


class Transition(NamedTuple):
    """A leg with its noise: the entries of the transition and of the process covariance."""

    move: Any
    lever: Any
    decay: Any
    drift_m2: Any
    turn: Any

    @classmethod
    def of(cls, leg: Leg, levels: Levels) -> "Transition":
        """Exact for random walks, so that splitting a leg in two changes nothing."""
        turn = levels.turn**2 * leg.duration_s
        drift_m2 = levels.drift**2 * leg.drift + turn * leg.scatter + _BLIND_M2_PER_S * leg.blind_s
        decay = np.exp(-leg.duration_s / np.maximum(levels.correlation_s, 1e-6))
        return cls(leg.move, leg.lever, decay, drift_m2, turn)

    def jumping(self, share: Any) -> "Transition":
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
    motion: Transition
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
            Transition.of(reading.leg, levels),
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


def position_of(state: Gaussian) -> tuple[Any, Any]:
    """The position and its variance per axis."""
    return factored.project(state, [1, 0, 0])
