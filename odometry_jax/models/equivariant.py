"""The default network: a small causal 1-D ResNet that is equivariant to yaw and to mirroring.

For any turn or mirroring Q of the level plane, it satisfies

    velocity(Q features) = Q velocity(features),    spread(Q features) = Q spread(features) Q'.

It has two kinds of channel, as vector neurons do (Deng et al. 2021). Scalars do not change under
Q, and level vectors are multiplied by it. Vectors are only ever added up with scalar weights, and
reach the scalars only through dot products, so the symmetry is exact and no data is spent on it.

The vectors are kept in a level frame that turns with the phone. There the walker's course (the
direction of travel) hardly changes, even round corners, so weak evidence of it can be averaged over
many seconds.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from indoor_core.errors import InputError
from odometry_jax.imu.features import ACC, GYRO, rotation_of
from odometry_jax.models.base import Motion, VelocityNetwork

Scalars = Float[Array, "batch steps scalars"]
Vectors = Float[Array, "2 batch steps vectors"]

_STRIDE = 5
_SCALAR_INPUTS, _VECTOR_INPUTS = 4, 5
_ACC_SCALE_MPS2 = 2.0
_MEMORY_STEPS, _TIME_CONSTANT_STEPS = 256, 100.0
_LAST_DILATION = 2
_MAX_CORRECTION = 0.4  # How far one step may depart from the course, as a share of the speed.
_MIN_SPREAD_M2PS = 1e-4
_DISAGREEMENT_S = 3.0


def _delayed(x: Float[Array, "*batch steps channels"], steps: int) -> Array:
    widths = [*[(0, 0, 0)] * (x.ndim - 2), (steps, -steps, 0), (0, 0, 0)]
    return jax.lax.pad(x, jnp.zeros((), x.dtype), widths)


def _exponential_mean(x: Float[Array, "*batch steps channels"]) -> Array:
    """y[k] = sum_j w[j] x[k - j] / sum_j w[j], with w[j] = exp(-j / tau) for j < `_MEMORY_STEPS`.

    Each pass doubles the number of terms, so no scan over time is needed.
    """
    weight, steps = jnp.ones((x.shape[-2], 1)), 1
    while steps < min(_MEMORY_STEPS, x.shape[-2]):
        fade = jnp.exp(-steps / _TIME_CONSTANT_STEPS)
        x, weight = (part + fade * _delayed(part, steps) for part in (x, weight))
        steps *= 2
    return x / weight


def _quarter_turn(xy: Array) -> Array:
    return jnp.stack([-xy[1], xy[0]])


def _turn(vectors: Vectors, angle_rad: Float[Array, "batch steps"]) -> Vectors:
    angle_rad = angle_rad[..., None]
    return jnp.cos(angle_rad) * vectors + jnp.sin(angle_rad) * _quarter_turn(vectors)


def _outer(xy: Float[Array, "*batch 2"]) -> Float[Array, "*batch 2 2"]:
    return xy[..., None] * xy[..., None, :]


def _soft_normalise(vectors: Vectors, knee: float) -> Vectors:
    """V / sqrt(|v|^2 + knee^2): vectors much longer than `knee` come out with length one."""
    return vectors * jax.lax.rsqrt(vectors[0] ** 2 + vectors[1] ** 2 + knee**2)


def _yaw_rad(features: Float[Array, "batch time 15"]) -> Float[Array, "batch time"]:
    """How far the phone has turned about the vertical since the first row, at any tilt."""
    east, north, _ = jnp.moveaxis(rotation_of(features), -2, 0)
    old_east, old_north = _delayed(east, 1), _delayed(north, 1)
    sin = (north * old_east - east * old_north).sum(axis=-1)
    cos = (east * old_east + north * old_north).sum(axis=-1)
    return jnp.cumsum(jnp.arctan2(sin, cos + 1e-9), axis=1)


def _split_inputs(features: Float[Array, "batch time 15"]) -> tuple[Scalars, Vectors]:
    """Sorts the features by how they transform.

    A mirror reverses the sense of rotation, and the phone's x axis with it. So these enter only by
    their size, or with a quarter turn, which a mirror reverses too.
    """
    acc = jnp.moveaxis(features[..., ACC], -1, 0) / _ACC_SCALE_MPS2
    gyro = jnp.moveaxis(features[..., GYRO], -1, 0)
    x, y, z = jnp.moveaxis(rotation_of(features), (-1, -2), (0, 1))
    # A phone's axes show the way only while its screen faces up; in a pocket they mislead.
    facing_up = jnp.clip((z[2] - 0.4) / 0.3, 0, 1)
    scalars = [acc[2], jnp.linalg.norm(acc, axis=0), jnp.abs(gyro[2]), facing_up]
    vectors = [acc[:2], _quarter_turn(gyro), facing_up * y[:2], facing_up * _quarter_turn(x)]
    vectors.append(gyro[2] * _quarter_turn(acc))  # In a bend, this points against the velocity.
    return jnp.stack(scalars, axis=-1), jnp.stack(vectors, axis=-1)


class CausalConv(nnx.Module):
    """y[k] = sum_j W[j] x[k - j * dilation] + b over `taps` values of j, as one matrix product."""

    def __init__(
        self, inputs: int, outputs: int, taps: int, dilation: int, bias: bool, rngs: nnx.Rngs
    ) -> None:
        self.delays = tuple(range(0, taps * dilation, dilation))
        self.mix = nnx.Linear(taps * inputs, outputs, use_bias=bias, rngs=rngs)

    def __call__(self, x: Float[Array, "*batch steps inputs"]) -> Array:
        return self.mix(jnp.concatenate([_delayed(x, steps) for steps in self.delays], axis=-1))


class EquivariantBlock(nnx.Module):
    """A residual block in which the scalars s read the vectors v, then gate them.

        f = conv(v)
        h = relu(conv(s) + A softsign(f . B v))
        s, v = s + C h, v + f * softsign(D h)

    The dot is over the two axes of the plane, for each channel. No layer on v has a bias.
    """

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


class VectorHead(nnx.Module):
    """One vector from all the channels c: sum_c w[c] sigmoid(G s)[c] v[c]."""

    def __init__(self, scalars: int, vectors: int, scale: float, rngs: nnx.Rngs) -> None:
        self.gate = nnx.Linear(scalars, vectors, rngs=rngs)
        start = nnx.initializers.normal(scale)
        self.mix = nnx.Linear(vectors, 1, use_bias=False, kernel_init=start, rngs=rngs)

    def __call__(self, scalars: Scalars, vectors: Vectors) -> Float[Array, "2 batch steps 1"]:
        return self.mix(vectors * nnx.sigmoid(self.gate(scalars)))


class EnsembleMember(nnx.Module):
    """One ResNet, with its velocity in the frame that turns with the phone.

        course = soft_normalise(exponential_mean(evidence(s, v)))
        s, v = last(s + R exponential_mean(s), v + r course)
        velocity = softplus(speed(s)) * (course + 0.4 soft_normalise(swerve(s, v)))

    `swerve` is one step's correction to the course. Speed and course are predicted apart, so an
    uncertain course cannot shorten a walk.
    """

    def __init__(
        self, scalars: int, vectors: int, dilations: Sequence[int], rngs: nnx.Rngs
    ) -> None:
        zeros = nnx.initializers.zeros
        self.scalar_stem = CausalConv(_SCALAR_INPUTS * _STRIDE, scalars, 2, 1, True, rngs)
        self.vector_stem = CausalConv(_VECTOR_INPUTS * _STRIDE, vectors, 2, 1, False, rngs)
        self.blocks = nnx.List(
            EquivariantBlock(scalars, vectors, dilation, rngs) for dilation in dilations
        )
        self.evidence = VectorHead(scalars, vectors, vectors**-0.5, rngs)
        self.recall_scalars = nnx.Linear(scalars, scalars, kernel_init=zeros, rngs=rngs)
        self.recall_course = nnx.Linear(1, vectors, use_bias=False, rngs=rngs)
        self.last = EquivariantBlock(scalars, vectors, _LAST_DILATION, rngs)
        self.swerve = VectorHead(scalars, vectors, 0.02, rngs)
        self.speed = nnx.Linear(scalars, 1, kernel_init=zeros, rngs=rngs)
        self.spread = nnx.Linear(scalars, 2, kernel_init=zeros, rngs=rngs)

    def __call__(
        self, scalars: Scalars, vectors: Vectors
    ) -> tuple[Float[Array, "2 batch steps 1"], Float[Array, "batch steps 2"]]:
        """The velocity u, and the factors a and b of its spread a I + b u u'."""
        scalars, vectors = self.scalar_stem(scalars), self.vector_stem(vectors)
        for block in self.blocks:
            scalars, vectors = block(scalars, vectors)
        course = _soft_normalise(_exponential_mean(self.evidence(scalars, vectors)), 0.01)
        scalars, vectors = self.last(
            scalars + self.recall_scalars(_exponential_mean(scalars)),
            vectors + self.recall_course(course),
        )
        course += _MAX_CORRECTION * _soft_normalise(self.swerve(scalars, vectors), 1.0)
        # Detached, so that fitting the covariance cannot cost accuracy.
        spread = nnx.softplus(self.spread(jax.lax.stop_gradient(scalars)) - 3.0)
        return course * nnx.softplus(self.speed(scalars) + 0.3), spread


class EquivariantResNet(VelocityNetwork):
    """Runs once along a recording, at ten steps a second, and looks 0.3 s ahead.

    It is a deep ensemble (Lakshminarayanan et al. 2017), since each member errs in its own way on
    a new walker. With members' velocities u and spreads S, and errors that last T = 3 s:

        velocity = mean(u),    spread = mean(S + T (u - velocity) (u - velocity)').

    Args:
        scalars: The number of scalar channels.
        vectors: The number of vector channels.
        dilations: One for each residual block.
        members: The size of the ensemble.
        rngs: Initialises the weights.
    """

    rate_hz, stride, lookahead_steps = 50, _STRIDE, 3

    def __init__(
        self, *, scalars: int, vectors: int, dilations: Sequence[int], members: int, rngs: nnx.Rngs
    ) -> None:
        if min(scalars, vectors, members, *dilations) < 1:
            raise InputError(
                "The model's scalars, vectors, members and dilations must be positive."
            )
        self.context_steps = 2 * (sum(dilations) + _LAST_DILATION) + _MEMORY_STEPS
        build = nnx.vmap(lambda key: EnsembleMember(scalars, vectors, dilations, nnx.Rngs(key)))
        self.members = build(jax.random.split(rngs.params(), members))

    def per_member(self, features: Float[Array, "batch time 15"]) -> Motion:
        def in_steps(x: Array) -> Array:
            return x.reshape(*x.shape[:-2], -1, _STRIDE * x.shape[-1])

        ahead = self.lookahead_steps
        features = jnp.pad(features, ((0, 0), (0, ahead * _STRIDE), (0, 0)))
        scalars, vectors = _split_inputs(features)
        yaw_rad = _yaw_rad(features)
        inputs = in_steps(scalars), in_steps(_turn(vectors, -yaw_rad))
        graph, states = nnx.split(self.members)

        def motion(state: nnx.State) -> Motion:
            # What is known three steps later is the answer for this step.
            velocity, spread = (x[..., ahead:, :] for x in nnx.merge(graph, state)(*inputs))
            velocity = _turn(velocity, yaw_rad[:, _STRIDE // 2 :: _STRIDE][:, :-ahead])
            velocity_mps = jnp.moveaxis(velocity[..., 0], 0, -1)
            isotropic, along = jnp.moveaxis(spread, -1, 0)[..., None, None]
            isotropic_m2ps = (isotropic + _MIN_SPREAD_M2PS) * jnp.eye(2)
            along_m2ps = along * _outer(jax.lax.stop_gradient(velocity_mps))
            return Motion(velocity_mps, isotropic_m2ps + along_m2ps)

        return jax.vmap(motion)(states)

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        velocity_mps, spread_m2ps = map(jnp.asarray, self.per_member(features))
        mean_mps = velocity_mps.mean(axis=0)
        disagreement_m2ps = _DISAGREEMENT_S * _outer(velocity_mps - mean_mps)
        return Motion(mean_mps, (spread_m2ps + disagreement_m2ps).mean(axis=0))
