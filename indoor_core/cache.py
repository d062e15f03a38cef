"""Caches that keep to a size: parsed data sets, and the pruning of any cache's folder."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from indoor_core.files import cache_dir, staged
from indoor_core.notes import collect_notes, merge_notes, note

MAX_PARSED_BYTES = 2 * 10**9


def prune(folder: Path, max_bytes: int) -> None:
    """Deletes the files that were used longest ago, until those left in `folder` fit."""
    with contextlib.suppress(OSError):  # Another process is pruning too, or the folder is missing.
        with os.scandir(folder) as entries:
            files = {Path(entry): entry.stat() for entry in entries if entry.is_file()}
        excess_bytes = sum(status.st_size for status in files.values()) - max_bytes
        for path in sorted(files, key=lambda path: max(files[path].st_atime, files[path].st_mtime)):
            if excess_bytes <= 0:
                break
            path.unlink()
            excess_bytes -= files[path].st_size


def parsed_once(key: str, version: str, parse: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """What `parse` returns, from the cache where it has that. Its notes are made again.

    Args:
        key: Names the source. The cache holds one copy for each key.
        version: Changes whenever the result may. A copy of another version is replaced.
        parse: Returns nested dicts and lists of text, numbers, None and numeric arrays.
    """
    from flax import serialization  # It loads JAX.

    path = cache_dir() / "parsed" / f"{hashlib.sha256(os.fsencode(key)).hexdigest()}.msgpack"
    copy: Any = None
    with contextlib.suppress(OSError, ValueError):  # It is missing or damaged.
        copy = serialization.msgpack_restore(path.read_bytes())
    if not isinstance(copy, dict) or copy.get("version") != version:
        with collect_notes() as notes, merge_notes():
            copy = {"version": version, "data": parse(), "notes": notes}
        # A full disk, or a name that is not Unicode, only means parsing again next time.
        with contextlib.suppress(OSError, UnicodeError):
            content = serialization.msgpack_serialize(copy, in_place=True)  # Else keys are sorted.
            copy = serialization.msgpack_restore(content)
            with staged(path) as partial:
                partial.write_bytes(content)
        prune(path.parent, MAX_PARSED_BYTES)
    for text in copy["notes"]:
        note(text)
    return copy["data"]
