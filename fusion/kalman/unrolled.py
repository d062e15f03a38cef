"""The filter and smoother for a few states, on the unrolled algebra of `factored`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from fusion.kalman import factored
from fusion.kalman.factored import CovarianceFactors, Entry, FactoredGaussian, Matrix, Vector
from fusion.kalman.loop import Recursion, Scan, choose, forward_backward


class KalmanStep(NamedTuple):
    """One time step: the move that leads into it, then observations with independent noise."""

    moves: Entry
    transition: Matrix
    noise: CovarianceFactors
    control: Vector | None
    rows: Matrix
    values: Vector
    variances: Vector
    present: Vector


def infer(
    initial: FactoredGaussian,
    inputs: Any,
    describe: Callable[[Any], KalmanStep],
    count: int,
    smooth: bool,
    scan: Scan,
) -> tuple[
    Float[Array, "trajectory time state"],
    Float[Array, "trajectory time state state"],
    Float[Array, " trajectory"],
]:
    """Means, covariances and log-likelihoods, from time-major `inputs` that `describe` reads.

    The batch may hold several independent axes of each of `count` trajectories, one axis after
    the other. Their states come back interleaved.
    """

    def filter_step(state: FactoredGaussian, now: Any) -> tuple[FactoredGaussian, Array]:
        step = describe(now)
        moved = factored.predict(state, step.transition, step.noise, step.control)
        state, log_density = choose(step.moves, moved, state), zero
        for observed in zip(step.rows, step.values, step.variances, step.present, strict=True):
            state, term = factored.update(state, *observed)
            log_density += term
        return state, log_density

    def smooth_step(filtered: FactoredGaussian, later: FactoredGaussian, following: Any) -> Any:
        step = describe(following)
        state = factored.smooth(filtered, later, step.transition, step.noise, step.control)
        return choose(step.moves, state, filtered)

    def moments(state: FactoredGaussian) -> tuple[Array, Vector]:
        cov = factored.covariance(state.factors)
        return jnp.stack(state.mean), [entry for i, row in enumerate(cov) for entry in row[i:]]

    zero, recursion = (
        jnp.zeros_like(initial.diagonal[0]),
        Recursion(filter_step, smooth_step, moments),
    )
    (means, triangles), total = forward_backward(recursion, initial, zero, inputs, smooth, scan)
    # The barrier keeps XLA from making two copies of one transpose.
    flat = jax.lax.optimization_barrier(means.reshape(-1, count))
    mean = flat.T.reshape(count, len(means), -1)
    cov = _whole_covariances(triangles, len(initial.mean), count)
    return mean, cov, total.reshape(-1, count).sum(axis=0)


def _whole_covariances(
    triangles: Vector, size: int, count: int
) -> Float[Array, "trajectory time state state"]:
    """From the entries of the upper triangles, each [time, axis x trajectory]."""
    length = len(triangles[0])
    packed = jnp.stack(triangles).reshape(len(triangles), length, -1, count).transpose(3, 1, 0, 2)
    axes = packed.shape[-1]
    # A product with zeros and ones spreads the entries three times as fast as stacking them.
    places = np.zeros((len(triangles), axes, size * axes, size * axes), packed.dtype)
    for k, (i, j) in enumerate(zip(*np.triu_indices(size), strict=True)):
        for axis in range(axes):
            row, column = i * axes + axis, j * axes + axis
            places[k, axis, row, column] = places[k, axis, column, row] = 1
    packed = jax.lax.optimization_barrier(packed.reshape(count * length, -1))
    cells = jnp.matmul(packed, places.reshape(packed.shape[1], -1), precision="highest")
    return cells.reshape(count, length, size * axes, size * axes)


def as_entries(array: Array, rank: int) -> Any:
    """Splits the leading `rank` axes into lists; a batch axis of one becomes a scalar."""
    if rank:
        return [as_entries(part, rank - 1) for part in array]
    return array[0] if len(array) == 1 else array


def decorrelate(rows: Matrix, values: Vector, cov: Matrix, present: Vector) -> tuple[Any, ...]:
    """Subtracts from each observation the noise that it shares with those after it."""
    size = range(len(values))
    # Rows of the identity stand in for missing coordinates, which leaves the marginal of the rest.
    cov = [[jnp.where(present[i] & present[j], cov[i][j], i == j) for j in size] for i in size]
    noise = factored.factor([], cov)
    joined = [
        [jnp.where(there, entry, 0) for entry in [*row, value]]
        for row, value, there in zip(rows, values, present, strict=True)
    ]
    for i in reversed(size[:-1]):
        shared = [factored.dot(noise.upper[i], list(c)) for c in zip(*joined[i + 1 :], strict=True)]
        joined[i] = [entry - part for entry, part in zip(joined[i], shared, strict=True)]
    return [row[:-1] for row in joined], [row[-1] for row in joined], noise.diagonal
