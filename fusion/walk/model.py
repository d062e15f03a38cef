"""The linear Gaussian model of a walk, given its noise levels and what state its sensors are in.

Points of the plane are complex numbers, and variances are per axis. The state is the position p,
the mean velocity v over the latest leg, the error b that neighbouring fixes share, and the gain g,
which holds the odometry's heading offset and scale. Over a leg of T seconds,

    v' = v + N(0, q^2 T)                      q: the level `speed_change`
    p' = p + T v'
    b' = a b + N(0, (1 - a^2) c s^2)          a = exp(-T / correlation_s), c: `share`, s: `fix_m`
    g' = g + N(0, turn^2 T)

and the two sensors measure

    g' d = T v' + N(0, drift^2 T)             d: the odometry's displacement
    fix  = p' + b' + N(0, (1 - c) s^2)

All of it is linear in the state, so it needs no start pose. The filter has two stages (Friedland
1969): one for (p, v, b) given g, whose matrices are all real, and one for g.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fusion.kalman import factored
from fusion.kalman.factored import CovarianceFactors, Entry, FactoredGaussian, Matrix, Vector
from fusion.kalman.loop import unfused
from fusion.walk.noise import NoiseLevels
from fusion.walk.preintegration import Leg

POSITION_ROW, FIX_ROW = [1, 0, 0], [1, 0, 1]
UNKNOWN_M2 = 1e14
_LOOSE_GAIN_PER_S = 0.05
_LONGEST_WANDER_S = 20.0  # However long a pause lasts, nobody gets much faster in it.
_BLIND_M2_PER_S = 4.0  # How a walker strays while the odometry has a gap.


class Disturbance(NamedTuple):
    """What happens in a leg beyond the usual noise: variances to add, and the fate of the bias.

    Attributes:
        position_m2: For a jump.
        velocity_m2_per_s2: For a sharp turn, a start or a stop.
        bias_m2: For the start of a biased spell.
        gain: For odometry that comes back at another heading.
        bias_lasts: Whether the bias does not fade, as during such a spell.
        bias_ends: Whether it is drawn afresh, as after one.
        stops: Whether the velocity is drawn afresh, around zero.
    """

    position_m2: Entry = 0
    velocity_m2_per_s2: Entry = 0
    bias_m2: Entry = 0
    gain: Entry = 0
    bias_lasts: Entry = False
    bias_ends: Entry = False
    stops: Entry = False


class WalkState(NamedTuple):
    """A Gaussian belief, for any batch of filters.

    Points have a first axis of x and y: XLA vectorises real numbers, but not complex ones.

    Attributes:
        given_gain: Of (p, v, b), if g is its mean. Each entry of the mean is [4, *batch]: a point,
            and then the point that is its derivative by g.
        gain: The mean of g, [2, *batch].
        gain_variance: Its variance.
    """

    given_gain: FactoredGaussian
    gain: Float[Any, "2 *batch"]
    gain_variance: Float[Any, "*batch"]


def _times(a: Any, b: Any) -> Array:
    """The complex product of two (x, y) pairs."""
    return jnp.stack([a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]])


def squared_distance(point: Any, other: Any) -> Array:
    """Between two (x, y) pairs."""
    return (point[0] - other[0]) ** 2 + (point[1] - other[1]) ** 2


def initial_state(xy_m: Float[np.ndarray, "2"], bias_m2: Float[np.ndarray, "*batch"]) -> WalkState:
    """Anywhere, at any heading, and at about a walker's speed."""
    zero = np.zeros(bias_m2.shape)
    mean = [np.add.outer(entry, zero) for entry in ([*xy_m, 0, 0], np.zeros(4), np.zeros(4))]
    variances = [zero + UNKNOWN_M2, zero + 1, bias_m2]
    given_gain = FactoredGaussian(mean, [[zero, zero], [zero], []], variances)
    return WalkState(given_gain, np.array([zero, zero]), zero + 1)


def project(state: WalkState, row: Vector) -> tuple[Array, Array]:
    """The mean, [2, *batch], and the variance of `row @ (p, v, b)`."""
    mean, variance = factored.project(state.given_gain, row)
    return mean[:2], variance + (mean[2] ** 2 + mean[3] ** 2) * state.gain_variance


def transition(
    leg: Leg, levels: NoiseLevels, extra: Disturbance
) -> tuple[Matrix, CovarianceFactors, Entry]:
    """F and Q of (p, v, b), and the variance that g gains, which at 1 is any heading."""
    duration_s = leg.duration_s
    decay = jnp.exp(-duration_s / jnp.maximum(levels.correlation_s, 1e-6))
    decay = jnp.where(extra.bias_ends, 0, decay)
    moves = jnp.where(extra.stops, 0.0, 1.0)
    matrix = [[1, duration_s, 0], [0, moves, 0], [0, 0, jnp.where(extra.bias_lasts, 1, decay)]]
    wander_s = jnp.minimum(leg.spacing_s, _LONGEST_WANDER_S)
    variances = [
        extra.position_m2,
        extra.velocity_m2_per_s2 + levels.speed_change**2 * wander_s,
        extra.bias_m2 + (1 - decay**2) * levels.shared_m2,
    ]
    noise = CovarianceFactors([[1, duration_s, 0], [0, 1, 0], [0, 0, 1]], variances)
    return matrix, noise, jnp.minimum(extra.gain + levels.turn**2 * leg.spacing_s, 1)


def odometry_noise(leg: Leg, levels: NoiseLevels, holds: Entry) -> tuple[Entry, Entry]:
    """The variance of a leg's odometry, and whether it is there to be believed."""
    variance_m2 = levels.drift**2 * leg.exposure + _BLIND_M2_PER_S * leg.blind_s
    return variance_m2, holds & (leg.blind_s < leg.duration_s)


@unfused
def advance(
    state: WalkState, leg: Leg, levels: NoiseLevels, extra: Disturbance, holds: Entry
) -> WalkState:
    """Predicts over a leg, and takes in its odometry where that `holds`.

    When g gains the variance W beyond its own V, a derivative A by it shrinks to A V / (V + W), and
    the rest becomes noise of covariance Re(A A*) V W / (V + W). The odometry updates the first
    stage only, and leaves g to the fixes: otherwise g = 0 would explain away every jolt in d.
    """
    matrix, noise, gain_noise = transition(leg, levels, extra)
    kept = state.gain_variance / (state.gain_variance + gain_noise)
    slopes = [factored.dot(row, state.given_gain.mean)[2:] for row in matrix]
    lost = CovarianceFactors([list(slope) for slope in slopes], [kept * gain_noise] * 2)
    moved = factored.predict(state.given_gain, matrix, factored.add(noise, lost))
    mean = [jnp.concatenate([entry[:2], kept * entry[2:]]) for entry in moved.mean]

    move_m = jnp.stack([jnp.broadcast_to(part, kept.shape) for part in leg.move_m])
    measured = jnp.concatenate([_times(state.gain, move_m), move_m])
    variance_m2, present = odometry_noise(leg, levels, holds)
    row = [0, leg.duration_s, 0]
    given_gain, _ = factored.update(moved._replace(mean=mean), row, measured, variance_m2, present)
    return WalkState(given_gain, state.gain, state.gain_variance + gain_noise)


def relearn_gain(state: WalkState, leg: Leg, levels: NoiseLevels) -> WalkState:
    """While the odometry is not believed, g is loosened and follows the velocity: T v = g d.

    So when the odometry comes back, at whatever heading, it is of use at once.
    """
    variance = jnp.minimum(state.gain_variance + _LOOSE_GAIN_PER_S * leg.duration_s, 1)
    step_m, step_m2 = project(state, [0, leg.duration_s, 0])
    spread_m2 = step_m2 + levels.drift**2 * leg.exposure + 1e-12
    move_x, move_y = leg.move_m
    total_m2 = spread_m2 + (move_x**2 + move_y**2) * variance
    change = (
        _times((move_x, -move_y), step_m - _times(state.gain, leg.move_m)) * variance / total_m2
    )
    return WalkState(state.given_gain, state.gain + change, variance * spread_m2 / total_m2)


@unfused
def take_fix(
    state: WalkState, xy_m: Float[Array, "2"], white_m2: Entry, present: Entry
) -> WalkState:
    """Updates both stages.

    To g, the fix is a measurement e = A (g - mean) + N(0, S), where e is the first stage's
    innovation, S its variance and A the derivative of the expected fix by g.
    """
    expected, spread_m2 = factored.project(state.given_gain, FIX_ROW)
    spread_m2 = spread_m2 + white_m2
    measured = jnp.expand_dims(jnp.append(xy_m, jnp.zeros(2)), range(1, expected.ndim))
    given_gain, _ = factored.update(state.given_gain, FIX_ROW, measured, white_m2, present)

    slope_x, slope_y = expected[2:]
    total_m2 = spread_m2 + (slope_x**2 + slope_y**2) * state.gain_variance
    step = _times((slope_x, -slope_y), measured[:2] - expected[:2])
    step = step * jnp.where(present, state.gain_variance / total_m2, 0)
    mean = [jnp.concatenate([m[:2] + _times(m[2:], step), m[2:]]) for m in given_gain.mean]
    variance = state.gain_variance * jnp.where(present, spread_m2 / total_m2, 1)
    return WalkState(given_gain._replace(mean=mean), state.gain + step, variance)
