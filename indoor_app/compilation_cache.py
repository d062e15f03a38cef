"""Keeping JAX's compiled programs from one command to the next, within a limit."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from indoor_core.cache import prune
from indoor_core.files import cache_dir

MAX_COMPILED_BYTES = 500 * 10**6


def _changed_ns(folder: Path) -> int | None:
    return folder.stat().st_mtime_ns if folder.is_dir() else None


@contextlib.contextmanager
def compilation_cache() -> Iterator[None]:
    """For a program's entry point, before JAX is imported. Child processes share the cache.

    JAX's own limit is not used: it reads a file for every entry at each compilation, which takes
    0.17 s among 5,000. A folder that the user chose is never pruned.
    """
    own = cache_dir() / "compiled"
    folder = Path(os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(own)))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    before_ns, show = _changed_ns(own), warnings.showwarning

    def delete_or_show(message: Warning | str, *place: Any) -> None:
        """JAX never rewrites an entry that a kill or a full disk cut short; it only warns."""
        if not (failed := re.search(r"compilation cache entry for '(\w+)'", str(message))):
            show(message, *place)
            return
        for entry in folder.glob(f"{failed[1]}-*-cache"):
            with contextlib.suppress(OSError):
                entry.unlink()

    try:
        with warnings.catch_warnings():
            warnings.showwarning = delete_or_show  # type: ignore[assignment]
            yield
    finally:
        if _changed_ns(own) != before_ns:
            prune(own, MAX_COMPILED_BYTES)
