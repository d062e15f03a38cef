"""Writing files and folders whole or not at all, and finding the user's data."""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import platformdirs

from indoor_core.errors import InputError

PathLike = str | os.PathLike[str]
_PARTIAL = ".partial-"
_SPARE_BYTES = 1 << 19


def cache_dir() -> Path:
    """Where downloads, prepared data sets and compiled programs are kept."""
    return Path(os.environ.get("HYTRA_CACHE") or platformdirs.user_cache_dir("hytra-jax"))


def find_public_data(name: str) -> Path | None:
    """A public data set's file or folder, from $HYTRA_DATA or else the cache."""
    roots = [Path(root) for root in (os.environ.get("HYTRA_DATA"), cache_dir()) if root]
    return next((root / name for root in roots if (root / name).exists()), None)


def content_sha256(*sources: PathLike) -> str:
    """A hash of files, or of all that folders hold, which changes when any byte does."""
    digest = hashlib.sha256()
    for source in map(Path, sources):
        if not source.exists():
            raise InputError(f"{source} does not exist. Check the path.")
        for path in sorted(source.rglob("*")) if source.is_dir() else [source]:
            if path.is_file():
                with path.open("rb") as file:
                    digest.update(bytes(path.relative_to(source)))
                    digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()


def refuse_existing(path: PathLike | None, overwrite: bool) -> None:
    """Raises if writing to `path` would replace something without the user's word."""
    if path is not None and Path(path).is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path is not None and not overwrite and Path(path).is_file() and Path(path).stat().st_size:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")


def refuse_same_file(
    outputs: Mapping[str, PathLike | None], inputs: Iterable[PathLike | None] = ()
) -> None:
    """Raises if two outputs are one file, or if an output is an input, however they are spelt.

    Args:
        outputs: Each path by the name that the user knows it by, such as "--out".
        inputs: The files that are read. None stands for a path that was not given, in both.
    """
    # Any number of outputs may go to a device such as /dev/null.
    paths = {name: Path(path) for name, path in outputs.items() if path is not None}
    paths = {name: path for name, path in paths.items() if not path.is_char_device()}
    for first, second in itertools.combinations(paths, 2):
        if _is_same_file(paths[first], paths[second]):
            raise InputError(f"{first} and {second} are one file, {paths[first]}. Rename one.")
    for source, name in itertools.product(inputs, paths):
        if source is not None and _is_same_file(Path(source), paths[name]):
            raise InputError(f"{name} would replace the input {source}. Choose another name.")


def _is_same_file(first: Path, second: Path) -> bool:
    """Whether the paths lead to one file, or will when it is made."""
    first, second = first.resolve(), second.resolve()
    if first.exists() or second.exists():
        return first.exists() and second.exists() and first.samefile(second)
    if first == second:
        return True
    if str(first).casefold() != str(second).casefold():
        return False
    # Only a trial tells whether this file system ignores letter case.
    folder = next(parent for parent in first.parents if parent.exists())
    with tempfile.NamedTemporaryFile(prefix=_PARTIAL, dir=folder) as trial:
        return (folder / Path(trial.name).name.upper()).exists()


@contextlib.contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a path to make a file or folder at; it takes the name `path` only on success."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/null must not be replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    with _naming(path):
        stage = Path(tempfile.mkdtemp(prefix=_PARTIAL, dir=target.parent))
        try:
            yield (partial := stage / target.name)
            if partial.is_file() and target.is_file():
                shutil.copymode(target, partial)  # A private file stays private.
            partial.replace(target)
        finally:
            shutil.rmtree(stage, ignore_errors=True)


@contextlib.contextmanager
def _naming(path: PathLike) -> Iterator[None]:
    """A failed write names no file, or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PARTIAL in str(error.filename)):
            error.filename, error.filename2 = os.fspath(path), None
        raise


def require_room(folder: Path, size_bytes: int) -> None:
    """Raises OSError unless so much fits. For libraries that report a full disk badly."""
    folder.mkdir(parents=True, exist_ok=True)
    with _naming(folder), tempfile.TemporaryFile(prefix=_PARTIAL, dir=folder) as trial:
        if hasattr(os, "posix_fallocate"):  # Unlike the free space, this heeds quotas.
            os.posix_fallocate(trial.fileno(), 0, size_bytes + _SPARE_BYTES)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """Holds one Ctrl-C back until the block ends. Orbax's threads would fail noisily midway."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []

    def hold(*_: object) -> None:
        held.append(signal.signal(signal.SIGINT, usual))

    usual = signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        if held:
            signal.raise_signal(signal.SIGINT)


def write_json(path: PathLike, value: Any) -> None:
    """Writes strict JSON, so NaN must already be None."""
    with staged(path) as partial:
        partial.write_text(json.dumps(value, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: PathLike) -> Any:
    """Reads a JSON file, naming it if it is damaged."""
    try:
        return json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}") from None
