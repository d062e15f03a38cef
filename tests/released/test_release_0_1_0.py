"""What release 0.1.0 stored: a small run on a simulated survey, and the fixes that it gave."""

import io
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

FLAGS = {"data.path": "survey.csv", "steps": 60, "holdout.refit": False, "model.max_places": 32}
FLAGS |= {f"model.{name}": 4 for name in ("width", "feed_forward_width", "summary_width")}
FLAGS |= {"model.head_width": 8}


@pytest.mark.parametrize("stored", ["model", "checkpoint"])
def test_a_released_run_gives_the_same_fixes(stored, tmp_path, monkeypatch, hytra, caplog):
    with tarfile.open(Path(__file__).with_name("wifi_0.1.0.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    if stored == "checkpoint":
        shutil.rmtree("run/model")
        flags = (f"--config.{name}={value}" for name, value in FLAGS.items())
        with caplog.at_level("INFO", "indoor_core"):
            hytra("--config=configs/hytra_hf.py", "--workdir=run", *flags)
        assert "loss" not in caplog.text  # No step was taken again.
    fixes = pd.read_csv(io.StringIO(hytra("locate", "survey.csv", "--model=run")))
    then = pd.read_csv("fixes.csv")
    if stored == "checkpoint":  # A run is calibrated when it ends, and so by this release.
        error_m = np.hypot(*(fixes[["x", "y"]] - pd.read_csv("survey.csv")[["x", "y"]]).T.values)
        assert np.mean(error_m <= fixes["radius"]) >= 0.95
        assert fixes["radius"].median() < 1.5 * then["radius"].median()
        fixes, then = (f.drop(columns=["sigma", "radius", "confidence"]) for f in (fixes, then))
    pd.testing.assert_frame_equal(fixes, then, atol=0.01)
