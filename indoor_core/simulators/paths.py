"""Random walking paths in the open, and odometry that drifts from them."""

import numpy as np
from jaxtyping import Float64

from indoor_core.geometry.plane import as_xy


def simulate_paths(
    time_s: Float64[np.ndarray, " time"], count: int, rng: np.random.Generator
) -> Float64[np.ndarray, "path time 2"]:
    """Walks at 0.9 to 1.5 m/s that wander a little, and turn a corner about every 12 s."""
    step_s = np.diff(time_s, prepend=time_s[0])
    shape = count, len(time_s)
    corners = (rng.random(shape) < step_s / 12) * rng.choice([-np.pi / 2, np.pi / 2], shape)
    turns = corners + 0.1 * np.sqrt(step_s) * rng.standard_normal(shape)
    heading = rng.uniform(0, 2 * np.pi, (count, 1)) + turns.cumsum(axis=1)
    return as_xy((rng.uniform(0.9, 1.5, (count, 1)) * step_s * np.exp(1j * heading)).cumsum(axis=1))


def simulate_odometry(
    time_s: Float64[np.ndarray, " time"],
    truth_m: Float64[np.ndarray, "path time 2"],
    rng: np.random.Generator,
    drift_m_per_sqrt_s: float = 0.3,
    turn_rad_per_sqrt_s: float = 0.0,
    scale_sigma: float = 0.0,
) -> Float64[np.ndarray, "path time 2"]:
    """Odometry that starts at (0, 0) with the true heading; its errors are random walks.

    Each true step d, as x + iy, becomes exp(scale + i heading) d + drift. The log scale is drawn
    once a path, and the heading's error and the drift have variances that grow with time.
    """
    root_s, shape = np.sqrt(np.diff(time_s, prepend=time_s[0])), truth_m.shape[:2]
    steps = np.diff(truth_m, axis=1, prepend=truth_m[:, :1]) @ (1, 1j)
    heading = (turn_rad_per_sqrt_s * root_s * rng.standard_normal(shape)).cumsum(axis=1)
    gain = np.exp(scale_sigma * rng.standard_normal((len(truth_m), 1)) + 1j * heading)
    drift_m = drift_m_per_sqrt_s * root_s[:, None] * rng.standard_normal(truth_m.shape)
    return (as_xy(gain * steps) + drift_m).cumsum(axis=1)


def rotate(
    xy_m: Float64[np.ndarray, "*batch 2"], angle_rad: float | Float64[np.ndarray, "..."]
) -> Float64[np.ndarray, "*batch 2"]:
    """Turns points anticlockwise about the origin."""
    return as_xy(xy_m @ (1, 1j) * np.exp(1j * angle_rad))
