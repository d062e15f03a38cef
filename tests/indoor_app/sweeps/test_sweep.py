import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import filelock
import pandas as pd
import pytest

from indoor_app.experiments import wifi
from indoor_app.sweeps import Range, Sweep
from indoor_app.sweeps.definition import Trial, load_sweep
from indoor_app.sweeps.folder import Folder
from indoor_app.sweeps.local import make_slots
from indoor_app.sweeps.search import next_candidate
from indoor_app.sweeps.slurm import SlurmLauncher
from indoor_core.errors import InputError

ROOT = Path(__file__).parents[3]
# Stands in for the WiFi experiment, so that a trial takes half a second. Its test score ranks the
# widths the other way round from its held-out score.
PLUGIN = """
import json, os, pathlib, sys, time, types
from indoor_core.errors import InputError
from indoor_core.training.runs import open_run

def load_data(options):
    if options.path == "mistyped.csv":
        raise InputError("There is no such file.")
    return types.SimpleNamespace(sha256=os.environ.get("DATA", "digest"))

def run(config, workdir):
    width, seed = config.model.width, config.seed
    with open_run(workdir, config, load_data(config.data).sha256):
        with (workdir / "starts").open("a") as starts:
            print(os.getpid(), file=starts)
        if width == 8 and seed == 1 and not os.environ.get("MENDED"):
            raise ValueError("too narrow\\nand a note below, as JAX adds")
        if width == 32 and os.environ.get("STALL"):
            time.sleep(60)
        holdout = {"kind": "phones", "mean_error": width + seed + config.steps / 10}
        holdout |= {"floor_accuracy": width / 100, "scans": config.model.max_places}
        if width == 12:
            pathlib.Path(os.environ["BASE"]).write_text(os.environ["EDITED_BASE"])
        metrics = {"data": "toy", "mean_error": -width, "holdout": holdout}
        (workdir / "metrics.json").write_text(json.dumps(metrics))

sys.modules["indoor_app.experiments.wifi"] = types.SimpleNamespace(run=run, load_data=load_data)
"""


def sweep_flags(folder, **fields):
    fields = {"base": "configs/hytra_hf.py", "score": "mean_error", "seeds": (0,)} | fields
    (folder / "toy.py").write_text(PLUGIN)
    (folder / "mine.py").write_text(
        f"from indoor_app.sweeps import Range, Sweep\nget_config = lambda: Sweep(**{fields!r})"
    )
    files = [f"--config={folder / 'mine.py'}", f"--plugin={folder / 'toy.py'}"]
    return ["sweep", *files, f"--workdir={folder / 'sweep'}", "--config.steps=5"]


@pytest.fixture(autouse=True)
def no_device_search(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")


@pytest.fixture(autouse=True)
def real_experiment_afterwards(monkeypatch):
    monkeypatch.setitem(sys.modules, wifi.__name__, wifi)


def test_grid_ranks_on_the_holdout_and_outlives_a_failure(tmp_path, hytra, monkeypatch):
    flags = sweep_flags(tmp_path, space={"model.width": [32, 8, 16]}, seeds=(0, 1))
    printed, folder = hytra(*flags), tmp_path / "sweep"
    table = pd.read_csv(folder / "summary.csv")
    # Width 8 has the best score of all, but on one seed alone.
    assert table["model.width"].tolist() == [16, 32, 8]
    assert table["mean"].tolist() == pytest.approx([17, 33, float("nan")], nan_ok=True)
    assert table["sd"][0] == pytest.approx(0.5**0.5, abs=1e-3)
    assert pd.read_csv(folder / "trials.csv")["error"].dropna().tolist() == [
        "ValueError: too narrow"
    ]
    assert shlex.split(printed.splitlines()[-1]) == [
        *("hytra", "--config=configs/hytra_hf.py", "--config.steps=5"),
        *("--config.model.width=16", "--config.seed=0", flags[2]),
    ]

    monkeypatch.setenv("MENDED", "1")
    (tmp_path / "toy.py").write_text(PLUGIN + "# Mended.")
    printed = hytra(*flags, "--retry")
    assert "--config.model.width=8" in printed and "5 of 6 trials ran before a plugin" in printed
    starts = {p.parent.name: len(p.read_text().split()) for p in folder.glob("trials/*/starts")}
    assert list(starts.values()) == [1] * 6  # The failed one began afresh, as its code changed.
    with pytest.raises(InputError, match="its steps is 5, not 6"):
        hytra(*flags, "--config.steps=6")
    record = json.loads((folder / "sweep.json").read_text())
    (folder / "sweep.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        hytra(*flags)
    del record["format_version"], record["base_config"]["batch_size"]  # As if it were new.
    (folder / "sweep.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="its batch_size is 128, not 6"):
        hytra(*flags, "--config.batch_size=6")
    assert hytra(*flags) == printed
    with monkeypatch.context() as patch:
        patch.setenv("DATA", "edited")
        for more in ([], ["--seeds=0,1,2"]):
            with pytest.raises(InputError, match="data has changed since trial"):
                hytra(*flags, *more)
    assert len(list(folder.glob("trials/*"))) == 6
    with filelock.FileLock(folder / ".lock"), pytest.raises(InputError, match="Another process"):
        hytra(*flags)

    shutil.copytree(folder / "results", tmp_path / "small" / "results")
    shutil.copy(folder / "sweep.json", tmp_path / "small")
    report = "sweep", f"--report={tmp_path / 'small'}"
    assert "--config.model.width=32" in hytra(*report, "--score=floor_accuracy")
    assert (tmp_path / "small" / "sweep.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="from: mean_error, floor_accuracy"):
        hytra(*report, "--score=rte")
    result = tmp_path / "small" / "results" / "002-seed0.json"
    result.write_text(result.read_text().replace("digest", "another"))
    with pytest.raises(InputError, match="data changed"):
        hytra(*report)


def test_a_config_that_is_edited_midway_scores_no_trial(tmp_path, hytra, monkeypatch):
    base, text = tmp_path / "base.py", "from configs.hytra_hf import get_config"
    edited = f"{text} as usual\ndef get_config():\n    c = usual(); c.batch_size = 3; return c"
    base.write_text(text)
    monkeypatch.setenv("BASE", str(base))
    monkeypatch.setenv("EDITED_BASE", edited)  # The first trial writes it.
    flags = [*sweep_flags(tmp_path, base="base.py", space={"model.width": [12, 4]}), "--parallel=1"]
    with pytest.raises(InputError, match="edited during the sweep: its batch_size is 3, not"):
        hytra(*flags)

    base.write_text(text)
    queued = Folder.read(tmp_path / "sweep").job(Trial(1, 0))
    base.write_text(edited)
    queued()
    assert "edited during the sweep" in json.loads(queued.result_path.read_text())["error"]
    in_a_trial = "3 if '-P' in __import__('sys').orig_argv else c.batch_size"
    base.write_text(edited.replace("= 3", f"= {in_a_trial}"))  # As one that counts its cores.
    assert "--config.model.width=4" in hytra(*flags, "--retry")


def test_a_mistyped_path_can_be_corrected_and_unlike_holdouts_have_no_best(tmp_path, hytra):
    flags = sweep_flags(tmp_path, space={"model.max_places": range(50, 52)}, seeds=range(1))
    with pytest.raises(InputError, match="no such file"):
        hytra(*flags, "--config.data.path=mistyped.csv")
    assert hytra(*flags, "--config.data.path=survey.csv").endswith("so none is the best.\n")
    with pytest.raises(InputError, match="has ended with every seed yet"):
        hytra("sweep", f"--report={tmp_path / 'sweep'}", "--seeds=0,1")


def test_values_are_taken_as_researchers_write_them(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\nfrom indoor_app.sweeps import Range, Sweep\n"
        "space = {'model.width': 2 ** np.arange(4, 6), 'model.layers': Range(1, 3)}\n"
        "space |= {'augment.blend_rate': Range(0, 1), 'init_from': [None, 'run']}\n"
        "get_config = lambda: Sweep('configs/hytra_hf.py', 'mean_error', space, np.arange(2), 99)"
    )
    sweep = load_sweep(str(tmp_path / "mine.py")).checked()
    assert (sweep.space["model.width"], sweep.seeds, sweep.size) == ([16, 32], [0, 1], 99)
    assert sweep.space["model.layers"].count == 3
    assert sweep.config({"init_from": None}).init_from is None
    with pytest.raises(InputError, match="List seeds"):
        Sweep("", "rte", seeds=3)


# Stand-ins for Slurm's commands, with a limit of two jobs. A file in $QUEUE is a job.
SLURM = {
    "sbatch": """
        [ $(ls $QUEUE | wc -l) -lt 2 ] || { touch $QUEUE/.refused; echo limit >&2; exit 1; }
        name=$(sed -n 's/^#SBATCH --job-name=//p' $1); touch $QUEUE/$name
        (until [ -e $QUEUE/.refused ]; do sleep 0.1; done
         sleep 0.5; SLURM_JOB_ID=$$ bash -s <&3; rm $QUEUE/$name) 3<$1 >/dev/null 2>&1 &
        echo Submitted batch job $$""",
    "srun": 'while [ "$1" != "$PYTHON" ]; do shift; done; exec "$@"',
    "squeue": "ls $QUEUE",
    "scancel": "touch $QUEUE/.cancelled",
}


def test_a_full_slurm_queue_cancels_nothing(tmp_path, hytra, monkeypatch):
    queue = tmp_path / "queue"
    queue.mkdir()
    for name, script in SLURM.items():
        (tmp_path / name).write_text(f"#!/bin/bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("QUEUE", str(queue))
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setattr(SlurmLauncher, "poll_s", 0.2)
    hytra(*sweep_flags(tmp_path, space={"model.width": [2, 4, 6]}), "--launcher=slurm")
    assert pd.read_csv(tmp_path / "sweep/summary.csv")["mean"].tolist() == [2.5, 4.5, 6.5]
    assert [path.name for path in queue.iterdir()] == [".refused"]


def wait_for(condition):
    deadline = time.monotonic() + 40
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_a_killed_sweep_leaves_no_trial_running_and_resumes(tmp_path, hytra):
    flags = [*sweep_flags(tmp_path, space={"model.width": [16, 32]}), "--parallel=1"]
    done, stalled = (tmp_path / "sweep" / "trials" / f"00{n}-seed0" / "starts" for n in (0, 1))
    command = [sys.executable, ROOT / "main.py", *flags]
    with subprocess.Popen(command, env=os.environ | {"STALL": "1"}) as process:
        try:
            wait_for(lambda: stalled.exists() and stalled.read_text())
        finally:
            process.send_signal(signal.SIGKILL)
    wait_for(lambda: not is_alive(stalled.read_text().strip()))
    hytra(*flags)
    assert [len(path.read_text().split()) for path in (done, stalled)] == [1, 2]
    assert pd.read_csv(tmp_path / "sweep" / "summary.csv")["mean"].tolist() == [16.5, 32.5]


def test_a_real_odometry_trial_is_ranked_on_held_out_walks(tmp_path, hytra):
    flags = sweep_flags(tmp_path, base="configs/odometry.py:smoke", score="rte")
    flags += "--config.data.simulated_walks=3", "--config.optimizer.reports=1"
    assert hytra(*flags) == hytra(*flags)  # The second finds the data that the trial found.
    metrics = json.loads((tmp_path / "sweep/trials/000-seed0/metrics.json").read_text())
    assert metrics["holdout"]["recordings"] == 1
    mean = pd.read_csv(tmp_path / "sweep" / "summary.csv")["mean"]
    assert mean.tolist() == pytest.approx([metrics["holdout"]["rte"]], abs=1e-3)


@pytest.mark.parametrize("score, sign", [("mean_error", 1), ("floor_accuracy", -1)])
def test_search_starts_at_the_default_and_closes_in(score, sign):
    space = {"rate": Range(1e-4, 1.0, log=True), "shape": [[1, 2], [3]], "layers": Range(1, 4)}
    sweep, default = (
        Sweep("", score, space, candidates=30),
        {"rate": 1.0, "shape": [3], "layers": 1},
    )
    tried, misses = [], []
    while settings := next_candidate(
        sweep, tried, dict(enumerate(sign * m for m in misses)), default
    ):
        tried.append(settings)
        misses.append(max(settings["rate"] / 0.01, 0.01 / settings["rate"]))
    assert tried[0] == default and len({str(settings) for settings in tried}) == 30
    assert all(settings["layers"] in (1, 2, 3, 4) for settings in tried)
    assert pd.Series(misses[15:]).median() < 4  # Drawn at random, it would be 10.


def test_search_of_a_small_space_repeats_nothing():
    sweep, tried = Sweep("", "rte", {"a": [1, 2, 3], "b": Range(0, 1)}, candidates=50), []
    for _ in range(6):
        failed = dict.fromkeys(range(len(tried) - 1))
        tried.append(next_candidate(sweep, tried, failed, {"a": 0, "b": None}))
    assert sorted((s["a"], s["b"]) for s in tried) == [(a, b) for a in (1, 2, 3) for b in (0, 1)]
    assert next_candidate(sweep, tried, {}, {}) is None


def test_slots_share_out_the_hardware(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2, 3, 4, 5, 9}, raising=False)
    assert [slot.cores for slot in make_slots("cpu", 1, 2, 50)] == [(2, 3, 4), (5, 9)]
    assert [slot.cores for slot in make_slots("cpu", 1, None, 1)] == [(2, 3, 4, 5, 9)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    alone, shared = ([s.environment for s in make_slots("gpu", 2, n, 50)] for n in (None, 3))
    assert alone == [{"CUDA_VISIBLE_DEVICES": "4"}, {"CUDA_VISIBLE_DEVICES": "6"}]
    assert [variables["CUDA_VISIBLE_DEVICES"] for variables in shared] == ["4", "6", "4"]
    assert all(variables["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false" for variables in shared)


@pytest.mark.parametrize("name", ["hytra_hf", "sao_degree", "label_noise"])
def test_shipped_sweeps_load_from_any_folder(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = load_sweep(f"configs/sweeps/{name}.py")
    sweep = sweep.checked()
    assert sweep.size > 1 and len(sweep.seeds) > 1


@pytest.mark.parametrize(
    "space, flag, message",
    [
        ({"model.widht": [8]}, "--retry", "widht"),
        ({"model.width": [8, 0.5]}, "--retry", "0.5"),
        ({"model.width": []}, "--retry", "list of values"),
        ({"model.dropout": Range(0.1, 0.2)}, "--retry", "candidates"),
        ({"model.dropout": Range(0, 0.2, log=True)}, "--candidates=2", "above 0"),
        ({"holdout.share": [0.1, 0.2]}, "--retry", "changes the holdout"),
        ({"model.width": [8]}, "--config.model.width=4", "varies model.width"),
        ({}, "--config.seed=3", "--seeds"),
        ({}, "--seeds=1,1", "all different"),
        ({"model.width": [8, None]}, "--retry", "can be None only"),
        ({}, "--config=configs/hytra_hf.py", "not a sweep"),
    ],
)
def test_mistakes_are_refused_before_any_trial(space, flag, message, tmp_path, hytra):
    with pytest.raises(InputError, match=message):
        hytra(*sweep_flags(tmp_path, space=space), flag)
    assert not (tmp_path / "sweep").exists()


def test_a_config_without_a_holdout_is_refused():
    with pytest.raises(InputError, match="no held-out score"):
        Sweep("configs/fusion_5g.py", "ate").checked()
