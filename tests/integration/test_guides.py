"""Follows the guides and the architecture page as a reader would.

A block after a sentence that ends in `NAME`: is saved as that file. An `sh` block is run, and a
`json` block is part of the answer to the command before it. The only changes are the flags that
each test adds to shrink the work, and the server's port.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import submitit  # noqa: F401  Its import closes log handlers, so it must not happen during capture.

import hytra_jax
import indoor_core
from indoor_core.errors import InputError

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"(?:`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SHORT = ["--config.steps=100", "--config.optimizer.reports=1"]
SHORT += ["--config.optimizer.learning_rate=0.01"]


@pytest.fixture
def follow(tmp_path, monkeypatch, hytra):
    """Runs a page in an empty folder, and returns what each command printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    monkeypatch.setenv("no_proxy", "*")
    for registry in (hytra_jax.NETWORKS, indoor_core.RECORDING_FORMATS):  # The pages add to them.
        monkeypatch.setattr(registry, "_entries", dict(registry._entries))
    servers, addresses = [], []

    def run(line, shrink):
        program, *argv = shlex.split(line)
        if program != "hytra":
            line = line.replace("localhost:8050", addresses[-1]) if "8050" in line else line
            return subprocess.check_output(line, shell=True, text=True, timeout=120)
        if argv[0] != "serve":
            return hytra(*argv, *shrink * any(flag.startswith("--config=") for flag in argv))
        command = [sys.executable, ROOT / "main.py", *argv, "--port=0"]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        addresses.append(servers[-1].stdout.readline().split("/")[2])
        return addresses[-1]

    def follow(page, shrink):
        printed = []
        for name, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
            if name:
                Path(name).write_text(text)
            elif language == "sh":
                printed += [run(line, shrink) for line in text.replace("\\\n", "").splitlines()]
            elif language == "json":
                assert json.loads(text).items() <= json.loads(printed[-1]).items()
            else:
                assert language == "text", f"nothing is done with this block:\n{text}"
        return printed

    yield follow
    for server in servers:
        server.kill()
        server.communicate()


def test_research(follow, hytra, monkeypatch):
    _, swept, _ = follow("guides/research.md", [*SHORT, "--seeds=0"])
    table = pd.read_csv("runs/encoders/summary.csv").set_index("model.encoder")
    assert table["parameters"]["pointwise"] < table["parameters"]["hytra_hf"]
    assert table["mean"].is_monotonic_increasing and table["mean"].max() < 9  # The centre: 11.5.
    assert all(Path("runs/encoders", name).exists() for name in ("sweep.png", "report.html"))
    fixes = pd.read_csv("fixes.csv")[["x", "y"]].to_numpy()
    assert np.linalg.norm(fixes - [(3, 2), (25, 26)], axis=1).max() < 8

    # A workdir takes no other run, so this shows that the command is that of the best trial.
    *_, best, command = swept.splitlines()
    again = [*shlex.split(command)[1:], "--workdir", re.search(r"runs/\S+\d", best)[0]]
    monkeypatch.setattr("indoor_app.experiments.wifi.train_locator", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        hytra(*again)
    Path("mine.py").write_text(Path("mine.py").read_text().replace("relu", "gelu"))
    with pytest.raises(InputError, match=r"before mine\.py was edited"):
        hytra(*again)

    monkeypatch.delitem(hytra_jax.ENCODERS._entries, "pointwise")
    with pytest.raises(InputError, match=r"No encoder is called 'pointwise'.*--plugin"):
        hytra("locate", "scans.csv", "--model=runs/encoders/trials/001-seed0")


def test_office(follow):
    *_, kitchen, _ = follow("guides/office.md", SHORT)
    assert json.loads(kitchen)["confidence"] > 0.5
    assert pd.read_csv("office/split.csv")["split"].tolist() == (["train"] * 3 + ["holdout"]) * 4
    metrics = json.loads(Path("office/metrics.json").read_text())
    assert metrics["floor_accuracy"] == metrics["room_accuracy"] == 1


def block(page, start):
    """The first block of a page that begins so."""
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    return next(text for _, _, text in blocks if text.startswith(start))


def test_a_network_and_a_format_of_ones_own(follow, hytra):
    Path("survey.csv").write_text(block("guides/office.md", "Office WiFi survey"))
    follow("architecture.md", SHORT)
    rooms = ["Reception", "Kitchen", "Meeting room", "Open plan"]
    assert pd.read_csv("fixes.csv")["room"].tolist() == np.repeat(rooms, 4).tolist()

    Path("toy_format.py").write_text(block("recordings.md", "# toy_format.py"))
    Path("walk.toy").write_text("0.5 3C-84-6A-10-00-01 -45\n9.5 3c846a100003 -46\n")
    hytra("locate", "walk.toy", "--model=runs/bag", "--plugin=toy_format.py", "--out=walk.csv")
    assert pd.read_csv("walk.csv")["room"].tolist() == ["Reception", "Meeting room"]


def test_planning(follow):
    (printed,) = follow("guides/planning.md", ["--config.seeds=16"])
    table = pd.read_csv("plan/summary.csv", index_col="set-up")
    fused = table["fused 95% (m)"]
    assert list(fused.sort_values().index) == ["More antennas", "Today", "Faster fixes"]
    assert (fused < table["5G alone 95% (m)"]).all()
    # The 240th fix waits 0.8 s for its answer, and 0.3 s for each one before it.
    assert table["delay (s)"].tolist() == pytest.approx([0.8, 0.8, 0.8 + 239 * 0.3])
    page = (ROOT / "docs/guides/planning.md").read_text()
    assert printed.splitlines()[0] in page
    assert Path("plan/setups.png").exists() and "Today" in Path("plan/report.html").read_text()
