"""One fit of one method to one set of scans."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any

from flax import nnx
from ml_collections import ConfigDict

from hytra_jax.data.augment import AugmentedBatches, plain_batches
from hytra_jax.data.replay_buffer import ReplayBuffer
from hytra_jax.data.site import Site
from hytra_jax.data.survey import Survey
from hytra_jax.inference.calibration import Calibration
from hytra_jax.inference.forest import Forest
from hytra_jax.inference.knn import Neighbours
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.locator import Locator
from hytra_jax.models.registry import NETWORKS
from hytra_jax.training import fine_tune
from hytra_jax.training.losses import network_loss
from hytra_jax.training.metrics import compare, summarise
from indoor_core.training.checkpoints import History
from indoor_core.training.loop import Task, fit, initialise


def count_steps(config: ConfigDict, scans: int) -> int:
    """As the config says; else 600 for 100 scans, 4,300 for 20,000 and 19,000 for a million."""
    if config.steps or config.epochs:
        return config.steps or math.ceil(config.epochs * scans / config.batch_size)
    return round(100 * scans**0.38)


@dataclasses.dataclass(frozen=True)
class Fitter:
    """Makes uncalibrated locators of one site."""

    site: Site
    config: ConfigDict
    earlier: Locator | None = None
    directory: Path | None = None

    def neighbours(self, survey: Survey, k: int) -> Locator:
        """The k-NN baseline."""
        scans = survey.scans.known_to(self.site.vocabulary)
        estimator = Neighbours(scans, self.site.targets(survey), self.site, k)
        config = ConfigDict(self.config.model.to_dict() | {"neighbours": k})
        return Locator(self.site, estimator, Calibration(), config)

    def forest(self, survey: Survey) -> Locator:
        """The random-forest baseline."""
        scans, model = survey.scans.known_to(self.site.vocabulary), self.config.model
        forest = Forest.grow(scans, self.site.targets(survey), model.trees, self.config.seed)
        return Locator(self.site, forest, Calibration(), model)

    @functools.cached_property
    def _start(self) -> Any:
        model, earlier, build = self.config.model, self.earlier, NETWORKS[self.config.model.network]
        fresh: Any = initialise(lambda rngs: build(model, self.site, rngs), self.config.seed)
        return fresh if earlier is None else fine_tune.inherit_weights(fresh, self.site, earlier)

    def network(
        self, survey: Survey, steps: int, name: str, watch: Survey | None = None
    ) -> tuple[Locator, History]:
        """A network, and its learning curves, which include its scores on `watch`."""
        site, config, network = self.site, self.config, nnx.clone(self._start)
        network.eval()
        estimator = NetworkEstimator(network, site, config.model)
        locator = Locator(site, estimator, Calibration(), config.model)
        scans, targets = locator.known(survey), site.targets(survey)
        if getattr(network, "pca", None) is not None:
            network.pca.fit(scans)

        def validate(network: Any) -> dict[str, float]:
            estimator.set_network(network)
            scores = summarise(compare(locator, watch)) if watch else {}
            return {k: v for k, v in scores.items() if k.endswith("accuracy") or k == "mean_error"}

        loss = functools.partial(network_loss, site=site, blur_cells=config.blur_cells)
        batches = AugmentedBatches if config.augment.enabled else plain_batches
        task = Task(network, loss, batches(scans, targets, site, config), steps, validate, name)
        fitted = fit(task, config.optimizer, config.seed, self.directory and self.directory / name)
        estimator.set_network(fitted.model)
        if config.model.network == "default":
            buffer = ReplayBuffer.sample(scans, targets, site, config.reminders, config.seed)
            estimator.set_voters(buffer)
            locator = dataclasses.replace(locator, replay_buffer=buffer)
        return locator, fitted.history
