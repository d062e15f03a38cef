"""A sweep's folder. Its record is sweep.json and results/; the trials' workdirs may be dropped."""

import contextlib
import dataclasses
import json
import shutil
import statistics
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from indoor_app import experiments
from indoor_app.config_files import config_sha256, load_config, refuse_edited
from indoor_app.plugins import edited_since
from indoor_app.sweeps.definition import Settings, Sweep, Trial
from indoor_app.sweeps.trial import TrialJob
from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json
from indoor_core.migrations.runs import (
    RUN_FORMAT,
    is_same_data,
    upgrade_run,
    upgrade_sweep,
    with_defaults,
)
from indoor_core.training.runs import as_stored, first_difference, lock_workdir, new_workdir

Result = dict[str, Any]


@dataclasses.dataclass
class Folder:
    """What is known of a sweep.

    Attributes:
        path: The folder.
        sweep: What it runs.
        base_config: Every setting that the trials share.
        plugins: The --plugin flags of every trial.
        candidates: Those chosen so far.
        results: Of the trials that have ended, as `trial.TrialJob` writes them.
    """

    path: Path
    sweep: Sweep
    base_config: dict[str, Any]
    plugins: list[str]
    candidates: list[Settings] = dataclasses.field(default_factory=list)
    results: dict[Trial, Result] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Self:
        """The folder's record, without the results, which depend on the seeds that are wanted."""
        source = _record_path(path)
        try:
            record = upgrade_sweep(read_json(source), source)
            return cls(path, Sweep.from_dict(record.pop("sweep")), **record)
        except (TypeError, KeyError, AttributeError):
            raise InputError(f"{source} is not the record of a sweep.") from None

    def read_results(self) -> None:
        """Reads the result of each trial that has one."""
        paths = {trial: self.result_path(trial) for trial in self.trials()}
        self.results = {
            trial: upgrade_run(read_json(path), self.base_config.get("experiment"), path)
            for trial, path in paths.items()
            if path.exists()
        }

    def write(self) -> None:
        record = {"format_version": RUN_FORMAT, "sweep": dataclasses.asdict(self.sweep)}
        record |= {name: getattr(self, name) for name in ("base_config", "plugins", "candidates")}
        write_json(self.path / "sweep.json", record)

    def trials(self) -> list[Trial]:
        return [Trial(i, seed) for i in range(len(self.candidates)) for seed in self.sweep.seeds]

    def workdir(self, trial: Trial) -> Path:
        return self.path / "trials" / trial.name

    def log_path(self, trial: Trial) -> Path:
        return self.path / "logs" / f"{trial.name}.log"

    def result_path(self, trial: Trial) -> Path:
        return self.path / "results" / f"{trial.name}.json"

    def _settings(self, trial: Trial) -> Settings:
        return self.candidates[trial.candidate] | {"seed": trial.seed}

    def flags(self, trial: Trial) -> list[str]:
        """The flags of the `train` command that is this trial, less its --workdir."""
        return [*self.sweep.flags(self._settings(trial)), *self.plugins]

    def job(self, trial: Trial) -> TrialJob:
        """The trial's job. Each reads the base config anew, so an edit to that is refused."""
        refuse_edited(self.sweep.base, self.base_config, self.sweep.config({}))
        config = as_stored(self.sweep.config(self._settings(trial)))
        queued_as = json.dumps({"config": config, "sha256": config_sha256(self.sweep.base)})
        paths = (path(trial).absolute() for path in (self.workdir, self.log_path, self.result_path))
        workdir, log_path, result_path = paths
        flags = [*self.flags(trial), f"--queued_as={queued_as}"]
        return TrialJob(flags, workdir, log_path, result_path)

    def never_began(self) -> bool:
        """Whether every trial was refused before it wrote anything."""
        results = [self.results.get(trial, {}) for trial in self.trials()]
        refused = all("error" in result and not result.get("killed") for result in results)
        return bool(results) and refused and not any(self.path.glob("trials/*/[!.]*"))

    def is_outdated(self, trial: Trial) -> bool:
        """Whether a plugin has been edited since the trial began."""
        return edited_since(self.workdir(trial), [flag.partition("=")[2] for flag in self.plugins])

    def score(self, trial: Trial) -> float | None:
        """The validation score; None if the trial failed or has not ended."""
        holdout, name = self.results.get(trial, {}).get("holdout"), self.sweep.score
        if holdout is not None and not isinstance(holdout.get(name), float):
            known = ", ".join(key for key, value in holdout.items() if isinstance(value, float))
            raise InputError(
                f"Trial {trial.name} has no held-out score {name!r}. Go on with "
                f"--workdir={self.path} and a --score from: {known}."
            )
        return holdout and holdout[name]

    def means(self) -> dict[int, float | None]:
        """Each ended candidate's mean. One failed seed makes it None: seeds differ in luck."""
        means = {}
        for index in range(len(self.candidates)):
            trials = [Trial(index, seed) for seed in self.sweep.seeds]
            if all(trial in self.results for trial in trials):
                scores: list[Any] = [self.score(trial) for trial in trials]
                means[index] = None if None in scores else statistics.fmean(scores)
        return means


def _record_path(folder: Path) -> Path:
    if not (folder / "sweep.json").is_file():
        raise InputError(f"{folder} holds no sweep. Choose another --workdir.")
    return folder / "sweep.json"


@contextlib.contextmanager
def open_folder(path: Path | None, sweep: Sweep, plugins: list[str]) -> Iterator[Folder]:
    """Yields a folder that is new or holds this same sweep, locked against other processes.

    The seeds, the score and the length of a search may differ from last time.
    """
    path = path or new_workdir("sweep")
    folder = Folder(path, sweep, as_stored(sweep.config({})), plugins)
    if any(path.glob("[!.]*")):
        _record_path(path)  # Before the lock, which must not land in somebody's other folder.
    with lock_workdir(path):
        if (path / "sweep.json").exists():
            stored = Folder.read(path)
            stored.read_results()
            if stored.never_began():  # A mistyped setting must not block its own correction.
                shutil.rmtree(path / "results")
            else:
                _refuse_other_sweep(stored, folder)
                folder.candidates, folder.results = stored.candidates, stored.results
                if set(sweep.seeds) != set(stored.sweep.seeds):
                    folder.read_results()
        folder.write()
        yield folder


def _refuse_other_sweep(stored: Folder, wanted: Folder) -> None:
    old, new = (
        {"space": folder.sweep.space, "--plugin": folder.plugins, **folder.base_config}
        for folder in (stored, wanted)
    )
    old = with_defaults(old, as_stored(load_config(wanted.sweep.base)))
    holds = f"{stored.path} holds a different sweep"
    if difference := first_difference(old, new):
        raise InputError(f"{holds}: {difference}. Choose another --workdir.")
    # Finished trials do not run again, so nothing else would look at their data.
    finished = {trial.candidate: trial for trial, r in stored.results.items() if "error" not in r}
    configs = {trial: wanted.sweep.config(stored.candidates[i]) for i, trial in finished.items()}
    one_for_each_data = {str(config.data): trial for trial, config in configs.items()}
    for trial in one_for_each_data.values():
        data = experiments.named(configs[trial].experiment).load_data(configs[trial].data)
        if not is_same_data(stored.results[trial], data.sha256, data):
            raise InputError(
                f"{holds}: the data has changed since trial {trial.name}. Choose another"
                f" --workdir; --report={stored.path} still ranks on the old data."
            )
