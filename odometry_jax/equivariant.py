"""The default network: a small causal 1-D ResNet that is equivariant to yaw and to mirroring.

It carries two kinds of channel. Scalars do not change when the world is turned or mirrored;
horizontal vectors turn and mirror with it. Vectors are only ever added up with scalar weights, and
reach the scalars only through dot products (as in vector neurons, Deng et al. 2021), so the
symmetry is exact and none of the data is spent on learning it.
"""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from odometry_jax.features import ACC, GYRO, rotation_of
from odometry_jax.networks import NETWORKS, Motion, VelocityNetwork

Scalars = Float[Array, "batch steps scalars"]
Vectors = Float[Array, "2 batch steps vectors"]

_ACC_SCALE_MPS2 = 2.0
_MIN_SPREAD_M2PS = 1e-4


def _quarter_turn(xy: Array) -> Array:
    return jnp.stack([-xy[1], xy[0]])


def _split_inputs(features: Float[Array, "batch time 15"]) -> tuple[Scalars, Vectors]:
    """Sorts the features by how they transform.

    A mirror reverses the sense of rotation, and the phone's x axis with it. So these enter only in
    pairs, or with a quarter turn, which a mirror reverses too.
    """
    acc = jnp.moveaxis(features[..., ACC], -1, 0) / _ACC_SCALE_MPS2
    gyro = jnp.moveaxis(features[..., GYRO], -1, 0)
    x, y, z = jnp.moveaxis(rotation_of(features), (-1, -2), (0, 1))
    scalars = [acc[2], y[2], z[2], jnp.abs(x[2]), jnp.abs(gyro[2]), jnp.linalg.norm(acc, axis=0)]
    vectors = [acc[:2], _quarter_turn(gyro), y[:2], z[:2], _quarter_turn(x)]
    vectors += [gyro[2] * x[:2], gyro[2] * _quarter_turn(acc)]
    return jnp.stack(scalars, axis=-1), jnp.stack(vectors, axis=-1)


class CausalConv(nnx.Module):
    """A dilated convolution over the past, as one matrix product: XLA's own is slow to train."""

    def __init__(
        self, inputs: int, outputs: int, taps: int, dilation: int, bias: bool, rngs: nnx.Rngs
    ) -> None:
        self.delays = tuple(range(0, taps * dilation, dilation))
        self.mix = nnx.Linear(taps * inputs, outputs, use_bias=bias, rngs=rngs)

    def __call__(
        self, x: Float[Array, "*batch steps inputs"]
    ) -> Float[Array, "*batch steps outputs"]:
        def delayed(steps: int) -> Array:
            return jax.lax.pad(x, 0.0, [*[(0, 0, 0)] * (x.ndim - 2), (steps, -steps, 0), (0, 0, 0)])

        return self.mix(jnp.concatenate([delayed(steps) for steps in self.delays], axis=-1))


class Block(nnx.Module):
    """A residual block in which the scalars read the vectors, then gate them."""

    def __init__(self, scalars: int, vectors: int, dilation: int, rngs: nnx.Rngs) -> None:
        self.vector_conv = CausalConv(vectors, vectors, 3, dilation, False, rngs)
        self.probe = nnx.Linear(vectors, vectors, use_bias=False, rngs=rngs)
        self.scalar_conv = CausalConv(scalars, scalars, 3, dilation, True, rngs)
        self.read = nnx.Linear(vectors, scalars, use_bias=False, rngs=rngs)
        self.write = nnx.Linear(scalars, scalars, kernel_init=nnx.initializers.zeros, rngs=rngs)
        self.gate = nnx.Linear(scalars, vectors, rngs=rngs)

    def __call__(self, scalars: Scalars, vectors: Vectors) -> tuple[Scalars, Vectors]:
        filtered, probes = self.vector_conv(vectors), self.probe(vectors)
        dots = filtered[0] * probes[0] + filtered[1] * probes[1]
        hidden = nnx.relu(self.scalar_conv(scalars) + self.read(nnx.soft_sign(dots)))
        return scalars + self.write(hidden), vectors + filtered * nnx.soft_sign(self.gate(hidden))


@NETWORKS.register("equivariant")
class EquivariantResNet(VelocityNetwork):
    """Runs once along a recording, at ten steps a second, and looks 0.3 s ahead."""

    rate_hz, stride, lookahead_steps = 50, 5, 3

    def __init__(
        self, *, scalars: int, vectors: int, dilations: tuple[int, ...], rngs: nnx.Rngs
    ) -> None:
        self.context_steps = 1 + 2 * sum(dilations)
        self.scalar_stem = CausalConv(6 * self.stride, scalars, 2, 1, True, rngs)
        self.vector_stem = CausalConv(7 * self.stride, vectors, 2, 1, False, rngs)
        self.blocks = nnx.List(Block(scalars, vectors, dilation, rngs) for dilation in dilations)
        self.gate = nnx.Linear(scalars, vectors, rngs=rngs)
        small = nnx.initializers.normal(0.02)
        self.velocity = nnx.Linear(vectors, 1, use_bias=False, kernel_init=small, rngs=rngs)
        self.spread = nnx.Linear(scalars, 2, kernel_init=nnx.initializers.zeros, rngs=rngs)

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        def in_steps(x: Array) -> Array:
            return x.reshape(*x.shape[:-2], -1, self.stride * x.shape[-1])

        ahead = self.lookahead_steps
        scalars, vectors = _split_inputs(
            jnp.pad(features, ((0, 0), (0, ahead * self.stride), (0, 0)))
        )
        scalars, vectors = self.scalar_stem(in_steps(scalars)), self.vector_stem(in_steps(vectors))
        for block in self.blocks:
            scalars, vectors = block(scalars, vectors)
        scalars, vectors = scalars[:, ahead:], vectors[:, :, ahead:]
        gated = vectors * nnx.sigmoid(self.gate(scalars))
        velocity_mps = jnp.moveaxis(self.velocity(gated)[..., 0], 0, -1)
        # Detached, so that fitting the covariance cannot cost accuracy.
        scalars, course = jax.lax.stop_gradient((scalars, velocity_mps))
        spread = nnx.softplus(self.spread(scalars) - 3.0)[..., None, None]
        round_part = (spread[..., 0, :, :] + _MIN_SPREAD_M2PS) * jnp.eye(2)
        along_part = spread[..., 1, :, :] * course[..., :, None] * course[..., None, :]
        return Motion(velocity_mps, round_part + along_part)
