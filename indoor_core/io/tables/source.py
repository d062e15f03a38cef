"""Cuts a file of known layout into columns of text."""

import contextlib
import csv
import io
import itertools
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.tables import cells as tables_cells
from indoor_core.io.tables.layout import Dialect, Row, find_layout, is_comment, split_rows

MAX_BYTES = 5 << 30
MAX_COLUMNS = 100_000
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".xlsx", ".xls")  # Each may be followed by .gz.
_PACKED_FROM_COLUMNS = 1000
_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")
_log = logging.getLogger(__name__)


def plain_name(path: PathLike) -> Path:
    """The path without `.gz`, so that its stem and suffix are those of the file inside."""
    path = Path(path)
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


class Source:
    """A file or its bytes, which an error reads again to find its line."""

    def __init__(self, source: PathLike | bytes, name: str | None) -> None:
        self.name = name or ("the table" if isinstance(source, bytes) else str(source))
        self._content: Path | bytes = source if isinstance(source, bytes) else Path(source)
        if isinstance(self._content, Path) and not self._content.is_file():
            with self._content.open("rb") as pipe:  # It can be read only once.
                blocks = itertools.islice(iter(lambda: pipe.read(1 << 20), b""), 1025)
                self._content = b"".join(blocks)
            if len(self._content) > 1 << 30:
                raise InputError(f"{self.name} streams more than 1 GiB. Save it as a file first.")
        content = self._content
        if (len(content) if isinstance(content, bytes) else content.stat().st_size) > MAX_BYTES:
            raise InputError(f"{self.name} is over the limit of {MAX_BYTES >> 30} GiB. Split it.")

    def open(self) -> BinaryIO:
        content = self._content
        return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")

    def for_arrow(self, layout: Dialect) -> pa.NativeFile:
        """Arrow reads ahead on its own thread, which must not call an exiting Python."""
        if isinstance(self._content, Path) and layout.separator != " ":
            return pa.OSFile(os.fsencode(self._content))
        with self.open() as stream:
            data = stream.read()
        copy = pa.BufferOutputStream()
        copy.write(_single_spaced(data) if layout.separator == " " else data)
        return pa.BufferReader(copy.getvalue())

    def layout(self, has_header: bool | None) -> Dialect:
        with decoded(self.open(), self.name) as lines:
            layout = find_layout(lines, self.name, has_header)
        if layout.width > MAX_COLUMNS:
            raise InputError(f"{self.name} is over the limit of {MAX_COLUMNS:,} columns.")
        return layout

    def rows(self, layout: Dialect) -> Iterator[Row]:
        with decoded(self.open(), self.name) as lines:
            for line, cells in split_rows(
                itertools.islice(lines, layout.lines_above, None), layout.separator
            ):
                yield line + layout.lines_above, cells


@contextlib.contextmanager
def decoded(stream: BinaryIO, name: str) -> Iterator[TextIO]:
    """Opens bytes as UTF-8 text, naming the file if they are something else."""
    try:
        with io.TextIOWrapper(stream, encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{name} is not a table: {error}. Is a quote left open?") from None


def read_cells(file: Source, layout: Dialect) -> dict[str | int, pa.ChunkedArray]:
    """Each column by its title or number, as text or as codes for text, with null if empty."""
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.width)]
    for batch in _batches(file, layout):
        for kept, cells in zip(chunks, _without_empty_rows(batch).columns, strict=True):
            _refuse_swallowed_rows(cells, file, layout)
            kept.append(_packed(cells) if layout.width >= _PACKED_FROM_COLUMNS else cells)
    columns = _without_summary([_joined(kept) for kept in chunks], file.name)
    if not (named := _name_columns(columns, layout, file.name)):
        raise InputError(f"{file.name} is empty.")
    return named


def _without_summary(columns: list[pa.ChunkedArray], name: str) -> list[pa.ChunkedArray]:
    """Leaves out the row of totals that a spreadsheet puts under a table."""
    if len(first := columns[0].cast(pa.string())) < 2:
        return columns
    last = first[-1].as_py() or ""
    if last.strip(" :").lower() not in _SUMMARIES or pc.index(first, last).as_py() < len(first) - 1:
        return columns
    _log.info("%s: left out the last row, %r.", name, last)
    return [cells[:-1] for cells in columns]


def _batches(file: Source, layout: Dialect) -> Iterator[pa.RecordBatch]:
    if next(file.rows(layout), None) is None:
        return
    names = [str(index) for index in range(layout.width)]

    def skip_remarks(row: arrow_csv.InvalidRow) -> str:
        blank = not row.text.replace(layout.separator, "").strip()
        return "skip" if blank or is_comment(row.text) else "error"

    try:
        yield from arrow_csv.open_csv(
            file.for_arrow(layout),
            arrow_csv.ReadOptions(
                column_names=names,
                skip_rows=layout.lines_above,
                # Each block costs a little for every column.
                block_size=min(max(1 << 22, layout.width << 12), 1 << 25),
                use_threads=False,
            ),
            arrow_csv.ParseOptions(
                delimiter=layout.separator,
                newlines_in_values=True,
                invalid_row_handler=skip_remarks,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid as error:
        for line, cells in file.rows(layout):
            if len(cells) != layout.width and not is_comment(cells[0]):
                raise InputError(
                    f"{file.name}, line {line}: {len(cells)} cells where the table has"
                    f" {layout.width} columns. Complete the row, or quote text that holds"
                    f" {layout.separator!r}."
                ) from None
        raise InputError(f"{file.name} is not a table: {str(error)[:200]}") from None


def _refuse_swallowed_rows(cells: pa.Array, file: Source, layout: Dialect) -> None:
    """A quote that is left open takes the rows after it into one cell."""
    if b"\n" not in cells.buffers()[2].to_pybytes():
        return
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        if cell.count(layout.separator) >= layout.width - 1 or cell.endswith("\n"):
            start = '"' + cell.splitlines()[0][:40]
            raise InputError(f"{file.name}: the quote in {start!r} is never closed. Remove it.")


def _packed(cells: pa.Array) -> pa.Array:
    """A byte a cell instead of four and its text, since a survey's columns take few values."""
    codes = cells.dictionary_encode()
    fits = len(codes.dictionary) <= 127
    return codes.cast(pa.dictionary(pa.int8(), pa.string())) if fits else cells


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if len({chunk.type for chunk in chunks}) == 1:
        return pa.chunked_array(chunks)
    return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\r\n", b"\n").translate(bytes.maketrans(b"\t\r", b" \n"))
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" ")


def _without_empty_rows(table: pa.RecordBatch) -> pa.RecordBatch:
    empty = np.ones(len(table), bool)
    for cells in table.columns:
        if cells.null_count < len(cells):
            empty &= pc.utf8_is_space(cells).fill_null(True).to_numpy(zero_copy_only=False)
        if not empty.any():
            return table
    return table.filter(~empty)


def _name_columns(
    columns: list[pa.ChunkedArray], layout: Dialect, name: str
) -> dict[str | int, pa.ChunkedArray]:
    def has_content(cells: pa.ChunkedArray) -> bool:
        return pc.all(pc.utf8_is_space(cells.cast(pa.string())), min_count=0).as_py() is False

    if layout.header is None:
        return dict(enumerate(filter(has_content, columns)))
    named: dict[str | int, pa.ChunkedArray] = {}
    titles = tables_cells.to_text(pa.array(layout.header, pa.string())).to_pylist()
    for title, cells in zip(titles, columns, strict=True):
        # A column with no title is a row number or a margin note: nothing can ask for it.
        if title is not None and not named.setdefault(title, cells).equals(cells):
            raise InputError(f"{name} has two columns called {title!r}. Rename one of them.")
    return named
