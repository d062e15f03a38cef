"""From a JAX function to an ONNX model that describes itself, and running the result."""

import json
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax2onnx
import numpy as np
import onnx
from jax.extend.core import jaxpr_as_fun

from indoor_core.errors import InputError

FORMAT_VERSION = 1
OPSET = 21
Runner = Callable[..., dict[str, np.ndarray]]


class Exported(NamedTuple):
    """The bytes of a model that has passed its check, its metadata, and what the check found."""

    content: bytes
    description: Mapping[str, Any]
    agreement: str


def _drop_unused(graph: onnx.GraphProto) -> set[str]:
    """Removes the constants that a runtime would warn about, and returns the names in use."""
    used = {output.name for output in graph.output}
    for node in graph.node:
        used.update(node.input)
        for attribute in node.attribute:
            if attribute.HasField("g"):
                used |= _drop_unused(attribute.g)
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in used:
            del graph.initializer[index]
    return used


def convert(
    function: Callable[..., dict[str, Any]],
    shapes: Mapping[str, tuple[int, ...]],
    description: Mapping[str, Any],
) -> bytes:
    """The model of `function`, whose float32 inputs and whose outputs keep their names.

    `description` goes into the model's metadata, as JSON under the key "hytra".
    """
    inputs = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes.values()]
    # jax2onnx patches JAX and Flax while it traces. Tracing first keeps the patches out of the
    # model's code and JAX's caches, and leaves it only primitives to translate.
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(*inputs)
    try:
        model: Any = jax2onnx.to_onnx(
            jaxpr_as_fun(traced),
            inputs,
            model_name=description["kind"],
            opset=OPSET,
            input_names=list(shapes),
            output_names=sorted(outputs),
        )
    except NotImplementedError as error:
        raise InputError(f"The network uses an operation that ONNX lacks: {error}") from error
    _drop_unused(model.graph)
    onnx.helper.set_model_props(model, {"hytra": json.dumps(description)})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def runner(content: bytes) -> Runner:
    """The model in onnxruntime, as a function from named inputs to named outputs."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Its builds send some unless this is set first.
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows has a switch of its own.
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda **inputs: dict(zip(names, session.run(names, inputs), strict=True))


def mismatch(kind: str, finding: str) -> InputError:
    """The error for a model that failed its check."""
    return InputError(f"The ONNX {kind} disagrees with JAX, so nothing was written: {finding}.")
