"""The time of one training step of a WiFi network, in the real loop."""

import dataclasses
import time
from typing import Any
from unittest import mock

import numpy as np

from configs.hytra_hf import get_config
from hytra_jax import Survey
from hytra_jax.data.site import Site
from hytra_jax.training import fit as fitting


def step_s(survey: Survey, variant: str, steps: int, **optimizer: Any) -> float:
    """Seconds a step, batches included, after a first stretch that compiles."""
    config, stamps_s, fit = get_config(variant), [], fitting.fit
    config.optimizer.update(reports=3, **optimizer)

    def stamp(_: Any) -> dict[str, float]:
        stamps_s.append(time.perf_counter())
        return {}

    def timed(task: Any, *rest: Any) -> Any:
        return fit(dataclasses.replace(task, validate=stamp), *rest)

    with mock.patch.object(fitting, "fit", timed):
        fitting.Fitter(Site.of(survey, config.model), config).network(survey, 3 * steps, variant)
    return float(np.diff(stamps_s).min() / steps)
