"""Sharing trajectories among this process's devices."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from fusion.kalman.loop import is_traced
from indoor_core.training.devices import AXIS, shardings

Result = TypeVar("Result")
_LARGEST_SHARE = 16  # So that the devices finish together, and Ctrl-C is soon heard.


def float64_devices() -> list[Any]:
    """This process's devices, or its CPU if they lack float64 and complex128, as TPUs do."""
    if jax.default_backend() in ("cpu", "gpu"):
        return jax.local_devices()
    return jax.local_devices(backend="cpu")


def in_shares(work: Callable[[slice], list[Result]], count: int) -> list[Result]:
    """Joins the results of `work` on slices of `count` trajectories, each on a float64 device."""
    devices = float64_devices()[:count]
    if len(devices) < 2 and count <= _LARGEST_SHARE:
        with jax.default_device(float64_devices()[0]):
            return work(slice(None))
    size = min(_LARGEST_SHARE, -(-count // len(devices)))

    def run(start: int, device: Any) -> list[Result]:
        with jax.default_device(device):
            return work(slice(start, start + size))

    # Two threads a device, so that one prepares its arrays while the other's loop runs.
    with ThreadPoolExecutor(2 * len(devices)) as pool:
        shares = pool.map(run, range(0, count, size), itertools.cycle(devices))
        return list(itertools.chain.from_iterable(shares))


def sharded(solve: Callable[..., Any], count: int, ranks: Any, arrays: Any, *settings: Any) -> Any:
    """`solve(*arrays, *settings)`, a Posterior, with the trajectories split among the devices.

    Args:
        solve: A jitted filter or smoother.
        count: How many trajectories there are.
        ranks: For each of the arrays, how many axes it has if it differs by trajectory.
        arrays: A tree like `ranks`, with None for what is not given.
        settings: Static arguments.
    """
    devices = jax.local_devices()[:count]
    if len(devices) < 2 or is_traced((arrays, jax.device_put(0))):
        return solve(*arrays, *settings)
    jax.eval_shape(lambda: solve(*arrays, *settings))  # A wrong shape might happen to fit a share.
    everywhere, by_trajectory = shardings(devices)
    rows = np.arange(count + -count % len(devices)) % count  # Copies fill the last share.

    def place(rank: int, array: Any) -> Any:
        array = np.asarray(array) if isinstance(array, list | tuple) else array
        if np.ndim(array) != rank or len(array) != count:
            return jax.device_put(array, everywhere)
        return jax.device_put(array[rows] if len(rows) > count else array, by_trajectory)

    placed, tree = jax.tree.flatten(jax.tree.map(place, ranks, arrays))
    specs = tuple(array.sharding.spec for array in placed)
    return _solve_shares(solve, settings, tree, everywhere.mesh, specs, count, placed)


@functools.partial(jax.jit, static_argnums=range(6))
def _solve_shares(
    solve: Callable[..., Any],
    settings: tuple[Any, ...],
    tree: Any,
    mesh: Mesh,
    specs: tuple[PartitionSpec, ...],
    count: int,
    arrays: list[jax.Array],
) -> Any:
    def on_device(*own: jax.Array) -> Any:
        return solve(*jax.tree.unflatten(tree, own), *settings)

    whole = jax.shard_map(
        on_device, mesh=mesh, in_specs=specs, out_specs=PartitionSpec(AXIS), check_vma=False
    )(*arrays)
    return jax.tree.map(lambda array: array[:count], whole)
