"""Which way the phone points: Madgwick's filter, and rotation into the navigation frame.

Quaternions are Hamilton, w first, and turn the phone's frame into east, north, up.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from indoor_core.geometry import quaternions

DEFAULT_GAIN = 0.033
Values = np.ndarray | Array  # An exported model computes its features in JAX.

# Inside the scan a quaternion is four arrays along the batch, so that the algebra is element-wise.
_Parts = tuple[Array, ...]


def _product(p: _Parts, q: _Parts) -> _Parts:
    (a, b, c, d), (w, x, y, z) = p, q
    return (
        a * w - b * x - c * y - d * z,
        a * x + b * w + c * z - d * y,
        a * y - b * z + c * w + d * x,
        a * z + b * y - c * x + d * w,
    )


def _rows(w: Any, x: Any, y: Any, z: Any) -> tuple[tuple, ...]:
    """East, north and up as the phone sees them: the rows of the rotation matrix."""
    return (
        (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


def _dot(a: _Parts, b: _Parts) -> Array:
    return sum((p * q for p, q in zip(a[1:], b[1:], strict=True)), a[0] * b[0])


def _unit(parts: _Parts) -> _Parts:
    """Scaled to length one; zero stays zero."""
    scale = jax.lax.rsqrt(_dot(parts, parts) + 1e-20)
    return tuple(part * scale for part in parts)


def _misfit(q: _Parts, acc: _Parts, mag: _Parts | None, field: _Parts) -> Array:
    """Half the squared error of the predicted gravity and field (equations 25 and 31).

    A reading of zero is absent. `field` is the reference, level and up.
    """
    level, _, up = _rows(*q)
    error = tuple(u - a for u, a in zip(up, acc, strict=True))
    total = _dot(acc, acc) * _dot(error, error)
    if mag is not None:
        error = tuple(
            field[0] * n + field[1] * u - m for n, u, m in zip(level, up, mag, strict=True)
        )
        total += _dot(error, error)
    return total.sum() / 2


@jax.jit
def madgwick(
    acc_mps2: Float[ArrayLike, "*batch time 3"],
    gyro_radps: Float[ArrayLike, "*batch time 3"],
    dt_s: Float[ArrayLike, "..."],
    initial_wxyz: Float[ArrayLike, "*#batch 4"],
    mag_ut: Float[ArrayLike, "*batch time 3"] | None = None,
    gain: float = DEFAULT_GAIN,
) -> Float[Array, "*batch time 4"]:
    """The attitude after each sample, by the gradient-descent filter of Madgwick (2010).

        q <- normalise(q + dt (q * (0, gyro) / 2 - gain grad f / |grad f|))

    Here * is the quaternion product, and f(q) is half the squared error of the directions of
    gravity and of the magnetic field that q predicts. `dt_s` is broadcast to [*batch, time].

    With a magnetometer, y is magnetic north; without, the heading carries on from `initial_wxyz`.
    A sample with `dt_s` of zero changes nothing, so it can pad a batch.
    """
    *batch, steps, _ = jnp.shape(acc_mps2)
    half = np.sqrt(0.5)

    def parts(vectors: ArrayLike) -> _Parts:
        return tuple(jnp.moveaxis(jnp.asarray(vectors), (-1, -2), (0, 1)))

    def step(q: Array, sample: tuple) -> tuple[Array, Array]:
        acc, gyro, mag, dt = sample
        now = tuple(q)
        field: _Parts = ()
        if mag is not None:
            x, y, z = (_dot(row, mag) for row in _rows(*now))
            field = (jnp.sqrt(x * x + y * y), z)
        descent = _unit(jax.grad(_misfit)(now, acc, mag, field))
        spin = _product(now, (jnp.zeros_like(dt), *gyro))
        moved = (p + dt * (s / 2 - gain * d) for p, s, d in zip(now, spin, descent, strict=True))
        q = jnp.stack(_unit(tuple(moved)))
        return q, q

    def turn(wxyz: Array, sign: int) -> Array:
        """A quarter turn about the vertical: the filter's equations put north along x."""
        return jnp.stack(_product(tuple(jnp.array([half, 0, 0, sign * half])), tuple(wxyz)))

    samples = (
        _unit(parts(acc_mps2)),
        parts(gyro_radps),
        None if mag_ut is None else _unit(parts(mag_ut)),
        jnp.moveaxis(jnp.broadcast_to(dt_s, (*batch, steps)), -1, 0),
    )
    initial = jnp.moveaxis(jnp.broadcast_to(initial_wxyz, (*batch, 4)), -1, 0)
    _, history = jax.lax.scan(step, turn(initial, -1), samples)
    return jnp.moveaxis(turn(jnp.moveaxis(history, 1, 0), 1), (0, 1), (-1, -2))


def rotation_matrix(wxyz: Float[Values, "*batch 4"]) -> Float[Values, "*batch 3 3"]:
    """Matrices whose columns are the phone's axes in the world. Any length of `wxyz` will do."""
    xp = wxyz.__array_namespace__()
    unit = xp.moveaxis(wxyz, -1, 0) / xp.sqrt(xp.einsum("...i,...i", wxyz, wxyz))
    return xp.moveaxis(xp.array(_rows(*unit)), (0, 1), (-2, -1))


def to_navigation_frame(
    rotation: Float[Values, "*batch 3 3"], vectors: Float[Values, "*batch 3"]
) -> Float[Values, "*batch 3"]:
    """Turns vectors from the phone's frame into the world's."""
    return rotation.__array_namespace__().einsum("...ij,...j->...i", rotation, vectors)


def turn_heading(
    wxyz: Float[np.ndarray, "*batch 4"], angle_rad: Float[np.ndarray, "*batch"] | float
) -> Float[np.ndarray, "*batch 4"]:
    """The attitude after an anticlockwise turn about the vertical."""
    return quaternions.multiply(quaternions.about_axis(2, angle_rad), wxyz)


def heading_between(
    start_wxyz: Float[np.ndarray, "*batch 4"], end_wxyz: Float[np.ndarray, "*batch 4"]
) -> Float[np.ndarray, "*batch"] | float:
    """The turn about the vertical, from -pi to pi, that best takes one attitude to another."""
    turn = quaternions.multiply(end_wxyz, quaternions.conjugate(start_wxyz))
    w, z = turn[..., 0], turn[..., 3]
    return np.arctan2(2 * w * z, w * w - z * z)


def level_attitude(
    acc_mps2: Float[np.ndarray, "3"], mag_ut: Float[np.ndarray, "3"] | None = None
) -> Float[np.ndarray, "4"]:
    """The attitude of a resting phone; without a magnetometer, the one that turns least."""
    x, y, z = acc_mps2
    wxyz = np.array([np.linalg.norm(acc_mps2) + z, y, -x, 0.0])
    size = np.linalg.norm(wxyz)
    wxyz = wxyz / size if size > 1e-6 else np.array([0.0, 0.0, 1.0, 0.0])  # Face down.
    if mag_ut is None:
        return wxyz
    east, north, _ = rotation_matrix(wxyz) @ mag_ut
    return turn_heading(wxyz, np.arctan2(east, north))
