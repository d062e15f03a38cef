"""The Kalman filter and Rauch-Tung-Striebel smoother, over a batch of trajectories."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Real

from fusion.kalman import algebra, factored, unrolled
from fusion.kalman.algebra import Gaussian
from fusion.kalman.loop import Recursion, Scan, forward_backward, is_traced, scan_for
from fusion.kalman.sharding import sharded
from fusion.kalman.unrolled import KalmanStep, as_entries
from indoor_core.errors import InputError

# Unrolled algebra runs ten times as fast, but its program grows with the cube of the state's size.
_MOST_UNROLLED = 6


class LinearModel(NamedTuple):
    """x[k] = transition x[k-1] + control + N(0, process_cov); z[k] = observation x[k] + N(0, R).

    The initial fields describe x[0] before z[0], and broadcast against [trajectory]. The others
    broadcast against [trajectory, time], as in NumPy: a matrix may be [n, n], [time, n, n],
    [trajectory, 1, n, n] or [trajectory, time, n, n]. Entry k leads into step k, so entry 0 of
    `transition`, `process_cov` and `control` is not used.
    """

    initial_mean: Float[ArrayLike, "... state"]
    initial_cov: Float[ArrayLike, "... state state"]
    transition: Float[ArrayLike, "... state state"]
    process_cov: Float[ArrayLike, "... state state"]
    observation: Float[ArrayLike, "... observed state"]
    observation_cov: Float[ArrayLike, "... observed observed"]
    control: Float[ArrayLike, "... state"] | None = None


_BATCHED_RANKS = LinearModel(2, 3, 4, 4, 4, 4, 3), 3, 1  # Then the observations and the lengths.


class Posterior(NamedTuple):
    """Each step's Gaussian, and the log density of each trajectory's observations."""

    mean: Float[ArrayLike, "*trajectory time state"]
    cov: Float[ArrayLike, "*trajectory time state state"]
    log_likelihood: Float[ArrayLike, "*trajectory"]


def keeping_float64(function: Callable[..., Any], data: Any) -> Callable[..., Any]:
    """For NumPy float64 data, runs in float64 and returns NumPy: float32 rounds UTM to 0.5 m."""

    def call(*args: Any) -> Any:
        wide = isinstance(data, np.ndarray) and data.dtype == np.float64
        if not wide or is_traced(args) or jax.enable_x64.value:
            return function(*args)
        with jax.enable_x64():
            result = function(*args)
        return jax.tree.map(lambda x: x if is_traced(x) else np.asarray(x), result)

    return call


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _solve(
    model: LinearModel,
    observations: Array,
    lengths: Array | None,
    smooth: bool,
    correlated: bool,
    scan: Scan,
) -> Posterior:
    observations = observations.astype(jnp.result_type(observations, 1.0))
    count, length, observed = observations.shape
    size = jnp.shape(model.initial_mean)[-1]
    shapes = {
        "initial_mean": (count, size),
        "initial_cov": (count, size, size),
        "transition": (count, length, size, size),
        "process_cov": (count, length, size, size),
        "observation": (count, length, observed, size),
        "observation_cov": (count, length, observed, observed),
        "control": (count, length, size),
    }
    # The batch goes last. What is shared stays small, and what is constant stays out of the scan.
    fixed, varying = {}, {}
    for name, value in model._asdict().items():
        if value is None:
            continue
        array = jnp.moveaxis(_with_rank(name, value, shapes[name]), 0, -1).astype(
            observations.dtype
        )
        if name.startswith("initial"):
            fixed[name] = jnp.broadcast_to(array, (*shapes[name][1:], count))
        elif len(array) == 1:
            fixed[name] = array[0]
        else:
            varying[name] = array

    steps = jnp.arange(length)[:, None]
    alive = steps < (length if lengths is None else lengths)
    inputs = alive, alive & (steps > 0), jnp.moveaxis(observations, 0, -1), varying
    if max(size, observed) > _MOST_UNROLLED:
        with jax.default_matmul_precision("highest"):
            return _solve_dense(fixed, inputs, smooth)
    return _solve_unrolled(fixed, inputs, smooth, correlated, scan)


def _solve_dense(fixed: dict[str, Array], inputs: Any, smooth: bool) -> Posterior:
    def batch_first(tree: Any) -> Any:
        return jax.tree.map(lambda array: jnp.moveaxis(array, -1, 0), tree)

    def motion(now: Any) -> tuple[Array, Array, Array]:
        """F, Q and u. Where a trajectory does not move on, they leave its state as it is."""
        _, moves, _, varying = now
        fields, moves = batch_first(fixed | varying), moves[:, None, None]
        identity = jnp.eye(initial.mean.shape[-1], dtype=zero.dtype)
        return (
            jnp.where(moves, fields["transition"], identity),
            jnp.where(moves, fields["process_cov"], 0),
            jnp.where(moves[:, 0], fields.get("control", 0 * identity[0]), 0),
        )

    def filter_step(state: Gaussian, now: Any) -> tuple[Gaussian, Array]:
        alive, _, values, varying = batch_first(now)
        fields, present = batch_first(fixed) | varying, alive[:, None] & ~jnp.isnan(values)
        state = algebra.predict(state, *motion(now))
        rows, cov = fields["observation"], fields["observation_cov"]
        return algebra.update(state, rows, cov, values, present)

    def smooth_step(filtered: Gaussian, later: Gaussian, following: Any) -> Gaussian:
        return algebra.smooth(filtered, later, *motion(following))

    initial = Gaussian(*batch_first((fixed["initial_mean"], fixed["initial_cov"])))
    zero = jnp.zeros_like(initial.mean[:, 0])
    recursion = Recursion(filter_step, smooth_step, report=lambda state: state)
    states, total = forward_backward(recursion, initial, zero, inputs, smooth, jax.lax.scan)
    return Posterior(states.mean.swapaxes(0, 1), states.cov.swapaxes(0, 1), total)


def _solve_unrolled(
    fixed: dict[str, Array], inputs: Any, smooth: bool, correlated: bool, scan: Scan
) -> Posterior:
    def describe(now: Any) -> KalmanStep:
        alive, moves, values, varying = now
        alive, moves, values = as_entries(alive, 0), as_entries(moves, 0), as_entries(values, 1)
        fields, present = fixed | varying, [alive & ~jnp.isnan(value) for value in values]

        def entries(name: str, rank: int) -> Any:
            listed = as_entries(fields[name], rank)
            if name in varying and not name.startswith("observation"):  # Padding may be NaN.
                return jax.tree.map(lambda entry: jnp.where(moves, entry, 0), listed)
            return listed

        rows, cov = entries("observation", 2), entries("observation_cov", 2)
        variances = [row[i] for i, row in enumerate(cov)]
        if correlated or "observation" in varying:
            rows, values, variances = unrolled.decorrelate(rows, values, cov, present)
        noise = factored.factor([], entries("process_cov", 2)).factors
        control = entries("control", 1) if "control" in fields else None
        transition = entries("transition", 2)
        return KalmanStep(moves, transition, noise, control, rows, values, variances, present)

    mean, cov = fixed["initial_mean"], fixed["initial_cov"]
    initial = factored.factor(as_entries(mean, 1), as_entries(cov, 2))
    return Posterior(*unrolled.infer(initial, inputs, describe, mean.shape[-1], smooth, scan))


def _with_rank(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    array = jnp.array(value, ndmin=len(shape))
    lead = 1 if name.startswith("initial") else 2
    fits = all(have in (1, want) for have, want in zip(array.shape, shape[:lead], strict=False))
    if not fits or array.shape[lead:] != shape[lead:]:
        raise InputError(f"{name} has shape {np.shape(value)}, which does not fit {shape}.")
    return array


def as_observations(observations: Any) -> Any:
    """The observations as an array, which must be [trajectory, time, coordinate]."""
    if not isinstance(observations, jax.Array):
        observations = np.asarray(observations)
        if observations.dtype.kind != "f":
            observations = observations.astype(float)
    if observations.ndim != 3 or not observations.size:
        raise InputError(
            f"observations has shape {observations.shape}. It must be [trajectory, time, "
            "coordinate] and not empty; for one trajectory, pass observations[None]."
        )
    return observations


def may_be_nonzero(matrix: Any, where: Bool[np.ndarray, "row column"]) -> bool:
    """Whether these entries are needed: they are traced, or some are not zero."""
    if is_traced(matrix):
        return True
    return np.shape(matrix)[-2:] != where.shape or bool(np.asarray(matrix)[..., where].any())


def _run(model: LinearModel, observations: Any, lengths: Any, smooth: bool) -> Posterior:
    observations = as_observations(observations)
    if lengths is not None and np.shape(lengths) != observations.shape[:1]:
        raise InputError(f"lengths needs one entry for each of {len(observations)} trajectories.")
    correlated = may_be_nonzero(model.observation_cov, ~np.eye(observations.shape[-1], dtype=bool))
    fields: list[Any] = [np.asarray(x) if isinstance(x, list | tuple) else x for x in model]
    lengths = None if lengths is None else jnp.asarray(lengths)
    arrays = LinearModel(*fields), observations, lengths
    solve = functools.partial(sharded, _solve, len(observations), _BATCHED_RANKS)
    return keeping_float64(solve, observations)(arrays, smooth, correlated, scan_for(arrays))


def kalman_filter(
    model: LinearModel,
    observations: Real[ArrayLike, "..."],
    lengths: Int[ArrayLike, " trajectory"] | Sequence[int] | None = None,
) -> Posterior:
    """Each state given the observations up to it. Works under `jit`, `vmap` and `grad`.

    Args:
        model: Up to six states and observed coordinates take a faster form of the algebra.
        observations: [trajectory, time, observed], in the precision that the result is to have.
            NaN marks a missing coordinate.
        lengths: Past its length a trajectory keeps its last state, whatever the padding holds.
    """
    return _run(model, observations, lengths, smooth=False)


def kalman_smoother(
    model: LinearModel,
    observations: Real[ArrayLike, "..."],
    lengths: Int[ArrayLike, " trajectory"] | Sequence[int] | None = None,
) -> Posterior:
    """Each state given all observations. The arguments are those of `kalman_filter`."""
    return _run(model, observations, lengths, smooth=True)
