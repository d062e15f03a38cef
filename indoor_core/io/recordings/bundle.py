"""A folder or a zip with one table a sensor, as phone apps export them."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from indoor_core.errors import InputError
from indoor_core.io.tables.table import Table, read_header, read_table

MAX_ZIPPED_TABLES = 200
MAX_UNZIPPED_BYTES = 2 << 30
_HEAD_BYTES = 1 << 14


class Bundle:
    """Tables by their lower-case stem. A zip is read in memory and never unpacked to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_dir():
            names = [f"meta/{file.name}" for file in path.glob("meta/*")]
            names += [file.name for file in path.iterdir()]
        else:
            names = self._zipped_tables()
        self._members: dict[str, list[str]] = {}
        for name in sorted(names):
            member = PurePosixPath(name.lower().replace("\\", "/"))
            if member.suffix == ".csv" and not member.name.startswith("."):
                self._members.setdefault(member.stem, []).append(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, stem: str) -> bool:
        return stem in self._members

    def header(self, stem: str) -> Table | None:
        """A table's columns, or None if it is absent or unreadable."""
        if stem in self:
            with contextlib.suppress(InputError):
                head = self._bytes(self._members[stem][0], _HEAD_BYTES)
                return read_header(head[: head.rfind(b"\n") + 1] or head)
        return None

    def table(self, stem: str) -> Table | None:
        """A table, or None if it is absent or has no rows."""
        if stem not in self:
            return None
        name, *others = self._members[stem]
        if others:
            raise InputError(f"{self.path} holds both {name} and {others[0]}. Zip one recording.")
        if not self._bytes(name, _HEAD_BYTES).strip():
            return None
        source = self.path / name if self.path.is_dir() else self._bytes(name, MAX_UNZIPPED_BYTES)
        return read_table(source, name=f"{self.path}/{name}") or None

    def _zipped_tables(self) -> list[str]:
        with self._archive() as archive:
            infos = [info for info in archive.infolist() if info.filename.lower().endswith(".csv")]
        if len(infos) > MAX_ZIPPED_TABLES or sum(i.file_size for i in infos) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{self.path} is over the limit of {MAX_ZIPPED_TABLES} tables and"
                f" {MAX_UNZIPPED_BYTES >> 30} GiB unzipped. Zip one recording, or unpack it."
            )
        # The other methods cannot be held to their stated size while they unpack.
        if {info.compress_type for info in infos} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError(f"{self.path} is not an ordinary zip. Unpack it first.")
        return [info.filename for info in infos]

    def _bytes(self, name: str, at_most: int) -> bytes:
        if self.path.is_dir():
            with (self.path / name).open("rb") as stream:
                return stream.read(at_most)
        with self._archive() as archive, archive.open(name) as member:
            return member.read(min(at_most, archive.getinfo(name).file_size))

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            RuntimeError,
            OSError,
            ValueError,
        ) as error:
            raise InputError(f"{self.path} cannot be unzipped: {error}. Export it again.") from None
