"""The steps of map matching: pure functions over a cloud of guesses at the walker's state.

Each particle turns and scales the odometry in its own way, pays for the walls that it crosses, and
is weighed by the likelihood where it stands. All of it is element-wise along the particle axis,
and `jax.vmap` adds an axis of walks.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt8

from indoor_core.geometry.lattice import Lattice
from indoor_core.geometry.median import geometric_median

COST_UNIT = 1 / 16  # Nats for each count of `WalkMap.cost`.
NEWBORN_EVERY = 32
DRAWS = 14
_SAMPLES_A_MOVE = 3
_TRIED_FLOOR_CHANGES = 0.01
_FIX_DEGREES_OF_FREEDOM, _MOST_NATS_A_FIX = 6.0, 9.0


class WalkMap(NamedTuple):
    """Where people walk, in a frame that all floors share and whose corner is (0, 0).

    Attributes:
        cost: How unlikely it is to step from open floor into each square; all 0 in open space.
        cost_cell_m: The side of those squares.
        lattice: The coarser cells that likelihoods are given on.
        log_prior: The chance of being in each of them, before anything is known.
        height_m: Each floor's height, from the bottom up.
    """

    cost: UInt8[Array, "floor x y"]
    cost_cell_m: float
    lattice: Lattice
    log_prior: Float[Array, " cell"]
    height_m: Float[Array, " floor"]


class MatchSettings(NamedTuple):
    """How people walk and how far odometry errs. Spreads are standard deviations.

    Attributes:
        heading_rad: The turn from the odometry's frame to the map, if it is known.
        heading_spread_rad: How far a walk's turn is from that.
        heading_unknown: The share of walks whose turn may be anything.
        heading_drift: Radians for each root metre walked.
        scale_spread: Of the logarithm of the odometry's scale.
        scale_memory_m: The distance over which that scale is forgotten.
        noise_scale: The factor on the odometry's stated standard deviation.
        speed_mps: Per axis, of a walker without odometry.
        speed_memory_s: How long such a walker keeps a course.
        cost_scale: The factor on the map's costs.
        cost_per_m: The share of a square's cost that each metre walked in it adds.
        floor_changes_per_s: Without a barometer.
        storey_spread: Of the logarithm of the error in a storey's height.
        lost: The chance, at each observation, that the walker is somewhere else altogether.
        flatten: Resampling follows the weights to this power, so that outsiders live longer.
    """

    heading_rad: float = 0.0
    heading_spread_rad: float = 0.15
    heading_unknown: float = 1.0
    heading_drift: float = 0.025
    scale_spread: float = 0.08
    scale_memory_m: float = 100.0
    noise_scale: float = 0.7
    speed_mps: float = 0.8
    speed_memory_s: float = 6.0
    cost_scale: float = 1.0
    cost_per_m: float = 0.4
    floor_changes_per_s: float = 1e-3
    storey_spread: float = 0.25
    lost: float = 1e-5
    flatten: float = 0.7


class Particles(NamedTuple):
    """`climb_m` is the barometric height above `floor`; `storey` scales the heights of floors."""

    xy_m: Float[Array, "2 particle"]
    floor: Int[Array, " particle"]
    log_weight: Float[Array, " particle"]
    turn_rad: Float[Array, " particle"]
    log_scale: Float[Array, " particle"]
    velocity_mps: Float[Array, "2 particle"]
    climb_m: Float[Array, " particle"]
    storey: Float[Array, " particle"]


class Move(NamedTuple):
    """What the phone sensed in one step.

    Attributes:
        duration_s: Of the step.
        xy_m: The odometry's displacement, in its own frame.
        variance_m2: Of that displacement, per axis.
        blind_s: The part of the step without odometry.
        rise_m: The barometer's change of height, or NaN without one.
        climbing: 1 on stairs or in a lift, else 0.
    """

    duration_s: float
    xy_m: Float[np.ndarray, " 2"]
    variance_m2: float
    blind_s: float = 0.0
    rise_m: float = np.nan
    climbing: float = 0.0


class Likelihood(NamedTuple):
    """A log-likelihood for each cell, at `offset_m` from the walker in the odometry's frame."""

    log_p: Float[Array, " cell"]
    offset_m: Float[np.ndarray, " 2"]


class Fix(NamedTuple):
    """A position at `offset_m` from the walker in the odometry's frame; floor -1 is unknown."""

    xy_m: Float[np.ndarray, " 2"]
    sigma_m: float
    floor: int
    offset_m: Float[np.ndarray, " 2"]


class RandomPool(NamedTuple):
    """Random numbers drawn once. A step reads them from new offsets, at next to no cost."""

    normal: Float[Array, " number"]
    uniform: Float[Array, " number"]


@functools.cache
def noise_for(count: int) -> RandomPool:
    """Enough for `count` particles and offsets below 15 `count`."""
    rng = np.random.default_rng(0)
    draws = rng.standard_normal(16 * count, np.float32), rng.random(16 * count, np.float32)
    return RandomPool(*map(jax.device_put, draws))


class _Sampler:
    def __init__(self, noise: RandomPool, offsets: Int[Array, " draw"], count: int) -> None:
        self._noise, self._offsets, self._count = noise, iter(offsets), count

    def normal(self) -> Float[Array, " particle"]:
        return jax.lax.dynamic_slice_in_dim(self._noise.normal, next(self._offsets), self._count)

    def uniform(self) -> Float[Array, " particle"]:
        return jax.lax.dynamic_slice_in_dim(self._noise.uniform, next(self._offsets), self._count)

    def normal_pair(self) -> Float[Array, "2 particle"]:
        return jnp.stack([self.normal(), self.normal()])


def _look_up(grid: Array | np.ndarray, floor: Array, index: Int[Array, "2 ..."]) -> Array:
    _, width, depth = grid.shape
    flat = (floor * width + index[0].clip(0, width - 1)) * depth + index[1].clip(0, depth - 1)
    return jnp.ravel(grid).at[flat].get(mode="promise_in_bounds", wrap_negative_indices=False)


def _cost_at(walk_map: WalkMap, floor: Array, xy_m: Float[Array, "2 ..."]) -> Array:
    """In counts: XLA is far slower if they become floats at once."""
    return _look_up(walk_map.cost, floor, (xy_m / walk_map.cost_cell_m).astype(int)).astype(int)


def _on_map(cloud: Particles, odometry_m: Float[np.ndarray, " 2"]) -> Float[Array, "2 particle"]:
    cos, sin = (jnp.exp(cloud.log_scale) * f(cloud.turn_rad) for f in (jnp.cos, jnp.sin))
    x_m, y_m = odometry_m
    return jnp.stack([cos * x_m - sin * y_m, sin * x_m + cos * y_m])


def _draw(weight: Float[Array, " item"], count: int, start: Array) -> Int[Array, " count"]:
    """Systematic sampling in linear time."""
    share = jnp.cumsum(weight)
    ends = jnp.floor(share / share[-1] * count + start).astype(int)
    return jnp.cumsum(jnp.zeros(count, int).at[ends].add(1, mode="drop")).clip(max=len(weight) - 1)


def _normalised(cloud: Particles) -> Particles:
    return cloud._replace(log_weight=jax.nn.log_softmax(cloud.log_weight))


def _resample(cloud: Particles, flatten: float, start: Array) -> tuple[Particles, Array]:
    parent = _draw(jnp.exp(flatten * cloud.log_weight), len(cloud.floor), start)
    cloud = jax.tree.map(lambda values: values[..., parent], cloud)
    return cloud._replace(log_weight=(1 - flatten) * cloud.log_weight), parent


def _forget(value: Array, kept: Array, spread: float, normal: Array) -> Array:
    return kept * value + spread * jnp.sqrt(1 - kept**2) * normal


def _walk(
    cloud: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, dice: _Sampler
) -> Particles:
    length_m = jnp.hypot(*move.xy_m)
    # A standing phone's heading drifts too, and an unwatched one may be turned any way.
    drift = settings.heading_drift * jnp.sqrt(length_m + 0.05 * move.duration_s + 10 * move.blind_s)
    scale_kept = jnp.exp(-length_m / settings.scale_memory_m)
    speed_kept = jnp.exp(-move.duration_s / settings.speed_memory_s)
    cloud = cloud._replace(
        turn_rad=cloud.turn_rad + drift * dice.normal(),
        log_scale=_forget(cloud.log_scale, scale_kept, settings.scale_spread, dice.normal()),
        velocity_mps=_forget(
            cloud.velocity_mps, speed_kept, settings.speed_mps, dice.normal_pair()
        ),
    )
    # Stairs shorten the stride, and an escalator moves a walker who stands.
    variance_m2 = settings.noise_scale**2 * move.variance_m2 + 0.3 * move.climbing * move.duration_s
    nats = COST_UNIT * settings.cost_scale * (1 - 0.8 * move.climbing)  # No plan holds on stairs.

    def costs(from_m: Array, by_m: Array, samples: int) -> list[Array]:
        shares = (np.arange(samples, dtype=np.float32) + 1) / samples
        return [_cost_at(walk_map, cloud.floor, from_m + share * by_m) for share in shares]

    def entered(*cost: Array) -> Array:
        rises = (jnp.maximum(after - before, 0) for before, after in itertools.pairwise(cost))
        return functools.reduce(jnp.add, rises)

    step_m = _on_map(cloud, move.xy_m)
    xy_m, cost = cloud.xy_m + step_m, costs(cloud.xy_m, step_m, _SAMPLES_A_MOVE)
    paid = entered(_cost_at(walk_map, cloud.floor, cloud.xy_m), *cost)
    # Noise bounces off walls. If it were charged, narrow corridors would lose to wide halls.
    noise_m = jnp.sqrt(variance_m2) * dice.normal_pair() + move.blind_s * cloud.velocity_mps
    taken = dice.uniform() < jnp.exp(-nats * entered(cost[-1], *costs(xy_m, noise_m, 2)))
    paid += settings.cost_per_m * (length_m + settings.speed_mps * move.blind_s) * cost[-1]
    return cloud._replace(
        xy_m=xy_m + taken * noise_m,
        velocity_mps=jnp.where(taken, cloud.velocity_mps, -0.5 * cloud.velocity_mps),
        log_weight=cloud.log_weight - nats * paid,
    )


def _change_floor(
    cloud: Particles, move: Move, walk_map: WalkMap, settings: MatchSettings, dice: _Sampler
) -> Particles:
    has_barometer, top = ~jnp.isnan(move.rise_m), len(walk_map.height_m) - 1
    level_s = move.duration_s * (1 - move.climbing)
    climb_m = cloud.climb_m * jnp.exp(-level_s / 40) + jnp.nan_to_num(move.rise_m)  # Weather.
    storey = jnp.exp(settings.storey_spread * dice.normal())
    storey = jnp.where(jnp.abs(climb_m) < 0.5, storey, cloud.storey)
    towards = (cloud.floor + jnp.where(climb_m > 0, 1, -1)).clip(0, top)
    gap_m = storey * (walk_map.height_m[towards] - walk_map.height_m[cloud.floor])
    arrived = jnp.abs(climb_m) > 0.6 * jnp.abs(gap_m)
    floor, climb_m = jnp.where(arrived, towards, cloud.floor), climb_m - arrived * gap_m
    paid = 0.1 * level_s * jnp.minimum(climb_m**2, 25)  # Level walking is done on a floor.

    # Unsensed changes are tried more often than they happen, and weigh less for it.
    chance = settings.floor_changes_per_s * move.duration_s * jnp.where(has_barometer, 0.01, 1)
    luck = dice.uniform() / _TRIED_FLOOR_CHANGES
    tried = (floor + (luck < 0.5) - ((luck >= 0.5) & (luck < 1))).clip(0, top)
    paid -= (tried != floor) * jnp.log(chance / _TRIED_FLOOR_CHANGES + 1e-12)
    return cloud._replace(
        floor=tried, climb_m=climb_m, storey=storey, log_weight=cloud.log_weight - paid
    )


@jax.jit
def advance(
    cloud: Particles,
    move: Move,
    walk_map: WalkMap,
    settings: MatchSettings,
    noise: RandomPool,
    offsets: Int[Array, " draw"],
) -> tuple[Particles, Int[Array, " particle"]]:
    """Resamples if the weights are uneven, then moves. Also returns each particle's parent."""
    count = len(cloud.floor)
    dice = _Sampler(noise, offsets, count)
    start, weight = dice.uniform()[0], jnp.exp(settings.flatten * cloud.log_weight)
    cloud, parent = jax.lax.cond(
        weight.sum() ** 2 < 0.7 * count * (weight**2).sum(),
        lambda: _resample(cloud, settings.flatten, start),
        lambda: (cloud, jnp.arange(count)),
    )
    cloud = _walk(cloud, move, walk_map, settings, dice)
    return _normalised(_change_floor(cloud, move, walk_map, settings, dice)), parent


def _log_likelihood(cloud: Particles, seen: Likelihood | Fix, lattice: Lattice) -> Array:
    xy_m = cloud.xy_m + _on_map(cloud, seen.offset_m)
    if isinstance(seen, Fix):
        elsewhere = (seen.floor >= 0) & (cloud.floor != seen.floor)
        squared = ((xy_m - seen.xy_m[:, None]) ** 2).sum(axis=0) / seen.sigma_m**2
        freedom = _FIX_DEGREES_OF_FREEDOM  # Heavy tails, since some fixes are wild.
        log_p = -(freedom / 2 + 1) * jnp.log1p(squared / freedom) - 4.0 * elsewhere
        return jnp.maximum(log_p, -_MOST_NATS_A_FIX)
    place = xy_m / lattice.cell_m - 0.5
    corner, log_p = jnp.floor(place), jnp.append(seen.log_p, seen.log_p.min())  # Cell -1.
    shares = (
        (1 - jnp.abs(place - near)).prod(axis=0)
        * log_p[_look_up(lattice.number, cloud.floor, near.astype(int))]
        for near in corner + np.array([[0, 0], [0, 1], [1, 0], [1, 1]], np.float32)[..., None]
    )
    return functools.reduce(jnp.add, shares)


def _weighed(cloud: Particles, seen: Likelihood | Fix, lattice: Lattice) -> Particles:
    return cloud._replace(log_weight=cloud.log_weight + _log_likelihood(cloud, seen, lattice))


def _born(
    seen: Likelihood | Fix,
    walk_map: WalkMap,
    settings: MatchSettings,
    dice: _Sampler,
    count: int,
    first: bool = False,
) -> Particles:
    """Particles drawn near what was seen, and weighted so that they stand for the prior.

    The `first` observation has no rival, so a floor that it names is taken at its word.
    """
    lattice, floors = walk_map.lattice, len(walk_map.height_m)
    if isinstance(seen, Fix):
        normal = dice.normal_pair()
        xy_m = seen.xy_m[:, None] + 1.5 * seen.sigma_m * normal
        floor = (dice.uniform() * floors).astype(int).clip(max=floors - 1)
        floor = jnp.where(first & (seen.floor >= 0), seen.floor, floor)
        area_m2 = len(lattice.floor) * lattice.cell_m**2 / floors
        log_weight = (normal**2).sum(axis=0) / 2 + jnp.log(4.5 * np.pi * seen.sigma_m**2 / area_m2)
    else:
        log_q = jax.nn.log_softmax(walk_map.log_prior + settings.flatten * seen.log_p)
        cell = _draw(jnp.exp(log_q), count, dice.uniform()[0])
        within = jnp.stack([dice.uniform(), dice.uniform()]) - 0.5
        xy_m, floor = lattice.xy_m[cell].T + lattice.cell_m * within, lattice.floor[cell]
        log_weight = walk_map.log_prior.max() - log_q[cell]
    log_weight -= COST_UNIT * settings.cost_scale * _cost_at(walk_map, floor, xy_m)
    turn_rad = jnp.where(
        dice.uniform() < settings.heading_unknown,
        2 * np.pi * dice.uniform(),
        settings.heading_rad + settings.heading_spread_rad * dice.normal(),
    )
    cloud = Particles(
        xy_m,
        floor,
        log_weight - np.log(count),
        turn_rad,
        settings.scale_spread * dice.normal(),
        settings.speed_mps * dice.normal_pair(),
        jnp.zeros(count),
        jnp.ones(count),
    )
    return cloud._replace(xy_m=xy_m - _on_map(cloud, seen.offset_m))


@functools.partial(jax.jit, static_argnames="count")
def begin(
    seen: Likelihood | Fix,
    walk_map: WalkMap,
    settings: MatchSettings,
    noise: RandomPool,
    offsets: Int[Array, " draw"],
    count: int,
) -> Particles:
    """The cloud after the first observation."""
    cloud = _born(seen, walk_map, settings, _Sampler(noise, offsets, count), count, first=True)
    return _normalised(_weighed(cloud, seen, walk_map.lattice))


@jax.jit
def observe(
    cloud: Particles,
    seen: Likelihood | Fix,
    walk_map: WalkMap,
    settings: MatchSettings,
    noise: RandomPool,
    offsets: Int[Array, " draw"],
) -> Particles:
    """Weighs the cloud. The lightest of each few gives way to a newborn, in case it is lost."""
    count = len(cloud.floor) // NEWBORN_EVERY
    newborn = _born(seen, walk_map, settings, _Sampler(noise, offsets, count), count)
    newborn = newborn._replace(log_weight=newborn.log_weight + jnp.log(settings.lost))
    # Weighed first, or last time's newborns would give way just as they are proved right.
    cloud, newborn = (_weighed(part, seen, walk_map.lattice) for part in (cloud, newborn))
    slots = cloud.log_weight.reshape(count, -1).argmin(axis=1) + NEWBORN_EVERY * np.arange(count)
    return _normalised(jax.tree.map(lambda old, new: old.at[..., slots].set(new), cloud, newborn))


@functools.partial(jax.jit, static_argnames="floors")
def summarise(
    xy_m: Float[Array, "2 particle"],
    floor: Int[Array, " particle"],
    log_weight: Float[Array, " particle"],
    floors: int,
) -> Float[Array, " 4"]:
    """The centre's x and y, the spread about it per axis, and the likeliest floor."""
    weight = jax.nn.softmax(log_weight)
    centre_m, variance_m2 = geometric_median(xy_m, weight, softness_m=1.0)
    sigma_m = jnp.sqrt(variance_m2)
    on_floor: Bool[Array, "floor particle"] = floor == np.arange(floors)[:, None]
    return jnp.array([*centre_m, sigma_m, (on_floor * weight).sum(axis=1).argmax()])
