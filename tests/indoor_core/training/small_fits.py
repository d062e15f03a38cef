"""Small fits with batch statistics and dropout, which test_devices.py runs in several set-ups."""

import contextlib
import json
import os
import runpy
import signal
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from indoor_core.training import cluster
from indoor_core.training.config import default_optimizer_config
from indoor_core.training.loop import Examples, Task, fit, initialise

DATA = np.random.default_rng(0).normal(size=(100, 3)).astype(np.float32)


class Net(nnx.Module):
    def __init__(self, rngs):
        self.first, self.last = (
            nnx.Linear(3, 8, use_bias=False, rngs=rngs),
            nnx.Linear(8, 1, rngs=rngs),
        )
        self.norm = nnx.BatchNorm(8, rngs=rngs)


def train(directory=None, kill_at=None, dropout=0.2, taken=None, **changes):
    def loss(net, x, key):
        hidden = nnx.Dropout(dropout)(nnx.relu(net.norm(net.first(x))), rngs=key)
        draw = jax.random.uniform(key)
        across = jax.lax.pmean(draw, "data") if changes.get("parallel") == "pmap" else draw
        error = net.last(hidden)[:, 0] - x.prod(axis=1)
        return jnp.mean(error**2), {"key_spread": jnp.abs(draw - across)}

    def rows(step):
        if step == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)
        return np.random.default_rng(step).integers(len(DATA), size=16)

    def take(rows):
        if taken is not None:
            taken.append(len(rows))
        return DATA[rows]

    options = default_optimizer_config()
    # Clocks differ, so the first process must decide when all save.
    every_s = 0.0 if cluster.is_first() else 1e9
    options.update(reports=4, checkpoint_every_s=every_s, learning_rate=0.02, **changes)
    task = Task(initialise(Net, 0), loss, Examples(len(DATA), rows, take), 20)
    return fit(task, options, 0, directory)


def summary(fitted):
    """The losses, then the running statistics."""
    norm = fitted.model.norm
    return [row["loss"] for row in fitted.history] + np.r_[norm.mean[...], norm.var[...]].tolist()


def main(directory, coordinator=None, process_id=None):
    with contextlib.ExitStack() as stack:
        if coordinator:
            runpy.run_path(Path(__file__).with_name("loopback.py"))
            stack.enter_context(cluster.joined(coordinator, 2, int(process_id)))
        taken = []
        pmap = train(Path(directory, "pmap"), dropout=0.0, parallel="pmap")
        found = {
            "devices": jax.device_count(),
            "jit": summary(train(taken=taken, device_data_mb=0.0)),
            "taken": taken[-1],
            "pmap": summary(pmap),
            "key_spread": pmap.history[0]["key_spread"],
        }
        Path(directory, f"found{process_id or 0}.json").write_text(json.dumps(found))
        train(Path(directory, "killed"), kill_at=None if process_id == "0" else 18)


if __name__ == "__main__":
    main(*sys.argv[1:])
