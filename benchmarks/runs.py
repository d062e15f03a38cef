"""Commands for the benchmarks, each in a process of its own, and printing their tables."""

import contextlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

_MAIN = Path(__file__).parents[1] / "main.py"


# A child starts with its parent's peak memory, so a small process stands between the two.
_METER = """
import json, os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
cost = {"cpu_s": usage.ru_utime + usage.ru_stime, "peak_gb": usage.ru_maxrss * 1024 / 1e9}
with open(sys.argv[1], "w") as file:
    json.dump(cost, file)
sys.exit(bool(status))
"""


def measure(*flags: object, quiet: bool = False, fails: bool = False) -> dict[str, float]:
    """The `wall_s`, `cpu_s` and `peak_gb` of one `hytra` command, start-up included.

    With `quiet` its output is dropped, and with `fails` it must end in an error.
    """
    command = [sys.executable, str(_MAIN), *map(str, flags)]
    with tempfile.NamedTemporaryFile("r") as file:
        start_s = time.perf_counter()
        metered = [sys.executable, "-c", _METER, file.name, *command]
        ended = subprocess.run(metered, capture_output=quiet, text=True, check=False)
        if bool(ended.returncode) != fails:
            sys.exit(f"{' '.join(command)} failed.\n{ended.stderr or ''}")
        return {"wall_s": time.perf_counter() - start_s, **json.load(file)}


def peak_mb(process: int | str = "self") -> float:
    """The most memory that a process has held, on Linux."""
    status = Path(f"/proc/{process}/status").read_text()
    return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) * 1024 / 1e6


def model_mb(workdir: Path) -> float:
    """The size of the files of a run's model."""
    return sum(p.stat().st_size for p in (workdir / "model").rglob("*") if p.is_file()) / 1e6


def train(config: str, workdir: Path, *flags: str) -> dict[str, Any]:
    """Runs or resumes `train`, unless it has finished, and gives its metrics and last cost."""
    ledger = workdir.with_name(f"{workdir.name}.cost.json")
    if not (workdir / "report.html").exists():
        cost = measure(f"--config={config}", f"--workdir={workdir}", *flags)
        ledger.write_text(json.dumps(cost))
    cost = json.loads(ledger.read_text())
    cost["size_mb"] = model_mb(workdir)
    return json.loads((workdir / "metrics.json").read_text()) | cost


@contextlib.contextmanager
def serving(
    model: Path, prepare: Callable[[Path], None] = lambda data: None
) -> Iterator[tuple[subprocess.Popen, int]]:
    """A `serve` process on loopback and its port. `prepare` may fill its data folder first."""
    with tempfile.TemporaryDirectory() as data:
        prepare(Path(data))
        line = [sys.executable, _MAIN, "serve", "--port=0", f"--data={data}", f"--model={model}"]
        with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield process, int(process.stdout.readline().rstrip("/\n").rpartition(":")[2])
            finally:
                process.terminate()


def at_once(jobs: int, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Maps `work`, which starts commands, over the items. They may share one GPU."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if jobs > 1:  # Otherwise they spend minutes tuning kernels against each other.
        os.environ.setdefault("XLA_FLAGS", "--xla_gpu_enable_triton_gemm=false")
    with ThreadPoolExecutor(jobs) as pool:
        return list(pool.map(work, items))


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table with a column for every key."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
