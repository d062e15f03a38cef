"""Running trials as Slurm jobs, which are known by their names."""

import logging
import shutil
import signal
import subprocess
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import submitit

from indoor_app.sweeps.trial import TrialJob
from indoor_core.errors import InputError

_log = logging.getLogger(__name__)
_DEFAULT_JOBS = 16
_DEFAULT_TIME_MIN = "240"


class SlurmLauncher:
    """Cancels its jobs if it is interrupted, and takes over those of a sweep that was killed."""

    poll_s = 5.0

    def __init__(self, jobs_dir: Path, parallel: int | None, options: Mapping[str, str]) -> None:
        if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
            raise InputError("Slurm's commands are not on the PATH. Run this on a login node.")
        sbatch = {name.replace("-", "_"): value or True for name, value in options.items()}
        if not (time_min := str(sbatch.pop("time", _DEFAULT_TIME_MIN))).isdigit():
            raise InputError(f"Give Slurm's time in minutes, not as {time_min!r}.")
        if "job_name" in sbatch:
            raise InputError("The sweep finds its jobs by their names, so it sets job-name itself.")
        self._executor = submitit.SlurmExecutor(jobs_dir)
        self._executor.update_parameters(time=int(time_min), additional_parameters=sbatch)
        self._prefix = f"hytra-{zlib.crc32(bytes(jobs_dir.resolve())):08x}-"
        self.capacity = parallel or _DEFAULT_JOBS
        try:
            self._listed = self._queued()
        except subprocess.CalledProcessError as error:
            raise InputError(f"Slurm does not answer: {error.stderr.strip()}") from None

    def __enter__(self) -> Self:
        self._handler = signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
        return self

    def __exit__(self, *_: object) -> None:
        signal.signal(signal.SIGTERM, self._handler)
        for name in self._listed:
            subprocess.run(["scancel", f"--name={self._prefix}{name}"], check=False)

    def _queued(self) -> set[str]:
        # submitit would ask sacct, which a cluster without accounting cannot answer.
        command = ["squeue", "--me", "--all", "--noheader", "--format=%j"]
        names = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
        return {name.removeprefix(self._prefix) for name in names if name.startswith(self._prefix)}

    def start(self, name: str, job: TrialJob) -> None:
        self._listed.add(name)
        self._executor.update_parameters(job_name=self._prefix + name)
        try:
            self._executor.submit(job)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"Slurm refused the job: {' '.join(str(error).split())}") from None

    def running(self) -> set[str]:
        """A job counts for one more poll, in which its result crosses a shared file system."""
        earlier = self._listed
        try:
            self._listed = self._queued()
        except subprocess.CalledProcessError as error:  # A busy controller must not end the sweep.
            _log.warning("squeue failed, and will be asked again: %s", error.stderr.strip())
        return earlier | self._listed
