"""Scans that must not count, followed from a file through `locate` into a filter."""

import io

import numpy as np
import pandas as pd
import pytest

import fusion
import hytra_jax

HEADER = "time,bssid,rssi,last_seen\n"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("line")
    rows = "".join(f"{k},0,{-40 - 4 * k},{-80 + 4 * k}\n" for k in range(10))
    (folder / "survey.csv").write_text("x,y,a,b\n" + 2 * rows)
    config = hytra_jax.default_config()
    config.model.method, config.model.neighbours = "knn", 1
    hytra_jax.train_locator(hytra_jax.read_survey(folder / "survey.csv"), config).locator.save(
        folder
    )
    return folder


@pytest.fixture
def locate(hytra, model, tmp_path):
    def locate(rows):
        (tmp_path / "walk.csv").write_text(HEADER + "".join(rows))
        return hytra("locate", tmp_path / "walk.csv", f"--model={model}")

    return locate


def report(time_s, x_m, seen_s):
    return f"{time_s},a,{-40 - 4 * x_m},{seen_s}\n{time_s},b,{-80 + 4 * x_m},{seen_s}\n"


def test_one_list_delivered_ten_times_is_one_fix(locate):
    fixes = pd.read_csv(io.StringIO(locate(report(1000 + k / 4, 2, 1000) for k in range(10))))
    one = np.eye(1)
    model = fusion.LinearModel(np.zeros(1), one, one, 0 * one, one, one)
    got = fusion.kalman_filter(model, fixes[["x"]].to_numpy()[None])
    assert (len(fixes), got.mean[0, -1, 0], got.cov[0, -1, 0, 0]) == pytest.approx((10, 1, 0.5))


def test_an_old_or_foreign_scan_leaves_the_fused_track_as_it_was(locate, hytra, tmp_path):
    start_s = 1_700_000_000
    good = [report(start_s + 2 * k, k, start_s + 2 * k) for k in range(8)]
    foreign = [f"{start_s + 5},new{k},-50,{start_s + 5}\n" for k in range(5)]
    tracks = []
    for rows in (good, [*good, *foreign, report(start_s + 9, 0, start_s - 891)]):
        (tmp_path / "fixes.csv").write_text(fixes := locate(rows))
        tracks.append(hytra("fuse", f"--fixes={tmp_path / 'fixes.csv'}", "--online"))
    assert fixes.count("unknown") == 2 and tracks[0] == tracks[1]
