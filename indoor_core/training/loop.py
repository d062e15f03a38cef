"""The one training loop. A task brings a model, a loss and batches; the loop owns the rest."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from clu import parameter_overview
from clu.metrics import Average
from flax import nnx
from jaxtyping import Float, Int, PyTree
from ml_collections import ConfigDict
from tensorboardX import SummaryWriter
from tqdm import tqdm

from indoor_core.errors import InputError
from indoor_core.files import require_room
from indoor_core.training import cluster
from indoor_core.training.checkpoints import Checkpoints, History
from indoor_core.training.config import check_optimizer_config
from indoor_core.training.devices import Pmap, ShardedJit, dividing
from indoor_core.training.step import Loss, TrainingStep

_log = logging.getLogger(__name__)
Model = TypeVar("Model", bound=nnx.Module)
Totals = dict[str, Average]
_CLOCK_EVERY_STEPS = 16  # Several hosts must wait for each other to agree on the time.
_UNREPORTED = "unreported steps"


@dataclasses.dataclass(frozen=True)
class Examples:
    """Batches that are rows of a fixed set, which stays on the devices if it fits.

    Attributes:
        count: How many examples there are.
        rows: Maps a step to the numbers of its examples.
        take: Maps such numbers to NumPy arrays.
    """

    count: int
    rows: Callable[[int], Int[np.ndarray, " example"]]
    take: Callable[[Int[np.ndarray, " example"]], PyTree]

    def __call__(self, step: int) -> PyTree:
        return self.take(self.rows(step))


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
    warmup = int(options.warmup_share * steps)
    schedule = optax.warmup_cosine_decay_schedule(0.0, options.learning_rate, warmup, steps)
    return np.asarray(jax.jit(schedule)(np.arange(steps)))


def _feed(
    batch: Callable[[int], PyTree], runner: ShardedJit, most_mb: float
) -> tuple[Callable[[int], PyTree], PyTree]:
    """What this process sends to its devices at each step, and the data that stays there."""
    if not isinstance(batch, Examples):
        return lambda step: runner.share(batch(step)), None
    example_mb = sum(leaf.nbytes for leaf in jax.tree.leaves(batch.take(np.arange(1)))) / 1e6
    if batch.count * example_mb > most_mb:
        return lambda step: batch.take(runner.share(batch.rows(step))), None
    data = runner.place(batch.take(np.arange(batch.count)))
    return lambda step: runner.share(batch.rows(step)), data


@jax.jit
def _merge_means(old: Totals, new: Totals) -> Totals:
    return {name: old[name].merge(new[name]) for name in old}


def _refuse_divergence(totals: Totals, done: int) -> None:
    if not math.isfinite(totals["loss"].total):
        raise InputError(f"The loss diverged by step {done}. Lower the learning rate.")


def _unreported_row(totals: Totals, done: int) -> dict[str, float]:
    """Between two reports, a checkpoint's history ends with the sums since the last one."""
    sums = {name: float(mean.total) for name, mean in totals.items()}
    return {"step": done, _UNREPORTED: int(totals["loss"].count), **sums}


def _pop_unreported(history: History) -> Totals:
    if not history or _UNREPORTED not in history[-1]:
        return {}
    sums = history.pop()
    count = jnp.int32(sums.pop(_UNREPORTED))
    del sums["step"]
    return {name: Average(total=jnp.float32(total), count=count) for name, total in sums.items()}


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
    options = check_optimizer_config(options)
    rates = learning_rates(options, task.steps)
    size = math.gcd(*(len(leaf) for leaf in jax.tree.leaves(task.batch(0))))
    pieces = size // dividing(size, min(options.micro_batch or size, size))
    runner = (Pmap if options.parallel == "pmap" else ShardedJit)(size // pieces)
    step = TrainingStep(task.model, task.loss, options, pieces, runner.axis)
    run_step = runner.compile(step, common=4)
    batch, data = _feed(task.batch, runner, options.device_data_mb)
    state, key_seed = runner.everywhere(step.start()), np.uint32(seed % 2**32)

    with contextlib.ExitStack() as stack:
        history: History = []
        board = None
        if directory is not None:
            checkpoints = stack.enter_context(Checkpoints(directory / "checkpoints"))
            state, history = checkpoints.restore(state)
            cluster.on_first(lambda: require_room(directory, 0))
            if cluster.is_first():
                board = stack.enter_context(SummaryWriter(str(directory / "tensorboard")))
        state = runner.place(state)
        done = int(history[-1]["step"]) if history else 0
        if 0 < done < task.steps:
            _log.info("Resuming %s from step %d.", task.name, done)
        bar = stack.enter_context(
            tqdm(desc=task.name, total=task.steps, initial=done, unit="step", disable=None)
        )
        report_every = math.ceil(task.steps / options.reports)
        totals, saved_at_s = _pop_unreported(history), time.monotonic()

        def report(row: dict[str, float]) -> None:
            if task.validate is not None:
                scores = task.validate(step.model(state))
                row |= {f"validation/{name}": float(value) for name, value in scores.items()}
            history.append({"step": done, **row})
            bar.set_postfix(loss=f"{row['loss']:.3f}", refresh=False)
            if bar.disable:  # Not a terminal: a log gets lines instead.
                _log.info("%s: step %d of %d, loss %.3f", task.name, done, task.steps, row["loss"])
            if directory is not None:
                # On a full disk the board's thread would die, and the loop wait.
                cluster.on_first(lambda: require_room(directory, 0))
            if board is not None:
                for name, value in row.items():
                    board.add_scalar(name, value, done)

        while done < task.steps:
            state, means = run_step(state, batch(done), data, key_seed, done, rates[done])
            totals = _merge_means(totals, means) if totals else means
            done += 1
            bar.update()
            if done % report_every == 0 or done == task.steps:
                _refuse_divergence(totals, done)
                report({name: float(mean.compute()) for name, mean in totals.items()})
                totals = {}
            if directory is None or (totals and done % _CLOCK_EVERY_STEPS):
                continue
            waited_s = time.monotonic() - saved_at_s
            if cluster.broadcast(done == task.steps or waited_s >= options.checkpoint_every_s):
                rows = history
                if totals:
                    _refuse_divergence(totals, done)
                    rows = [*history, _unreported_row(totals, done)]
                checkpoints.save(done, runner.everywhere(state), rows)
                saved_at_s = time.monotonic()
    return Fitted(step.model(state), history)
