"""Saving and restoring the training loop's state."""

import contextlib
import functools
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from indoor_core.errors import InputError
from indoor_core.files import require_room, uninterrupted
from indoor_core.training import cluster

History = list[dict[str, float]]
_unfinished: set[object] = set()  # The restores that are under way, or have failed.


@functools.cache
def _hush_late_reads() -> None:
    """When one read fails, Orbax closes its loop, and each of the others prints a traceback."""

    def is_late(error: object) -> bool:
        return bool(_unfinished) and str(error) == "Event loop is closed"

    usual = sys.unraisablehook
    sys.unraisablehook = lambda event: is_late(event.exc_value) or usual(event)
    logging.getLogger("asyncio").addFilter(lambda r: not (r.exc_info and is_late(r.exc_info[1])))


@contextlib.contextmanager
def restoring(if_damaged: str) -> Iterator[None]:
    """Turns the many errors that Orbax and TensorStore raise for a cut-off file into one."""
    _hush_late_reads()
    _unfinished.add(restore := object())
    try:
        with uninterrupted():
            yield
    except Exception as error:
        raise InputError(if_damaged) from error
    _unfinished.remove(restore)


class Checkpoints:
    """The newest state of one fit, with its learning curves. Orbax makes each save atomic."""

    def __init__(self, directory: Path) -> None:
        options = ocp.CheckpointManagerOptions(
            max_to_keep=1, enable_async_checkpointing=False, cleanup_tmp_directories=True
        )
        self._directory = directory
        self._manager = ocp.CheckpointManager(directory.resolve(), options=options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._manager.close()

    def save(self, step: int, state: PyTree, history: History) -> None:
        """Stores the state after `step` steps and drops the one before."""
        size_bytes = sum(leaf.nbytes for leaf in jax.tree.leaves(state))
        cluster.on_first(lambda: require_room(self._directory, size_bytes))
        items = {"state": ocp.args.StandardSave(state), "history": ocp.args.JsonSave(history)}
        with uninterrupted():
            self._manager.save(step, args=ocp.args.Composite(**items))

    def restore(self, fresh: PyTree) -> tuple[PyTree, History]:
        """The stored state, laid out on the devices as `fresh` is, or else `fresh` itself."""
        step = self._manager.latest_step()
        if step is None:
            return fresh, []
        items = {"state": ocp.args.StandardRestore(fresh), "history": ocp.args.JsonRestore()}
        with restoring(
            f"{self._directory} is damaged, or from another version of hytra-jax. Delete that"
            " folder to train its part again."
        ):
            restored = self._manager.restore(step, args=ocp.args.Composite(**items))
        return restored["state"], restored["history"]
