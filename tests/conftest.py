import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import filelock
import pytest

ROOT = Path(__file__).parents[1]
# Kept between runs and shared by workers: compiling is most of the suite's time.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
# A GPU's default products are too coarse for the comparisons with NumPy.
os.environ.setdefault("JAX_DEFAULT_MATMUL_PRECISION", "float32")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYTRA_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if not os.environ.get("HYTRA_DATA"):
        pytest.skip("needs the public data sets: set HYTRA_DATA (see docs/data.md)")
    return Path(os.environ["HYTRA_DATA"])


@pytest.fixture
def hytra(capfd):
    """Runs a command in this process and returns its standard output."""
    from indoor_app import cli

    def run(*argv):
        capfd.readouterr()
        cli.run([str(arg) for arg in argv])
        return capfd.readouterr().out

    return run


@pytest.fixture(scope="session")
def hytra_process():
    """Runs a command in a new process. Slow: for exit codes, devices and kills only."""

    def run(*argv, **env):
        command = [sys.executable, ROOT / "main.py", *map(str, argv)]
        return subprocess.run(command, capture_output=True, text=True, env=os.environ | env)

    return run


@pytest.fixture(scope="session")
def venue(tmp_path_factory, worker_id):
    """A venue trained on two simulated walks, with `survey/` beside it. Read only."""
    import indoor_core
    from indoor_app import cli
    from indoor_app.demo import simulated_site

    base = tmp_path_factory.getbasetemp()
    # The workers share one, and HYTRA_TEST_VENUE names a folder that keeps it between runs.
    shared = (base if worker_id == "master" else base.parent) / "venue"
    root = Path(os.environ.get("HYTRA_TEST_VENUE", shared))
    with filelock.FileLock(f"{root}.lock"):
        if not (root / "run" / "report.html").exists():
            shutil.rmtree(root / "run", ignore_errors=True)
            (survey := root / "survey").mkdir(parents=True, exist_ok=True)
            for floor in simulated_site.FLOORS:
                plan = json.dumps(simulated_site.floor_plan(floor))
                (survey / f"floor_{floor}.geojson").write_text(plan)
            for seed, floors in enumerate([[1, 2, 3], [3, 2, 1]]):
                walk = simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], floors, 3, seed)
                indoor_core.write_recording(walk, survey / f"{seed}.csv")
            flags = [f"--workdir={root / 'run'}", f"--config.data.path={survey}"]
            flags += ["--config.holdout_share=0.1", "--config.wifi.steps=40"]
            cli.run(["--config=configs/venue.py:quick", *flags])
    return root / "run"
