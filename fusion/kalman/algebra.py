"""One step of the Kalman filter and of the Rauch-Tung-Striebel smoother, as matrix algebra.

The equations are those of Sarkka, Bayesian Filtering and Smoothing (2013), theorems 4.2 and 8.2.
Leading batch axes broadcast. `factored` has a faster form for a few states, tested against this.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float


class Gaussian(NamedTuple):
    """N(m, P)."""

    mean: Float[Array, "*batch state"]
    cov: Float[Array, "*batch state state"]


def predict(
    state: Gaussian,
    F: Float[Array, "*#batch state state"],
    Q: Float[Array, "*#batch state state"],
    u: Float[Array, "*#batch state"],
) -> Gaussian:
    """The distribution of x' = F x + u + N(0, Q)."""
    m, P = state
    return Gaussian(jnp.matvec(F, m) + u, _symmetric(F @ P @ F.mT + Q))


def update(
    state: Gaussian,
    H: Float[Array, "*#batch observed state"],
    R: Float[Array, "*#batch observed observed"],
    z: Float[Array, "*batch observed"],
    present: Bool[Array, "*batch observed"],
) -> tuple[Gaussian, Float[Array, "*batch"]]:
    """The distribution of x given z = H x + N(0, R), and the log density of z.

    Coordinates that are not `present` may be NaN. The covariance is in Joseph's form, a sum of two
    squares, which rounding does not turn negative.
    """
    m, P = state
    H, z = jnp.where(present[..., None], H, 0), jnp.where(present, z, 0)
    R = jnp.where(present[..., None] & present[..., None, :], R, _identity(R))

    innovation = z - jnp.matvec(H, m)
    S = _invertible(H @ P @ H.mT + R)
    K = jnp.linalg.solve(S, H @ P).mT
    A = _identity(P) - K @ H
    posterior = Gaussian(m + jnp.matvec(K, innovation), _symmetric(A @ P @ A.mT + K @ R @ K.mT))

    distance = jnp.vecdot(innovation, jnp.linalg.solve(S, innovation[..., None])[..., 0])
    normaliser = jnp.linalg.slogdet(S)[1] + present.sum(axis=-1) * math.log(2 * math.pi)
    return posterior, -(distance + normaliser) / 2


def smooth(
    filtered: Gaussian,
    later: Gaussian,
    F: Float[Array, "*#batch state state"],
    Q: Float[Array, "*#batch state state"],
    u: Float[Array, "*#batch state"],
) -> Gaussian:
    """The distribution of x given every observation, from `later`, that of F x + u + N(0, Q)."""
    m, P = filtered
    predicted = predict(filtered, F, Q, u)
    G = jnp.linalg.solve(_invertible(predicted.cov), F @ P).mT
    A = _identity(P) - G @ F
    cov = A @ P @ A.mT + G @ (Q + later.cov) @ G.mT
    return Gaussian(m + jnp.matvec(G, later.mean - predicted.mean), _symmetric(cov))


def _identity(like: Float[Array, "*batch size size"]) -> Float[Array, "size size"]:
    return jnp.eye(like.shape[-1], dtype=like.dtype)


def _symmetric(cov: Float[Array, "*batch size size"]) -> Float[Array, "*batch size size"]:
    return (cov + cov.mT) / 2


def _invertible(cov: Float[Array, "*batch size size"]) -> Float[Array, "*batch size size"]:
    """Raises the diagonal by a rounding error, so that a part of the state may be known exactly."""
    limits = jnp.finfo(cov.dtype)
    return cov + _identity(cov) * (limits.eps * cov + limits.tiny**0.5)
