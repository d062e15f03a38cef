"""Hamilton quaternions in NumPy, w first. Each turns the phone's frame into the world's."""

import numpy as np
from jaxtyping import Float

Quaternions = Float[np.ndarray, "*#batch 4"]
Vectors = Float[np.ndarray, "*#batch 3"]


def from_xyzw(xyzw: Quaternions) -> Quaternions:
    """Moves w to the front."""
    return np.roll(xyzw, 1, axis=-1)


def from_xyz(xyz: Vectors) -> Quaternions:
    """Completes Android's rotation vector, which leaves out a w that is never negative."""
    w = np.sqrt(np.maximum(0.0, 1.0 - np.sum(xyz**2, axis=-1, keepdims=True)))
    return np.concatenate([w, xyz], axis=-1)


def about_axis(axis: int, angle_rad: Float[np.ndarray, "*batch"] | float) -> Quaternions:
    """A turn about x, y or z, given as 0, 1 or 2."""
    half_rad = np.asarray(angle_rad) / 2
    wxyz = np.zeros((*half_rad.shape, 4))
    wxyz[..., 0], wxyz[..., axis + 1] = np.cos(half_rad), np.sin(half_rad)
    return wxyz


def from_rotation_vector(turn_rad: Vectors) -> Quaternions:
    """The exponential map: q = (cos(|v| / 2), sin(|v| / 2) v / |v|)."""
    half_rad = np.linalg.norm(turn_rad, axis=-1, keepdims=True) / 2
    return np.concatenate([np.cos(half_rad), np.sinc(half_rad / np.pi) * turn_rad / 2], axis=-1)


def integrate(
    time_s: Float[np.ndarray, " time"], gyro_radps: Float[np.ndarray, "time 3"]
) -> Float[np.ndarray, "time 4"]:
    """The turn since the first sample: q[k] = q[k-1] exp(w[k-1] (t[k] - t[k-1])), q[0] = 1.

    The running product is a prefix scan (Hillis and Steele), so it takes log2(time) passes.
    """
    turns_rad = gyro_radps[:-1] * np.diff(time_s)[:, None]
    wxyz, reach = from_rotation_vector(np.r_[np.zeros((1, 3)), turns_rad]), 1
    while reach < len(wxyz):
        wxyz[reach:] = multiply(wxyz[:-reach], wxyz[reach:])
        reach *= 2
    return normalize(wxyz)


def normalize(wxyz: Quaternions) -> Quaternions:
    """Scales to unit length."""
    return wxyz / np.linalg.norm(wxyz, axis=-1, keepdims=True)


def conjugate(wxyz: Quaternions) -> Quaternions:
    """The opposite turn."""
    return wxyz * np.array([1.0, -1.0, -1.0, -1.0])


def multiply(outer: Quaternions, inner: Quaternions) -> Quaternions:
    """The turn that applies `inner` first and `outer` after it."""
    w1, v1, w2, v2 = outer[..., :1], outer[..., 1:], inner[..., :1], inner[..., 1:]
    w = w1 * w2 - np.sum(v1 * v2, axis=-1, keepdims=True)
    return np.concatenate([w, w1 * v2 + w2 * v1 + np.cross(v1, v2)], axis=-1)


def rotate(wxyz: Quaternions, vectors: Vectors) -> Vectors:
    """Applies unit quaternions to vectors."""
    twice = 2 * np.cross(wxyz[..., 1:], vectors)
    return vectors + wxyz[..., :1] * twice + np.cross(wxyz[..., 1:], twice)


def interpolate(
    at_s: Float[np.ndarray, " new"],
    time_s: Float[np.ndarray, " time"],
    wxyz: Float[np.ndarray, "time 4"],
) -> Float[np.ndarray, "new 4"]:
    """Blends neighbouring samples the short way round, holding both ends.

    The blend is linear and then normalised: within 0.001 degrees of slerp for samples up to 5
    degrees apart.
    """
    flips = np.sum(wxyz[1:] * wxyz[:-1], axis=1) < 0
    continuous = wxyz * np.cumprod(np.r_[1.0, np.where(flips, -1.0, 1.0)])[:, None]
    return normalize(np.column_stack([np.interp(at_s, time_s, part) for part in continuous.T]))
