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
from indoor_core.migrations.runs import RUN_FORMAT, is_same_data, upgrade_run, with_defaults
from indoor_core.migrations.versions import format_version
from indoor_core.training import cluster

_log = logging.getLogger(__name__)
_LOCK = ".lock"
_REMEDY = "Choose another --workdir."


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
    for key in sorted(old.keys() | new.keys()):
        if old.get(key) != new.get(key):
            return f"its {key} is {old.get(key)!r}, not {new.get(key)!r}"
    return None


def refuse_other_settings(workdir: Path, config: ConfigDict, defaults: ConfigDict) -> None:
    """Refuses a folder whose run has other settings. One that it predates counts as its default."""
    if _holds_files(workdir):
        stored = with_defaults(_read_record(workdir)["config"], as_stored(defaults))
        if difference := first_difference(stored, as_stored(config)):
            raise InputError(f"{workdir} holds a different run: {difference}. {_REMEDY}")


def _refuse_other_data(workdir: Path, data_sha256: str, data: object) -> None:
    record = _read_record(workdir)
    record = upgrade_run(record, record["config"].get("experiment"), workdir / "config.json")
    if not is_same_data(record, data_sha256, data):
        raise InputError(f"{workdir} holds a different run: the data has changed. {_REMEDY}")


def _holds_files(workdir: Path) -> bool:
    """Hidden files, such as the lock or a file manager's notes, do not count."""
    return any(workdir.glob("[!.]*"))


def _read_record(workdir: Path) -> dict[str, Any]:
    path = workdir / "config.json"
    record = read_json(path) if path.exists() else None
    if not isinstance(record, dict) or not isinstance(record.get("config"), dict):
        raise InputError(f"{workdir} is not empty and holds no run. {_REMEDY}")
    format_version(record, RUN_FORMAT, path)
    return record


@contextlib.contextmanager
def open_run(
    workdir: Path | None, config: ConfigDict, data_sha256: str = "", data: object = None
) -> Iterator[Path]:
    """Yields a workdir that is empty or holds this same run, locked against other processes.

    Args:
        workdir: The user's choice; None picks a new folder.
        config: Stored as config.json. A setting that the stored run predates is taken from here, so
            a caller that knows its default calls `refuse_other_settings` first.
        data_sha256: Identifies the data, so that a run does not resume on a changed file.
        data: What the experiment's `load_data` gave, for a stored hash that was taken of that.
    """
    if workdir is None and not cluster.is_alone():
        raise InputError("Several processes need one --workdir, which all of them can reach.")
    workdir = workdir or new_workdir(config.experiment)
    record = {"format_version": RUN_FORMAT, "config": as_stored(config), "data_sha256": data_sha256}
    for name, part in (("settings", record["config"]), ("data", data_sha256)):
        if others := cluster.unlike_first(json.dumps(part)):
            raise InputError(
                f"Process {others[0]} has other {name} than process 0. Give each host the same"
                " command and the same files."
            )
    with contextlib.ExitStack() as stack:

        def claim() -> bool:
            workdir.mkdir(parents=True, exist_ok=True)
            if taken := _holds_files(workdir):
                refuse_other_settings(workdir, config, defaults=config)
                _refuse_other_data(workdir, data_sha256, data)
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
