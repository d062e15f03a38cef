"""Two rules that hold whatever a network says: rest is rest, and the unfamiliar is uncertain.

They take NumPy's arrays or JAX's, so that an exported model follows them too.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from odometry_jax.imu.features import ACC, GYRO, ROTATION, Features
from odometry_jax.models.base import Motion, VelocityNetwork

HISTORY_S = 2.0
# The spread of a velocity that is 0.5 m/s off for ten seconds on end.
_UNFAMILIAR_SPREAD_M2PS = 0.5**2 * 10 / 2

_REST_S = 1.0
_REST_SPREAD_M2PS = 1e-6
_REST_ACC_MPS2, _REST_GYRO_RADPS = 0.08, 0.02
_ROLLING_GYRO_RADPS = 0.04
_TILT_CELL, _LOG_SHAKE_CELL = 0.25, 0.6
_SHAKE_FLOOR = np.array([0.3, 0.1])  # In m/s^2 and rad/s: all that is gentler looks alike.
_MIN_CELL_SHARE = 1e-3

Styles = Float[np.ndarray, "styles 5"]


class Carriage(NamedTuple):
    """How the phone is carried at each step.

    Attributes:
        resting: Whether it lies still.
        rolling: Whether it moves without rocking, as on wheels, where no step shows the speed.
        style: Its tilt, and how hard it bounces and rocks, in units of a noticeable difference.
        false_turn_rad: The turn about the vertical that the gyroscope's bias makes at rest.
    """

    resting: Bool[np.ndarray, " steps"]
    rolling: Bool[np.ndarray, " steps"]
    style: Float[np.ndarray, "steps 5"]
    false_turn_rad: Float[np.ndarray, " steps"]


def describe_carriage(features: Features, network: VelocityNetwork, real: Any = None) -> Carriage:
    """Looks `HISTORY_S` back from each step, and no further ahead than the network.

    If the features are padded, `real` is the number of steps before the padding.
    """
    xp, steps = features.__array_namespace__(), len(features) // network.stride
    rows = features[: steps * network.stride].reshape(steps, network.stride, features.shape[1])
    rows = xp.einsum("srf->sf", rows).astype(float) / network.stride
    signals = xp.c_[rows[:, ACC], rows[:, GYRO], rows[:, ROTATION][:, 6:]]
    sums = xp.cumsum(xp.pad(xp.c_[signals, signals**2], ((1, 0), (0, 0))), axis=0)
    end = xp.minimum(
        xp.arange(steps) + 1 + network.lookahead_steps, steps if real is None else real
    )

    def mean_and_variance(span_s: float) -> tuple[np.ndarray, np.ndarray]:
        start = xp.maximum(end - max(2, round(span_s / network.step_s)), 0)
        mean, square = xp.hsplit((sums[end] - sums[start]) / (end - start)[:, None], 2)
        return mean, xp.maximum(square - mean**2, 0)

    mean, variance = mean_and_variance(_REST_S)
    resting = variance[:, ACC].sum(axis=1) < _REST_ACC_MPS2**2
    resting &= variance[:, GYRO].sum(axis=1) < _REST_GYRO_RADPS**2
    biased = resting & (xp.abs(mean[:, 5]) < _REST_GYRO_RADPS)
    mean, variance = mean_and_variance(HISTORY_S)
    up = xp.c_[xp.abs(mean[:, 6]), mean[:, 7:]]  # Left and right are alike.
    shake = xp.sqrt(xp.c_[variance[:, 2], variance[:, 3] + variance[:, 4]]) + _SHAKE_FLOOR
    rolling = ~resting & (variance[:, 3] + variance[:, 4] < _ROLLING_GYRO_RADPS**2)
    style = xp.c_[up / _TILT_CELL, xp.log(shake) / _LOG_SHAKE_CELL]
    return Carriage(resting, rolling, style, biased * signals[:, 5] * network.step_s)


def common_styles(stretches: Iterable[Features], network: VelocityNetwork) -> Styles:
    """The ways of carrying a phone that the data shows for more than a moment."""
    styles = np.concatenate([describe_carriage(part, network).style for part in stretches])
    cells, counts = np.unique(np.rint(styles).astype(int), axis=0, return_counts=True)
    return cells[counts >= _MIN_CELL_SHARE * len(styles)].astype(np.float32)


def novelty(style: Float[np.ndarray, "steps 5"], familiar: Styles) -> Float[np.ndarray, " steps"]:
    """From 0 within one unit of a familiar style to 1 at two units from them all."""
    xp = style.__array_namespace__()
    squares = (familiar**2).sum(axis=1) - 2 * style @ familiar.T
    nearest = xp.sqrt(xp.maximum(squares.min(axis=1) + (style**2).sum(axis=1), 0))
    return xp.clip(nearest - 1, 0, 1) ** 2


def guard(motion: Motion, carriage: Carriage, scale: float, familiar: Styles | None) -> Motion:
    """One walk's motion under both rules, with its spread calibrated by `scale`."""
    xp, spread_m2ps = carriage.style.__array_namespace__(), scale * motion.spread_m2ps
    if familiar is not None:
        doubt = xp.maximum(novelty(carriage.style, familiar), carriage.rolling)
        spread_m2ps += _UNFAMILIAR_SPREAD_M2PS * doubt[:, None, None] * np.eye(2)
    resting = carriage.resting[:, None]
    return Motion(
        xp.where(resting, 0.0, motion.velocity_mps),
        xp.where(resting[:, None], _REST_SPREAD_M2PS * np.eye(2), spread_m2ps),
    )
