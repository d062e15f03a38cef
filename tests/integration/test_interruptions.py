"""Full disks, Ctrl-C, kills and damaged folders: a clear message, and earlier results whole."""

import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys

import jax.numpy as jnp
import numpy as np
import pytest

from hytra_jax.datasets.builder import UserSurvey
from indoor_core import InputError
from indoor_core.files import refuse_existing, uninterrupted, write_json
from indoor_core.model_folder import ModelPart, load_part, save_model
from indoor_core.training.checkpoints import Checkpoints
from odometry_jax.odometer import SHIPPED

# A damaged folder gives one message, and no traceback from a read that ends late.
pytestmark = pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
# `simulate`, with something that happens once its output is open and partly written.
SIMULATE = """
import os, resource, signal, sys, pyarrow.csv
from indoor_app import cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # Background jobs ignore it.
write = pyarrow.csv.write_csv
def troubled(table, stream, options):
    write(table[:5], stream, options), stream.flush()
    {trouble}
    write(table[5:], stream, options)
pyarrow.csv.write_csv = troubled
sys.argv[1:] = ["simulate", "truth.csv", "--out=out.csv", "--overwrite"]
cli.main()
"""


@pytest.mark.parametrize(
    ("trouble", "status", "message"),
    [
        ("resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))", 1, "out.csv: File too large"),
        (f"os.kill(os.getpid(), {signal.SIGINT:d})", 130, "Interrupted"),
        (f"os.kill(os.getpid(), {signal.SIGKILL:d})", -9, ""),
    ],
    ids=["full disk", "ctrl-c", "kill"],
)
def test_an_interrupted_command_leaves_the_earlier_file(tmp_path, trouble, status, message):
    (tmp_path / "truth.csv").write_text("time,x,y\n0,0,0\n500,500,0\n")
    (tmp_path / "out.csv").write_text("earlier")
    command = [sys.executable, "-c", SIMULATE.format(trouble=trouble)]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, (tmp_path / "out.csv").read_text()) == (status, "earlier")
    assert message in result.stderr and len(result.stderr.splitlines()) <= 1
    assert status == -9 or len([*tmp_path.iterdir()]) == 2


@contextlib.contextmanager
def full_disk():
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large") as caught:
            yield caught
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_full_disk_leaves_no_half_model(tmp_path):
    with full_disk() as caught:
        save_model(
            tmp_path, {"part": ModelPart({}, {"a": np.random.default_rng(0).random(99_999)})}
        )
    assert caught.value.filename == str(tmp_path / "model") and not any(tmp_path.iterdir())


def test_a_checkpoint_outlives_a_full_disk_and_a_cut_one_is_named(tmp_path):
    state = {"a": jnp.arange(5000.0)}
    with Checkpoints(tmp_path) as checkpoints:
        checkpoints.save(1, state, [{"step": 1}])
        with full_disk():
            checkpoints.save(2, state, [{"step": 2}])
        assert checkpoints.restore(state)[1] == [{"step": 1}]
        with pytest.raises(InputError, match="another version"):
            checkpoints.restore({"b": state["a"]})
        for file in tmp_path.rglob("d/*"):
            file.write_bytes(file.read_bytes()[:20])
        with pytest.raises(InputError, match="damaged"):
            checkpoints.restore(state)


def test_ctrl_c_waits_for_a_save_to_end():
    usual, done = signal.signal(signal.SIGINT, signal.default_int_handler), []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        done.append("saved")
    assert signal.signal(signal.SIGINT, usual) is signal.default_int_handler and done


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "survey.csv").write_text("room,a,b\nhall,-40,-80\n")
    (tmp_path / "parsed").touch()
    monkeypatch.setenv("HYTRA_CACHE", str(tmp_path))
    survey = UserSurvey(tmp_path / "survey.csv").load_surveys()["train"]
    assert survey.scans.rss_dbm.tolist() == [-40, -80]


def test_a_cut_off_compilation_is_made_again_in_silence(tmp_path):
    code = "from indoor_app import cli\n"
    code += "cli.run = lambda _: __import__('jax').jit(lambda x: 2 * x)(1.0)\ncli.main()"
    run = {"env": os.environ | {"JAX_COMPILATION_CACHE_DIR": str(tmp_path)}, "check": True}
    subprocess.run([sys.executable, "-c", code], **run)
    (entry,) = tmp_path.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:20])
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, **run).stderr
    assert entry.stat().st_size > 20


def test_replacing_a_file_keeps_it_private_and_a_folder_is_refused_early(tmp_path):
    (tmp_path / "a.json").touch(0o600)
    write_json(tmp_path / "a.json", 1)
    assert (tmp_path / "a.json").stat().st_mode & 0o777 == 0o600
    with pytest.raises(InputError, match="is a folder"):
        refuse_existing(tmp_path, overwrite=True)


def test_a_model_with_any_file_cut_off_is_refused_or_unharmed(tmp_path):
    folder, whole = shutil.copytree(SHIPPED, tmp_path / "model"), load_part(SHIPPED, "odometer")
    refused = 0
    for file in sorted(filter(os.path.isfile, folder.rglob("*"))):
        content = file.read_bytes()
        file.write_bytes(content[: len(content) // 2])
        try:
            np.testing.assert_equal(load_part(folder, "odometer").arrays, whole.arrays)
        except InputError:
            refused += 1
        file.write_bytes(content)
    assert refused >= 4
