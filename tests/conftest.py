import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Kept between runs and shared by workers: compiling is most of the suite's time.
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(ROOT / ".pytest_cache" / "compiled"))
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")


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
