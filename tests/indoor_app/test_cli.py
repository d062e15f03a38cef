import subprocess
import sys

import pytest

from indoor_app.cli import COMMANDS
from indoor_app.config_files import load_config
from indoor_core import InputError


def test_help_loads_no_heavy_library():
    code = (
        "import importlib, sys, fusion, hytra_jax, odometry_jax, indoor_app.cli as cli\n"
        "for name in cli.COMMANDS: importlib.import_module('indoor_app.commands.' + name)\n"
        "print(sorted({'jax', 'pandas', 'numpy'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


def test_help_lists_every_command(hytra):
    assert set(COMMANDS) <= set(hytra("--help").split())


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["lokate"], "no command 'lokate'"),
        (["locate", "scans.csv"], "--model"),
        (["locate", "nothing.csv", "--model=x"], "nothing.csv: No such file"),
        (["--config=configs/nothing.py"], "configs/hytra_hf.py"),
        (["--config=configs/hytra_hf.py:nothing"], "no variant 'nothing'"),
        (["--config=configs/hytra_hf.py", "--config.sed=1"], "sed"),
        (["--config=configs/hytra_hf.py", "--config.seed=one"], "one"),
    ],
)
def test_a_mistake_ends_in_a_line_or_two(hytra_process, argv, message):
    result = hytra_process(*argv)
    assert result.returncode != 0
    assert message in result.stderr
    assert len(result.stderr.splitlines()) <= 2


def test_shipped_configs_are_found_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config("configs/hytra_hf.py:knn", ["--config.data.path=a b.csv"])
    assert (config.model.method, config.data.path) == ("knn", "a b.csv")
    with pytest.raises(InputError, match="Unexpected argument 'extra'"):
        load_config("configs/hytra_hf.py", ["extra"])


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("", [], "no config"),
        ("survey.csv", [], "no config"),
        ("hytra_hf", ["--config.steps", "--config.seed=1"], "needs a value"),
    ],
)
def test_what_is_no_config_or_no_setting_is_refused(
    tmp_path, monkeypatch, name, overrides, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "survey.csv").write_text("room,aa:01\n")
    with pytest.raises(InputError, match=message):
        load_config(name, overrides)


def test_a_tilde_after_an_equals_sign_is_the_home_folder(hytra, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "fixes.csv").write_text("kept")
    with pytest.raises(InputError, match="exists"):
        hytra("locate", "scans.csv", "--model=run", "--out=~/fixes.csv")


def test_a_test_set_with_gaps_in_its_labels_is_scored_and_reported(hytra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = "building,room,a,b\n"
    (tmp_path / "train.csv").write_text(header + "N,hall,-40,-80\nS,lab,-80,-40\n" * 6)
    (tmp_path / "test.csv").write_text(header + ",hall,-41,-80\nS,,-80,-41\n")
    data = ["--config.data.path=train.csv", "--config.data.test_path=test.csv"]
    hytra("--config=configs/hytra_hf.py:knn", *data, "--workdir=run")
    assert "Confusion" in (tmp_path / "run/report.html").read_text()
    assert '"room_accuracy": 1.0' in hytra("evaluate", "test.csv", "--model=run", "--json")


def test_scans_that_get_no_position_lower_the_share_scored(hytra, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.csv").write_text("x,y,a,b\n" + "0,0,-40,-80\n9,0,-80,-40\n" * 6)
    (tmp_path / "test.csv").write_text("x,y,a,b,c\n0,0,-41,-80,\n9,0,,,-50\n,,-80,-41,\n")
    hytra("--config=configs/hytra_hf.py:knn", "--config.data.path=train.csv", "--workdir=run")
    assert '"share_scored": 0.5' in hytra("evaluate", "test.csv", "--model=run", "--json")
