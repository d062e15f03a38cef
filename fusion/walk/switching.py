"""The states that the sensors can be in, how they switch, and how each explains a fix."""

import enum
import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float64

from fusion.kalman.factored import Entry
from fusion.kalman.loop import unfused
from fusion.walk import model
from fusion.walk.model import (
    FIX_ROW,
    POSITION_ROW,
    UNKNOWN_M2,
    Disturbance,
    WalkState,
    squared_distance,
)
from fusion.walk.noise import NoiseLevels
from fusion.walk.preintegration import Leg

HOLDS, FAILS = range(2)  # The states of the odometry.
GOOD, SILENT, BIASED = range(3)  # Those of the source. A silent one gives wild or frozen values.

# The priors: mean seconds between events, and mean durations.
_ODOMETRY_HOLDS_S, _ODOMETRY_FAILS_S = 1000.0, 40.0
_UNBIASED_S, _BIASED_S, _WILD_S, _FROZEN_S = 1000.0, 5.0, 10.0, 60.0
_BETWEEN_TURNS_S, _BETWEEN_JUMPS_S = 10.0, 40_000.0
_WILD_AT_FIRST, _TURNS_WILD, _STAYS_WILD = 0.02, 0.005, 0.85  # For each fix.
# A gross error follows Student's t, with a scale of this many innovations and some metres more.
_GROSS_SIGMAS, _GROSS_M = 4.0, 8.0
_TURN_M2_PER_S2 = 2.0
_FIRST_FIX_PER_M2 = 1e-4


class Event(enum.IntEnum):
    """What explains a fix."""

    NONE = 0
    TURN = 1
    JUMP = 2
    NO_FIX = 3
    BIAS_STARTS = 4
    BIAS_ENDS = 5
    FREEZE = 6


# Each way into a state of the source: from which state, to which, and by what event.
# The ways into one state are neighbours.
SWITCHES = np.array(
    [
        (GOOD, GOOD, Event.NONE),
        (GOOD, GOOD, Event.TURN),
        (GOOD, GOOD, Event.JUMP),
        (SILENT, GOOD, Event.NONE),
        (SILENT, GOOD, Event.TURN),
        (BIASED, GOOD, Event.BIAS_ENDS),
        (GOOD, SILENT, Event.NO_FIX),
        (GOOD, SILENT, Event.FREEZE),
        (SILENT, SILENT, Event.NO_FIX),
        (GOOD, BIASED, Event.BIAS_STARTS),
        (BIASED, BIASED, Event.NONE),
        (BIASED, BIASED, Event.TURN),
        (BIASED, BIASED, Event.NO_FIX),
        (BIASED, BIASED, Event.BIAS_STARTS),
    ]
)


class FixInput(NamedTuple):
    """A fix, its unit of error, and its squared distance and leg from the fix before."""

    xy_m: Float[Any, "*fix 2"]
    unit_m: Float[Any, "*fix"]
    hop_m2: Float[Any, "*fix"]
    leg: Leg

    @property
    def repeats(self) -> Entry:
        """Whether it has exactly the value of the fix before."""
        return self.hop_m2 == 0


def _gross_m2(usual_m2: Entry) -> Entry:
    return _GROSS_SIGMAS**2 * usual_m2 + _GROSS_M**2


def chance(leg: Leg, mean_interval_s: float) -> Array:
    """The probability of an event in a leg; at most a half, however long the leg is."""
    return leg.duration_s / (mean_interval_s + 2 * leg.duration_s)


def initial_odds() -> Float64[np.ndarray, "2 3"]:
    """Of the states of the odometry and of the source, before the first fix."""
    source = [1, _WILD_AT_FIRST, _BIASED_S / _UNBIASED_S]
    return np.outer([_ODOMETRY_HOLDS_S, _ODOMETRY_FAILS_S], source)


def initial_bias_m2(levels: NoiseLevels, source_state: Entry) -> Entry:
    """The variance of the bias before the first fix."""
    return np.where(source_state == BIASED, _gross_m2(levels.fix**2), levels.shared_m2)


def odometry_chances(leg: Leg) -> tuple[Array, Array]:
    """The probabilities that the odometry fails in a leg, and that it comes back."""
    return chance(leg, _ODOMETRY_HOLDS_S), chance(leg, _ODOMETRY_FAILS_S)


def switch_chances(fix: FixInput) -> dict[tuple[int, int, int], Entry]:
    """The probability of each of the `SWITCHES`, given the state that it leaves."""
    leg = fix.leg
    turn, jump = chance(leg, _BETWEEN_TURNS_S), chance(leg, _BETWEEN_JUMPS_S)
    starts, ends = jnp.minimum(chance(leg, _UNBIASED_S), _TURNS_WILD), chance(leg, _BIASED_S)
    stays_wild = _STAYS_WILD * jnp.exp(-leg.duration_s / _WILD_S)
    stays_silent = jnp.where(fix.repeats, 1 - chance(leg, _FROZEN_S), stays_wild)
    # As large a share of slow fixes is wild as of fast ones, though their spells hold fewer.
    turns_wild = _TURNS_WILD * (1 - stays_wild) / (1 - _STAYS_WILD)
    stays_good = (1 - turns_wild) * (1 - starts) * (1 - jump)
    stays_biased = (1 - ends) * (1 - starts)
    return {
        (GOOD, GOOD, Event.NONE): stays_good * (1 - turn),
        (GOOD, GOOD, Event.TURN): stays_good * turn,
        (GOOD, GOOD, Event.JUMP): jump,
        (SILENT, GOOD, Event.NONE): (1 - stays_silent) * (1 - turn),
        (SILENT, GOOD, Event.TURN): (1 - stays_silent) * turn,
        (BIASED, GOOD, Event.BIAS_ENDS): ends,
        (GOOD, SILENT, Event.NO_FIX): jnp.where(fix.repeats, 0, turns_wild),
        (GOOD, SILENT, Event.FREEZE): _TURNS_WILD,
        (SILENT, SILENT, Event.NO_FIX): stays_silent,
        (GOOD, BIASED, Event.BIAS_STARTS): starts,
        (BIASED, BIASED, Event.NONE): stays_biased * (1 - turn),
        (BIASED, BIASED, Event.TURN): stays_biased * turn,
        (BIASED, BIASED, Event.NO_FIX): _TURNS_WILD * (1 - stays_wild),  # Wild, and then back.
        (BIASED, BIASED, Event.BIAS_STARTS): starts,
    }


@unfused
def event_likelihoods(
    state: WalkState, levels: NoiseLevels, stickiness: Entry, turn_part: Entry, fix: FixInput
) -> list[Array]:
    """The density of the fix under each `Event`.

    A repeated value has a probability instead: 1 from a frozen source, and from one that measures,
    the density relative to its peak. So it passes for a measurement while the walker is at rest.
    """
    expected_m, spread_m2 = model.project(state, FIX_ROW)
    position_m, position_m2 = model.project(state, POSITION_ROW)
    spread_m2 = spread_m2 + levels.white_m2
    miss_m2 = squared_distance(fix.xy_m, expected_m) / 2

    def likelihood(relative: Array, variance_m2: Array) -> Array:
        density = relative / (2 * math.pi * variance_m2)
        density = jnp.where(position_m2 < UNKNOWN_M2 / 2, density, _FIRST_FIX_PER_M2)
        return jnp.where(fix.repeats, relative, density)

    def gaussian(miss_m2: Array, variance_m2: Array) -> Array:
        return likelihood(jnp.exp(-miss_m2 / variance_m2), variance_m2)

    gross_m2 = _gross_m2(spread_m2)
    gross = likelihood((gross_m2 / (gross_m2 + miss_m2)) ** 2, gross_m2)
    turn, duration_s = disturbance(Event.TURN, fix.leg, turn_part), fix.leg.duration_s
    turn_m2 = turn.position_m2 + turn.velocity_m2_per_s2 * duration_s**2
    stays, hops = gaussian(fix.hop_m2 / 2, levels.white_m2), 1 - stickiness
    likelihoods = {
        Event.NONE: stickiness * stays + hops * gaussian(miss_m2, spread_m2 / hops),
        Event.TURN: gaussian(miss_m2, spread_m2 + turn_m2),
        Event.JUMP: gross,
        Event.NO_FIX: jnp.where(fix.repeats, 1, gross),
        Event.FREEZE: jnp.broadcast_to(1.0 * fix.repeats, gross.shape),
        Event.BIAS_STARTS: gross,
        Event.BIAS_ENDS: gaussian(
            squared_distance(fix.xy_m, position_m) / 2, position_m2 + levels.fix**2
        ),
    }
    return [likelihoods[event] for event in Event]


def is_measured(event: Entry) -> Entry:
    """Whether the fix says anything about the position."""
    return (event != Event.NO_FIX) & (event != Event.FREEZE)


def unseen_turn(leg: Leg, levels: NoiseLevels, holds: Entry) -> Entry:
    """The part of a turn's variance that is left once the leg's odometry has been taken in."""
    variance_m2, present = model.odometry_noise(leg, levels, holds)
    turn_m2 = _TURN_M2_PER_S2 * leg.duration_s**2
    return jnp.where(present, variance_m2 / (variance_m2 + turn_m2 + 1e-12), 1)


def disturbance(event: Entry, leg: Leg, turn_part: Entry = 1.0) -> Disturbance:
    """What an event does to the state.

    A jump or a bias may be of any size. A turn may come at any time in the leg. A value that begins
    to repeat may mean that the walker has stopped, even if the source no longer measures.
    """
    turn_m2_per_s2 = (event == Event.TURN) * turn_part * _TURN_M2_PER_S2
    return Disturbance(
        position_m2=(event == Event.JUMP) * UNKNOWN_M2 + turn_m2_per_s2 * leg.duration_s**2 / 4,
        velocity_m2_per_s2=turn_m2_per_s2 + (event == Event.FREEZE) * _TURN_M2_PER_S2,
        bias_m2=(event == Event.BIAS_STARTS) * UNKNOWN_M2,
        bias_ends=event == Event.BIAS_ENDS,
        stops=event == Event.FREEZE,
    )
