"""Points of the plane as complex numbers, with which one product turns and scales them."""

import numpy as np
from jaxtyping import Complex, Complex128, Float


def as_complex(xy: Float[np.ndarray, "*point 2"]) -> Complex128[np.ndarray, "*point"]:
    """Points as x + iy, in double precision."""
    xy = np.asarray(xy, float)
    return xy[..., 0] + 1j * xy[..., 1]


def as_xy(points: Complex[np.ndarray, "*point"]) -> Float[np.ndarray, "*point 2"]:
    """The inverse of `as_complex`."""
    return np.stack([points.real, points.imag], axis=-1)


def rotation(angle_rad: float) -> Float[np.ndarray, "2 2"]:
    """The matrix of an anticlockwise turn."""
    cos, sin = np.cos(angle_rad), np.sin(angle_rad)
    return np.array([[cos, -sin], [sin, cos]])
