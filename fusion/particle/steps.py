"""The steps of the particle filter, as pure functions.

All of it is element-wise along the particle axis, and `jax.vmap` adds an axis of walks.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fusion.particle.model import MatchSettings, Move, Observation, Particles, PerParticle, WalkMap
from fusion.particle.motion import move_particles
from fusion.particle.observations import propose, weigh, with_expected_power
from fusion.particle.sampling import Draws, Sampler, resample
from indoor_core.geometry.median import geometric_median
from indoor_core.metrics.coverage import COVERAGE, radius_in_sigmas

REINITIALISED_ONE_IN = 32
# The histogram of distances from which a radius is read: 0.02 m to 3 km.
_FIRST_BIN_M, _BIN_RATIO, _BINS = 0.02, 1.1, 125

Parents = Int[Array, " particle"]  # Indices into the step before; past its end for a new particle.


def _normalised(particles: Particles) -> Particles:
    return particles._replace(log_weight=jax.nn.log_softmax(particles.log_weight))


@functools.partial(jax.jit, static_argnames="count")
def initialise(
    observation: Observation, walk_map: WalkMap, settings: MatchSettings, draws: Draws, count: int
) -> Particles:
    """The posterior after the first observation."""
    sampler = Sampler(draws, count)
    prior = propose(observation, walk_map, settings, sampler, is_first=True)
    return _normalised(weigh(prior, observation, walk_map.lattice, settings, sampler))


@jax.jit
def predict(
    particles: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, draws: Draws
) -> tuple[Particles, Parents]:
    """Resamples if the weights are uneven, and then samples the motion model."""
    sampler, floors = Sampler(draws, len(particles.floor)), len(walk_map.height_m)
    particles, parent = resample(particles, floors, settings.flatten, sampler.uniform()[0])
    return _normalised(move_particles(particles, move, walk_map, settings, sampler)), parent


@jax.jit
def update(
    particles: Particles,
    parent: Parents,
    observation: Observation,
    walk_map: WalkMap,
    settings: MatchSettings,
    draws: Draws,
) -> tuple[Particles, Parents]:
    """Weighs the particles by an observation, and reinitialises a few in case all are lost.

    The prior is (1 - lost) x the particles + lost x the map's own prior. In each 32 particles, the
    lightest gives way to one drawn from the second term (sensor resetting, Lenser and Veloso 2000).
    """
    count, lattice = len(particles.floor), walk_map.lattice
    observation = with_expected_power(observation, particles)
    few = Sampler(draws._replace(offsets=jnp.flip(draws.offsets)), count // REINITIALISED_ONE_IN)
    new = propose(observation, walk_map, settings, few, is_first=False)
    new = weigh(new.reweighted(jnp.log(settings.lost)), observation, lattice, settings, few)
    # Weighed first, or the last step's new particles would give way just as they are proved right.
    old = weigh(particles, observation, lattice, settings, Sampler(draws, count))
    jumped = old.xy_m[0] != particles.xy_m[0]  # Its past was wrong, so it has no parent either.
    lightest = old.log_weight.reshape(few.count, -1).argmin(axis=1)
    slots = lightest + REINITIALISED_ONE_IN * np.arange(few.count)
    particles = jax.tree.map(lambda kept, drawn: kept.at[..., slots].set(drawn), old, new)
    return _normalised(particles), jnp.where(jumped, count, parent).at[slots].set(count)


class Snapshot(NamedTuple):
    """The fields of `Particles` that estimates and the smoother need."""

    xy_m: Float[Array, "2 particle"]
    floor: Int[Array, " particle"]
    log_weight: PerParticle
    turn_rad: PerParticle
    climb_m: PerParticle
    odometry_mode: Int[Array, " particle"]
    fix_set_aside: Bool[Array, " particle"]

    @classmethod
    def of(cls, particles: Particles) -> "Snapshot":
        """Shares the particles' arrays."""
        return cls(*(getattr(particles, name) for name in cls._fields))


@functools.partial(jax.jit, static_argnames="floors")
def summarise(particles: Snapshot, floors: int) -> Float[Array, " 6"]:
    """One row of `Estimates`.

    The position is the geometric median. Sigma is that of the round Gaussian whose 95% circle holds
    95% of the weight: unlike a variance, it is not swollen by a faint hypothesis far away.
    """
    weight = jax.nn.softmax(particles.log_weight)
    centre_m, _ = geometric_median(particles.xy_m, weight, softness_m=1.0)
    squared_m2 = ((particles.xy_m - centre_m[:, None]) ** 2).sum(axis=0)
    sigma_m = _radius_m(squared_m2, weight) / radius_in_sigmas()
    floor = jnp.zeros(floors).at[particles.floor].add(weight).argmax()
    set_aside = particles.odometry_mode > 0, particles.fix_set_aside
    return jnp.array([*centre_m, sigma_m, floor, *(weight @ flag for flag in set_aside)])


def _radius_m(squared_m2: PerParticle, weight: PerParticle) -> Float[Array, ""]:
    """The weighted 95% quantile of the distances, from a histogram, as sorting is slow."""
    place = jnp.log(squared_m2 / _FIRST_BIN_M**2) / (2 * np.log(_BIN_RATIO))
    in_bin = jnp.zeros(_BINS).at[jnp.ceil(place.clip(0, _BINS - 1)).astype(int)].add(weight)
    edge = jnp.interp(COVERAGE, jnp.cumsum(in_bin), jnp.arange(_BINS, dtype=float))
    return _FIRST_BIN_M * _BIN_RATIO**edge
