"""Training a locator: fit without the holdout, calibrate on it, then fit on everything."""

import dataclasses
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int
from ml_collections import ConfigDict

from hytra_jax.config import check_config
from hytra_jax.data.augment import on_other_phones
from hytra_jax.data.site import Site
from hytra_jax.data.splits import Holdout, choose_holdout
from hytra_jax.data.survey import LEVELS, Survey
from hytra_jax.inference.calibration import Calibration
from hytra_jax.inference.out_of_distribution import OutsideDetector
from hytra_jax.locator import Locator
from hytra_jax.training import fine_tune
from hytra_jax.training.fit import Fitter, count_steps
from hytra_jax.training.metrics import compare, summarise
from indoor_core.addresses import radio_key
from indoor_core.errors import InputError
from indoor_core.training.checkpoints import History

_log = logging.getLogger(__name__)
_NEIGHBOUR_COUNTS = (1, 3, 13)
_CURVE_SCANS, _HOLDOUT_SCANS = 512, 5000
_FEWEST_SCANS = 10


class TrainedLocator(NamedTuple):
    """What training leaves.

    Attributes:
        locator: Fitted on every usable scan.
        probe: Fitted without the holdout, and so the one to score on it.
        split: For each scan of the survey: "train", "holdout" or "unused".
        holdout_kind: What sets the holdout apart, such as "phones".
        held_out: Those of the holdout that were scored: up to 5,000, in places the rest cover.
        histories: The learning curves of the two fits.
    """

    locator: Locator
    probe: Locator
    split: np.ndarray
    holdout_kind: str
    held_out: Survey
    histories: dict[str, History]


def _evenly(rows: Int[np.ndarray, " row"], count: int) -> Int[np.ndarray, " kept"]:
    """Up to `count` of the rows, evenly spaced."""
    return rows[np.unique(np.linspace(0, len(rows) - 1, min(count, len(rows)), dtype=int))]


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


def _cost(scores: dict[str, Any]) -> float:
    """The mean error or, without positions, the finest level's share of mistakes."""
    accuracies = [value for name, value in scores.items() if name.endswith("accuracy")]
    return scores.get("mean_error", 1 - min(accuracies, default=1))


def _fit_twice(
    fitter: Fitter, rest: Survey, held_out: Survey, everything: Survey
) -> tuple[Locator, Locator, dict[str, History]]:
    """The locator that has not seen the holdout, the one to keep, and their learning curves."""
    config, refit = fitter.config, fitter.config.holdout.refit
    if config.model.method == "knn":
        counts = [config.model.neighbours] if config.model.neighbours else _NEIGHBOUR_COUNTS
        probes = [fitter.neighbours(rest, k) for k in counts]
        probe = min(probes, key=lambda probe: _cost(summarise(compare(probe, held_out))))
        return probe, fitter.neighbours(everything if refit else rest, probe.config.neighbours), {}
    if config.model.method == "forest":
        probe = fitter.forest(rest)
        return probe, fitter.forest(everything) if refit else probe, {}
    _log.info(
        "Fitting without %d held-out scans, to calibrate on them.", len(everything) - len(rest)
    )
    steps = count_steps(config, len(everything if refit else rest))
    probe_steps = max(1, round(steps * config.holdout.step_share)) if refit else steps
    watched = held_out.take(_evenly(np.arange(len(held_out)), _CURVE_SCANS))
    probe, history = fitter.network(rest, probe_steps, "calibration" if refit else "probe", watched)
    locator, histories = probe, {"without the holdout": history}
    if refit:
        locator, histories["all scans"] = fitter.network(everything, steps, "final")
    return probe, locator, histories


def _site_of(survey: Survey, config: ConfigDict, earlier: Locator | None) -> Site:
    """The survey's site, which keeps every access point that an earlier locator knew."""
    site = Site.of(survey, config.model)
    if max(site.head_sizes.values(), default=0) < 2 and len(site.floors) < 2:
        raise InputError("Every scan has the same label, so there is nothing to tell apart.")
    if earlier is None:
        return site
    names = {radio_key(name): name for name in (*earlier.site.access_points, *site.access_points)}
    return dataclasses.replace(site, access_points=tuple(names[key] for key in sorted(names)))


def _calibrate(
    probe: Locator,
    held_out: Survey,
    new_phone: Bool[np.ndarray, " scan"],
    everything: Survey,
    config: ConfigDict,
) -> tuple[Calibration, OutsideDetector]:
    """Fits both to the held-out scans, each on a phone that is new to the probe or simulated."""
    scans = on_other_phones(probe.known(held_out), ~new_phone, config.augment, config.seed)
    estimate = probe.estimator.estimate(scans)
    calibration = Calibration.fit(estimate, probe.site.targets(held_out))
    return calibration, OutsideDetector.fit(everything.scans, estimate.distance)


def train_locator(
    survey: Survey,
    config: ConfigDict,
    directory: Path | None = None,
    holdout: Holdout | None = None,
) -> TrainedLocator:
    """Trains what `config.model.method` names.

    Args:
        survey: Labelled scans. Those with no label or no reading are left out.
        config: As `default_config` returns it.
        directory: Gets checkpoints, from which a second call resumes, and TensorBoard files.
        holdout: Which of the survey's scans to calibrate on; by default `choose_holdout` picks.
    """
    check_config(config)
    usable, earlier = _usable(survey), fine_tune.load_earlier(config)
    if not survey.has("scan"):  # So that messages and predictions point at the user's own rows.
        survey = dataclasses.replace(survey, labels=survey.labels.assign(scan=range(len(survey))))
    survey = survey.take(np.flatnonzero(usable)).in_crs(earlier.site.crs if earlier else None)
    everything = survey
    if earlier is not None:
        everything = Survey.concatenate([survey, fine_tune.replayed_scans(survey, earlier)])
    site = _site_of(everything, config, earlier)
    if holdout is None:
        holdout = choose_holdout(survey, site, config.holdout, config.seed)
    else:
        holdout = holdout.take(np.flatnonzero(usable))
    if not holdout.held.any():
        raise InputError("No scan can be held out. Survey at least two at each room or floor.")
    rest = everything.take(np.setdiff1d(np.arange(len(everything)), np.flatnonzero(holdout.held)))
    scored, kind = holdout.held if holdout.scored is None else holdout.scored, holdout.kind
    inherited = None
    if earlier is not None:
        unseen = scored & ~fine_tune.seen_before(survey.scans, earlier)
        if unseen.sum() >= min(_FEWEST_SCANS, scored.sum()):
            scored = unseen
        else:  # They would flatter the model, so they calibrate nothing.
            inherited = earlier.calibration, earlier.outside
            kind = "scans (already seen by the earlier model)"
    rows = _evenly(np.flatnonzero(scored), _HOLDOUT_SCANS)
    held_out = survey.take(rows)
    new_phone = np.zeros(len(rows), bool) if holdout.new_phone is None else holdout.new_phone[rows]

    fitter = Fitter(site, config, earlier, directory)
    probe, locator, histories = _fit_twice(fitter, rest, held_out, everything)
    calibration, outside = inherited or _calibrate(probe, held_out, new_phone, everything, config)
    locator, probe = (
        dataclasses.replace(fitted, calibration=calibration, outside=outside)
        for fitted in (locator, probe)
    )
    split = np.full(len(usable), "unused", object)
    split[usable] = np.where(holdout.held, "holdout", "train")
    return TrainedLocator(locator, probe, split, kind, held_out, histories)
