"""Writing files and folders whole or not at all, and finding the user's data."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import platformdirs

from indoor_core.errors import InputError

PathLike = str | os.PathLike[str]


def cache_dir() -> Path:
    """Where downloads, prepared data sets and compiled programs are kept."""
    return Path(os.environ.get("HYTRA_CACHE") or platformdirs.user_cache_dir("hytra-jax"))


def find_public_data(name: str) -> Path | None:
    """A public data set's file or folder, from $HYTRA_DATA or else the cache."""
    roots = [Path(root) for root in (os.environ.get("HYTRA_DATA"), cache_dir()) if root]
    return next((root / name for root in roots if (root / name).exists()), None)


def refuse_existing(path: PathLike | None, overwrite: bool) -> None:
    """Raises if writing to `path` would replace something without the user's word."""
    if path is not None and not overwrite and Path(path).is_file() and Path(path).stat().st_size:
        raise InputError(f"{path} exists. Choose another name, or pass --overwrite.")


@contextlib.contextmanager
def staged(path: PathLike) -> Iterator[Path]:
    """Yields a path to make a file or folder at; it takes the name `path` only on success."""
    if Path(path).is_char_device() or Path(path).is_fifo():  # /dev/null must not be replaced.
        yield Path(path)
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    stage = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        yield stage / target.name
        (stage / target.name).replace(target)
    finally:
        shutil.rmtree(stage, ignore_errors=True)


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
