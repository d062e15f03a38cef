"""What every velocity network offers."""

from typing import NamedTuple

from flax import nnx
from jaxtyping import Array, Float, Int

from odometry_jax.imu.attitude import Values
from odometry_jax.imu.moments import StepSignals, step_signals


class Motion(NamedTuple):
    """A velocity for each step, and its uncertainty.

    Attributes:
        velocity_mps: Level, in the frame of the attitude.
        spread_m2ps: The diffusion matrix: a step of dt seconds adds `spread_m2ps` * dt to the
            covariance of the position.
    """

    velocity_mps: Float[Values, "*batch steps 2"]
    spread_m2ps: Float[Values, "*batch steps 2 2"]


class VelocityNetwork(nnx.Module):
    """Maps rows of features to one `Motion` for every `stride` rows.

    Rows of zeros are padding. A step may depend on `context_steps` before it and
    `lookahead_steps` after it, and on nothing else: streaming relies on that.
    """

    rate_hz: int
    stride: int
    context_steps: int
    lookahead_steps: int

    @property
    def step_s(self) -> float:
        return self.stride / self.rate_hz

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        """The motion of each walk, with `time // stride` steps."""
        raise NotImplementedError

    def per_member(self, features: Float[Array, "batch time 15"]) -> Motion:
        """The motions of an ensemble's members, on a new first axis. Training scores each alone."""
        return Motion(*(part[None] for part in self(features)))

    def signals(
        self, features: Float[Values, "time 15"], real_steps: Int[Array, ""] | None = None
    ) -> StepSignals:
        """One walk's IMU signals at this network's steps, looking no further ahead than it does."""
        return step_signals(features, self.stride, self.step_s, self.lookahead_steps, real_steps)
