"""The one pure training step, for every model and any number of devices."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from clu import metrics as clu_metrics
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict

Scalar = Float[Array, ""]
Loss = Callable[[Any, PyTree, PRNGKeyArray], tuple[Scalar, dict[str, Scalar]]]


def _optimizer(options: ConfigDict, learning_rate: Scalar | float) -> optax.GradientTransformation:
    return optax.chain(
        optax.clip_by_global_norm(options.clip_norm),
        optax.adamw(
            learning_rate,
            weight_decay=options.weight_decay,
            # Biases and normalisation scales are not decayed.
            mask=lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params),
        ),
    )


class TrainingStep:
    """Maps a state, which is `params`, `rest` and AdamW's `moments`, to the next one.

    Args:
        model: With its starting weights. It is not changed.
        loss: As in `Task`.
        options: As `default_optimizer_config` returns them.
        pieces: The batch is taken in this many parts, one after another.
        axis: The name of pmap's axis, if the step runs under it.
    """

    def __init__(
        self,
        model: nnx.Module,
        loss: Loss,
        options: ConfigDict,
        pieces: int,
        axis: str | None,
    ) -> None:
        self._loss, self._options, self._pieces, self._axis = loss, options, pieces, axis
        self._half = options.dtype == "bfloat16"
        model = nnx.clone(model)
        model.eval()
        self._evaluating = nnx.graphdef(model)
        model.train()
        # Statistics of the whole batch, not of one device's share.
        model.set_attributes(nnx.BatchNorm, axis_name=axis, raise_if_not_found=False)
        if self._half:
            model.set_attributes(nnx.Linear, nnx.Conv, dtype=jnp.bfloat16, raise_if_not_found=False)
        self._training = nnx.graphdef(model)
        # Plain lists of arrays halve the cost of calling the step.
        self._start, self._layouts = zip(
            *map(jax.tree.flatten, nnx.state(model, nnx.Param, ...)), strict=True
        )

    def start(self) -> PyTree:
        """The state before the first step."""
        params, rest = self._start
        moments = jax.jit(_optimizer(self._options, 0.0).init)(params)
        return {"params": params, "rest": rest, "moments": moments}

    def _merge(self, graph: nnx.GraphDef, *leaves: list[Array]) -> Any:
        return nnx.merge(graph, *map(jax.tree.unflatten, self._layouts, leaves), copy=True)

    def model(self, state: PyTree) -> Any:
        """The state's model, in float32 and evaluation mode, apart from any other process."""
        leaves = jax.device_put(jax.device_get((state["params"], state["rest"])), may_alias=False)
        return self._merge(self._evaluating, *leaves)

    def _loss_of(
        self, params: list[Array], rest: list[Array], batch: PyTree, key: PRNGKeyArray
    ) -> tuple[Scalar, PyTree]:
        model = self._merge(self._training, params, rest)
        # This reaches the products that are not in a layer, such as attention's.
        halved = jax.default_matmul_precision("BF16_BF16_F32")
        with halved if self._half else contextlib.nullcontext():
            loss, scores = self._loss(model, batch, key)
        rest = jax.tree.leaves(nnx.state(model, nnx.Not(nnx.Param)))
        return loss, (rest, {"loss": loss, **scores})

    def _gradient(self, state: PyTree, batch: PyTree, key: PRNGKeyArray) -> PyTree:
        """The mean gradient over equal pieces of the batch, taken one after another."""
        gradient, pieces = jax.grad(self._loss_of, has_aux=True), self._pieces
        if pieces == 1:
            return gradient(state["params"], state["rest"], batch, key)

        def add(carry: PyTree, piece: PyTree) -> tuple[PyTree, PyTree]:
            grads, (rest, scores) = gradient(state["params"], carry[1], *piece)
            return (optax.tree.add_scale(carry[0], 1 / pieces, grads), rest), scores

        split = jax.tree.map(lambda x: x.reshape(-1, pieces, *x.shape[1:]).swapaxes(0, 1), batch)
        start = optax.tree.zeros_like(state["params"]), state["rest"]
        (grads, rest), scores = jax.lax.scan(add, start, (split, jax.random.split(key, pieces)))
        return grads, (rest, jax.tree.map(lambda score: score.mean(), scores))

    def __call__(
        self, state: PyTree, batch: PyTree, data: PyTree, seed: Array, index: Array, rate: Scalar
    ) -> tuple[PyTree, dict[str, clu_metrics.Average]]:
        """With `data`, the batch is the numbers of its rows."""
        if data is not None:
            batch = jax.tree.map(lambda values: values[batch], data)
        key = jax.random.fold_in(jax.random.key(seed), index)
        if self._axis:  # Otherwise every device would drop the same units.
            key = jax.random.fold_in(key, jax.lax.axis_index(self._axis))
        grads, (rest, scores) = self._gradient(state, batch, key)
        if self._axis:
            grads, scores = jax.lax.pmean((grads, scores), self._axis)
        optimizer = _optimizer(self._options, rate)
        updates, moments = optimizer.update(grads, state["moments"], state["params"])
        params = optax.apply_updates(state["params"], updates)
        means = {name: clu_metrics.Average.from_model_output(v) for name, v in scores.items()}
        return {"params": params, "rest": rest, "moments": moments}, means
