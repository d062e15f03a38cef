"""Uncertainty for ways of carrying a phone that training did not show.

A network's own covariance means little far from its training data. So each step gets a carrying
descriptor, and its distance to the nearest one seen in training adds to the covariance. The
functions take NumPy's arrays or JAX's, so that an exported model runs them too.
"""

from collections.abc import Iterable

import numpy as np
from jaxtyping import Float, Float32

from odometry_jax.imu.attitude import Values
from odometry_jax.imu.moments import LEVEL_GYRO, UP, VERTICAL_ACC, StepSignals, moving_moments

HISTORY_S = 2.0
# The spread of a velocity that is 0.5 m/s off for ten seconds on end.
_UNKNOWN_SPREAD_M2PS = 0.5**2 * 10 / 2
_WHEELED_GYRO_RADPS = 0.04
_TILT_UNIT, _LOG_AMPLITUDE_UNIT = 0.25, 0.6
_LEAST_AMPLITUDE = np.array([0.3, 0.1])  # In m/s^2 and rad/s: all that is gentler looks alike.
_LEAST_CELL_SHARE = 1e-3

SeenDescriptors = Float32[np.ndarray, "cell 5"]


def _descriptors(
    mean: Float[Values, "steps 9"], variance: Float[Values, "steps 9"]
) -> Float[Values, "steps 5"]:
    """The phone's tilt, and the log amplitudes of its bounce and its rocking.

    The units are such that a distance of 1 is a noticeably different way of carrying it.
    """
    xp, up = mean.__array_namespace__(), mean[:, UP]
    tilt = xp.c_[xp.abs(up[:, 0]), up[:, 1:]]  # Left and right are alike.
    amplitude = xp.sqrt(xp.c_[variance[:, VERTICAL_ACC], variance[:, LEVEL_GYRO].sum(axis=1)])
    return xp.c_[tilt / _TILT_UNIT, xp.log(amplitude + _LEAST_AMPLITUDE) / _LOG_AMPLITUDE_UNIT]


def seen_descriptors(walks: Iterable[StepSignals]) -> SeenDescriptors:
    """The cells of a unit grid of descriptors that these walks fill for more than a moment."""
    found = np.concatenate([_descriptors(*moving_moments(walk, HISTORY_S)) for walk in walks])
    cells, counts = np.unique(np.rint(found).astype(int), axis=0, return_counts=True)
    return cells[counts >= _LEAST_CELL_SHARE * len(found)].astype(np.float32)


def added_spread_m2ps(signals: StepSignals, seen: SeenDescriptors) -> Float[Values, "steps 2 2"]:
    """What to add to a network's spread: clip(d - 1, 0, 1)^2 times that of an unknown velocity.

    Here d is the distance to the nearest seen descriptor. A phone that does not rock, as on
    wheels, gets all of it, since no step shows the speed.
    """
    mean, variance = moving_moments(signals, HISTORY_S)
    xp, descriptors = mean.__array_namespace__(), _descriptors(mean, variance)
    squares = (seen**2).sum(axis=1) - 2 * descriptors @ seen.T
    distance = xp.sqrt(xp.maximum(squares.min(axis=1) + (descriptors**2).sum(axis=1), 0))
    wheeled = variance[:, LEVEL_GYRO].sum(axis=1) < _WHEELED_GYRO_RADPS**2
    share = xp.maximum(xp.clip(distance - 1, 0, 1) ** 2, wheeled)
    return _UNKNOWN_SPREAD_M2PS * share[:, None, None] * np.eye(2)
