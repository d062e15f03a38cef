"""Spreading work over devices: a training step under sharded jit or pmap, or not at all."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import PyTree

from indoor_core.errors import InputError

_log = logging.getLogger(__name__)
AXIS = "data"


def shardings(devices: Sequence[Any]) -> tuple[NamedSharding, NamedSharding]:
    """A copy on each of the devices; and the first axis split between them."""
    mesh = Mesh(np.array(devices), (AXIS,))
    return NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec(AXIS))


def dividing(size: int, most: int) -> int:
    """The largest number, up to `most`, that divides `size`."""
    return max(count for count in range(1, most + 1) if size % count == 0)


class ShardedJit:
    """Runs step(state, own, *common), where `own` is split by example and the rest is copied.

    The compiler sees one whole batch, so the result does not depend on the number of devices.
    """

    axis: str | None = None

    def __init__(self, size: int) -> None:
        processes = jax.process_count()
        if size % processes:
            raise InputError(f"A batch of {size} does not divide among {processes} processes.")
        self._count = dividing(size // processes, jax.local_device_count())
        self._devices = [d for p in range(processes) for d in jax.local_devices(p)[: self._count]]
        if len(self._devices) < jax.device_count():
            counts = size, len(self._devices), jax.device_count()
            _log.info("A batch of %d uses %d of %d devices.", *counts)
        self._everywhere, self._split = shardings(self._devices)

    def share(self, batch: PyTree) -> PyTree:
        """This process's examples."""
        index, processes = jax.process_index(), jax.process_count()
        return jax.tree.map(lambda x: x.reshape(processes, -1, *x.shape[1:])[index], batch)

    def everywhere(self, tree: PyTree) -> PyTree:
        """A copy on every device of values that all processes hold, as Orbax wants them."""

        def copy(leaf: Any) -> jax.Array:
            if getattr(leaf, "sharding", None) == self._everywhere:
                return leaf
            return jax.make_array_from_process_local_data(self._everywhere, np.asarray(leaf))

        return jax.tree.map(copy, tree)

    def place(self, tree: PyTree) -> PyTree:
        """Values that stay on the devices, as the step takes them."""
        return self.everywhere(tree)

    def compile(self, step: Callable[..., PyTree], common: int) -> Callable[..., PyTree]:
        """The step, taking this process's share as NumPy arrays. It uses up `state`."""
        run = jax.jit(
            step,
            in_shardings=(self._everywhere, self._split, *[self._everywhere] * common),
            out_shardings=self._everywhere,
            donate_argnums=0,
        )
        if jax.process_count() == 1:
            return run
        return lambda state, own, *more: run(
            state, jax.make_array_from_process_local_data(self._split, own), *more
        )


class Pmap(ShardedJit):
    """The same under `jax.pmap`. Each device sees its share alone, and averages over `axis`."""

    axis = AXIS

    def place(self, tree: PyTree) -> PyTree:
        local = shardings(jax.local_devices()[: self._count])[0]
        return jax.device_put(jax.device_get(tree), local)

    def compile(self, step: Callable[..., PyTree], common: int) -> Callable[..., PyTree]:
        axes = None, 0, *[None] * common
        run = jax.pmap(step, AXIS, in_axes=axes, out_axes=None, devices=self._devices)
        return lambda state, own, *more: run(
            state, jax.tree.map(lambda x: x.reshape(self._count, -1, *x.shape[1:]), own), *more
        )


@contextlib.contextmanager
def jax_option(name: str, value: object) -> Iterator[None]:
    """Sets an option that JAX reads once, as it starts, and then puts the user's value back."""
    usual = jax.config.values[name]
    jax.config.update(name, value)
    try:
        yield
    finally:
        jax.config.update(name, usual)


def one_thread_a_program() -> None:
    """Starts JAX so that each program runs in its caller's thread. Call it before any array exists.

    Walks have a thread each already, and spreading their small programs costs more than it gains.
    That holds for the whole process, so this is for a command to call and not for a library.
    """
    with jax_option("jax_cpu_enable_async_dispatch", False), contextlib.ExitStack() as undo:
        if "NPROC" not in os.environ:
            os.environ["NPROC"] = "1"  # XLA sizes its pool by it, once.
            undo.callback(os.environ.pop, "NPROC")
        jax.devices()
