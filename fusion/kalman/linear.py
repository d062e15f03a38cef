"""The Kalman filter and Rauch-Tung-Striebel smoother, over a batch of trajectories."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from fusion.kalman import factored
from fusion.kalman.factored import Gaussian, Matrix, Spread, Vector, choose
from fusion.kalman.loop import is_traced, scan_for
from fusion.kalman.sharding import sharded
from indoor_core.errors import InputError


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
    """Each step's Gaussian, and the log density of each trajectory's observations.

    `cov_entries` holds the covariances' upper triangles, laid out as the scan wrote them. Gathering
    them takes longer than filtering, so `cov` does that only when asked.
    """

    mean: Float[Array, "trajectory time state"]
    log_likelihood: Float[Array, " trajectory"]
    cov_entries: list[list[Float[Array, "time *folded"]]]

    @property
    def cov(self) -> Float[Array, "trajectory time state state"]:
        """The full covariances."""
        gather = keeping_float64(_gather, self.mean)
        return gather(self.cov_entries, self.mean.shape[-1])


@functools.partial(jax.jit, static_argnums=1)
def _gather(entries: Matrix, size: int) -> Array:
    """Independent axes that were folded into the batch become interleaved blocks."""
    axes, length = size // len(entries), len(entries[0][0])
    packed = jnp.stack([entry for row in entries for entry in row])
    packed = packed.reshape(len(packed), length, axes, -1).transpose(3, 1, 0, 2)
    # A product with zeros and ones spreads the entries three times as fast as stacking them.
    places = np.zeros((packed.shape[2], axes, size, size), packed.dtype)
    for k, (i, j) in enumerate(zip(*np.triu_indices(len(entries)), strict=True)):
        for axis in range(axes):
            row, column = i * axes + axis, j * axes + axis
            places[k, axis, row, column] = places[k, axis, column, row] = 1
    packed = jax.lax.optimization_barrier(packed.reshape(-1, packed.shape[2] * axes))
    cells = jnp.matmul(packed, places.reshape(-1, size * size), precision="highest")
    return cells.reshape(-1, length, size, size)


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


class KalmanStep(NamedTuple):
    """One time step: the move that leads into it, then observations with independent noise."""

    moves: Bool[Array, "*batch"]
    transition: Matrix
    noise: Spread
    control: Vector | None
    rows: Matrix
    values: Vector
    variances: Vector
    present: Vector


def filter_step(state: Gaussian, step: KalmanStep) -> tuple[Gaussian, Float[Array, "*batch"]]:
    """Predicts, then takes in the observations one by one."""
    moved = factored.predict(state, step.transition, step.noise, step.control)
    state, log_density = choose(step.moves, moved, state), jnp.zeros_like(state.diagonal[0])
    for observed in zip(step.rows, step.values, step.variances, step.present, strict=True):
        state, term = factored.condition(state, *observed)
        log_density += term
    return state, log_density


def infer(
    initial: Gaussian, inputs: Any, describe: Callable[[Any], KalmanStep], smooth: bool, scan: Any
) -> tuple[Float[Array, "time state batch"], Float[Array, " batch"], Matrix]:
    """Scans over time-major `inputs`, a slice of which `describe` turns into a Step.

    Returns:
        The means, the log-likelihoods and the covariances' entries.
    """

    def moments(state: Gaussian) -> tuple[Array, Matrix]:
        cov = factored.covariance(state.spread)
        return jnp.stack(state.mean), [row[i:] for i, row in enumerate(cov)]

    def forward(carry: tuple[Gaussian, Array], now: Any) -> tuple[Any, Any]:
        state, log_density = filter_step(carry[0], describe(now))
        return (state, carry[1] + log_density), state if smooth else moments(state)

    def backward(later: Gaussian, pair: tuple[Gaussian, Any, Array]) -> tuple[Any, Any]:
        filtered, following, last = pair
        step = describe(following)
        state = factored.smooth(filtered, later, step.transition, step.noise, step.control)
        state = choose(step.moves & ~last, state, filtered)
        return state, moments(state)

    start = initial, jnp.zeros_like(initial.diagonal[0])
    (final, log_likelihood), results = scan(forward, start, inputs)
    if smooth:
        following = jax.tree.map(lambda column: jnp.roll(column, -1, axis=0), inputs)
        last = jnp.arange(len(results.diagonal[0]))[::-1] == 0
        _, results = scan(backward, final, (results, following, last), reverse=True)
    means, upper = results
    return means, log_likelihood, upper


def trajectory_first(means: Array, count: int) -> Float[Array, "trajectory time state"]:
    """Undoes the scan's layout. The barrier keeps XLA from making two copies of one transpose."""
    flat = jax.lax.optimization_barrier(means.reshape(-1, count))
    return flat.T.reshape(count, len(means), -1)


def _lists(array: Array, rank: int) -> Any:
    """Splits the leading `rank` axes into lists; a batch axis of one becomes a scalar."""
    if rank:
        return [_lists(part, rank - 1) for part in array]
    return array[0] if len(array) == 1 else array


def _independent(rows: Matrix, values: Vector, cov: Matrix, present: Vector) -> tuple[Any, ...]:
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


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _solve(
    model: LinearModel,
    observations: Array,
    lengths: Array | None,
    smooth: bool,
    correlated: bool,
    scan: Any,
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

    def describe(now: tuple[Array, Array, dict[str, Array]]) -> KalmanStep:
        index, values, fields = now[0], _lists(now[1], 1), fixed | now[2]
        alive = True if lengths is None else _lists(index < lengths, 0)
        moves = alive & (index > 0)
        present = [alive & ~jnp.isnan(value) for value in values]

        def entries(name: str, rank: int) -> Any:
            listed = _lists(fields[name], rank)
            if name in varying and not name.startswith("observation"):  # Padding may be NaN.
                return jax.tree.map(lambda entry: jnp.where(moves, entry, 0), listed)
            return listed

        rows, cov = entries("observation", 2), entries("observation_cov", 2)
        variances = [row[i] for i, row in enumerate(cov)]
        if correlated or "observation" in varying:
            rows, values, variances = _independent(rows, values, cov, present)
        noise = factored.factor([], entries("process_cov", 2)).spread
        control = entries("control", 1) if "control" in fields else None
        transition = entries("transition", 2)
        return KalmanStep(moves, transition, noise, control, rows, values, variances, present)

    initial = factored.factor(_lists(fixed["initial_mean"], 1), _lists(fixed["initial_cov"], 2))
    inputs = jnp.arange(length), jnp.moveaxis(observations, 0, -1), varying
    means, log_likelihood, entries = infer(initial, inputs, describe, smooth, scan)
    return Posterior(
        trajectory_first(means, count),
        log_likelihood.reshape(count),
        jax.tree.map(lambda entry: entry.reshape(length, count), entries),
    )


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
    observations: Float[ArrayLike, "trajectory time observed"],
    lengths: Int[ArrayLike, " trajectory"] | None = None,
) -> Posterior:
    """Each state given the observations up to it. Works under `jit`, `vmap` and `grad`.

    Args:
        model: For a few states: the algebra is unrolled, so compilation grows with their cube.
        observations: NaN marks a missing coordinate. Their precision is that of the result.
        lengths: Past its length a trajectory keeps its last state, whatever the padding holds.
    """
    return _run(model, observations, lengths, smooth=False)


def kalman_smoother(
    model: LinearModel,
    observations: Float[ArrayLike, "trajectory time observed"],
    lengths: Int[ArrayLike, " trajectory"] | None = None,
) -> Posterior:
    """Each state given all observations. The arguments are those of `kalman_filter`."""
    return _run(model, observations, lengths, smooth=True)
