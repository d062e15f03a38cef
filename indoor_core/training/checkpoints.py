"""Saving and restoring the training loop's state."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import jax
import orbax.checkpoint as ocp
import tensorstore
from jaxtyping import PyTree

from indoor_core.errors import InputError
from indoor_core.files import require_room, uninterrupted
from indoor_core.training import cluster

History = list[dict[str, float]]


def _read_each_array(folder: Path) -> None:
    """Finds a cut-off file before Orbax does, whose other reads would each print a traceback."""
    base = {"driver": "file", "path": f"{folder.resolve()}/"}
    store = tensorstore.KvStore.open({"driver": "ocdbt", "base": base}).result()
    for key in store.list().result():
        store.read(key).result()


@contextlib.contextmanager
def restoring(folder: Path, if_damaged: str) -> Iterator[None]:
    """Turns the many errors that Orbax raises for a damaged `folder` of arrays into one."""
    try:
        with uninterrupted():
            _read_each_array(folder)
            yield
    except Exception as error:
        raise InputError(if_damaged) from error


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
            self._directory / str(step) / "state",
            f"{self._directory} is damaged, or from another version of hytra-jax. Delete that"
            " folder to train its part again.",
        ):
            restored = self._manager.restore(step, args=ocp.args.Composite(**items))
        return restored["state"], restored["history"]
