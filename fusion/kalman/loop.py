"""The forward and backward passes over time, and scans that run their small steps quickly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jax.tree_util import Partial

from indoor_core.padding import pad_to

ScanBody = Callable[[Any, Any], tuple[Any, Any]]
Scan = Callable[..., tuple[Any, Any]]
Result = TypeVar("Result")


class Recursion(NamedTuple):
    """A state-space model, as three pure functions.

    Attributes:
        filter: (state before, a step's input) -> the state after it, and the input's log density.
        smooth: (filtered state, the next smoothed one, the next input) -> the smoothed state.
        report: state -> what to return of it.
    """

    filter: Callable[[Any, Any], tuple[Any, Any]]
    smooth: Callable[[Any, Any, Any], Any]
    report: Callable[[Any], Any]


def forward_backward(
    recursion: Recursion, initial: Any, zero: Any, inputs: Any, smooth: bool, scan: Scan
) -> tuple[Any, Any]:
    """Each step's report, filtered or smoothed, and the log-likelihood of the inputs.

    Args:
        recursion: The model.
        initial: The state before the first input.
        zero: A log-likelihood of zero, with the batch's shape and precision.
        inputs: A tree of arrays with time first.
        smooth: Whether to run the backward pass.
        scan: `jax.lax.scan`, or one of this module's.
    """
    # As trees with static functions, these compile once however often they are built.
    filter_step, smooth_step, report = map(Partial, recursion)
    forward = Partial(_forward, filter_step, None if smooth else report)
    (final, log_likelihood), results = scan(forward, (initial, zero), inputs)
    if smooth:
        backward, end = Partial(_backward, smooth_step, report), (final, take(inputs, -1), np.True_)
        _, results = scan(backward, end, (results, inputs), reverse=True)
    return results, log_likelihood


def _forward(filter_step: Partial, report: Partial | None, carry: Any, now: Any) -> tuple[Any, Any]:
    state, log_likelihood = carry
    state, log_density = filter_step(state, now)
    return (state, log_likelihood + log_density), state if report is None else report(state)


def _backward(smooth_step: Partial, report: Partial, carry: Any, step: Any) -> tuple[Any, Any]:
    (later, following, is_last), (filtered, now) = carry, step
    state = choose(is_last, filtered, smooth_step(filtered, later, following))
    return (state, now, np.False_), report(state)


def fused_scan(
    body: ScanBody, carry: Any, inputs: Any, *, reverse: bool = False
) -> tuple[Any, Any]:
    """`jax.lax.scan`, compiled on a CPU as one kernel instead of one launch per operation.

    XLA gives this mark only to the smallest loops by itself. It cannot compile every loop that
    way, such as one of a single step or some gradients, so keep it out of callers' programs.
    """
    result = jax.jit(functools.partial(jax.lax.scan, body, reverse=reverse))(carry, inputs)
    if jax.default_backend() != "cpu" or len(jax.tree.leaves(inputs)[0]) < 2:
        return result
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")


def unfused(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keeps XLA from fusing a stage of a step with the next, and repeating it for each result."""

    @functools.wraps(function)
    def call(*arguments: Any) -> Result:
        return set_xla_metadata(jax.jit(lambda: function(*arguments))(), inlineable="false")

    return call


def is_traced(tree: Any) -> bool:
    """Whether these values belong to a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def scan_for(*arguments: Any) -> Scan:
    """The fastest scan that is safe for a call with these arguments."""
    return jax.lax.scan if is_traced((arguments, jax.device_put(0))) else fused_scan


def chunked_scan(
    body: Partial, carry: Any, inputs: Any, *, reverse: bool = False, chunk: int = 1024
) -> tuple[Any, Any]:
    """Scans NumPy arrays in float64, in chunks of one size: one compilation serves any length."""
    order = slice(None, None, -1 if reverse else 1)
    columns, structure = jax.tree.flatten(take(inputs, order))
    length, results = len(columns[0]), []
    with jax.enable_x64():
        for start in range(0, length, chunk):
            padded = [pad_to(column[start : start + chunk], chunk) for column in columns]
            part = jax.tree.unflatten(structure, padded)
            carry, result = _scan_chunk(body, carry, part, np.arange(start, start + chunk) < length)
            results.append(result)
    return carry, take(take(join(results), slice(length)), order)


# XLA's older emitters compile these many small kernels in half the time.
@functools.partial(jax.jit, compiler_options={"xla_cpu_use_fusion_emitters": False})
def _scan_chunk(body: Partial, carry: Any, inputs: Any, is_real: jax.Array) -> tuple[Any, Any]:
    run = jax.jit(lambda carry, now: body(carry, now))

    def skip(carry: Any, now: Any) -> tuple[Any, Any]:
        return carry, jax.tree.map(jnp.zeros_like, run.eval_shape(carry, now)[1])

    def step(carry: Any, row: tuple[Any, jax.Array]) -> tuple[Any, Any]:
        return jax.lax.cond(row[1], run, skip, carry, row[0])

    return fused_scan(step, carry, (inputs, is_real))


def choose(condition: Any, if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over two trees of one shape."""
    return jax.tree.map(lambda a, b: jnp.where(condition, a, b), if_true, if_false)


def join(trees: Sequence[Any]) -> Any:
    """Concatenates trees of arrays."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


def take(tree: Any, rows: Any) -> Any:
    """The same rows of every array in a tree."""
    return jax.tree.map(lambda column: column[rows], tree)
