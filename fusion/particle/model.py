"""The particle filter's state, inputs and parameters. docs/tracking.md states the model."""

import enum
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real, Shaped, UInt8

from indoor_core.geometry.lattice import Lattice

COST_UNIT = 1 / 16  # Nats for each count of `WalkMap.cost`.

Scalar = Real[ArrayLike, ""]  # A Python number, or what `jax.jit` makes of one.
PerParticle = Float[Array, " particle"]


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

    def cost_at(
        self, floor: Int[Array, " particle"], xy_m: Float[Array, "2 particle"]
    ) -> Int[Array, " particle"]:
        """In counts of `COST_UNIT`: XLA is far slower if they become floats at once."""
        return look_up(self.cost, floor, (xy_m / self.cost_cell_m).astype(int)).astype(int)


def make_walk_map(
    cost: UInt8[np.ndarray, "floor x y"],
    cost_cell_m: float,
    lattice: Lattice,
    height_m: Float[np.ndarray, " floor"],
) -> WalkMap:
    """Puts a map on the device. `cost` counts `COST_UNIT`s; open space is zeros of any size.

    A cell's prior is the mean of exp(-cost) at 4 x 4 points within it.
    """
    within = (np.mgrid[:4, :4].reshape(2, -1).T - 1.5) / 4 * lattice.cell_m
    index = ((lattice.xy_m[:, None] + within) / cost_cell_m).astype(int)
    x, y = np.moveaxis(index.clip(0, np.subtract(cost.shape[1:], 1)), -1, 0)
    prior = np.exp(-COST_UNIT * cost[lattice.floor[:, None], x, y]).mean(axis=1)
    log_prior = np.log(prior / prior.sum())
    return WalkMap(*jax.device_put((cost, cost_cell_m, lattice, log_prior, np.asarray(height_m))))


def look_up(
    grid: Shaped[ArrayLike, "floor x y"],
    floor: Int[Array, " particle"],
    square: Int[Array, "2 particle"],
) -> Shaped[Array, " particle"]:
    """grid[floor, x, y]. Beyond the grid, the value at its edge holds."""
    _, width, depth = jnp.shape(grid)
    flat = (floor * width + square[0].clip(0, width - 1)) * depth + square[1].clip(0, depth - 1)
    return jnp.ravel(grid).at[flat].get(mode="promise_in_bounds", wrap_negative_indices=False)


class MatchSettings(NamedTuple):
    """How people walk and how their sensors err. Spreads are standard deviations.

    Attributes:
        heading_rad: The turn from the odometry's frame to the map, if it is known.
        heading_spread_rad: How far a walk's turn is from that.
        heading_unknown: The share of walks whose turn may be anything.
        heading_drift: Radians for each root metre walked.
        scale_spread: Of the logarithm of the odometry's scale.
        scale_memory_m: The distance over which that scale is forgotten.
        noise_scale: The factor on the odometry's stated standard deviation.
        speed_mps: Per axis, of a walker whose odometry is missing or does not hold.
        speed_memory_s: How long such a walker keeps a course.
        rides_per_s: How often a walker who takes no steps begins to ride.
        ride_s: The mean length of a ride, unless steps end it.
        faults_per_s: How often the odometry begins to mislead, whatever it senses.
        fault_s: The mean length of such a fault.
        wild_share: The share of fixes that say nothing of the walker.
        biased_share: The share of the time for which a source of fixes is biased.
        biased_s: The mean length of a spell of bias.
        fix_noise_spread: Of the logarithm of a fix's true standard deviation.
        cost_scale: The factor on the map's costs.
        cost_per_m: The share of a square's cost that each metre walked in it adds.
        floor_changes_per_s: Without a barometer.
        storey_spread: Of the logarithm of the error in a storey's height.
        lost: The chance, at each observation, that the walker is somewhere else altogether.
        flatten: Resampling follows the weights to this power, so that light particles live longer.
    """

    heading_rad: float = 0.0
    heading_spread_rad: float = 0.15
    heading_unknown: float = 1.0
    heading_drift: float = 0.025
    scale_spread: float = 0.08
    scale_memory_m: float = 100.0
    noise_scale: float = 1.0
    speed_mps: float = 1.0
    speed_memory_s: float = 6.0
    rides_per_s: float = 1 / 40
    ride_s: float = 200.0
    faults_per_s: float = 1 / 1500
    fault_s: float = 60.0
    wild_share: float = 0.02
    biased_share: float = 0.02
    biased_s: float = 10.0
    fix_noise_spread: float = 0.7
    cost_scale: float = 1.0
    cost_per_m: float = 0.4
    floor_changes_per_s: float = 1e-3
    storey_spread: float = 0.25
    lost: float = 1e-5
    flatten: float = 0.7


class OdometryMode(enum.IntEnum):
    """Whether the odometry describes the walker's motion. If not, the walker may go any way."""

    HOLDS = 0
    RIDING = 1  # A trolley, wheelchair or escalator moves a walker who takes no steps.
    FAULTY = 2  # Steps are sensed but misread, as when the phone is carried in an unknown way.


class Particles(NamedTuple):
    """Weighted hypotheses about the walker and the sensors.

    Attributes:
        xy_m: The position.
        floor: The index of the floor.
        log_weight: Normalised.
        turn_rad: From the odometry's frame to the map.
        log_scale: Of the odometry's distances.
        odometry_mode: An `OdometryMode`.
        velocity_mps: What moves the walker while the odometry is missing or does not hold.
        climb_m: The barometric height above `floor`.
        storey: The factor on the heights of floors.
        fix_noise: A standard normal that scales the noise of fixes.
        fix_bias_m: The mean of the Gaussian belief in the fixes' bias.
        fix_bias_variance_m2: Its variance per axis; 0 while the fixes are not biased.
        fix_set_aside: Whether the latest fix was wild or biased.
    """

    xy_m: Float[Array, "2 particle"]
    floor: Int[Array, " particle"]
    log_weight: PerParticle
    turn_rad: PerParticle
    log_scale: PerParticle
    odometry_mode: Int[Array, " particle"]
    velocity_mps: Float[Array, "2 particle"]
    climb_m: PerParticle
    storey: PerParticle
    fix_noise: PerParticle
    fix_bias_m: Float[Array, "2 particle"]
    fix_bias_variance_m2: PerParticle
    fix_set_aside: Bool[Array, " particle"]

    @property
    def odometry_holds(self) -> Bool[Array, " particle"]:
        """Whether each particle follows the odometry."""
        return self.odometry_mode == OdometryMode.HOLDS

    def on_map(self, odometry_m: Float[ArrayLike, " 2"]) -> Float[Array, "2 particle"]:
        """A displacement d of the odometry as each particle takes it: s R(turn) d, or 0."""
        scale = jnp.where(self.odometry_holds, jnp.exp(self.log_scale), 0)
        cos, sin = scale * jnp.cos(self.turn_rad), scale * jnp.sin(self.turn_rad)
        x_m, y_m = jnp.asarray(odometry_m)
        return jnp.stack([cos * x_m - sin * y_m, sin * x_m + cos * y_m])

    def reweighted(self, log_factor: Float[Array, "#particle"] | Scalar) -> "Particles":
        """The particles with their weights multiplied, and not normalised."""
        return self._replace(log_weight=self.log_weight + log_factor)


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
    """An observation that scores every cell, such as a WiFi scan.

    Attributes:
        log_p: The log-likelihood of each cell, up to a constant.
        offset_m: Where it was observed, from the walker and in the odometry's frame.
        power: Tempers it, as far as its error repeats that of the observation before.
        power_without_odometry: The same, if the walker moved although the odometry did not hold.
    """

    log_p: Float[Array, " cell"]
    offset_m: Float[np.ndarray, " 2"]
    power: float = 1.0
    power_without_odometry: float = 1.0


class Fix(NamedTuple):
    """An observation of the position.

    Attributes:
        xy_m: On the map.
        sigma_m: Its nominal standard deviation per axis. The filter infers the true one.
        floor: The index of its floor; -1 if that is unknown.
        offset_m: Where it was observed, from the walker and in the odometry's frame.
        elapsed_s: Since the fix before.
        least_sigma_m: The true standard deviation is no less than this, nor by default `sigma_m`.
    """

    xy_m: Float[np.ndarray, " 2"]
    sigma_m: float
    floor: int
    offset_m: Float[np.ndarray, " 2"]
    elapsed_s: float = 1.0
    least_sigma_m: float = np.inf


Observation = Likelihood | Fix
