"""Zero-velocity and zero-rate updates: a phone at rest neither moves nor turns.

Rest is found by a moving-variance detector on both sensors (see Skog et al. 2010). The functions
take NumPy's arrays or JAX's, so that an exported model runs them too.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from odometry_jax.imu.attitude import Values
from odometry_jax.imu.features import ACC, GYRO
from odometry_jax.imu.moments import VERTICAL_GYRO, StepSignals, moving_moments
from odometry_jax.models.base import Motion

_WINDOW_S = 1.0
_MOST_ACC_MPS2, _MOST_GYRO_RADPS = 0.08, 0.02
_SPREAD_M2PS = 1e-6


class Rest(NamedTuple):
    """Where a phone lies still.

    Attributes:
        stationary: Whether it does at each step.
        bias_turn_rad: The turn about the vertical that the gyroscope's bias shows in such a step.
    """

    stationary: Bool[Values, " steps"]
    bias_turn_rad: Float[Values, " steps"]


def detect_rest(signals: StepSignals) -> Rest:
    """A step is stationary if each sensor's variance, summed over its axes, is below a limit."""
    mean, variance = moving_moments(signals, _WINDOW_S)
    xp = mean.__array_namespace__()
    stationary = variance[:, ACC].sum(axis=1) < _MOST_ACC_MPS2**2
    stationary &= variance[:, GYRO].sum(axis=1) < _MOST_GYRO_RADPS**2
    # A faster steady turn is real, as on a turntable.
    is_bias = stationary & (xp.abs(mean[:, VERTICAL_GYRO]) < _MOST_GYRO_RADPS)
    return Rest(stationary, is_bias * signals.values[:, VERTICAL_GYRO] * signals.step_s)


def zero_velocity_update(motion: Motion, stationary: Bool[Values, " steps"]) -> Motion:
    """One walk's motion, with no velocity and next to no uncertainty in its stationary steps."""
    xp = stationary.__array_namespace__()
    return Motion(
        xp.where(stationary[:, None], 0.0, motion.velocity_mps),
        xp.where(stationary[:, None, None], _SPREAD_M2PS * np.eye(2), motion.spread_m2ps),
    )
