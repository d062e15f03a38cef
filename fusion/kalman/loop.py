"""Running a long loop of small steps quickly."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata

from indoor_core.padding import pad_to

Step = Callable[[Any, Any], tuple[Any, Any]]
CHUNK = 2048


def fused_scan(step: Step, carry: Any, inputs: Any, *, reverse: bool = False) -> tuple[Any, Any]:
    """`jax.lax.scan`, compiled on a CPU as one kernel instead of one launch per operation.

    XLA gives this mark only to the smallest loops by itself. It cannot compile every loop that
    way, such as one of a single step or some gradients, so keep it out of callers' programs.
    """
    result = jax.jit(functools.partial(jax.lax.scan, step, reverse=reverse))(carry, inputs)
    if jax.default_backend() != "cpu" or len(jax.tree.leaves(inputs)[0]) < 2:
        return result
    return set_xla_metadata(result, xla_cpu_small_call="true", inlineable="false")


def is_traced(tree: Any) -> bool:
    """Whether these values belong to a caller's `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def scan_for(*arguments: Any) -> Callable[..., tuple[Any, Any]]:
    """The fastest scan that is safe for a call with these arguments."""
    return jax.lax.scan if is_traced((arguments, jax.device_put(0))) else fused_scan


_scan_chunk = jax.jit(fused_scan, static_argnums=0)


def run_tape(step: Step, carry: Any, tape: Any, chunk: int = CHUNK) -> tuple[Any, Any]:
    """Scans NumPy arrays in float64, in chunks of one size, so that one compilation serves all.

    The last chunk is padded with zeros, whose results are dropped but which do reach the carry.
    """
    columns, structure = jax.tree.flatten(tape)
    length = len(columns[0])
    columns = [pad_to(column, length + -length % chunk) for column in columns]
    results = []
    with jax.enable_x64():
        for start in range(0, length, chunk):
            part = jax.tree.unflatten(
                structure, [column[start : start + chunk] for column in columns]
            )
            carry, result = _scan_chunk(step, carry, part)
            results.append(result)
    return carry, take(join(results), slice(length))


def join(trees: Sequence[Any]) -> Any:
    """Concatenates trees of arrays."""
    return jax.tree.map(lambda *parts: np.concatenate(parts), *trees)


def take(tree: Any, rows: Any) -> Any:
    """The same rows of every array in a tree."""
    return jax.tree.map(lambda column: column[rows], tree)
