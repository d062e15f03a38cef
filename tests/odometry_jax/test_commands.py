import json

import numpy as np
import pandas as pd
import pytest

from indoor_app.experiments.odometry import _standing_still
from indoor_core import InputError, evaluate_tracks, find_recordings, read_recording, read_track
from indoor_core.simulators.gait import random_path, simulate_walk
from odometry_jax import Odometer
from odometry_jax.labels.displacements import labels_of
from odometry_jax.training.metrics import compare, summarise


def simulated(seed):
    return simulate_walk(*random_path(30, seed=seed), seed=seed)


def test_odometry_needs_no_training(hytra, write_walk, tmp_path):
    walk, out = simulated(20_000), tmp_path / "track.csv"
    path = write_walk(walk, tmp_path / "walk.csv")
    assert hytra("odometry", path).startswith("time,x,y,var_x,var_y,cov_xy")
    hytra("odometry", path, "--attitude=madgwick", f"--out={out}")
    track = read_track(out)
    assert not track.xy_m[0].any() and track.step_cov_m2 is not None
    assert evaluate_tracks(track, walk.truth, align="rigid")["ate"] < 2
    with pytest.raises(InputError, match="overwrite"):
        hytra("odometry", path, f"--out={out}")


@pytest.mark.parametrize("every", [1, 250], ids=["tracked", "waypoints"])
def test_no_motion_misses_by_the_distance_from_the_start(every):
    walk = simulated(0)
    labels = labels_of(walk).take(np.arange(0, len(walk.truth), every))
    scores = summarise([compare(_standing_still(walk), labels, fit_heading=True)])
    distance_m = np.linalg.norm(labels.xy_m - labels.xy_m[0], axis=1)
    assert scores["ate"] == pytest.approx(np.sqrt(np.mean(distance_m**2)), rel=0.01)
    assert scores["share_scored"] == 1


def test_training_on_a_folder_leaves_a_model_scores_and_a_report(
    hytra, write_walk, tmp_path, caplog
):
    for seed in range(5):
        path = write_walk(simulated(seed), tmp_path / "walks" / f"<b>{seed}.csv")
    table = path.with_suffix(".waypoints.csv")
    marks = pd.read_csv(table)
    marks.loc[3, "x"] += 121.5
    marks.to_csv(table, index=False)
    run = tmp_path / "run"
    flags = f"--workdir={run}", f"--config.data.path={path.parent}"
    hytra("--config=configs/odometry.py:smoke", *flags)
    assert "4.waypoints.csv, line 5: left out" in caplog.text
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["scored_on"] == "held-out" and not metrics["heading_fitted"]
    methods = metrics["methods"]
    assert max(metrics["leg"], methods["step counting"]["leg"]) < methods["no motion"]["leg"]
    assert (
        methods["no motion"]["ate"] > methods["no motion"]["leg"] and metrics["share_scored"] == 1
    )
    page = (run / "report.html").read_text()
    assert "Tracks by placement" in page and "Calibration" in page and "<b>" not in page
    hytra("odometry", path, f"--model={run}", f"--out={tmp_path / 'track.csv'}")
    want = Odometer.load(run).track(read_recording(path))
    np.testing.assert_allclose(read_track(tmp_path / "track.csv").xy_m, want.xy_m, atol=1e-6)


def test_the_papers_network_trains_on_simulated_fixes_and_reloads(hytra, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "odometry_jax.models.resnet18._DEPTHS", (0, 0, 0, 1)
    )  # All 18 layers compile slowly.
    flags = {
        "data.sets": "('simulated',)",
        "data.simulated_walks": 2,
        "data.simulate_fixes": True,
        "labels": "fixes",
        "model.window": 32,
        "model.stride": 32,
        "steps": 2,
        "batch_size": 4,
        "optimizer.reports": 1,
    }
    overrides = [f"--config.{name}={value}" for name, value in flags.items()]
    hytra("--config=configs/odometry.py:paper", f"--workdir={tmp_path}", *overrides)
    network = Odometer.load(tmp_path).network
    assert network.window == 32 and np.abs(network.trunk.stem.norm.mean[...]).max() > 0
    assert np.isfinite(json.loads((tmp_path / "metrics.json").read_text())["rte"])


def test_shipped_weights_on_the_malls_test_walks(real_data):
    odometer = Odometer.load()
    walks = map(read_recording, find_recordings(real_data / "ilc_site2/test"))
    scores = summarise([compare(odometer.track(w), labels_of(w), False) for w in walks])
    assert scores["leg"] < 1.85 and scores["dead_reckoned"] < 4.65 and scores["coverage95"] > 0.9
