"""The job of one trial. It runs `train` as a child, so that even a crash leaves a result."""

import dataclasses
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import filelock
import submitit

from indoor_core.files import read_json, write_json
from indoor_core.migrations.runs import RUN_FORMAT

_ROOT = str(Path(__file__).parents[2])
_TRAIN = """
import os, threading
# Standard input closes when the job ends, however it ends.
threading.Thread(target=lambda: (os.read(0, 1), os._exit(1)), daemon=True).start()
from indoor_app.cli import main
main()
"""


def _cause(output: str) -> str:
    """The last message or exception. It need not be the last line, since JAX adds notes."""
    causes = re.findall(r"^(?:error: |Traceback .*\n(?: .*\n)+)(.+)", output, re.MULTILINE)
    return "".join((causes or output.strip().splitlines())[-1:])


@dataclasses.dataclass
class TrialJob(submitit.helpers.Checkpointable):
    """Trains and writes the result. Being checkpointable, it is requeued if Slurm cuts it short.

    Attributes:
        flags: Of `train`, less --workdir.
        workdir: Where the run goes.
        log_path: Gets the run's output.
        result_path: Gets `holdout`, `parameters` and `data_sha256`, or else `error` and `killed`.
        environment: Variables to set.
        cores: The CPU cores to keep to; by default, any.
        lifeline: A lock that the sweep holds. Once it is free, the trial stops without a result.
    """

    flags: list[str]
    workdir: Path
    log_path: Path
    result_path: Path
    environment: dict[str, str] = dataclasses.field(default_factory=dict)
    cores: tuple[int, ...] = ()
    lifeline: Path | None = None

    def __call__(self) -> None:
        if self.cores:
            os.sched_setaffinity(0, self.cores)
        # With -P, a user's own folder named like one of the packages does not hide it.
        command = [sys.executable, "-P", "-c", _TRAIN, *self.flags, f"--workdir={self.workdir}"]
        path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), _ROOT]))
        variables = {**os.environ, "PYTHONPATH": path, **self.environment}
        self.log_path.parent.mkdir(exist_ok=True)
        earlier_bytes = self.log_path.stat().st_size if self.log_path.exists() else 0
        started_s, abandoned = time.monotonic(), threading.Event()
        with (
            self.log_path.open("ab") as log,
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, env=variables
            ) as child,
        ):

            def stop_with_sweep(lifeline: Path) -> None:
                with filelock.FileLock(lifeline).acquire(poll_interval=0.2):
                    abandoned.set()
                    child.kill()

            if self.lifeline is not None:
                threading.Thread(target=stop_with_sweep, args=[self.lifeline], daemon=True).start()
            status = child.wait()
        if not abandoned.is_set():
            seconds = round(time.monotonic() - started_s, 1)
            result = self._result(status, earlier_bytes) | {"seconds": seconds}
            write_json(self.result_path, {"format_version": RUN_FORMAT, **result})

    def _result(self, status: int, earlier_bytes: int) -> dict[str, Any]:
        if status < 0:
            return {"error": f"It was killed by signal {-status}.", "killed": True}
        if status > 0:
            output = self.log_path.read_bytes()[earlier_bytes:].decode(errors="replace")
            return {"error": _cause(output) or f"Status {status}."}
        metrics = read_json(self.workdir / "metrics.json")
        if not metrics.get("holdout"):
            return {"error": "The run has no held-out scores to rank it by."}
        # The test scores stay behind, so nothing in a sweep can depend on them.
        kept = {name: metrics.get(name) for name in ("data", "holdout", "parameters")}
        return kept | {"data_sha256": read_json(self.workdir / "config.json")["data_sha256"]}
