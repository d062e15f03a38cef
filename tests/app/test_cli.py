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
