"""Trains a locator, scores it beside k-NN, and writes the run's files."""

import dataclasses
import logging
from pathlib import Path
from typing import Any, cast

import pandas as pd
from ml_collections import ConfigDict

from hytra_jax.config import check_config
from hytra_jax.datasets import SurveySplits, load_data
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.locator import Locator
from hytra_jax.training.metrics import compare, summarise
from hytra_jax.training.train import TrainedLocator, train_locator
from indoor_app.reports import wifi as report
from indoor_core.files import write_json
from indoor_core.io.tables.table import write_table
from indoor_core.model_folder import has_model
from indoor_core.training import cluster
from indoor_core.training.runs import open_run

_log = logging.getLogger(__name__)


def _alone(locator: Locator) -> Locator:
    return dataclasses.replace(locator, estimator=cast(NetworkEstimator, locator.estimator).alone())


def run(config: ConfigDict, workdir: Path | None, title: str | None = None) -> Path:
    """Runs or resumes the experiment and returns its workdir; `title` names the data."""
    check_config(config)
    with cluster.all_or_none():
        data = load_data(config.data)
    with open_run(workdir, config, data.sha256) as workdir:
        trained = train_locator(data.train, config, workdir / "training")
        cluster.on_first(lambda: _finish(trained, data, config, workdir, title or data.title))
    return workdir


def _finish(
    trained: TrainedLocator, data: SurveySplits, config: ConfigDict, workdir: Path, title: str
) -> None:
    """Saves the model, scores it beside k-NN, and reports."""
    if not has_model(workdir):
        trained.locator.save(workdir)
    scan = data.train.labels["scan"] if data.train.has("scan") else range(len(data.train))
    split = pd.DataFrame({"scan": scan, "split": trained.split})
    write_table(split, workdir / "split.csv")

    baseline = trained
    if config.model.method != "knn":
        knn_config = config.copy_and_resolve_references()
        knn_config.model.method, knn_config.init_from = "knn", None
        baseline = train_locator(data.train, knn_config)
    held_out = [compare(method.probe, trained.held_out) for method in (trained, baseline)]
    tables, scored_on = held_out, f"held-out {trained.holdout_kind} of the training data"
    if data.test is not None:
        tables = [compare(method.locator, data.test) for method in (trained, baseline)]
        scored_on = "the test set"
    write_table(tables[0], workdir / "predictions.csv")

    estimator, k = trained.locator.estimator, baseline.locator.config.neighbours
    metrics: dict[str, Any] = {
        "data": title,
        "scored_on": scored_on,
        **summarise(tables[0]),
        "knn": {"k": k, **summarise(tables[1])},
        "holdout": {
            "kind": trained.holdout_kind,
            **summarise(held_out[0]),
            "knn": summarise(held_out[1]),
        },
    }
    named = {f"{k}-NN": tables[1]}
    if isinstance(estimator, NetworkEstimator):
        metrics["parameters"] = estimator.count_parameters()
    if trained.locator.replay_buffer is not None and config.model.neighbour_share:
        scored = trained.held_out if data.test is None else data.test
        alone = compare(_alone(trained.probe if data.test is None else trained.locator), scored)
        # The radius was calibrated with the votes, so it says nothing here.
        named = {"its network alone": alone.drop(columns="radius", errors="ignore"), **named}
        metrics["network_alone"] = summarise(named["its network alone"])
    if baseline is not trained:
        named = {config.title: tables[0], **named}
    write_json(workdir / "metrics.json", metrics)
    report.write(workdir / "report.html", metrics, named, trained)
    scores = report.score_table(named).to_string(index=False, float_format="%.2f", na_rep="")
    _log.info(
        "\n%s, on %s:\n%s\n\nSee %s", metrics["data"], scored_on, scores, workdir / "report.html"
    )
