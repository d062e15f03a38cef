"""Keeps a launcher busy until every trial has a result."""

import functools
import logging
import operator
import shutil
import time
from typing import Protocol

from indoor_app.sweeps.definition import Trial
from indoor_app.sweeps.folder import Folder
from indoor_app.sweeps.search import next_candidate
from indoor_app.sweeps.trial import TrialJob
from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json

_log = logging.getLogger(__name__)


class Launcher(Protocol):
    """Starts up to `capacity` jobs at once, and names those that have not ended."""

    capacity: int
    poll_s: float

    def start(self, name: str, job: TrialJob) -> None: ...

    def running(self) -> set[str]: ...


def run_trials(folder: Folder, launcher: Launcher, retry: bool = False) -> None:
    """Runs what is missing, and what was killed; with `retry`, also what failed."""
    for trial, result in list(folder.results.items()):
        if result.get("killed") or (retry and "error" in result):
            folder.result_path(trial).unlink()
            del folder.results[trial]
    folder.means()  # A mistyped score is refused before any more work.
    names = launcher.running()
    active = {trial for trial in folder.trials() if trial.name in names} - set(folder.results)
    warned = ""
    while True:
        try:
            _start_more(folder, launcher, active)
        except InputError as error:
            if not active:
                raise
            # A full queue or an edited config is no reason to end the trials that run.
            if warned != str(error):
                _log.warning("No further trial starts for now. %s", warned := str(error))
        if not active:
            return
        time.sleep(launcher.poll_s)
        names = launcher.running()
        for trial in sorted(trial for trial in active if trial.name not in names):
            active.remove(trial)
            _collect(folder, trial)


def _start_more(folder: Folder, launcher: Launcher, active: set[Trial]) -> None:
    while len(active) < launcher.capacity and (waiting := _next_trial(folder, active)):
        job = folder.job(waiting)
        if folder.is_outdated(waiting):  # Its checkpoints are those of other code.
            shutil.rmtree(folder.workdir(waiting))
        launcher.start(waiting.name, job)
        active.add(waiting)


def _next_trial(folder: Folder, active: set[Trial]) -> Trial | None:
    for trial in folder.trials():
        if trial not in active and trial not in folder.results:
            return trial
    default = {
        name: functools.reduce(operator.getitem, name.split("."), folder.base_config)
        for name in folder.sweep.space
    }
    settings = next_candidate(folder.sweep, folder.candidates, folder.means(), default)
    if settings is None:
        return None
    folder.candidates.append(settings)
    folder.write()
    return _next_trial(folder, active)


def _collect(folder: Folder, trial: Trial) -> None:
    path = folder.result_path(trial)
    if not path.exists():
        error = f"Its job ended without a result; see {folder.path / 'jobs'}."
        write_json(path, {"error": error, "killed": True})
    folder.results[trial] = result = read_json(path)
    count = f"[{len(folder.results)}/{folder.sweep.size * len(folder.sweep.seeds)}]"
    settings = [f"{name}={value}" for name, value in folder.candidates[trial.candidate].items()]
    if (score := folder.score(trial)) is None:
        outcome = f"failed. {result['error']} Its log is {folder.log_path(trial)}."
    else:
        outcome = f"{folder.sweep.score} {score:.4g} in {result['seconds']:.0f} s"
    _log.info("%s: %s", " ".join([count, trial.name, *settings]), outcome)
