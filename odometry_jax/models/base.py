"""What every velocity network offers, and the names that configs know them by."""

from typing import NamedTuple

from flax import nnx
from jaxtyping import Array, Float

from indoor_core.registry import Registry


class Motion(NamedTuple):
    """A velocity for each step, and how fast the covariance of the position grows there."""

    velocity_mps: Float[Array, "batch steps 2"]
    spread_m2ps: Float[Array, "batch steps 2 2"]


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
        raise NotImplementedError

    def each(self, features: Float[Array, "batch time 15"]) -> Motion:
        """The motions of an ensemble's members, on a new first axis. Training scores each alone."""
        return Motion(*(part[None] for part in self(features)))


# An entry is called with `rngs` and the other fields of `config.model`.
NETWORKS: Registry[type[VelocityNetwork]] = Registry("velocity network")
