"""The one training loop. A task brings a model, a loss and batches; the loop owns the rest."""

import contextlib
import dataclasses
import functools
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np
import optax
from clu import metrics as clu_metrics
from clu import parameter_overview
from flax import nnx
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray, PyTree
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter
from tqdm import tqdm

from indoor_core.checkpoints import Checkpoints, History
from indoor_core.errors import InputError

_log = logging.getLogger(__name__)
Model = TypeVar("Model", bound=nnx.Module)
Scalar = Float[Array, ""]
Loss = Callable[[Any, PyTree, PRNGKeyArray], tuple[Scalar, dict[str, Scalar]]]


@dataclasses.dataclass(frozen=True)
class Task:
    """What to train.

    Attributes:
        model: The network, with its starting weights. It is not changed.
        loss: Maps (model, batch, key) to the batch's mean loss and other means to report. All
            randomness, dropout included, must come from the key.
        batch: Maps a step to NumPy arrays that have the examples on their first axis. It must
            depend on the step alone: that is what makes a resumed run exact.
        steps: How many batches to take.
        validate: Scores the model, in evaluation mode, at each point of the learning curves.
        name: The label of the progress bar.
    """

    model: nnx.Module
    loss: Loss
    batch: Callable[[int], PyTree]
    steps: int
    validate: Callable[[Any], Mapping[str, float]] | None = None
    name: str = "training"


class Fitted(NamedTuple):
    """The trained model, in evaluation mode, and a row of scores for each report."""

    model: Any
    history: History


def count_parameters(model: nnx.Module) -> int:
    """The number of trainable values."""
    leaves = jax.tree.leaves(nnx.state(model, nnx.Param))
    return int(parameter_overview.count_parameters({str(i): x for i, x in enumerate(leaves)}))


def initialise(build: Callable[[nnx.Rngs], Model], seed: int) -> Model:
    """Builds a model in one barely optimised program, which compiles several times faster."""
    graph, _ = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
    draw = jax.jit(
        lambda key: nnx.state(build(nnx.Rngs(key))),
        compiler_options={"xla_backend_optimization_level": 0},
    )
    return nnx.merge(graph, draw(jax.random.key(seed, impl="rbg")))


def learning_rates(options: ConfigDict, steps: int) -> Float[np.ndarray, " step"]:
    """Each step's rate. The step takes it as an argument, so one program serves any length."""
    if not (options.learning_rate > 0 and 0 <= options.warmup_share < 1 and options.reports > 0):
        raise InputError("learning_rate and reports must be positive, and warmup_share in [0, 1).")
    warmup = int(options.warmup_share * steps)
    schedule = optax.warmup_cosine_decay_schedule(0.0, options.learning_rate, warmup, steps)
    return np.asarray(jax.jit(schedule)(np.arange(steps)))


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


def _piecewise(
    gradient: Callable[..., PyTree], pieces: int, state: PyTree, batch: PyTree, key: PRNGKeyArray
) -> PyTree:
    """The mean gradient over equal pieces of the batch, taken one after another."""

    def add(carry: PyTree, piece: PyTree) -> tuple[PyTree, PyTree]:
        grads, (rest, scores) = gradient(state["params"], carry[1], *piece)
        return (optax.tree.add_scale(carry[0], 1 / pieces, grads), rest), scores

    split = jax.tree.map(lambda x: x.reshape(-1, pieces, *x.shape[1:]).swapaxes(0, 1), batch)
    start = optax.tree.zeros_like(state["params"]), state["rest"]
    (grads, rest), scores = jax.lax.scan(add, start, (split, jax.random.split(key, pieces)))
    return grads, (rest, jax.tree.map(lambda score: score.mean(), scores))


def _mesh(size: int) -> Mesh:
    """As many devices as divide the batch, so that the result never depends on their number."""
    count = max(n for n in range(1, jax.device_count() + 1) if size % n == 0)
    if count < jax.device_count():
        _log.info("A batch of %d uses %d of %d devices.", size, count, jax.device_count())
    return Mesh(np.array(jax.devices()[:count]), ("data",))


def fit(task: Task, options: ConfigDict, seed: int, directory: Path | None = None) -> Fitted:
    """Trains the task's model, going on from the checkpoint in `directory` if there is one.

    Args:
        task: What to train.
        options: As `default_optimizer_config` returns them.
        seed: Seeds the keys that the loss receives.
        directory: Gets the checkpoints and TensorBoard files; with None, nothing is written.
    """
    if task.steps < 1:
        raise InputError(f"Training needs at least one step, not {task.steps}.")
    rates = learning_rates(options, task.steps)
    model = nnx.clone(task.model)
    model.train()
    graph = nnx.graphdef(model)
    # Plain lists of arrays halve the cost of calling the step.
    params, params_def = jax.tree.flatten(nnx.state(model, nnx.Param))
    rest, rest_def = jax.tree.flatten(nnx.state(model, nnx.Not(nnx.Param)))

    def merge(params: list[Array], rest: list[Array]) -> Any:
        return nnx.merge(
            graph,
            jax.tree.unflatten(params_def, params),
            jax.tree.unflatten(rest_def, rest),
            copy=True,
        )

    def evaluating(state: PyTree) -> Any:
        model = merge(*jax.device_put((state["params"], state["rest"]), jax.local_devices()[0]))
        model.eval()
        return model

    @functools.partial(jax.grad, has_aux=True)
    def gradient(
        params: list[Array], rest: list[Array], batch: PyTree, key: PRNGKeyArray
    ) -> tuple[Scalar, PyTree]:
        model = merge(params, rest)
        loss, scores = task.loss(model, batch, key)
        return loss, (
            jax.tree.leaves(nnx.state(model, nnx.Not(nnx.Param))),
            {"loss": loss, **scores},
        )

    def step(
        state: PyTree, batch: PyTree, key: PRNGKeyArray, index: int, rate: Scalar
    ) -> tuple[PyTree, PyTree]:
        key = jax.random.fold_in(key, index)
        if pieces == 1:
            grads, (rest, scores) = gradient(state["params"], state["rest"], batch, key)
        else:
            grads, (rest, scores) = _piecewise(gradient, pieces, state, batch, key)
        updates, moments = _optimizer(options, rate).update(
            grads, state["moments"], state["params"]
        )
        params = optax.apply_updates(state["params"], updates)
        means = {name: clu_metrics.Average.from_model_output(v) for name, v in scores.items()}
        return {"params": params, "rest": rest, "moments": moments}, means

    size = math.gcd(*(len(leaf) for leaf in jax.tree.leaves(task.batch(0))))
    pieces = size // math.gcd(size, options.micro_batch)
    mesh = _mesh(size // pieces)
    everywhere, split = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in ((), ("data",)))
    run_step = jax.jit(
        step,
        in_shardings=(everywhere, split, everywhere, everywhere, everywhere),
        out_shardings=everywhere,
        donate_argnums=0,
    )
    merge_means = jax.jit(lambda old, new: {name: old[name].merge(new[name]) for name in old})
    state = jax.jit(
        lambda params, rest: {
            "params": params,
            "rest": rest,
            "moments": _optimizer(options, 0.0).init(params),
        },
        out_shardings=everywhere,
    )(*jax.device_get((params, rest)))
    key = jax.random.key(seed)

    with contextlib.ExitStack() as stack:
        history: History = []
        if directory is not None:
            checkpoints = stack.enter_context(Checkpoints(directory / "checkpoints"))
            state, history = checkpoints.restore(state)
            board = stack.enter_context(SummaryWriter(str(directory / "tensorboard")))
        done = int(history[-1]["step"]) if history else 0
        if 0 < done < task.steps:
            _log.info("Resuming %s from step %d.", task.name, done)
        bar = stack.enter_context(
            tqdm(desc=task.name, total=task.steps, initial=done, unit="step", disable=None)
        )
        report_every = math.ceil(task.steps / options.reports)
        saved_at_s = time.monotonic()
        while done < task.steps:
            totals = None
            for index in range(done, done := min(done + report_every, task.steps)):
                state, means = run_step(state, task.batch(index), key, index, rates[index])
                totals = means if totals is None else merge_means(totals, means)
                bar.update()
            row = {name: float(mean.compute()) for name, mean in (totals or {}).items()}
            if not math.isfinite(row["loss"]):
                raise InputError(f"The loss diverged by step {done}. Lower the learning rate.")
            if task.validate is not None:
                scores = task.validate(evaluating(state))
                row |= {f"validation/{name}": float(value) for name, value in scores.items()}
            history.append({"step": done, **row})
            bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
            if bar.disable:  # Not a terminal: a log gets lines instead.
                _log.info("%s: step %d of %d, loss %.3f", task.name, done, task.steps, row["loss"])
            if directory is None:
                continue
            for name, value in row.items():
                board.add_scalar(name, value, done)
            if done == task.steps or time.monotonic() - saved_at_s >= options.checkpoint_every_s:
                checkpoints.save(done, state, history)
                saved_at_s = time.monotonic()
    return Fitted(evaluating(state), history)
