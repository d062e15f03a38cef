"""A path that may be a recording, looked into no further than telling its format needs."""

import contextlib
import functools
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.tables import TABLE_SUFFIXES, Table, plain_name, read_header
from indoor_core.io.tables.source import read_blocks

FILE_SUFFIXES = (*TABLE_SUFFIXES, ".log", "")  # Of a recording that is one table or one log.
_BUNDLE_SUFFIXES = (".zip", ".xlsx", ".xls")


class Candidate:
    """What the formats ask about a path, each worked out once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._suffix = plain_name(path).suffix.lower()

    @functools.cached_property
    def head(self) -> bytes:
        """The first 32 KiB of a table or a log, gunzipped; empty for anything else."""
        if self._suffix not in FILE_SUFFIXES or not self.path.is_file():
            return b""
        with self.path.open("rb") as stream:
            return next(read_blocks(stream, str(self.path)), b"")

    @functools.cached_property
    def header(self) -> Table | None:
        """The columns, if it is a table."""
        with contextlib.suppress(InputError):
            return read_header(self.path) if self.head else None
        return None

    @functools.cached_property
    def bundle(self) -> Bundle | None:
        """The tables inside, if it is a folder, a zip or a spreadsheet."""
        packed = self._suffix in _BUNDLE_SUFFIXES and self.path.is_file()
        return Bundle(self.path) if packed or self.path.is_dir() else None

    def has_columns(self, *aliases: str) -> bool:
        """Whether it is a table with all of these columns."""
        header = self.header
        return header is not None and all(header.find(alias) is not None for alias in aliases)
