"""The observation models: weighing particles by what was observed, and drawing new ones from it."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fusion.particle.model import (
    COST_UNIT,
    Fix,
    Likelihood,
    MatchSettings,
    Observation,
    OdometryMode,
    Particles,
    PerParticle,
    Scalar,
    WalkMap,
    look_up,
)
from fusion.particle.sampling import Sampler, gauss_markov, systematic_sample
from indoor_core.geometry.lattice import Lattice

_FIX_DEGREES_OF_FREEDOM = 6.0
_FIX_NOISE_MEMORY_S = 200.0
_WRONG_FLOOR_NATS = 4.0
_WILD_AREA_M2 = 100.0**2
_TYPICAL_BIAS_M, _BIAS_DRIFT_M2PS = 3.0, 0.01
_SLIPS_A_BIAS = 0.1  # A lasting jump is the source's fault far more often than the filter's.
_PROPOSAL_SIGMAS = 1.5  # New particles are drawn this much wider than a fix's noise.
_RIDING_AT_FIRST = 0.3  # Until steps are sensed.


def weigh(
    particles: Particles,
    observation: Observation,
    lattice: Lattice,
    settings: MatchSettings,
    sampler: Sampler,
) -> Particles:
    """Multiplies each weight by the observation's likelihood. The weights are not normalised."""
    xy_m = particles.xy_m + particles.on_map(observation.offset_m)
    if isinstance(observation, Fix):
        return _weigh_by_fix(particles, observation, xy_m, settings, sampler)
    # Bilinear between the four nearest cells. Where there is none, cell -1 is the least likely.
    place = xy_m / lattice.cell_m - 0.5
    corners = jnp.floor(place) + np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)[..., None]
    log_p = jnp.append(observation.log_p, observation.log_p.min())
    shares = (
        (1 - jnp.abs(place - corner)).prod(axis=0)
        * log_p[look_up(lattice.number, particles.floor, corner.astype(int))]
        for corner in corners
    )
    return particles.reweighted(observation.power * functools.reduce(jnp.add, shares))


def _student_t(
    residual_m: Float[Array, "2 particle"], variance_m2: PerParticle | Scalar, freedom: float
) -> PerParticle:
    """The density of a round bivariate t: (1 + |r|^2 / (n v))^-(n / 2 + 1) / (2 pi v)."""
    squared = (residual_m**2).sum(axis=0) / variance_m2
    return jnp.exp(-(freedom / 2 + 1) * jnp.log1p(squared / freedom)) / (2 * np.pi * variance_m2)


def _fix_sigma_m(fix: Fix, fix_noise: PerParticle, settings: MatchSettings) -> PerParticle:
    sigma_m = fix.sigma_m * jnp.exp(settings.fix_noise_spread * fix_noise)
    return jnp.maximum(sigma_m, jnp.minimum(fix.least_sigma_m, fix.sigma_m))


def _weigh_by_fix(
    particles: Particles,
    fix: Fix,
    xy_m: Float[Array, "2 particle"],
    settings: MatchSettings,
    sampler: Sampler,
) -> Particles:
    """Weighs by a mixture over what the source is doing, and samples that from its posterior.

    With the residual r = fix - position, the noise variance v, and the belief N(b, P) in the bias:

        measuring      r ~ t(0, v)
        still biased   r ~ t(b, v + P), and a Kalman update of (b, P)
        newly biased   r ~ Cauchy(0, 3 m), and (b, P) = (r, v)
        slipped        r ~ the same, but the fix is right and the particle moves to it
        wild           r ~ uniform, and the bias stays as it was

    Biased or not is a two-state Markov chain in continuous time. Summing over the five cases is the
    optimal proposal of Doucet, Godsill and Andrieu (2000).
    """
    kept = jnp.exp(-fix.elapsed_s / _FIX_NOISE_MEMORY_S)
    fix_noise = gauss_markov(particles.fix_noise, kept, 1.0, sampler.normal())
    variance_m2 = _fix_sigma_m(fix, fix_noise, settings) ** 2
    residual_m, bias_m = fix.xy_m[:, None] - xy_m, particles.fix_bias_m
    was_biased = particles.fix_bias_variance_m2 > 0
    bias_m2 = particles.fix_bias_variance_m2 + _BIAS_DRIFT_M2PS * fix.elapsed_s

    renewed = -jnp.expm1(-fix.elapsed_s / settings.biased_s)
    begins, goes_on = settings.biased_share * renewed, jnp.where(was_biased, 1 - renewed, 0)
    freedom = _FIX_DEGREES_OF_FREEDOM
    measuring = (1 - begins - goes_on) * _student_t(residual_m, variance_m2, freedom)
    still_biased = goes_on * _student_t(residual_m - bias_m, variance_m2 + bias_m2, freedom)
    newly_biased = begins * _student_t(residual_m, _TYPICAL_BIAS_M**2 + 4 * variance_m2, 1.0)
    slipped = _SLIPS_A_BIAS * newly_biased
    wild = settings.wild_share / (1 - settings.wild_share) / _WILD_AREA_M2
    bounds = list(itertools.accumulate([measuring, slipped, still_biased, newly_biased]))
    density = bounds[-1] + wild

    drawn = sampler.uniform() * density
    cases = [drawn < bound for bound in bounds]
    slip_m = residual_m + jnp.sqrt(variance_m2) * sampler.normal_pair()
    gain = bias_m2 / (bias_m2 + variance_m2)
    means_m = [0.0, 0.0, bias_m + gain * (residual_m - bias_m), residual_m]
    variances_m2 = [0.0, 0.0, gain * variance_m2, variance_m2]
    on_other_floor = (fix.floor >= 0) & (particles.floor != fix.floor)
    return particles._replace(
        xy_m=jnp.where(cases[1] & ~cases[0], particles.xy_m + slip_m, particles.xy_m),
        fix_noise=fix_noise,
        fix_bias_m=_first_that_holds(cases, means_m, bias_m),
        fix_bias_variance_m2=_first_that_holds(cases, variances_m2, particles.fix_bias_variance_m2),
        fix_set_aside=~cases[1],
    ).reweighted(jnp.log(density) - jnp.where(on_other_floor, _WRONG_FLOOR_NATS, 0))


def _first_that_holds(cases: list[Array], values: list, default: Array) -> Array:
    """`jnp.select`, which is several times as slow on a CPU."""
    for case, value in zip(cases[::-1], values[::-1], strict=True):
        default = jnp.where(case, value, default)
    return default


def propose(
    observation: Observation,
    walk_map: WalkMap,
    settings: MatchSettings,
    sampler: Sampler,
    is_first: bool,
) -> Particles:
    """Particles drawn near an observation, with importance weights that make them the prior.

    Nothing can gainsay the first observation, so a floor that it names is taken at its word.
    """
    count, lattice, floors = sampler.count, walk_map.lattice, len(walk_map.height_m)
    fix_noise = sampler.normal()
    if isinstance(observation, Fix):
        normal = sampler.normal_pair()
        spread_m = _PROPOSAL_SIGMAS * _fix_sigma_m(observation, fix_noise, settings)
        xy_m = observation.xy_m[:, None] + spread_m * normal
        floor = (sampler.uniform() * floors).astype(int).clip(max=floors - 1)
        floor = jnp.where(is_first & (observation.floor >= 0), observation.floor, floor)
        area_m2 = jnp.maximum(len(lattice.floor) * lattice.cell_m**2 / floors, _WILD_AREA_M2)
        log_weight = (normal**2).sum(axis=0) / 2 + jnp.log(2 * np.pi * spread_m**2 / area_m2)
    else:
        log_p = settings.flatten * observation.power * observation.log_p
        log_q = jax.nn.log_softmax(walk_map.log_prior + log_p)
        cell = systematic_sample(jnp.exp(log_q), count, sampler.uniform()[0])
        within = jnp.stack([sampler.uniform(), sampler.uniform()]) - 0.5
        xy_m, floor = lattice.xy_m[cell].T + lattice.cell_m * within, lattice.floor[cell]
        log_weight = walk_map.log_prior.max() - log_q[cell]
    log_weight -= COST_UNIT * settings.cost_scale * walk_map.cost_at(floor, xy_m)
    turn_rad = jnp.where(
        sampler.uniform() < settings.heading_unknown,
        2 * np.pi * sampler.uniform(),
        settings.heading_rad + settings.heading_spread_rad * sampler.normal(),
    )
    riding_share = jnp.where(settings.rides_per_s > 0, _RIDING_AT_FIRST, 0)
    mode = jnp.where(sampler.uniform() < riding_share, OdometryMode.RIDING, OdometryMode.HOLDS)
    faulty = sampler.uniform() < settings.faults_per_s * settings.fault_s
    particles = Particles(
        xy_m=xy_m,
        floor=floor,
        log_weight=log_weight - np.log(count),
        turn_rad=turn_rad,
        log_scale=settings.scale_spread * sampler.normal(),
        odometry_mode=jnp.where(faulty, OdometryMode.FAULTY, mode).astype(jnp.int32),
        velocity_mps=settings.speed_mps * sampler.normal_pair(),
        climb_m=jnp.zeros(count),
        storey=jnp.ones(count),
        fix_noise=fix_noise,
        fix_bias_m=jnp.zeros((2, count)),
        fix_bias_variance_m2=jnp.zeros(count),
        fix_set_aside=jnp.zeros(count, bool),
    )
    return particles._replace(xy_m=xy_m - particles.on_map(observation.offset_m))


def with_expected_power(observation: Observation, particles: Particles) -> Observation:
    """A likelihood whose power allows for the chance that the odometry does not hold.

    All particles need the same power, or their weights could not be compared.
    """
    if not isinstance(observation, Likelihood):
        return observation
    holds = jnp.where(particles.odometry_holds, jnp.exp(particles.log_weight), 0).sum()
    power = holds * observation.power + (1 - holds) * observation.power_without_odometry
    return observation._replace(power=power)  # type: ignore[arg-type]
