"""The Kalman filter of L5IN+ (Shoushtari et al. 2022, section 4.3)."""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Real

from fusion.kalman import factored
from fusion.kalman.linear import Posterior, as_observations, keeping_float64, may_be_nonzero
from fusion.kalman.loop import Scan, scan_for
from fusion.kalman.sharding import sharded
from fusion.kalman.unrolled import KalmanStep, infer
from indoor_core.errors import InputError

_ACROSS_AXES = np.add.outer(np.arange(4), np.arange(4)) % 2 == 1
# So wide that the first observation decides, wherever the origin is.
_UNKNOWN_M2 = (1e14, 1e14, 1e8, 1e8)


def l5in_filter(
    observations: Real[ArrayLike, "..."],
    process_sigma: Real[ArrayLike, "..."] | Sequence[float] = 0.1,
    observation_sigma: Real[ArrayLike, "..."] | Sequence[float] = 1.0,
    initial_mean: Float[ArrayLike, "... 4"] | None = None,
    initial_cov: Float[ArrayLike, "... 4 4"] | None = None,
    *,
    smooth: bool = False,
) -> Posterior:
    """Filters the state (X, Y, dX, dY), which moves by (dX, dY) each step and is observed whole.

    Args:
        observations: [trajectory, time, 4]: a fix, and the odometry summed since the previous fix.
            NaN is missing.
        process_sigma: Q is its square times the identity. One number, or one a trajectory.
        observation_sigma: The same for R.
        initial_mean: The state at step 0, before its observation. By default that observation.
        initial_cov: Its covariance: by default R if `initial_mean` is given, else unbounded.
        smooth: Condition each state on the later observations too.
    """
    observations = as_observations(observations)
    if observations.shape[-1] != 4:
        raise InputError(f"observations has shape {observations.shape}. It needs X, Y, dX and dY.")
    # Unless the start ties them, the axes are two independent filters of half the size.
    axes = 1 if initial_cov is not None and may_be_nonzero(initial_cov, _ACROSS_AXES) else 2
    arrays = observations, (process_sigma, observation_sigma), initial_mean, initial_cov
    solve = functools.partial(sharded, _solve, len(observations), (3, (1, 1), 2, 3))
    return keeping_float64(solve, observations)(arrays, axes, smooth, scan_for(arrays))


@functools.partial(jax.jit, static_argnums=(4, 5, 6))
def _solve(
    observations: Array,
    sigmas: tuple[Any, Any],
    mean: Any,
    cov: Any,
    axes: int,
    smooth: bool,
    scan: Scan,
) -> Posterior:
    dtype = jnp.result_type(observations, 1.0)
    count, length, _ = observations.shape
    size = 4 // axes
    process_m2, observation_m2 = (
        jnp.broadcast_to(jnp.asarray(sigma, dtype) ** 2, count) for sigma in sigmas
    )
    if cov is None:
        cov = np.diag(_UNKNOWN_M2) if mean is None else observation_m2[:, None, None] * np.eye(4)
    mean = jnp.nan_to_num(observations[:, 0]) if mean is None else mean
    mean = jnp.broadcast_to(jnp.asarray(mean, dtype), (count, 4))
    cov = jnp.broadcast_to(jnp.asarray(cov, dtype), (count, 4, 4))
    blocks = jnp.concatenate([cov[:, axis::axes, axis::axes] for axis in range(axes)])
    initial = factored.factor(
        list(mean.T.reshape(size, -1)), [list(row) for row in blocks.transpose(1, 2, 0)]
    )
    identity = np.eye(size, dtype=int)
    transition = (identity + np.eye(size, k=size // 2, dtype=int)).tolist()
    noise = factored.CovarianceFactors(identity.tolist(), [jnp.tile(process_m2, axes)] * size)
    variances = [jnp.tile(observation_m2, axes)] * size

    def describe(now: tuple[Array, Array]) -> KalmanStep:
        moves, values = now[0], list(now[1])
        present = [~jnp.isnan(value) for value in values]
        return KalmanStep(moves, transition, noise, None, noise.rows, values, variances, present)

    folded = observations.astype(dtype).transpose(1, 2, 0).reshape(length, size, -1)
    inputs = jnp.arange(length) > 0, folded
    return Posterior(*infer(initial, inputs, describe, count, smooth, scan))
