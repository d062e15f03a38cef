"""Training a locator: fit without the holdout, calibrate on it, then fit on everything."""

import dataclasses
import functools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, PRNGKeyArray
from ml_collections import ConfigDict

from hytra_jax import fine_tuning, posterior
from hytra_jax.batches import Batch, Batches
from hytra_jax.calibration import Calibration
from hytra_jax.config import check_config
from hytra_jax.holdout import Holdout, choose_holdout
from hytra_jax.knn import Neighbours
from hytra_jax.locator import Locator
from hytra_jax.network import HyTra, head_sizes
from hytra_jax.network_estimator import NetworkEstimator
from hytra_jax.scores import compare, summarise
from hytra_jax.site import Site
from hytra_jax.survey import LEVELS, Survey
from indoor_core.checkpoints import History
from indoor_core.errors import InputError
from indoor_core.training import Task, fit, initialise

_log = logging.getLogger(__name__)
_NEIGHBOUR_COUNTS = (1, 3, 13)
_CURVE_SCANS, _HOLDOUT_SCANS = 1024, 5000
_FEWEST_SCANS = 10


class Trained(NamedTuple):
    """What training leaves.

    Attributes:
        locator: Fitted on every usable scan.
        probe: Fitted without the holdout, and so the one to score on it.
        split: For each scan of the survey: "train", "holdout" or "unused".
        holdout_kind: What sets the holdout apart, such as "phones".
        held_out: The holdout's scans, or a sample of them if there are many.
        histories: The learning curves of the two fits.
    """

    locator: Locator
    probe: Locator
    split: np.ndarray
    holdout_kind: str
    held_out: Survey
    histories: dict[str, History]


def default_steps(scans: int) -> int:
    """About 600 steps for 100 scans, 4,300 for 20,000 and 19,000 for a million."""
    return round(100 * scans**0.38)


def _sample(survey: Survey, count: int) -> Survey:
    return survey.take(
        np.unique(np.linspace(0, len(survey) - 1, min(count, len(survey)), dtype=int))
    )


def _usable(survey: Survey) -> Bool[np.ndarray, " scan"]:
    labelled = survey.labels.reindex(columns=[*LEVELS, "x"]).notna().any(axis=1).to_numpy()
    if not labelled.any():
        raise InputError(
            "The survey has no labels. Add a column building, floor or room, or x and y."
        )
    usable = labelled & (survey.scans.counts > 0)
    if usable.sum() < _FEWEST_SCANS:
        raise InputError(
            f"Only {usable.sum()} scans have both a label and a reading. Survey at least"
            f" {_FEWEST_SCANS}, and 100 or more for useful fixes."
        )
    return usable


@dataclasses.dataclass(frozen=True)
class _Fitter:
    """Fits either method to part of one survey."""

    site: Site
    config: ConfigDict
    earlier: Locator | None
    directory: Path | None

    @functools.cached_property
    def start(self) -> HyTra:
        """The network that both fits begin with."""
        model, earlier = self.config.model, self.earlier
        fresh = initialise(lambda rngs: HyTra(model, self.site, rngs), self.config.seed)
        return fresh if earlier is None else fine_tuning.inherit_weights(fresh, self.site, earlier)

    def neighbours(self, survey: Survey, k: int) -> Locator:
        scans, config = (
            survey.scans.known_to(self.site.vocabulary),
            ConfigDict(self.config.model.to_dict()),
        )
        config.neighbours = k
        estimator = Neighbours(scans, self.site.targets(survey), self.site, k)
        return Locator(self.site, estimator, Calibration(), config)

    def network(
        self, survey: Survey, steps: int, name: str, watch: Survey | None = None
    ) -> tuple[Locator, History]:
        site, config = self.site, self.config
        network = self.start
        scans, targets = survey.scans.known_to(site.vocabulary), site.targets(survey)
        estimator = NetworkEstimator(network, site, config.model)
        reminders = fine_tuning.choose_reminders(scans, targets, site, config.seed)
        locator = Locator(site, estimator, Calibration(), config.model, reminders)

        def loss(network: HyTra, batch: Batch, key: PRNGKeyArray) -> Any:
            terms = posterior.loss(
                network(batch.tokens, key).logits, batch, site, config.blur_cells
            )
            return sum(terms.values()), {f"loss/{level}": term for level, term in terms.items()}

        def validate(network: HyTra) -> dict[str, float]:
            estimator.set_network(network)
            scores = summarise(compare(locator, watch)) if watch else {}
            return {k: v for k, v in scores.items() if k.endswith("accuracy") or k == "mean_error"}

        task = Task(network, loss, Batches(scans, targets, site, config), steps, validate, name)
        fitted = fit(task, config.optimizer, config.seed, self.directory and self.directory / name)
        estimator.set_network(fitted.model)
        return locator, fitted.history


def _load_earlier(config: ConfigDict) -> Locator | None:
    if not config.init_from or config.model.method == "knn":
        return None
    earlier = Locator.load(Path(config.init_from).expanduser())
    shapes = ("method", "encoder", "width", "feed_forward_width", "layers", "summary_width")
    for name in (*shapes, "head_width"):
        if earlier.config[name] != config.model[name]:
            raise InputError(
                f"{config.init_from} has model.{name} = {earlier.config[name]!r}. Fine-tune it"
                f" with --config.model.{name}={earlier.config[name]}."
            )
    return earlier


def _cost(scores: dict[str, Any]) -> float:
    """The mean error or, without positions, the finest level's share of mistakes."""
    accuracies = [value for name, value in scores.items() if name.endswith("accuracy")]
    return scores.get("mean_error", 1 - min(accuracies, default=1))


def train_locator(
    survey: Survey,
    config: ConfigDict,
    directory: Path | None = None,
    holdout: Holdout | None = None,
) -> Trained:
    """Trains what `config.model.method` names.

    Args:
        survey: Labelled scans. Those with no label or no reading are left out.
        config: As `default_config` returns it.
        directory: Gets checkpoints, from which a second call resumes, and TensorBoard files.
        holdout: Which of the survey's scans to calibrate on; by default `choose_holdout` picks.
    """
    check_config(config)
    usable, earlier = _usable(survey), _load_earlier(config)
    survey = survey.take(np.flatnonzero(usable)).in_crs(earlier.site.crs if earlier else None)
    everything = survey
    if earlier is not None:
        everything = Survey.concatenate([survey, fine_tuning.reminders_for(survey, earlier)])
    site = Site.of(everything, config.model.max_places)
    if earlier is not None:
        access_points = sorted({*site.access_points, *earlier.site.access_points})
        site = dataclasses.replace(site, access_points=tuple(access_points))
    if not head_sizes(site):
        raise InputError("Every scan has the same label, so there is nothing to tell apart.")
    if holdout is None:
        held, kind = choose_holdout(survey, site.targets(survey), config.holdout.share, config.seed)
    else:
        held, kind = holdout.held[usable], holdout.kind
    if not held.any():
        raise InputError("No scan can be held out. Survey at least five at each room or floor.")
    rest = everything.take(np.setdiff1d(np.arange(len(everything)), np.flatnonzero(held)))
    held_out = _sample(survey.take(np.flatnonzero(held)), _HOLDOUT_SCANS)

    fitter, histories = _Fitter(site, config, earlier, directory), {}
    if config.model.method == "knn":
        counts = [config.model.neighbours] if config.model.neighbours else _NEIGHBOUR_COUNTS
        probes = [fitter.neighbours(rest, k) for k in counts]
        probe = min(probes, key=lambda probe: _cost(summarise(compare(probe, held_out))))
        locator = fitter.neighbours(everything, probe.config.neighbours)
    else:
        _log.info("Holding out %d of %d scans, by %s, to calibrate.", held.sum(), len(held), kind)
        steps = config.steps or default_steps(len(everything))
        probe, histories["without the holdout"] = fitter.network(
            rest,
            max(1, round(steps * config.holdout.step_share)),
            "probe",
            _sample(held_out, _CURVE_SCANS),
        )
        locator, histories["all scans"] = fitter.network(everything, steps, "final")
    calibration = Calibration.fit(
        probe.estimator.estimate(probe.known(held_out)), site.targets(held_out)
    )
    split = np.full(len(usable), "unused", object)
    split[usable] = np.where(held, "holdout", "train")
    locator, probe = (dataclasses.replace(x, calibration=calibration) for x in (locator, probe))
    return Trained(locator, probe, split, kind, held_out, histories)
