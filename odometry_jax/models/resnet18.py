"""The published networks: a 1-D ResNet-18 that is run once for each overlapping window.

"ronin" is the layout of Herath et al. (2020). "l5in" is that of Shoushtari et al. (2022), which
removes gravity, has one dense layer, and repairs faulty velocities.
"""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from indoor_core.errors import InputError
from indoor_core.nn.resnet import WIDTHS, ConvNorm, Trunk
from indoor_core.recording import GRAVITY_MPS2
from odometry_jax.imu.features import ACC, GYRO
from odometry_jax.models.base import Motion, VelocityNetwork

_DEPTHS = (2, 2, 2, 2)
_HIDDEN = 512
_WINDOWS_AT_ONCE = 32
_SPREAD_M2PS = 0.1  # These networks predict no covariance; calibration scales this one.

REPAIR_HISTORY = 7
_MAX_SPEED_MPS = 6.0
_MAX_JUMP_MPS = 1.5


def repair_velocities(
    velocity_mps: Float[Array, "*batch steps 2"],
) -> Float[Array, "*batch steps 2"]:
    """Replaces impossible velocities, and spikes, by the median of the latest seven.

    It uses the past alone. A burst of up to three steps is removed; a change that lasts is
    accepted from its fourth step.
    """
    possible = jnp.linalg.norm(velocity_mps, axis=-1, keepdims=True) <= _MAX_SPEED_MPS
    known = jnp.where(possible, velocity_mps, jnp.nan)
    index = jnp.arange(known.shape[-2])[:, None] - jnp.arange(REPAIR_HISTORY)
    latest = jnp.where((index >= 0)[..., None], known[..., index, :], jnp.nan)
    median = jnp.nan_to_num(jnp.nanmedian(latest, axis=-2))
    steady = jnp.linalg.norm(known - median, axis=-1, keepdims=True) <= _MAX_JUMP_MPS
    return jnp.where(steady, known, median)


class WindowResNet(VelocityNetwork):
    """The trunk that both layouts share. A step gets the velocity of the window centred on it."""

    rate_hz = 200

    def __init__(self, window: int, stride: int, rngs: nnx.Rngs) -> None:
        if not 0 < stride <= window:
            raise InputError(f"The stride must be from 1 to the window's {window}, not {stride}.")
        self.window, self.stride = window, stride
        self.context_steps = self.lookahead_steps = math.ceil((window - stride) / 2 / stride)
        self.trunk = Trunk(6, _DEPTHS, rngs)

    def regress(
        self, windows: Float[Array, "batch window features"], key: PRNGKeyArray | None = None
    ) -> Float[Array, "batch 2"]:
        """The mean velocity over each window. A key turns dropout on."""
        raise NotImplementedError

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        batch, time, _ = features.shape
        margin = (self.window - self.stride) // 2
        padded = jnp.pad(features[..., :6], ((0, 0), (margin, self.window), (0, 0)))

        def one_window(start: Array) -> Array:
            return self.regress(jax.lax.dynamic_slice_in_dim(padded, start, self.window, axis=1))

        starts = jnp.arange(time // self.stride) * self.stride
        velocity_mps = jax.lax.map(one_window, starts, batch_size=_WINDOWS_AT_ONCE).swapaxes(0, 1)
        spread = jnp.broadcast_to(_SPREAD_M2PS * jnp.eye(2), (batch, len(starts), 2, 2))
        return Motion(velocity_mps, spread)


def _dense(inputs: int, outputs: int, rngs: nnx.Rngs) -> nnx.Linear:
    return nnx.Linear(inputs, outputs, kernel_init=nnx.initializers.normal(0.01), rngs=rngs)


class RoninResNet(WindowResNet):
    """The baseline: 4,634,882 parameters at a window of 200, with gravity left in."""

    def __init__(self, *, window: int, stride: int, rngs: nnx.Rngs) -> None:
        super().__init__(window, stride, rngs)
        self.squeeze = ConvNorm(WIDTHS[-1], 128, 1, 1, rngs)
        flat = 128 * math.ceil(window / 32)
        self.hidden = nnx.List(_dense(inputs, _HIDDEN, rngs) for inputs in (flat, _HIDDEN))
        self.out = _dense(_HIDDEN, 2, rngs)

    def regress(
        self, windows: Float[Array, "batch window features"], key: PRNGKeyArray | None = None
    ) -> Float[Array, "batch 2"]:
        acc_mps2 = windows[..., ACC] + jnp.array([0, 0, GRAVITY_MPS2])
        x = self.squeeze(self.trunk(jnp.concatenate([windows[..., GYRO], acc_mps2], axis=-1)))
        x = x.swapaxes(1, 2).reshape(len(x), -1)
        for index, layer in enumerate(self.hidden):
            x = nnx.relu(layer(x))
            if key is not None:
                x *= 2 * jax.random.bernoulli(jax.random.fold_in(key, index), 0.5, x.shape)
        return self.out(x)


class L5inResNet(WindowResNet):
    """The paper's network. It pools over time, so the same weights take a window of any length."""

    def __init__(self, *, window: int, stride: int, rngs: nnx.Rngs) -> None:
        super().__init__(window, stride, rngs)
        self.context_steps += REPAIR_HISTORY
        self.hidden = _dense(WIDTHS[-1], _HIDDEN, rngs)
        self.out = _dense(_HIDDEN, 2, rngs)

    def regress(
        self, windows: Float[Array, "batch window features"], key: PRNGKeyArray | None = None
    ) -> Float[Array, "batch 2"]:
        return self.out(nnx.relu(self.hidden(self.trunk(windows[..., :6]).mean(axis=1))))

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        motion = super().__call__(features)
        return motion._replace(velocity_mps=repair_velocities(jnp.asarray(motion.velocity_mps)))
