"""Map matching: odometry and whole likelihoods, joined on a floor plan from an unknown start.

`MapMatcher` is the filter and `match_walks` the smoother. Their cost depends on the number of
particles and steps, and hardly on the size of the venue.
"""

import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int, UInt8

from fusion.particle import steps as steps
from fusion.particle.steps import Fix, Likelihood, MatchSettings, Move, Particles, WalkMap
from indoor_core.errors import InputError
from indoor_core.geometry.lattice import Lattice

PARTICLES, MOST_PARTICLES = 8192, 131_072
LAG_STEPS = 192  # The smoother looks at least this far ahead, and at most twice as far.
_BIN_M, _BIN_RAD, _BIN_EVERY, _BIN_SLOTS = 0.7, 0.2, 4, 1 << 16

# x, y, sigma per axis, and the index of the floor; NaN where nothing has placed the walker.
Estimates = Float32[np.ndarray, "step 4"]


class Step(NamedTuple):
    """One step of a walk.

    Attributes:
        move: What the phone sensed.
        seen: What was observed by its end.
        compass: Whether a compass steers the odometry.
        afresh: Whether the walker may have gone anywhere since the step before.
    """

    move: Move
    seen: Sequence[Likelihood | Fix] = ()
    compass: bool = True
    afresh: bool = False


def make_walk_map(
    cost: UInt8[np.ndarray, "floor x y"],
    cost_cell_m: float,
    lattice: Lattice,
    height_m: Float[np.ndarray, " floor"],
) -> WalkMap:
    """Puts a map on the device. `cost` counts `COST_UNIT`s; open space is zeros of any size."""
    within = (np.mgrid[:4, :4].reshape(2, -1).T - 1.5) / 4 * lattice.cell_m
    index = ((lattice.xy_m[:, None] + within) / cost_cell_m).astype(int)
    x, y = np.moveaxis(index.clip(0, np.subtract(cost.shape[1:], 1)), -1, 0)
    prior = np.exp(-steps.COST_UNIT * cost[lattice.floor[:, None], x, y]).mean(axis=1)
    log_prior = np.log(prior / prior.sum())
    return WalkMap(*jax.device_put((cost, cost_cell_m, lattice, log_prior, np.asarray(height_m))))


def check_particles(count: int) -> None:
    """Refuses a number of particles that the filter cannot use."""
    if not 0 < count <= MOST_PARTICLES or count % steps.NEWBORN_EVERY:
        raise InputError(
            f"particles must be a multiple of {steps.NEWBORN_EVERY} up to {MOST_PARTICLES},"
            f" not {count}."
        )


class _Past(NamedTuple):
    """What the smoother keeps of a step."""

    xy_m: Float[Array, "2 particle"]
    floor: Int[Array, " particle"]
    turn_rad: Float[Array, " particle"]
    log_weight: Float[Array, " particle"]
    parent: Int[Array, " particle"] | None


class MapMatcher:
    """The filter of one walk, in constant memory. The same steps always give the same numbers.

    Attributes:
        cloud: The particles, or None until something is seen.
    """

    def __init__(
        self, walk_map: WalkMap, settings: MatchSettings, particles: int = PARTICLES, seed: int = 0
    ) -> None:
        check_particles(particles)
        self._map, self._count = walk_map, particles
        self._settings = _on_device(settings._replace(heading_unknown=1.0)), _on_device(settings)
        self._rng = np.random.default_rng(seed)
        self.cloud: Particles | None = None

    def step(self, step: Step) -> Float32[np.ndarray, " 4"]:
        """One row of `Estimates`."""
        self._absorb(step)
        return np.asarray(self._estimate(self.cloud))

    def _offsets(self) -> Int[np.ndarray, " draw"]:
        return self._rng.integers(15 * self._count, size=steps.DRAWS, dtype=np.int32)

    def _absorb(self, step: Step) -> _Past | None:
        cloud, parent = None if step.afresh else self.cloud, None
        shared = self._map, self._settings[step.compass], steps.noise_for(self._count)
        if cloud is not None:
            move = Move(*map(np.float32, step.move))  # type: ignore[arg-type]
            cloud, parent = steps.advance(cloud, move, *shared, self._offsets())
        for seen in step.seen:
            if cloud is None:
                cloud = steps.begin(seen, *shared, self._offsets(), self._count)
            else:
                cloud = steps.observe(cloud, seen, *shared, self._offsets())
        self.cloud = cloud
        return cloud and _Past(cloud.xy_m, cloud.floor, cloud.turn_rad, cloud.log_weight, parent)

    def _estimate(self, cloud: Particles | _Past | None) -> Float[Array | np.ndarray, " 4"]:
        if cloud is None:
            return np.full(4, np.nan, np.float32)
        return steps.summarise(cloud.xy_m, cloud.floor, cloud.log_weight, len(self._map.height_m))

    def smooth(self, walk: Iterable[Step]) -> Estimates:
        """Runs a whole walk, and gives each step the benefit of those that follow it."""
        breaks = 0

        def part_of(step: Step) -> int:
            nonlocal breaks
            breaks += step.afresh
            return breaks

        parts = (self._smooth_part(part) for _, part in itertools.groupby(walk, part_of))
        return np.concatenate([np.zeros((0, 4), np.float32), *parts])

    def _smooth_part(self, walk: Iterator[Step]) -> Estimates:
        unplaced = []
        for step in walk:
            unplaced.append(step.move)
            if first := self._absorb(step):
                break
        else:
            return np.tile(self._estimate(None), (len(unplaced), 1))
        start, rows = self.cloud, []
        for number, past in enumerate(self._smoothed(first, walk)):
            if not number and start:
                start = start._replace(log_weight=past.log_weight)
            rows.append(np.array(self._estimate(past)))
        self.cloud = start  # What came before the first observation is walked backwards from it.
        earlier = [
            self.step(Step(move._replace(xy_m=-move.xy_m, rise_m=-move.rise_m)))
            for move in unplaced[:0:-1]
        ]
        return np.array(earlier[::-1] + rows)

    def _smoothed(self, first: _Past, walk: Iterator[Step]) -> Iterator[_Past]:
        window = [first]
        while window:
            ahead = itertools.islice(walk, 2 * LAG_STEPS - len(window))
            window += filter(None, map(self._absorb, ahead))
            done = LAG_STEPS if len(window) == 2 * LAG_STEPS else len(window)
            log_weight = [window[-1].log_weight]
            for index in range(len(window) - 1, 0, -1):
                share = index % _BIN_EVERY == 1
                before = window[index - 1]._replace(parent=None)
                log_weight.append(_hand_back(log_weight[-1], window[index].parent, before, share))
            for past in window[:done]:
                yield past._replace(log_weight=log_weight.pop())
            del window[:done]


@functools.lru_cache(maxsize=16)
def _on_device(settings: MatchSettings) -> MatchSettings:
    return jax.device_put(MatchSettings(*map(np.float32, settings)))  # type: ignore[arg-type]


@functools.partial(jax.jit, static_argnames="share")
def _hand_back(
    log_weight: Float[Array, " particle"], parent: Int[Array, " particle"], past: _Past, share: bool
) -> Float[Array, " particle"]:
    """Passes smoothed weights to the parents.

    That alone would soon leave one ancestor. But particles in nearly the same state have the same
    future, so with `share` they divide what they inherit in proportion to their filtered weights.
    """
    weight = jnp.zeros_like(log_weight).at[parent].add(jnp.exp(log_weight))
    if not share:
        return jnp.log(weight)
    parts = (*(past.xy_m / _BIN_M), past.turn_rad % (2 * np.pi) / _BIN_RAD, past.floor)
    key = jnp.zeros(len(weight), jnp.uint32)
    for part in parts:
        key = (key ^ (key >> 15)) * np.uint32(0x9E3779B1) + part.astype(int).astype(jnp.uint32)
    key *= np.uint32(0x85EBCA6B)
    slot = key >> 16
    # Of two bins that meet in a slot, one is left as it is.
    owns = jnp.zeros(_BIN_SLOTS, jnp.uint32).at[slot].max(key)[slot] == key
    filtered = jnp.exp(past.log_weight) + 1e-30
    inherited, total = (
        jnp.zeros(_BIN_SLOTS).at[slot].add(owns * values)[slot] for values in (weight, filtered)
    )
    return jnp.log(jnp.where(owns, inherited * (filtered / total), weight))


def match_walks(
    walks: Sequence[Iterable[Step]],
    walk_map: WalkMap,
    settings: MatchSettings | Sequence[MatchSettings],
    *,
    online: bool = False,
    particles: int = PARTICLES,
) -> list[Estimates]:
    """Smooths a batch of walks, or with `online` filters them. None affects another's result.

    Args:
        walks: Each walk's steps, which may be made as they are needed.
        walk_map: From `make_walk_map`.
        settings: One for all walks, or one for each.
        online: Use only the past.
        particles: For each walk.
    """

    def match(walk: Iterable[Step], settings: MatchSettings) -> Estimates:
        matcher = MapMatcher(walk_map, settings, particles)
        return np.array(list(map(matcher.step, walk))) if online else matcher.smooth(walk)

    each = [settings] * len(walks) if isinstance(settings, MatchSettings) else settings
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(match, walks, each))
