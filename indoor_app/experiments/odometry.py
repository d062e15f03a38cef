"""Trains an odometer, scores it beside step counting and standing still, and reports."""

import dataclasses
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from indoor_app.reports.odometry import Results, write_report
from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json
from indoor_core.model_folder import has_model
from indoor_core.recording import Recording
from indoor_core.simulators.five_g import Network, simulate_fixes
from indoor_core.track import Track
from indoor_core.training import cluster
from indoor_core.training.loop import count_parameters
from indoor_core.training.runs import open_run
from odometry_jax.datasets import Entry, WalkSplits, load_data
from odometry_jax.labels.displacements import label_kind, labels_of, with_sound_labels
from odometry_jax.models.step_counter import count_steps, fit_stride
from odometry_jax.training.metrics import Comparison, compare, summarise
from odometry_jax.training.train import TrainedOdometer, run_training

_log = logging.getLogger(__name__)
_ROW_S = 0.1


def run(config: ConfigDict, workdir: Path | None) -> dict[str, Any]:
    """Writes the model, metrics.json and report.html, and returns the metrics."""
    with cluster.all_or_none():
        loaded = load_data(config.data)
    test = [entry._replace(recording=with_sound_labels(entry.recording)) for entry in loaded.test]
    data = loaded._replace(test=test)
    if data.test and not any(map(_can_be_scored, data.test)):
        raise InputError("No test recording has both an IMU and truth, waypoints or fixes.")
    recordings = _training_recordings(data, config)
    with open_run(workdir, config, loaded.sha256, loaded) as workdir:
        started_s, started_cpu_s = time.perf_counter(), time.process_time()
        trained = run_training(
            recordings,
            config,
            workdir / "training",
            people=[entry.person for entry in data.train],
            weights=[entry.weight for entry in data.train],
            mixed_in=[entry.mixed_in for entry in data.train],
        )
        cost = {
            "training_s": time.perf_counter() - started_s,
            "training_cpu_s": time.process_time() - started_cpu_s,
        }
        return cluster.on_first(lambda: _finish(trained, data, config, workdir, cost)) or {}


def _finish(
    trained: TrainedOdometer,
    data: WalkSplits,
    config: ConfigDict,
    workdir: Path,
    cost: dict[str, Any],
) -> dict[str, Any]:
    if not has_model(workdir):
        trained.odometer.save(workdir)
    elif (workdir / "metrics.json").exists():  # A finished run is only scored again.
        cost = {key: read_json(workdir / "metrics.json").get(key) for key in cost}
    metrics, results = _evaluate(trained, data, config)
    metrics |= cost
    write_json(workdir / "metrics.json", metrics)
    write_report(workdir / "report.html", metrics, results, trained.history)
    for method, scores in metrics["methods"].items():
        shown = [
            f"{k} {scores[k]:.2f} m" for k in ("leg", "ate", "rte") if scores.get(k) is not None
        ]
        _log.info("%s, on %s walks: %s", method, metrics["scored_on"], ", ".join(shown))
    _log.info("The report is %s.", workdir / "report.html")
    return metrics


def _can_be_scored(entry: Entry) -> bool:
    return entry.recording.imu is not None and label_kind(entry.recording) is not None


def _training_recordings(data: WalkSplits, config: ConfigDict) -> list[Recording]:
    recordings = [entry.recording for entry in data.train]
    if not config.data.simulate_fixes:
        return recordings
    network = Network(error_m=config.data.fix_error_m, rate_hz=config.data.fix_rate_hz)
    rng = np.random.default_rng(config.seed)
    return [
        r
        if r.truth is None
        else dataclasses.replace(r, fixes=simulate_fixes(r.truth, network, rng))
        for r in recordings
    ]


def _standing_still(recording: Recording) -> Track:
    """With rows at the other methods' rate, since a track is scored at its own times."""
    assert recording.imu is not None
    first_s, last_s = recording.imu.time_s[[0, -1]]
    time_s = np.linspace(first_s, last_s, int((last_s - first_s) / _ROW_S) + 2)
    return Track(time_s, np.zeros((len(time_s), 2)), step_cov_m2=np.zeros((len(time_s), 2, 2)))


def compare_all(
    method: Callable[[Recording], Track], entries: Sequence[Entry], fit_heading: bool
) -> list[tuple[Entry, Comparison]]:
    """Each labelled recording with the method's track laid over its labels."""
    pairs = (
        (entry, compare(method(entry.recording), labels_of(entry.recording), fit_heading))
        for entry in filter(_can_be_scored, entries)
    )
    return [(entry, comparison) for entry, comparison in pairs if comparison is not None]


def _evaluate(
    trained: TrainedOdometer, data: WalkSplits, config: ConfigDict
) -> tuple[dict[str, Any], Results]:
    odometer, by_name = trained.odometer, {entry.recording.name: entry for entry in data.train}
    held_out = [by_name[r.name]._replace(recording=r) for r in trained.held_out]
    entries = data.test or held_out
    scored_on = "test" if data.test else "held-out" if entries else "training"
    fit_heading = not trained.shares_heading
    stride = fit_stride(trained.fitted_on, config.labels, not fit_heading, config.attitude)
    methods = {
        odometer.model["name"]: odometer.track,
        "step counting": lambda recording: count_steps(recording, stride, config.attitude),
        "no motion": _standing_still,
    }
    results = {
        name: compare_all(method, entries or data.train, fit_heading)
        for name, method in methods.items()
    }
    scores = {name: summarise([c for _, c in pairs]) for name, pairs in results.items()}
    placements = sorted({entry.placement for entry, _ in results["no motion"]})
    metrics = scores[odometer.model["name"]] | {
        "data": data.title,
        "scored_on": scored_on,
        "heading_fitted": fit_heading,
        "parameters": count_parameters(odometer.network),
        "stride": stride._asdict(),
        "methods": scores,
        "placements": {
            placement: {
                name: summarise([c for entry, c in pairs if entry.placement == placement])
                for name, pairs in results.items()
            }
            for placement in placements
        },
    }
    # Always turned, so that runs which differ in their headings are scored alike.
    if validation := [c for _, c in compare_all(odometer.track, held_out, fit_heading=True)]:
        metrics["holdout"] = {"kind": "walks", **summarise(validation)}
    return metrics, results
