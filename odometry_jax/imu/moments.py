"""Moving means and variances of the IMU's signals, in NumPy or, for an exported model, in JAX."""

from typing import NamedTuple

from jaxtyping import Array, Float, Int

from odometry_jax.imu.attitude import Values
from odometry_jax.imu.features import ACC, GYRO, ROTATION

# The columns of a step's signals: ACC and GYRO as in the features, then these.
UP = slice(6, 9)  # The vertical, as the phone sees it.
VERTICAL_ACC, LEVEL_GYRO, VERTICAL_GYRO = 2, slice(3, 5), 5


class StepSignals(NamedTuple):
    """The IMU's signals at the rate of a network's steps.

    Attributes:
        values: Their means over each step.
        window_end: For each step, the first one that it may not look ahead to.
        step_s: The length of a step.
    """

    values: Float[Values, "steps 9"]
    window_end: Int[Values, " steps"]
    step_s: float


def step_signals(
    features: Float[Values, "time 15"],
    stride: int,
    step_s: float,
    lookahead_steps: int,
    real_steps: int | Int[Array, ""] | None = None,
) -> StepSignals:
    """Averages each `stride` rows. Steps from `real_steps` on are padding, which no window sees."""
    xp, steps = features.__array_namespace__(), len(features) // stride
    rows = features[: steps * stride].reshape(steps, stride, features.shape[1])
    rows = xp.einsum("srf->sf", rows).astype(float) / stride
    values = xp.c_[rows[:, ACC], rows[:, GYRO], rows[:, ROTATION][:, 6:]]
    last = steps if real_steps is None else real_steps
    return StepSignals(values, xp.minimum(xp.arange(steps) + 1 + lookahead_steps, last), step_s)


def moving_moments(
    signals: StepSignals, span_s: float
) -> tuple[Float[Values, "steps 9"], Float[Values, "steps 9"]]:
    """The mean and the variance over the `span_s` before the end of each step's window."""
    values, end, step_s = signals
    xp = values.__array_namespace__()
    sums = xp.cumsum(xp.pad(xp.c_[values, values**2], ((1, 0), (0, 0))), axis=0)
    start = xp.maximum(end - max(2, round(span_s / step_s)), 0)
    mean, square = xp.hsplit((sums[end] - sums[start]) / (end - start)[:, None], 2)
    return mean, xp.maximum(square - mean**2, 0)
