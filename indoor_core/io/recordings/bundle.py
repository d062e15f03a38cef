"""A folder, a zip or a spreadsheet with one table a sensor, as phone apps export them."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from indoor_core.errors import InputError
from indoor_core.io.tables import TABLE_SUFFIXES, Table, plain_name, read_header, read_table
from indoor_core.io.tables.source import Source, sources_of
from indoor_core.notes import listed, note

MAX_ZIPPED_TABLES = 200
MAX_UNZIPPED_BYTES = 2 << 30
_HEAD_BYTES = 1 << 14


def is_hidden(name: str) -> bool:
    """Whether a file's name is one that systems and Excel give to files of their own."""
    return name.startswith((".", "~$", "__MACOSX"))


def _table_rank(name: str) -> int | None:
    """Where a file's suffix stands among those of tables, CSV first; None if it is no table."""
    suffix = plain_name(name).suffix.lower()
    return TABLE_SUFFIXES.index(suffix) if suffix in TABLE_SUFFIXES else None


class Bundle:
    """Tables by their lower-case stem or sheet. A zip is read in memory, never unpacked to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._sheets: dict[str, Source] = {}
        self._members: dict[str, list[str]] = {}
        if path.is_dir():
            names = [f"meta/{file.name}" for file in path.glob("meta/*")]
            names += [file.name for file in path.iterdir() if file.name != "meta"]
        elif path.suffix.lower() == ".zip":
            names = self._zipped_files()
        else:
            self._sheets = {source.sheet: source for source in sources_of(path) if source.sheet}
            self._members = {sheet.lower(): [sheet] for sheet in self._sheets}
            names = []
        files = {name: PurePosixPath(name.replace("\\", "/")).name for name in sorted(names)}
        visible = [name for name, file in files.items() if not is_hidden(file)]
        for name in visible:
            if _table_rank(name) is not None:
                self._members.setdefault(plain_name(files[name]).stem.lower(), []).append(name)
        self._unread = dict.fromkeys([*visible, *self._sheets])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, stem: str) -> bool:
        return stem in self._members

    def header(self, stem: str) -> Table | None:
        """A table's columns, or None if it is absent or unreadable."""
        if stem not in self:
            return None
        name = self._members[stem][0]
        with contextlib.suppress(InputError):
            if not name.lower().endswith(".csv"):
                return read_header(self._source(name))
            head = self._bytes(name, _HEAD_BYTES)
            return read_header(head[: head.rfind(b"\n") + 1] or head)
        return None

    def table(self, stem: str) -> Table | None:
        """A table, or None if it is absent or has no rows. A CSV file goes before its copies."""
        if stem not in self:
            return None
        name, *others = sorted(self._members[stem], key=lambda name: _table_rank(name) or 0)
        if others and _table_rank(others[0]) == _table_rank(name):
            raise InputError(f"{self.path} holds both {name} and {others[0]}. Zip one recording.")
        self._unread.pop(name, None)
        if self._is_blank(name):
            return None
        return read_table(self._source(name), name=f"{self.path}/{name}") or None

    def note_unread(self) -> None:
        """Names the files or sheets that hold something and that nobody has asked for."""
        if unread := [name for name in self._unread if not self._is_blank(name)]:
            note(f"{self.path}: parts that are not used: {listed(unread)}.")

    def _source(self, name: str) -> Source | Path | bytes:
        if name in self._sheets:
            return self._sheets[name]
        return self.path / name if self.path.is_dir() else self._bytes(name, MAX_UNZIPPED_BYTES)

    def _is_blank(self, name: str) -> bool:
        if self._sheets or _table_rank(name) is None or (self.path / name).is_dir():
            return False
        return not self._bytes(name, _HEAD_BYTES).strip()

    def _zipped_files(self) -> list[str]:
        with self._archive() as archive:
            files = [info for info in archive.infolist() if not info.filename.endswith("/")]
        infos = [info for info in files if _table_rank(info.filename) is not None]
        if len(infos) > MAX_ZIPPED_TABLES or sum(i.file_size for i in infos) > MAX_UNZIPPED_BYTES:
            raise InputError(
                f"{self.path} is over the limit of {MAX_ZIPPED_TABLES} tables and"
                f" {MAX_UNZIPPED_BYTES >> 30} GiB unzipped. Zip one recording, or unpack it."
            )
        # The other methods cannot be held to their stated size while they unpack.
        if {info.compress_type for info in infos} - {zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED}:
            raise InputError(f"{self.path} is not an ordinary zip. Unpack it first.")
        return [info.filename for info in files]

    def _bytes(self, name: str, at_most: int) -> bytes:
        if self.path.is_dir():
            with (self.path / name).open("rb") as stream:
                return stream.read(at_most)
        with self._archive() as archive, archive.open(name) as member:
            return member.read(min(at_most, archive.getinfo(name).file_size))

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError)
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except damage as error:
            raise InputError(f"{self.path} cannot be unzipped: {error}. Export it again.") from None
