"""Training runs for the benchmarks, each in a process of its own, and printing their tables."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

_MAIN = Path(__file__).parents[1] / "main.py"


def train(config: str, workdir: Path, *flags: str) -> dict[str, Any]:
    """Runs or resumes `train`, unless it has finished, and returns its metrics and its cost."""
    ledger = workdir.with_name(f"{workdir.name}.cost.json")
    cost = json.loads(ledger.read_text()) if ledger.exists() else {"cpu_s": 0, "wall_s": 0}
    if not (workdir / "report.html").exists():
        workdir.parent.mkdir(parents=True, exist_ok=True)
        command = [sys.executable, str(_MAIN), f"--config={config}", f"--workdir={workdir}", *flags]
        start_s, process = time.perf_counter(), subprocess.Popen(command)
        _, status, usage = os.wait4(process.pid, 0)
        cost["cpu_s"] += usage.ru_utime + usage.ru_stime
        cost["wall_s"] += time.perf_counter() - start_s
        cost["peak_gb"] = usage.ru_maxrss * 1024 / 1e9
        ledger.write_text(json.dumps(cost))
        if status:
            sys.exit(f"{' '.join(command)} failed.")
    size_mb = sum(p.stat().st_size for p in (workdir / "model").rglob("*") if p.is_file()) / 1e6
    return json.loads((workdir / "metrics.json").read_text()) | cost | {"size_mb": size_mb}


def markdown(rows: Sequence[Mapping[str, Any]]) -> str:
    """A table with a column for every key."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, ["---"] * len(names), *([row.get(name, "") for name in names] for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
