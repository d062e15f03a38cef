"""Saving and restoring the training loop's state."""

from pathlib import Path
from typing import Self

import jax
import orbax.checkpoint as ocp
from jaxtyping import PyTree

from indoor_core.errors import InputError
from indoor_core.files import require_room, uninterrupted

History = list[dict[str, float]]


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
        require_room(self._directory, sum(leaf.nbytes for leaf in jax.tree.leaves(state)))
        items = {"state": ocp.args.StandardSave(state), "history": ocp.args.JsonSave(history)}
        with uninterrupted():
            self._manager.save(step, args=ocp.args.Composite(**items))

    def restore(self, fresh: PyTree) -> tuple[PyTree, History]:
        """The stored state, laid out on the devices as `fresh` is, or else `fresh` itself."""
        step = self._manager.latest_step()
        if step is None:
            return fresh, []
        items = {"state": ocp.args.StandardRestore(fresh), "history": ocp.args.JsonRestore()}
        try:
            with uninterrupted():
                restored = self._manager.restore(step, args=ocp.args.Composite(**items))
        except Exception as error:  # Orbax and TensorStore raise many kinds for a cut-off file.
            raise InputError(
                f"{self._directory} is damaged, or from another version of hytra-jax. Delete that"
                " folder to train its part again."
            ) from error
        return restored["state"], restored["history"]
