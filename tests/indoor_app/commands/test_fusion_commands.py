import json

import numpy as np
import pandas as pd
import pytest

from indoor_core import InputError, Track, write_tracks
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths


@pytest.fixture
def walks(tmp_path, monkeypatch, hytra):
    monkeypatch.chdir(tmp_path)
    rng, time_s = np.random.default_rng(0), 1.7e9 + np.arange(161) / 2
    truth_m = simulate_paths(time_s, 2, rng)
    odometry_m = rotate(simulate_odometry(time_s, truth_m, rng), 2.0)
    floor = np.full(161, "B1", object)
    write_tracks(
        [Track(time_s, truth_m[k], floor=floor, name=f"w{k}") for k in (0, 1)], "truth.csv"
    )
    write_tracks([Track(time_s, odometry_m[k], name=f"w{k}") for k in (1, 0)], "odometry.csv")
    (tmp_path / "antennas.csv").write_text("x y\n0 0\n9 9\n")
    hytra("simulate", "truth.csv", "--error=1", "--antennas=antennas.csv", "--out=fixes.csv")


FUSE = "fuse", "--fixes=fixes.csv", "--odometry=odometry.csv"


def test_simulate_fuse_evaluate(walks, hytra):
    assert {"sigma", "received", "error", "quality", "ant2_azim"} < set(pd.read_csv("fixes.csv"))
    hytra(*FUSE, "--out=fused.csv")
    scores = json.loads(hytra("evaluate", "fused.csv", "truth.csv", "--json", "--each"))
    assert scores["ate"] < 0.8 and scores["floor_hit"] == 1
    assert scores["matched"] == scores["total"] == 322
    assert set(scores["per_trajectory"]) == {"w0", "w1"}
    assert "coverage95" in hytra("evaluate", "fused.csv", "truth.csv")
    with pytest.raises(InputError, match="exists"):
        hytra(*FUSE, "--out=fused.csv")


def test_fuse_ignores_the_actual_error_and_unknown_rows(walks, hytra):
    before = hytra(*FUSE, "--online")
    fixes = pd.read_csv("fixes.csv", dtype=str).assign(error=99, quality=5, status="ok")
    unknown = pd.DataFrame({"time": [1.7e9 + 3.3], "status": "unknown", "trajectory": "w0"})
    pd.concat([fixes, unknown]).to_csv("fixes.csv", index=False)
    assert hytra(*FUSE, "--online") == before


def test_stored_noise_reaches_the_online_filter(walks, hytra, tmp_path):
    hytra(*FUSE, "--drift=0.7", "--save_noise=noise.json")
    assert json.loads((tmp_path / "noise.json").read_text())["drift_m_per_sqrt_s"] == pytest.approx(
        0.7
    )
    assert hytra(*FUSE, "--online", "--noise=noise.json") != hytra(*FUSE, "--online")
    (tmp_path / "noise.json").write_text('{"drift": 1}')
    with pytest.raises(InputError, match="drift_m_per_sqrt_s"):
        hytra(*FUSE, "--noise=noise.json")


def test_a_folder_of_recordings_pairs_by_stem(tmp_path, hytra):
    for stem, x_m in (("F1/paths/a", 3), ("F2/b", 5), ("F2/c", 9)):
        path = tmp_path / "walks" / f"{stem}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        rows = [f"160000000{k}000\tTYPE_WAYPOINT\t{x_m}\t0" for k in (0, 1)]
        path.write_text("\n".join(["#\tstartTime:1600000000000", *rows]) + "\n")
    still = [Track(1.6e9 + np.arange(2.0), np.zeros((2, 2)), name=name) for name in "ba"]
    write_tracks(still, tmp_path / "estimate.csv")
    scores = json.loads(hytra("evaluate", tmp_path / "estimate.csv", tmp_path / "walks", "--json"))
    assert (scores["matched"], scores["mean"]) == (4, 4)


def test_the_5g_experiment(tmp_path, hytra):
    hytra("--config=configs/fusion_5g.py:smoke", f"--workdir={tmp_path / 'run'}")
    calm, busy = (
        {method: scores["ate"] for method, scores in setting["methods"].items()}
        for setting in json.loads((tmp_path / "run/metrics.json").read_text())["settings"]
    )
    assert calm["smoother"] < calm["default filter"] < calm["raw fixes"] < busy["raw fixes"]
    assert "Figure 11" in (tmp_path / "run/report.html").read_text()


def test_unix_times_five_milliseconds_apart_stay_apart(hytra, tmp_path):
    rows = "".join(f"{1_700_000_000 + 0.005 * k:.3f},{k / 200},0\n" for k in range(400))
    (path := tmp_path / "fast.csv").write_text("time,x,y\n" + rows)
    hytra("fuse", f"--fixes={path}", f"--odometry={path}", "--online", f"--out={tmp_path / 'o'}")
    np.testing.assert_allclose(np.diff(pd.read_csv(tmp_path / "o")["time"]), [0.005] * 399, 0, 1e-6)
