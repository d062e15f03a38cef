"""The surveys that FIND3's scanner apps build: one log for each family, as `train` reads it."""

import hashlib
import json
import os
import re
import threading
from pathlib import Path
from typing import Any, BinaryIO

from fastapi import HTTPException

from hytra_jax.data.find3 import MAX_BYTES

MAX_FAMILIES = 100
_TAIL_BYTES = 4 << 20  # More than the longest line.


def _mend_tail(file: BinaryIO) -> bytes:
    """The last lines. Half a line, left by a power cut and never acknowledged, is cut off."""
    start = file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    tail = file.read()
    whole = tail.rfind(b"\n") + 1
    try:
        json.loads(tail[whole:] or b"0")
    except ValueError:
        file.truncate(start + whole)
    else:  # A whole line, which an editor saved without its end.
        file.write(b"\n" * bool(tail[whole:]))
    return tail + b"\n"


def _append(file: BinaryIO, line: bytes) -> None:
    """All of it or nothing: `train` would refuse a log that ends in half a line."""
    end = file.seek(0, os.SEEK_END)
    try:
        while line:
            line = line[file.write(line) :]
        os.fsync(file.fileno())
    except OSError:
        file.truncate(end)
        raise


class Find3Surveys:
    """The logs in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()

    def path_of(self, family: str) -> Path:
        """A name that is safe as a file's, and is no other family's."""
        plain = re.sub(r"[^a-z0-9_]+", "-", family)[:40]
        mark = "" if plain == family else "." + hashlib.sha256(family.encode()).hexdigest()[:8]
        return self._folder / f"survey-{plain}{mark}.jsonl"

    def add(self, fingerprint: dict[str, Any]) -> Path:
        """Puts a fingerprint on disk, unless it is one of the latest sent again."""
        path, line = self.path_of(fingerprint["f"]), json.dumps(fingerprint).encode() + b"\n"
        with self._lock:
            self._folder.mkdir(mode=0o700, exist_ok=True)
            logs = list(self._folder.glob("*.jsonl"))
            if sum(log.stat().st_size for log in logs) + len(line) > MAX_BYTES:
                raise HTTPException(413, "The surveys have reached 1 GiB. Move some elsewhere.")
            if path not in logs and len(logs) >= MAX_FAMILIES:
                raise HTTPException(413, f"There are {MAX_FAMILIES} families. Use one of them.")
            with path.open("a+b", buffering=0) as file:
                _append(file, b"" if line in _mend_tail(file) else line)
        return path
