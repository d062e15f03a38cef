"""Ways to cut the cost of running many small programs, as the filter does."""

import dataclasses
import functools
import math
import os

import jax
import numpy as np
from jaxtyping import Array, Float

from odometry_jax.features import Features
from odometry_jax.networks import Motion, VelocityNetwork
from odometry_jax.odometer import Odometer


class _Frozen(VelocityNetwork):
    """A network whose weights are constants, so that no call has to hash and pass them."""

    def __init__(self, network: VelocityNetwork) -> None:
        self.rate_hz, self.stride = network.rate_hz, network.stride
        self.context_steps, self.lookahead_steps = network.context_steps, network.lookahead_steps
        self.run = lambda features: network(features)

    def __call__(self, features: Float[Array, "batch time 15"]) -> Motion:
        return self.run(features)


class _LiveOdometer(Odometer):
    """Pads a block only to what the context and the next second need, where that is enough."""

    def _predict(self, features: Features, steps: int) -> tuple[np.ndarray, np.ndarray]:
        network = self.network
        snug = network.context_steps + network.lookahead_steps + math.ceil(1.1 / network.step_s)
        fits = len(features) <= snug * network.stride
        return super()._predict(features, min(snug, steps) if fits else steps)


@functools.lru_cache(maxsize=4)
def frozen(odometer: Odometer) -> Odometer:
    """The same odometer for streams. It can be neither trained nor saved."""
    fields = {field.name: getattr(odometer, field.name) for field in dataclasses.fields(odometer)}
    return dataclasses.replace(_LiveOdometer(**fields), network=_Frozen(odometer.network))


def one_thread_a_program() -> None:
    """Starts JAX so that each program runs in its caller's thread. Call it before any array exists.

    Walks have a thread each already, and spreading their small programs costs more than it gains.
    """
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "NPROC" not in os.environ:
        os.environ["NPROC"] = "1"  # XLA sizes its pool by it, once.
        try:
            jax.devices()
        finally:
            del os.environ["NPROC"]
