"""Map matching: odometry and observations, joined on a floor plan from an unknown start.

`MapMatcher` is the particle filter and smoother of one walk, and `match_walks` runs many. Their
cost depends on the number of particles and steps, and hardly on the size of the venue.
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
from jaxtyping import Array, Float, Float32

from fusion.particle import steps
from fusion.particle.model import (
    Fix,
    MatchSettings,
    Move,
    Observation,
    Particles,
    PerParticle,
    WalkMap,
)
from fusion.particle.sampling import Draws, new_draws
from fusion.particle.steps import Parents, Snapshot
from indoor_core.errors import InputError

PARTICLES, MOST_PARTICLES = 8192, 131_072
LAG_STEPS = 192  # The smoother looks at least this far ahead, and at most twice as far.
_BIN_M, _BIN_RAD, _BIN_EVERY, _BIN_SLOTS = 0.7, 0.2, 4, 1 << 16

# The columns are x, y, sigma per axis, the index of the floor, the chance that the odometry does
# not hold, and the chance that the latest fix was wild or biased. NaN where nothing places a walk.
Estimates = Float32[np.ndarray, "step 6"]
_UNPLACED = np.full(6, np.nan, np.float32)


class Step(NamedTuple):
    """One step of a walk.

    Attributes:
        move: What the phone sensed.
        seen: What was observed by its end.
        compass: Whether a compass steers the odometry.
        afresh: Whether the walker may have gone anywhere since the step before.
    """

    move: Move
    seen: Sequence[Observation] = ()
    compass: bool = True
    afresh: bool = False


def check_particles(count: int) -> None:
    """Refuses a number of particles that the filter cannot use."""
    if not 0 < count <= MOST_PARTICLES or count % steps.REINITIALISED_ONE_IN:
        raise InputError(
            f"particles must be a multiple of {steps.REINITIALISED_ONE_IN} up to {MOST_PARTICLES},"
            f" not {count}."
        )


class _Filtered(NamedTuple):
    """What the smoother keeps of a step."""

    step: Step
    particles: Snapshot
    parent: Parents


class MapMatcher:
    """The filter of one walk, in constant memory. The same steps always give the same numbers.

    Attributes:
        particles: None until something is observed.
    """

    def __init__(
        self, walk_map: WalkMap, settings: MatchSettings, particles: int = PARTICLES, seed: int = 0
    ) -> None:
        check_particles(particles)
        self._map, self._count, self._settings = walk_map, particles, settings
        self._rng = np.random.default_rng(seed)
        self._rests_on_one_fix = False
        self.particles: Particles | None = None

    def step(self, step: Step) -> Float32[np.ndarray, " 6"]:
        """Filters one step, and returns its row of `Estimates`."""
        filtered = self._absorb(step)
        return _UNPLACED if filtered is None else np.array(self._summarise(filtered.particles))

    def filter(self, walk: Iterable[Step]) -> Estimates:
        """Filters some steps."""
        return _stacked(map(self.step, walk))

    def smooth(self, walk: Iterable[Step]) -> Estimates:
        """Runs a whole walk, and gives each step the benefit of those that follow it."""
        breaks = 0

        def part_of(step: Step) -> int:
            nonlocal breaks
            breaks += step.afresh
            return breaks

        parts = (self._smooth_part(part) for _, part in itertools.groupby(walk, part_of))
        return _stacked(itertools.chain.from_iterable(parts))

    def _absorb(self, step: Step) -> _Filtered | None:
        particles, parent = None if step.afresh else self.particles, _no_parents(self._count)
        if particles is not None:
            move = Move(*map(np.float32, step.move))  # type: ignore[arg-type]
            particles, parent = steps.predict(particles, move, *self._model(step))
        for observation in step.seen:
            model, is_first = self._model(step), particles is None
            if particles is None:
                particles = steps.initialise(observation, *model, self._count)
            else:
                particles, parent = steps.update(particles, parent, observation, *model)
            self._rests_on_one_fix = is_first and isinstance(observation, Fix)
        self.particles = particles
        return None if particles is None else _Filtered(step, Snapshot.of(particles), parent)

    def _model(self, step: Step) -> tuple[WalkMap, MatchSettings, Draws]:
        settings = _on_device(self._settings, step.compass, self._rests_on_one_fix)
        return self._map, settings, new_draws(self._rng, self._count)

    def _summarise(self, particles: Snapshot) -> Float[Array, " 6"]:
        return steps.summarise(particles, len(self._map.height_m))

    def _smooth_part(self, walk: Iterator[Step]) -> Iterator[Float32[np.ndarray, " 6"]]:
        """Fixed-lag smoothing through the particles' ancestors (Kitagawa 1996).

        Steps that have no ancestors are filtered backwards in time instead: those before the first
        observation, and those before a reinitialisation that most of the weight descends from.
        """
        unplaced, window = [], []
        for step in walk:
            if first := self._absorb(step):
                window.append(first)
                break
            unplaced.append(step)
        else:
            yield from [_UNPLACED] * len(unplaced)
        at_first = self.particles
        while window:
            ahead = itertools.islice(walk, 2 * LAG_STEPS - len(window))
            window += filter(None, map(self._absorb, ahead))
            done = LAG_STEPS if len(window) == 2 * LAG_STEPS else len(window)
            log_weights, orphans = _smoothed_weights(window)
            known = [*unplaced, *(filtered.step for filtered in window)]
            if orphans:
                backwards = self._filter_backwards(self.particles, known)
                yield from backwards[: len(unplaced) + min(orphans, done)]
            elif unplaced and at_first:
                smoothed = at_first._replace(log_weight=jax.nn.log_softmax(log_weights[0]))
                yield from self._filter_backwards(smoothed, known[: len(unplaced) + 1])
            for index in range(orphans, done):
                particles = window[index].particles._replace(log_weight=log_weights[index])
                yield np.array(self._summarise(particles))
            unplaced, window = [], window[done:]

    def _filter_backwards(
        self, last: Particles | None, walk: Sequence[Step]
    ) -> list[Float32[np.ndarray, " 6"]]:
        """The rows of all steps but the last, from that one's particles."""
        assert last is not None
        backwards, rows = MapMatcher(self._map, self._settings, self._count), []
        backwards.particles = last._replace(velocity_mps=-last.velocity_mps)
        for later, earlier in itertools.pairwise(reversed(walk)):
            move = later.move._replace(xy_m=-later.move.xy_m, rise_m=-later.move.rise_m)
            rows.append(backwards.step(earlier._replace(move=move, afresh=False)))
        return rows[::-1]


def _stacked(rows: Iterable[Float32[np.ndarray, " 6"]]) -> Estimates:
    return np.array(list(rows), np.float32).reshape(-1, len(_UNPLACED))


@functools.lru_cache(maxsize=16)
def _on_device(settings: MatchSettings, compass: bool, rests_on_one_fix: bool) -> MatchSettings:
    if not compass:
        settings = settings._replace(heading_unknown=1.0)
    if rests_on_one_fix:  # If that was wild, the walker may be anywhere.
        settings = settings._replace(lost=settings.wild_share)
    return jax.device_put(MatchSettings(*map(np.float32, settings)))  # type: ignore[arg-type]


@functools.lru_cache(maxsize=4)
def _no_parents(count: int) -> Parents:
    return jax.device_put(np.full(count, count, np.int32))


def _smoothed_weights(window: Sequence[_Filtered]) -> tuple[list[PerParticle], int]:
    """Each step's smoothed log-weights, and how many of the first steps inherit under half."""
    log_weights, inherited = [window[-1].particles.log_weight], []
    for index in range(len(window) - 1, 0, -1):
        earlier, pooled = window[index - 1].particles, index % _BIN_EVERY == 1
        log_weight, total = _pass_to_parents(log_weights[-1], window[index].parent, earlier, pooled)
        log_weights.append(log_weight)
        inherited.append(total)
    return log_weights[::-1], sum(float(total) < 0.5 for total in inherited)


@functools.partial(jax.jit, static_argnames="pooled")
def _pass_to_parents(
    log_weight: PerParticle, parent: Parents, earlier: Snapshot, pooled: bool
) -> tuple[PerParticle, Float[Array, ""]]:
    """The smoothed log-weights of the step before, and their total.

    A particle's smoothed weight is the sum of its children's. That alone would soon leave one
    ancestor. But particles in nearly the same state have the same future, so if `pooled`, those in
    one bin divide what they inherit in proportion to their filtered weights. Bins are hashed.
    """
    weight = jnp.zeros_like(log_weight).at[parent].add(jnp.exp(log_weight), mode="drop")
    if not pooled:
        return jnp.log(weight), weight.sum()
    turn = earlier.turn_rad % (2 * np.pi) / _BIN_RAD
    discrete = earlier.floor, earlier.odometry_mode, earlier.fix_set_aside
    key = jnp.zeros(len(weight), jnp.uint32)
    for part in (*(earlier.xy_m / _BIN_M), earlier.climb_m / _BIN_M, turn, *discrete):
        key = (key ^ (key >> 15)) * np.uint32(0x9E3779B1) + part.astype(int).astype(jnp.uint32)
    key *= np.uint32(0x85EBCA6B)
    slot = key >> 16
    # Of two bins that meet in a slot, one is left as it is.
    owns = jnp.zeros(_BIN_SLOTS, jnp.uint32).at[slot].max(key)[slot] == key
    filtered = jnp.exp(earlier.log_weight) + 1e-30
    inherited, total = (
        jnp.zeros(_BIN_SLOTS).at[slot].add(owns * values)[slot] for values in (weight, filtered)
    )
    return jnp.log(jnp.where(owns, inherited * (filtered / total), weight)), weight.sum()


def match_walks(
    walks: Sequence[Iterable[Step]],
    walk_map: WalkMap,
    settings: MatchSettings | Sequence[MatchSettings],
    *,
    online: bool = False,
    particles: int = PARTICLES,
    seed: int = 0,
) -> list[Estimates]:
    """Smooths a batch of walks, or with `online` filters them. None affects another's result.

    Args:
        walks: Each walk's steps, which may be made as they are needed.
        walk_map: From `make_walk_map`.
        settings: One for all walks, or one for each.
        online: Use only the past.
        particles: For each walk.
        seed: Of each walk's random numbers.
    """

    def match(walk: Iterable[Step], settings: MatchSettings) -> Estimates:
        matcher = MapMatcher(walk_map, settings, particles, seed)
        return matcher.filter(walk) if online else matcher.smooth(walk)

    each = [settings] * len(walks) if isinstance(settings, MatchSettings) else settings
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        return list(pool.map(match, walks, each))
