"""The model folder: JSON and Orbax arrays, self-contained, movable and free of code."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import orbax.checkpoint as ocp
from flax import nnx
from jaxtyping import Shaped

from indoor_core.errors import InputError
from indoor_core.files import PathLike, read_json, require_room, staged, uninterrupted, write_json
from indoor_core.migrations.models import MODEL_FORMAT, upgrade_part
from indoor_core.migrations.versions import format_version
from indoor_core.training.checkpoints import restoring

Arrays = dict[str, Shaped[np.ndarray, "..."]]
Model = TypeVar("Model", bound=nnx.Module)


class ModelPart(NamedTuple):
    """One of the things that a model folder holds, such as its locator.

    Attributes:
        description: All that is not an array, ready for JSON: config, names and origin.
        arrays: One or more numeric arrays by name, none of them empty.
    """

    description: dict[str, Any]
    arrays: Arrays


def _checkpointer() -> ocp.Checkpointer:
    """One that works alone, even in a process of a cluster."""
    own = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=own, active_processes={own})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def has_model(workdir: PathLike) -> bool:
    """Whether `save_model` has finished in this folder."""
    return Path(workdir, "model").exists()


def save_model(workdir: PathLike, parts: Mapping[str, ModelPart]) -> None:
    """Writes `workdir`/model, whole or not at all."""
    if has_model(workdir):
        raise InputError(f"{workdir} already holds a model. Choose another folder.")
    with staged(Path(workdir, "model")) as folder:
        descriptions = {name: part.description for name, part in parts.items()}
        write_json(folder / "model.json", {"format_version": MODEL_FORMAT, "parts": descriptions})
        for name, part in parts.items():
            require_room(folder, sum(array.nbytes for array in part.arrays.values()))
            with uninterrupted():
                _checkpointer().save(folder / name, part.arrays)
            # It holds the absolute path of this folder, which a shared model should not reveal.
            (folder / name / "commit_success.txt").unlink(missing_ok=True)


def _open(directory: PathLike) -> tuple[Path, dict[str, Any], int]:
    """The model folder, its parts' descriptions and its format."""
    places = Path(directory, "model", "model.json"), Path(directory, "model.json")
    path = next((place for place in places if place.is_file()), None)
    if path is None:
        raise InputError(f"{directory} holds no model. Give the workdir of a finished run.")
    index = read_json(path)
    version = format_version(index, MODEL_FORMAT, path) if isinstance(index, dict) else 0
    if version == 0 or not isinstance(index.get("parts"), dict):
        raise InputError(f"{path} is damaged. Copy the model folder again.")
    return path.parent.resolve(), index["parts"], version


def part_names(directory: PathLike) -> list[str]:
    """What the model in a run's workdir holds, such as "locator" and "odometer"."""
    return list(_open(directory)[1])


def load_part(directory: PathLike, name: str) -> ModelPart:
    """Reads one part from a run's workdir, or from the model folder in it, in today's format."""
    folder, parts, version = _open(directory)
    if name not in parts:
        raise InputError(f"The model in {directory} has no {name}, only: {', '.join(parts)}.")
    with restoring(folder / name, f"{folder / name} is damaged. Copy the model folder again."):
        arrays = _checkpointer().restore(folder / name)
        arrays = {key: np.asarray(value) for key, value in arrays.items()}
        return ModelPart(*upgrade_part(name, version, parts[name], arrays))


def _key(path: tuple[Any, ...]) -> str:
    return ".".join(["weights", *map(str, path)])


def weights_of(model: nnx.Module) -> Arrays:
    """A model's parameters and statistics, under names that begin with "weights."."""
    return {_key(path): np.asarray(leaf[...]) for path, leaf in nnx.to_flat_state(nnx.state(model))}


def with_weights(build: Callable[[], Model], arrays: Arrays) -> Model:
    """The model that `build` makes, holding `arrays` and in evaluation mode."""
    graph, state = nnx.split(nnx.eval_shape(build))  # Nothing is initialised only to be replaced.
    for path, leaf in nnx.to_flat_state(state):
        stored = arrays.get(_key(path))
        if stored is None or stored.shape != leaf.get_value().shape:
            raise InputError(f"The stored {_key(path)} does not fit the network that is named.")
        leaf.set_value(jax.device_put(stored))
    model = nnx.merge(graph, state)
    model.eval()
    return model
