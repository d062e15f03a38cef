"""Trains a venue, scores it beside the classical pipeline and its own ablations, and reports."""

import dataclasses
import logging
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from indoor_app.reports.venue import write_report
from indoor_app.tracking.baseline import Classical
from indoor_app.tracking.tracker import Tracker
from indoor_app.tracking.training import TrainedVenue, train_venue
from indoor_app.tracking.walks import marks_of, read_plans, read_walks
from indoor_core.errors import InputError
from indoor_core.files import content_sha256, find_public_data, write_json
from indoor_core.metrics.alignment import is_tracked
from indoor_core.metrics.tracks import evaluate_tracks
from indoor_core.model_folder import has_model
from indoor_core.notes import collect_notes
from indoor_core.recording import Recording
from indoor_core.track import Track
from indoor_core.training import cluster
from indoor_core.training.runs import open_run

_log = logging.getLogger(__name__)


def _folders(data: ConfigDict) -> tuple[Path, Path | None]:
    test = Path(data.test_path).expanduser() if data.test_path else None
    if data.path:
        return Path(data.path).expanduser(), test
    if (mall := find_public_data("ilc_site2")) is None:
        raise InputError(
            "Give a folder of walks with --config.data.path=DIR (see docs/surveying.md), or put"
            " ilc_site2 in $HYTRA_DATA (see docs/data.md)."
        )
    return mall / "train", test or mall / "test"


def run(config: ConfigDict, workdir: Path | None) -> dict[str, Any]:
    """Writes the model, metrics.json and report.html, and returns the metrics."""
    started_s, (folder, test_folder) = time.perf_counter(), _folders(config.data)
    if test_folder and test_folder.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{test_folder} is inside {folder}, so it would train too. Move it out.")
    if test_folder and folder.resolve().is_relative_to(test_folder.resolve()):
        raise InputError(f"{folder} is inside {test_folder}, so it would test too. Move it out.")
    if workdir and workdir.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{workdir} is inside the survey's folder. Choose another --workdir.")
    with cluster.all_or_none():
        walks = read_walks(folder)
        plans = read_plans(folder, walks)
        test = read_walks(test_folder, marks_of(walks[0]).crs) if test_folder else []
    with open_run(workdir, config, content_sha256(folder)) as workdir:
        trained = train_venue(walks, plans, config, workdir / "training")
        return cluster.on_first(lambda: _finish(trained, walks, test, workdir, started_s)) or {}


def _finish(
    trained: TrainedVenue,
    walks: Sequence[Recording],
    test: Sequence[Recording],
    workdir: Path,
    started_s: float,
) -> dict[str, Any]:
    if not has_model(workdir):
        trained.tracker.save(workdir)
    metrics = {
        "walks": len(walks),
        "walked_s": sum(np.ptp(marks_of(walk).time_s) for walk in walks),
        "training_s": time.perf_counter() - started_s,
        "scored_on": "test" if test else "held-out",
        "calibration": _calibration(trained.tracker),
    }
    tracker, known = (
        (trained.tracker, walks) if test else (trained.holdout_tracker, trained.fitted_on)
    )
    scored = [w for w in test or trained.held_out if w.fixes or (w.scans and tracker.wifi)]
    # Walks in different folders may share a name.
    scored = [dataclasses.replace(w, name=f"{n} {w.name}") for n, w in enumerate(scored)]
    _log.info("Scoring %d %s walks.", len(scored), metrics["scored_on"])
    with collect_notes():  # Each method would make its own, for each walk.
        tracks = compare_methods(tracker, known, scored) if scored else {}
    truths = list(map(marks_of, scored))
    methods = {name: _scores(found, truths, name) for name, found in tracks.items()}
    metrics |= [{}, *methods.values()][-1] | {"methods": methods}
    write_json(workdir / "metrics.json", metrics)
    best = [[], *tracks.values()][-1]
    page = workdir / "report.html"
    write_report(page, metrics, tracker.layout, best, truths, trained.histories)
    for name, scores in methods.items():
        _log.info("%s: mean %.2f m, median %.2f m", name, scores["mean"], scores["median"])
    _log.info("The report is %s.", page)
    return metrics


def _calibration(tracker: Tracker) -> dict[str, float]:
    settings = tracker.settings
    values = {
        "compass to map (deg)": np.degrees(settings.heading_rad),
        "spread of that turn (deg)": np.degrees(settings.heading_spread_rad),
        "share of walks with an unknown heading": settings.heading_unknown,
        "factor on the odometry's sigma": settings.noise_scale,
        "factor on sigma, smoother": tracker.sigma_scales.smoothed,
        "factor on sigma, filter": tracker.sigma_scales.online,
        "the same without odometry, smoother": tracker.sigma_scales.smoothed_without_odometry,
        "the same without odometry, filter": tracker.sigma_scales.online_without_odometry,
    }
    if tracker.wifi is not None:
        values["penalty far from the survey (nats)"] = tracker.wifi.weights.unsurveyed
        values["a scan's error lasts for (m)"] = tracker.wifi.weights.memory_m
        values["weight of the radio map"] = tracker.wifi.weights.radio_map
        values["weight of the locator"] = tracker.wifi.weights.locator
        values["scans lie ahead of the walker by (m)"] = tracker.wifi.weights.lead_m
    for floor, height_m in zip(tracker.layout.floors[1:], tracker.layout.height_m[1:], strict=True):
        values[f"height of floor {floor} (m)"] = height_m
    return {name: float(value) for name, value in values.items()}


def compare_methods(
    tracker: Tracker, known: Sequence[Recording], walks: Sequence[Recording]
) -> dict[str, list[Track]]:
    """Each method's tracks of `walks`; the last is the whole tracker. `known` fit the baseline."""
    found: dict[str, list[Track]] = {}
    if tracker.wifi is not None:
        classical = Classical.fit(known, compass=tracker.settings.heading_unknown < 1)
        for name, method in (("13-NN alone", classical.fixes), ("classical", classical.track)):
            pairs = ((walk.name, method(walk)) for walk in walks)
            if tracks := [dataclasses.replace(track, name=key) for key, track in pairs if track]:
                found[name] = tracks
    open_space = dataclasses.replace(tracker, layout=tracker.layout.without_plan())
    source = "WiFi and fixes" if tracker.wifi else "fixes"
    source = source if any(walk.fixes for walk in walks) else "WiFi"
    stages = [(source, open_space, [dataclasses.replace(walk, imu=None) for walk in walks])]
    if any(walk.imu for walk in walks):
        stages.append((f"{source} + odometry", open_space, list(walks)))
    if tracker.layout.has_plan:
        stages.append((f"{stages[-1][0]} + plan", tracker, list(walks)))
    for name, stage, given in stages:
        both = zip(stage.track(given, online=True), map(marks_of, given), strict=True)
        found[f"{name}, filter"] = [t for t, m in both if t and t.time_s[0] <= m.time_s[-1]]
        found[f"{name}, smoother"] = list(filter(len, stage.track(given)))
    return {name: tracks for name, tracks in found.items() if tracks}


def _scores(tracks: Sequence[Track], truths: Sequence[Track], method: str) -> dict[str, Any]:
    """At the waypoints outside a track's gaps. Its ends are held, but not a filter's start."""
    by_name, held, scored = {truth.name: truth for truth in truths}, [], []
    for track in tracks:
        truth = by_name[track.name]
        if method.endswith("filter"):
            truth = truth.take(truth.time_s >= track.time_s[0])
        truth = truth.take(is_tracked(track.time_s, truth.time_s.clip(*track.time_s[[0, -1]])))
        if truth:
            held.append(track.at(truth.time_s))
            scored.append(truth)
    scores = evaluate_tracks(held, scored, cdf=True, per_trajectory=True)
    total = sum(map(len, truths))
    scores |= {"total": total, "share_scored": scores["matched"] / total}
    each = [
        walk["floor_hit"] for walk in scores.pop("per_trajectory").values() if "floor_hit" in walk
    ]
    return scores | ({"walks_on_right_floor": float(np.mean(np.equal(each, 1)))} if each else {})
