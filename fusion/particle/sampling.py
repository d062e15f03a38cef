"""Random numbers for the particle filter, and resampling."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from fusion.particle.model import Particles, PerParticle, Scalar

_POOL_PER_PARTICLE, _DRAWS_A_CALL = 16, 24
_STRATUM_POWER = 0.4
_LEAST_EFFECTIVE_SHARE = 0.7


class RandomPool(NamedTuple):
    """Random numbers that are drawn once, since generating them would be most of a step's cost."""

    normal: Float[Array, " number"]
    uniform: Float[Array, " number"]


class Draws(NamedTuple):
    """The randomness of one call: a pool, and where in it each vector of numbers starts."""

    pool: RandomPool
    offsets: Int[ArrayLike, " draw"]


@functools.cache
def _pool_for(particles: int) -> RandomPool:
    rng, size = np.random.default_rng(0), _POOL_PER_PARTICLE * particles
    draws = rng.standard_normal(size, np.float32), rng.random(size, np.float32)
    return RandomPool(*map(jax.device_put, draws))


def new_draws(rng: np.random.Generator, particles: int) -> Draws:
    """Enough for one call of a step on so many particles."""
    last = (_POOL_PER_PARTICLE - 1) * particles
    return Draws(_pool_for(particles), rng.integers(last, size=_DRAWS_A_CALL, dtype=np.int32))


class Sampler:
    """Hands out the vectors of `Draws` in turn, each with one number for each of `count`."""

    def __init__(self, draws: Draws, count: int) -> None:
        self._pool, self._offsets, self.count = draws.pool, iter(jnp.asarray(draws.offsets)), count

    def normal(self) -> PerParticle:
        """Standard normal."""
        return jax.lax.dynamic_slice_in_dim(self._pool.normal, next(self._offsets), self.count)

    def uniform(self) -> PerParticle:
        """Uniform in [0, 1)."""
        return jax.lax.dynamic_slice_in_dim(self._pool.uniform, next(self._offsets), self.count)

    def normal_pair(self) -> Float[Array, "2 particle"]:
        """Standard normal in the plane."""
        return jnp.stack([self.normal(), self.normal()])


def gauss_markov(
    value: Float[Array, "*shape"], kept: Scalar, spread: Scalar, normal: Float[Array, "*shape"]
) -> Float[Array, "*shape"]:
    """One step of x' = a x + spread sqrt(1 - a^2) n, which keeps x ~ N(0, spread^2)."""
    return kept * value + spread * jnp.sqrt(1 - kept**2) * normal


def systematic_sample(
    weight: Float[Array, " item"], count: int, start: Scalar
) -> Int[Array, " count"]:
    """Indices in proportion to `weight`, from one uniform `start` (Kitagawa 1996)."""
    share = jnp.cumsum(weight)
    ends = jnp.floor(share / share[-1] * count + start).astype(int)
    return jnp.cumsum(jnp.zeros(count, int).at[ends].add(1, mode="drop")).clip(max=len(weight) - 1)


def resample(
    particles: Particles, floors: int, flatten: Scalar, start: Scalar
) -> tuple[Particles, Int[Array, " particle"]]:
    """Resamples if the effective sample size is low, and also returns each particle's parent.

    Parents are drawn with chances q that are flatter than the weights w, and children weigh w / q
    (Liu 2001, section 3.4.4). A stratum is a floor, with or without odometry. One of total weight W
    gets particles in proportion to W^0.4, so that an unlikely floor or a ride outlives a long run
    of sharp observations that cannot tell (after Vermaak, Doucet and Perez 2003). Within it, q is
    in proportion to w^flatten.
    """
    count = len(particles.floor)
    stratum = 2 * particles.floor + particles.odometry_holds
    weight, flat = jnp.exp(particles.log_weight), jnp.exp(flatten * particles.log_weight)
    total, flat_total = (jnp.zeros(2 * floors).at[stratum].add(each) for each in (weight, flat))
    chance = flat * jnp.where(total > 0, total**_STRATUM_POWER / flat_total, 0)[stratum]

    def draw() -> tuple[Particles, Int[Array, " particle"]]:
        parent = systematic_sample(chance, count, start)
        parents = particles.reweighted(-jnp.log(chance + 1e-30))
        return jax.tree.map(lambda values: values[..., parent], parents), parent

    is_uneven = chance.sum() ** 2 < _LEAST_EFFECTIVE_SHARE * count * (chance**2).sum()
    return jax.lax.cond(is_uneven, draw, lambda: (particles, jnp.arange(count)))
