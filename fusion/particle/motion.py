"""The motion model: how each particle's state changes in one step."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from fusion.particle.model import (
    COST_UNIT,
    MatchSettings,
    Move,
    OdometryMode,
    Particles,
    PerParticle,
    WalkMap,
)
from fusion.particle.sampling import Sampler, gauss_markov

_LEAST_PROPOSED = 0.01  # Rare changes are proposed this often, and weigh less for it.
_RIDE_WITH_STEPS_S = 0.15  # How long a ride lasts once steps are sensed.
# An odometer that senses no steps and is this unsure has met wheels, or carrying that it does not
# know. Then a ride begins within a second or so.
_UNSURE_M2PS, _UNSURE_RIDES_PER_S = 1.0, 1.0
_SWERVE_RAD = np.pi / 3
_STEP_SAMPLES, _NOISE_SAMPLES = 3, 2  # Points of a displacement at which the map is read.
# A heading drifts as if each second, and each second without odometry, were so many metres.
_STANDING_MPS, _UNSENSED_MPS = 0.05, 10.0
# Stairs shorten the stride, and plans hardly hold on them.
_CLIMBING_M2PS, _CLIMBING_COST_SHARE = 0.3, 0.2
_WEATHER_S = 40.0  # A height above the floor is forgotten in this time of level walking.
_ON_FLOOR_M, _ARRIVED_SHARE = 0.5, 0.6
_BETWEEN_FLOORS_PER_M2S, _MOST_BETWEEN_FLOORS_M = 0.1, 5.0
_MISSED_BY_BAROMETER = 0.01  # The share of floor changes.


def move_particles(
    particles: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, sampler: Sampler
) -> Particles:
    """Samples each particle's next state. The weights are not normalised."""
    particles = _switch_odometry(particles, move, settings, sampler)
    particles = _drift(particles, move, settings, sampler)
    particles = _displace(particles, move, walk_map, settings, sampler)
    return _change_floor(particles, move, walk_map, settings, sampler)


def _rare_event(
    chance: Float[Array, "*#particle"], uniform: PerParticle
) -> tuple[Bool[Array, " particle"], PerParticle]:
    """Samples an event of chance p with chance q = max(p, 0.01); and the log importance weight."""
    proposed = jnp.where(chance > 0, jnp.maximum(chance, _LEAST_PROPOSED), 0)
    happens = uniform < proposed
    return happens, jnp.log(jnp.where(happens, chance / proposed, (1 - chance) / (1 - proposed)))


def _switch_odometry(
    particles: Particles, move: Move, settings: MatchSettings, sampler: Sampler
) -> Particles:
    """A Markov chain over `OdometryMode`, whose rates depend on whether steps are sensed.

    They are, if the displacement d stands out of its own stated noise: |d|^2 > variance / 2.
    """
    walking = (move.xy_m**2).sum() > move.variance_m2 / 2
    holds, riding = particles.odometry_holds, particles.odometry_mode == OdometryMode.RIDING
    unsure = (move.variance_m2 > _UNSURE_M2PS * move.duration_s) & (settings.rides_per_s > 0)
    rides_per_s = jnp.where(unsure, _UNSURE_RIDES_PER_S, settings.rides_per_s)
    failures_per_s = jnp.where(walking, settings.faults_per_s, rides_per_s)
    failure = jnp.where(walking, OdometryMode.FAULTY, OdometryMode.RIDING)
    ride_s = jnp.where(walking, _RIDE_WITH_STEPS_S, settings.ride_s)
    rate_per_s = jnp.where(holds, failures_per_s, 1 / jnp.where(riding, ride_s, settings.fault_s))
    switches, log_weight = _rare_event(-jnp.expm1(-rate_per_s * move.duration_s), sampler.uniform())
    mode = jnp.where(
        switches, jnp.where(holds, failure, OdometryMode.HOLDS), particles.odometry_mode
    )
    return particles._replace(odometry_mode=mode).reweighted(log_weight)


def _drift(
    particles: Particles, move: Move, settings: MatchSettings, sampler: Sampler
) -> Particles:
    """The turn walks at random; the scale and the free velocity are Gauss-Markov processes."""
    length_m = jnp.hypot(*move.xy_m)
    drifted_m = length_m + _STANDING_MPS * move.duration_s + _UNSENSED_MPS * move.blind_s
    turn_rad = particles.turn_rad + settings.heading_drift * jnp.sqrt(drifted_m) * sampler.normal()
    kept = jnp.exp(-length_m / settings.scale_memory_m)
    log_scale = gauss_markov(particles.log_scale, kept, settings.scale_spread, sampler.normal())
    kept = jnp.exp(-move.duration_s / settings.speed_memory_s)
    velocity_mps = gauss_markov(
        particles.velocity_mps, kept, settings.speed_mps, sampler.normal_pair()
    )
    return particles._replace(turn_rad=turn_rad, log_scale=log_scale, velocity_mps=velocity_mps)


def _displace(
    particles: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, sampler: Sampler
) -> Particles:
    """X' = x + s R(turn) d + v t + noise, where t is the time that odometry does not cover.

    The odometry's part pays for each rise of the map's cost along it. The random part is instead
    accepted with the chance exp(-rise), as in Metropolis' rule, and otherwise swerves: if it
    were charged, narrow corridors would lose to wide halls.
    """
    holds, floor = particles.odometry_holds, particles.floor
    unsensed_s = jnp.where(holds, move.blind_s, move.duration_s)
    variance_m2 = jnp.where(holds, settings.noise_scale**2 * move.variance_m2, 0)
    variance_m2 += _CLIMBING_M2PS * move.climbing * move.duration_s
    nats = COST_UNIT * settings.cost_scale * jnp.where(move.climbing, _CLIMBING_COST_SHARE, 1)

    def costs_along(
        from_m: Float[Array, "2 particle"], by_m: Float[Array, "2 particle"], samples: int
    ) -> list[Int[Array, " particle"]]:
        shares = (np.arange(samples, dtype=np.float32) + 1) / samples
        return [walk_map.cost_at(floor, from_m + share * by_m) for share in shares]

    step_m = particles.on_map(move.xy_m)
    xy_m, costs = particles.xy_m + step_m, costs_along(particles.xy_m, step_m, _STEP_SAMPLES)
    walked_m = jnp.where(holds, jnp.hypot(*move.xy_m), 0) + settings.speed_mps * unsensed_s
    paid = _rises(walk_map.cost_at(floor, particles.xy_m), *costs)
    paid += settings.cost_per_m * walked_m * costs[-1]

    random_m = jnp.sqrt(variance_m2) * sampler.normal_pair() + unsensed_s * particles.velocity_mps
    rise = _rises(costs[-1], *costs_along(xy_m, random_m, _NOISE_SAMPLES))
    accepted = sampler.uniform() < jnp.exp(-nats * rise)
    x_mps, y_mps = particles.velocity_mps
    sin = jnp.where(sampler.uniform() < 0.5, np.sin(_SWERVE_RAD), -np.sin(_SWERVE_RAD))
    swerved_mps = np.cos(_SWERVE_RAD) * particles.velocity_mps + sin * jnp.stack([-y_mps, x_mps])
    return particles._replace(
        xy_m=jnp.where(accepted, xy_m + random_m, xy_m),
        velocity_mps=jnp.where(accepted, particles.velocity_mps, swerved_mps),
    ).reweighted(_within_odometry_modes(particles, -nats * paid))


def _within_odometry_modes(particles: Particles, log_factor: PerParticle) -> PerParticle:
    """The factors, scaled so that the chance that the odometry holds stays as it was.

    Only particles that follow the odometry can run into walls, and some always do. That is no
    evidence against the odometry.
    """
    weight, holds = jax.nn.softmax(particles.log_weight) + 1e-30, particles.odometry_holds
    before, after = (
        jnp.where(holds, (total * holds).sum(), (total * ~holds).sum())
        for total in (weight, weight * jnp.exp(log_factor) + 1e-30)
    )
    return log_factor + jnp.log(before / after)


def _rises(*costs: Int[Array, " particle"]) -> Int[Array, " particle"]:
    rises = (jnp.maximum(after - before, 0) for before, after in itertools.pairwise(costs))
    return functools.reduce(jnp.add, rises)


def _change_floor(
    particles: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, sampler: Sampler
) -> Particles:
    """Follows the barometer to the next floor, or rarely goes up or down without it.

    People walk level on floors and not between them, so level walking at a height h above the
    floor costs in proportion to h^2.
    """
    has_barometer, top = ~jnp.isnan(move.rise_m), len(walk_map.height_m) - 1
    level_s = move.duration_s * (1 - move.climbing)
    climb_m = particles.climb_m * jnp.exp(-level_s / _WEATHER_S) + jnp.nan_to_num(move.rise_m)
    new_storey = jnp.exp(settings.storey_spread * sampler.normal())
    storey = jnp.where(jnp.abs(climb_m) < _ON_FLOOR_M, new_storey, particles.storey)
    towards = (particles.floor + jnp.where(climb_m > 0, 1, -1)).clip(0, top)
    gap_m = storey * (walk_map.height_m[towards] - walk_map.height_m[particles.floor])
    arrived = jnp.abs(climb_m) > _ARRIVED_SHARE * jnp.abs(gap_m)
    floor = jnp.where(arrived, towards, particles.floor)
    climb_m = jnp.where(arrived, climb_m - gap_m, climb_m)
    between_m2 = jnp.minimum(climb_m**2, _MOST_BETWEEN_FLOORS_M**2)

    unsensed_share = jnp.where(has_barometer, _MISSED_BY_BAROMETER, 1)
    chance = settings.floor_changes_per_s * move.duration_s * unsensed_share
    changes, log_weight = _rare_event(chance, sampler.uniform())
    neighbour = floor + jnp.where(sampler.uniform() < 0.5, 1, -1)
    return particles._replace(
        floor=jnp.where(changes, neighbour.clip(0, top), floor), climb_m=climb_m, storey=storey
    ).reweighted(log_weight - _BETWEEN_FLOORS_PER_M2S * level_s * between_m2)
