"""The workdir of a run: choosing it, claiming it, and keeping other runs out of it."""

import contextlib
import datetime
import itertools
import json
import logging
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
from ml_collections import ConfigDict

from indoor_core.errors import InputError
from indoor_core.files import read_json, write_json
from indoor_core.training import cluster
from indoor_core.training.config import default_optimizer_config

_log = logging.getLogger(__name__)
_LOCK = ".lock"


def new_workdir(name: str) -> Path:
    """Makes a folder under ./runs that no other run has."""
    stem = f"{name}-{datetime.datetime.now():%Y%m%d-%H%M%S}"
    for copy in itertools.count(1):
        workdir = Path("runs", stem if copy == 1 else f"{stem}-{copy}")
        with contextlib.suppress(FileExistsError):
            workdir.mkdir(parents=True)
            break
    _log.info("Writing to %s; pass --workdir=%s to resume this run.", workdir, workdir)
    return workdir


def as_stored(config: ConfigDict) -> dict[str, Any]:
    """The settings as JSON gives them back, so that they compare equal to stored ones."""
    return json.loads(json.dumps(config.to_dict()))


def _flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def first_difference(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str | None:
    """Names a setting that differs, as in "its steps is 5, not 6"."""
    old, new = _flatten(stored), _flatten(wanted)
    for key in new.keys() - old.keys():  # A run from before a setting existed had its default.
        group, _, name = key.rpartition(".")
        if group.endswith("optimizer"):
            old[key] = default_optimizer_config().get(name)
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            return f"its {key} is {old.get(key)!r}, not {new.get(key)!r}"
    return None


def is_same_data(stored_sha256: str, sha256: str) -> bool:
    """Data may have several hashes, from strict to lenient, joined by "|". One match is enough."""
    return not set(stored_sha256.split("|")).isdisjoint(sha256.split("|"))


def _refuse_other_run(workdir: Path, record: dict[str, Any]) -> None:
    remedy = "Choose another --workdir."
    stored = read_json(workdir / "config.json") if (workdir / "config.json").exists() else None
    if not isinstance(stored, dict) or not isinstance(stored.get("config"), dict):
        raise InputError(f"{workdir} is not empty and holds no run. {remedy}")
    holds = f"{workdir} holds a different run"
    if difference := first_difference(stored["config"], record["config"]):
        raise InputError(f"{holds}: {difference}. {remedy}")
    if not is_same_data(str(stored.get("data_sha256")), record["data_sha256"]):
        raise InputError(f"{holds}: the data has changed. {remedy}")


@contextlib.contextmanager
def open_run(workdir: Path | None, config: ConfigDict, data_sha256: str = "") -> Iterator[Path]:
    """Yields a workdir that is empty or holds this same run, locked against other processes.

    Args:
        workdir: The user's choice; None picks a new folder.
        config: Stored as config.json.
        data_sha256: Identifies the data, so that a run does not resume on a changed file.
    """
    if workdir is None and not cluster.is_alone():
        raise InputError("Several processes need one --workdir, which all of them can reach.")
    workdir = workdir or new_workdir(config.experiment)
    record = {"config": as_stored(config), "data_sha256": data_sha256}
    for name, part in (("settings", record["config"]), ("data", data_sha256.split("|")[-1])):
        if others := cluster.unlike_first(json.dumps(part)):
            raise InputError(
                f"Process {others[0]} has other {name} than process 0. Give each host the same"
                " command and the same files."
            )
    with contextlib.ExitStack() as stack:

        def claim() -> bool:
            workdir.mkdir(parents=True, exist_ok=True)
            # Hidden files, such as the lock or a file manager's notes, do not make a folder a run.
            if taken := any(workdir.glob("[!.]*")):
                _refuse_other_run(workdir, record)
            stack.enter_context(lock_workdir(workdir))
            write_json(workdir / "config.json", record)
            return not taken

        fresh = cluster.on_first(claim)
        try:
            yield workdir
        except InputError:
            # A run refused before it learnt anything must not block its own correction.
            if fresh and not any(workdir.rglob("checkpoints/*")):
                _forget(workdir)
            raise


def lock_workdir(workdir: Path) -> contextlib.AbstractContextManager:
    """Keeps other processes out of the folder, or refuses if one is in it."""
    try:
        return filelock.FileLock(workdir / _LOCK).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is running in {workdir}. Wait for it to end.") from None


def _forget(workdir: Path) -> None:
    for name in ("config.json", "split.csv"):
        (workdir / name).unlink(missing_ok=True)
    shutil.rmtree(workdir / "training", ignore_errors=True)
