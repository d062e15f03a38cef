"""A path that may be a recording, looked into no further than telling its format needs."""

import contextlib
import functools
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.tables.table import Table, read_header

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".log", ".dat", "")
_HEAD_BYTES = 1 << 15


class Candidate:
    """What the formats ask about a path, each worked out once."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @functools.cached_property
    def head(self) -> bytes:
        """The beginning of a text file; empty for anything else."""
        if not self.path.is_file() or self.path.suffix.lower() not in TEXT_SUFFIXES:
            return b""
        with self.path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)

    @functools.cached_property
    def header(self) -> Table | None:
        """The columns, if it is a table."""
        with contextlib.suppress(InputError):
            return read_header(self.path) if self.head else None
        return None

    @functools.cached_property
    def bundle(self) -> Bundle | None:
        """The tables inside, if it is a folder or a zip."""
        is_zip = self.path.suffix.lower() == ".zip" and self.path.is_file()
        return Bundle(self.path) if is_zip or self.path.is_dir() else None

    def has_columns(self, *aliases: str) -> bool:
        """Whether it is a table with all of these columns."""
        header = self.header
        return header is not None and all(header.find(alias) is not None for alias in aliases)
