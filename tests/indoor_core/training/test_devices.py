import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest

from indoor_core import InputError

HERE = Path(__file__).parent
FITS = runpy.run_path(str(HERE / "small_fits.py"))
train, summary = FITS["train"], FITS["summary"]


def launch(*argv, devices):
    env = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.Popen([sys.executable, *map(str, argv)], env=env)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def on_two_hosts(*command, second=()):
    command += f"--plugin={HERE / 'loopback.py'}", f"--coordinator={free_address()}"
    own = ["--process_id=0"], ["--process_id=1", *second]
    hosts = [launch(*command, "--processes=2", *flags, devices=2) for flags in own]
    try:
        return [host.wait(600) for host in hosts]
    finally:
        for host in hosts:
            host.kill()


@pytest.fixture(scope="module")
def alone():
    return {"jit": train(), "pmap": train(dropout=0.0)}


@pytest.fixture(scope="module", params=["four devices", "two processes"])
def spread(request, tmp_path_factory):
    """What four devices found, and the folder in which one of their processes was then killed."""
    folder, script = tmp_path_factory.mktemp("spread"), HERE / "small_fits.py"
    if request.param == "four devices":
        processes = [launch(script, folder, devices=4)]
    else:
        address = free_address()
        processes = [launch(script, folder, address, rank, devices=2) for rank in (0, 1)]
    try:
        assert processes[-1].wait(600) == -9
    finally:
        for process in processes:
            process.kill()
            process.wait()
    return json.loads((folder / "found0.json").read_text()), folder, len(processes)


def test_sharded_jit_gives_the_losses_and_statistics_of_one_device(alone, spread):
    found, _, processes = spread
    assert (found["devices"], found["taken"]) == (4, 16 // processes)
    np.testing.assert_allclose(found["jit"], summary(alone["jit"]), rtol=1e-4, atol=1e-5)


def test_pmap_matches_without_dropout_and_gives_each_device_its_own_key(alone, spread):
    np.testing.assert_allclose(spread[0]["pmap"], summary(alone["pmap"]), rtol=1e-4, atol=1e-5)
    assert spread[0]["key_spread"] > 0.05


def test_a_killed_run_resumes_on_one_device_from_its_last_checkpoint(alone, spread, caplog):
    with caplog.at_level("INFO", "indoor_core"):
        resumed = train(spread[1] / "killed")
    assert "from step 16" in caplog.text  # Between the reports at 15 and 20.
    np.testing.assert_allclose(summary(resumed), summary(alone["jit"]), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("kill_at", [13, 18])
def test_a_run_resumes_to_the_very_same_weights(kill_at, alone, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "kill", interrupt)
        train(tmp_path, kill_at=kill_at)
    resumed = train(tmp_path)
    assert resumed.history == alone["jit"].history
    jax.tree.map(np.testing.assert_array_equal, resumed.model, alone["jit"].model)


def test_data_that_fits_is_read_once():
    taken = []
    train(taken=taken)
    assert taken[-1] == 100 and len(taken) <= 3


def test_bfloat16_is_close_and_keeps_float32_weights(alone):
    half = train(dtype="bfloat16")
    assert summary(half) != summary(alone["jit"])
    np.testing.assert_allclose(summary(half), summary(alone["jit"]), atol=0.03)
    assert half.model.first(FITS["DATA"]).dtype == half.model.first.kernel[...].dtype == np.float32


@pytest.fixture
def flags(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in (("train", 120), ("test", 259)):
        room = rng.integers(3, size=count)
        rss_dbm = (-80 + 30 * np.eye(3)[room] + rng.normal(0, 9, (count, 3))).round()
        table = pd.DataFrame(rss_dbm.clip(-95, -20), columns=["ap1", "ap2", "ap3"])
        table.assign(room=room).to_csv(tmp_path / f"{name}.csv", index=False)
    settings = {"data.path": tmp_path / "train.csv", "data.test_path": tmp_path / "test.csv"}
    settings |= {"steps": 6, "holdout.refit": False, "optimizer.reports": 1, "batch_size": 16}
    settings |= {"model.network": "paper", "model.width": 8, "model.feed_forward_width": 8}
    return ["--config=configs/hytra_hf.py", *(f"--config.{k}={v}" for k, v in settings.items())]


def test_the_command_on_two_hosts_scores_each_scan_once(flags, tmp_path, hytra):
    command = [HERE.parents[2] / "main.py", *flags, f"--workdir={tmp_path / 'two'}"]
    assert on_two_hosts(*command) == [0, 0]
    assert on_two_hosts(*command, "--config.seed=1") == [1, 1]  # Refused on both, not aborted.
    (tmp_path / "two/report.html").unlink()
    (tmp_path / "two/report.html").mkdir()
    assert on_two_hosts(*command) == [1, 1]  # Only the first writes it, yet neither is aborted.
    hytra(*flags, f"--workdir={tmp_path / 'one'}")
    one, two = (pd.read_csv(tmp_path / name / "predictions.csv") for name in ("one", "two"))
    assert len(two) == 259 and two["scan"].is_unique
    pd.testing.assert_frame_equal(one, two, atol=2e-3)
    assert hytra("locate", tmp_path / "test.csv", f"--model={tmp_path / 'two'}").count("\n") == 260


@pytest.mark.parametrize(
    "file, message", [("missing.csv", "Process 1 failed"), ("train.csv", "has other settings")]
)
def test_hosts_that_differ_are_refused_on_both(file, message, flags, tmp_path, capfd):
    command = HERE.parents[2] / "main.py", *flags, f"--workdir={tmp_path / 'run'}"
    second = f"--config.data.path={tmp_path / file}", "--config.seed=1"
    assert on_two_hosts(*command, second=second) == [1, 1]
    assert message in capfd.readouterr().err and not (tmp_path / "run/config.json").exists()


def test_no_cluster_is_sought_unless_asked_for(hytra, monkeypatch):
    calls = []

    def initialize(*args, **options):
        calls.append(options["cluster_detection_method"])
        raise ValueError("nobody there.")

    monkeypatch.setattr(jax.distributed, "initialize", initialize)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    train_nothing = "--config=configs/hytra_hf.py", "--config.steps=-1"
    with pytest.raises(InputError, match="must be positive"):
        hytra(*train_nothing)
    with pytest.raises(InputError, match="--processes=N"):
        hytra(*train_nothing, "--coordinator=127.0.0.1:1")
    assert not calls
    first = "--processes=1", "--process_id=0"
    with socket.create_server(("127.0.0.1", 0)) as busy, pytest.raises(InputError, match="in use"):
        hytra(*train_nothing, f"--coordinator=127.0.0.1:{busy.getsockname()[1]}", *first)
    for flags in (["--cluster"], [f"--coordinator={free_address()}", *first]):
        with pytest.raises(InputError, match="No cluster"):
            hytra(*train_nothing, *flags)
    assert calls == [None, "deactivate"]
