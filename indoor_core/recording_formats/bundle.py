"""A folder or a zip with one table a sensor, as phone apps export them."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from indoor_core.errors import InputError
from indoor_core.tables import Table, read_header, read_table

MAX_MEMBERS = 10_000
MAX_MEMBER_BYTES = 1 << 30


class Bundle:
    """Tables by their lower-case stem. A zip is read in memory and never unpacked to disk."""

    def __init__(self, path: Path) -> None:
        self.path = path
        if path.is_dir():
            names = [f"meta/{file.name}" for file in path.glob("meta/*")]
            names += [file.name for file in path.iterdir()]
        else:
            with self._archive() as archive:
                names = archive.namelist()
            if len(names) > MAX_MEMBERS:
                raise InputError(f"{path} holds over {MAX_MEMBERS:,} files. Zip one recording.")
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
                head = self._bytes(self._members[stem][0], 1 << 14)
                return read_header(head[: head.rfind(b"\n") + 1] or head)
        return None

    def table(self, stem: str) -> Table | None:
        """A table, or None if it is absent or has no rows."""
        if stem not in self:
            return None
        name, *others = self._members[stem]
        if others:
            raise InputError(f"{self.path} holds both {name} and {others[0]}. Zip one recording.")
        content = self._bytes(name, MAX_MEMBER_BYTES)
        table = read_table(content, name=f"{self.path}/{name}") if content.strip() else None
        return table or None

    def _bytes(self, name: str, at_most: int) -> bytes:
        with contextlib.ExitStack() as stack:
            member: Path | zipfile.Path
            if self.path.is_dir():
                member, size = self.path / name, (self.path / name).stat().st_size
            else:
                archive = stack.enter_context(self._archive())
                info = archive.getinfo(name)
                if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # The other methods cannot be held to a size while they unpack.
                    raise InputError(f"{self.path} is not an ordinary zip. Unpack it first.")
                member, size = zipfile.Path(archive, name), info.file_size
            if size > MAX_MEMBER_BYTES == at_most:
                raise InputError(f"{self.path}/{name} is over 1 GiB. Split the recording.")
            return stack.enter_context(member.open("rb")).read(min(size, at_most))

    @contextlib.contextmanager
    def _archive(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{self.path} cannot be unzipped: {error}. Export it again.") from None
