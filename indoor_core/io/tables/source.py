"""Turns a file into delimited text, be it plain, gzipped or a spreadsheet."""

import contextlib
import csv
import gzip
import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TextIO

import pandas as pd
from python_calamine import CalamineError

from indoor_core.errors import InputError
from indoor_core.files import PathLike

MAX_BYTES = 5 << 30
MAX_UNPACKED_BYTES = 1 << 30  # Pipes, gzipped files and spreadsheets are held in memory.
_BLOCK_BYTES = 1 << 15
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls")  # Each may be followed by .gz.
_GZIP, _XLSX, _XLS = b"\x1f\x8b", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"  # How such files begin.
_BINARY = re.compile(rb"%PDF|(?!\xff\xfe|\xfe\xff).*?[\x01-\x08]", re.DOTALL)  # UTF-16 is text.


class Source(NamedTuple):
    """Delimited text. A large file stays on disk, and an error reads it again to find its line."""

    name: str
    content: Path | bytes
    sheet: str | None = None

    def open(self) -> io.BufferedReader:
        data = self.content
        return io.BufferedReader(io.BytesIO(data)) if isinstance(data, bytes) else data.open("rb")

    def place(self, line: int | str) -> str:
        """What messages call a line."""
        return f"{self.name}, {'line' if self.sheet is None else 'row'} {line}"


def plain_name(path: PathLike) -> Path:
    """The path without `.gz`, so that its stem and suffix are those of the file inside."""
    path = path if isinstance(path, Path) else Path(path)
    return path.with_suffix("") if path.name.lower().endswith(".gz") else path


def sources_of(file: PathLike | bytes, name: str | None = None) -> list[Source]:
    """The text of a file or of its content; of a spreadsheet, each sheet that holds anything."""
    name = name or ("the table" if isinstance(file, bytes) else str(file))
    source = Source(name, file if isinstance(file, bytes) else Path(file))
    with source.open() as stream:
        # A pipe can be read only once.
        if stream.seekable() and not stream.peek().startswith((_GZIP, _XLSX, _XLS)):
            if stream.seek(0, io.SEEK_END) > MAX_BYTES:
                raise InputError(f"{name} is over the limit of {MAX_BYTES >> 30} GiB. Split it.")
            return [source]
        data = b"".join(read_blocks(stream, name))
    return _sheets(data, name) if data.startswith((_XLSX, _XLS)) else [Source(name, data)]


def read_blocks(stream: io.BufferedReader, name: str) -> Iterator[bytes]:
    """The content of a stream, gunzipped if need be, up to the limit of what is held in memory."""
    content = gzip.GzipFile(fileobj=stream) if stream.peek().startswith(_GZIP) else stream
    try:
        for _ in range(1 + MAX_UNPACKED_BYTES // _BLOCK_BYTES):
            if not (block := content.read(_BLOCK_BYTES)):
                return
            yield block
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name} is cut off or damaged: {error}. Copy it again.") from None
    raise InputError(f"{name} is over the limit of 1 GiB. Unpack, save or split it.")


def _sheets(data: bytes, name: str) -> list[Source]:
    try:
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist() if data.startswith(_XLSX) else []
        if sum(part.file_size for part in parts) > MAX_UNPACKED_BYTES:
            raise InputError(f"{name} is over the limit of 1 GiB unpacked. Save it as CSV.")
        frames = pd.read_excel(
            io.BytesIO(data), None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    except InputError:
        raise
    except (CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        raise InputError(f"{name} is a zip, a document or a damaged workbook: {error}.") from None
    sheets = []
    # A cover sheet has one column, and comes after the tables.
    for sheet, frame in sorted(frames.items(), key=lambda item: item[1].shape[1] < 2):
        # A line break inside a cell becomes a space, so that line numbers are the sheet's rows.
        text = frame.to_csv(sep="\t", header=False, index=False, lineterminator="\r")
        if text.strip():
            title = name if len(frames) == 1 else f"{name}, sheet {sheet!r}"
            sheets.append(Source(title, text.replace("\n", " ").encode(), sheet))
    return sheets or [Source(name, b"")]


@contextlib.contextmanager
def decoded(stream: io.BufferedReader, name: str, errors: str = "strict") -> Iterator[TextIO]:
    """Opens bytes, gzipped or not, as UTF-8 text, naming the file if they are something else."""
    try:
        with stream:
            packed = stream.peek().startswith(_GZIP)
            content = io.BytesIO(b"".join(read_blocks(stream, name))) if packed else stream
            with io.TextIOWrapper(content, "utf-8-sig", errors) as text:
                yield text
    except UnicodeDecodeError as error:
        if _BINARY.match(error.object):
            raise InputError(f"{name} is a picture or other binary data, not text.") from None
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}. Is a quote left open?") from None
