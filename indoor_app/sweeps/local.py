"""Running trials as processes on this machine, each on its share of the hardware."""

import dataclasses
import logging
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple, Self

import filelock
import numpy as np
import submitit

from indoor_app.sweeps.trial import TrialJob
from indoor_core.errors import InputError

_log = logging.getLogger(__name__)
_TRIAL_BYTES = 3e9
_YEAR_MIN = 365 * 24 * 60
_SHARE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}


class Slot(NamedTuple):
    """Where one trial at a time runs: the variables that pick its device, or its own cores."""

    environment: dict[str, str]
    cores: tuple[int, ...] = ()


def find_devices() -> tuple[str, int]:
    """JAX's platform and number of devices, asked of a process that then lets go of them."""
    if os.environ.get("JAX_PLATFORMS") == "cpu":
        return "cpu", 1
    code = "import jax; print(jax.default_backend(), jax.local_device_count())"
    found = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | _SHARE_GPU, capture_output=True, text=True
    )
    if found.returncode:
        raise InputError(f"JAX does not start: {' '.join(found.stderr.splitlines()[-3:])}")
    platform, count = found.stdout.split()[-2:]
    return platform, int(count)


def make_slots(platform: str, devices: int, parallel: int | None, trials: int) -> list[Slot]:
    """By default one for each accelerator, else for each core that the memory allows."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")  # submitit blanks it.
    if platform == "cpu":
        pins = hasattr(os, "sched_getaffinity")
        cores = sorted(os.sched_getaffinity(0)) if pins else list(range(os.cpu_count() or 1))
        room = int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _TRIAL_BYTES)
        count = min(parallel or max(1, min(len(cores), room)), trials)
        shares = np.array_split(np.resize(cores, max(count, len(cores))), count)
        return [Slot({"JAX_PLATFORMS": "cpu"}, tuple(s.tolist()) if pins else ()) for s in shares]
    count = min(parallel or devices, trials)
    if platform == "tpu":
        if count > devices:
            raise InputError(f"Trials cannot share a TPU. Pass --parallel={devices} or fewer.")
        alone = dict.fromkeys(("TPU_CHIPS_PER_PROCESS_BOUNDS", "TPU_PROCESS_BOUNDS"), "1,1,1")
        return [Slot({**alone, "TPU_VISIBLE_CHIPS": str(chip)}) for chip in range(count)]
    names = visible.split(",") if visible else [str(index) for index in range(devices)]
    # JAX would take three quarters of the memory for the first trial.
    sharing = _SHARE_GPU if count > devices else {}
    return [Slot({**sharing, "CUDA_VISIBLE_DEVICES": names[i % devices]}) for i in range(count)]


class LocalLauncher:
    """Its trials end when it does, even if it is killed."""

    poll_s = 0.2

    def __init__(self, jobs_dir: Path, parallel: int | None, trials: int) -> None:
        self._executor = submitit.LocalExecutor(jobs_dir)
        self._executor.update_parameters(timeout_min=_YEAR_MIN)
        platform, devices = find_devices()
        self._slots = make_slots(platform, devices, parallel, trials)
        self._jobs: dict[int, tuple[str, submitit.Job]] = {}
        self._lifeline = filelock.FileLock(jobs_dir.resolve() / f"{uuid.uuid4().hex}.lock")
        self.capacity = len(self._slots)
        _log.info("%d trials, %d at a time on the %s.", trials, self.capacity, platform.upper())

    def __enter__(self) -> Self:
        self._lifeline.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self._lifeline.release()
        for _name, job in self._jobs.values():
            job.wait()

    def start(self, name: str, job: TrialJob) -> None:
        index = min(set(range(self.capacity)) - set(self._jobs))
        lifeline = Path(self._lifeline.lock_file)
        job = dataclasses.replace(job, lifeline=lifeline, **self._slots[index]._asdict())
        # The job inherits the mask, so Ctrl-C reaches the sweep alone and leaves no tracebacks.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            self._jobs[index] = name, self._executor.submit(job)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def running(self) -> set[str]:
        self._jobs = {index: pair for index, pair in self._jobs.items() if not pair[1].done()}
        return {name for name, _ in self._jobs.values()}
