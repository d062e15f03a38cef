"""Cuts text of known layout into columns."""

import itertools
import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from indoor_core.errors import InputError
from indoor_core.io.tables.cells import Cells, to_text
from indoor_core.io.tables.layout import Dialect, Row, is_comment, split_rows
from indoor_core.io.tables.source import Source, decoded
from indoor_core.notes import note

MAX_COLUMNS = 100_000
_PACKED_FROM_COLUMNS = 1000
_MOST_TYPED_ROWS = 50  # In a table so short, a short last row is more likely a slip than a crash.
_LONGEST_LINE_BYTES = 1 << 20
_SUMMARIES = ("total", "totals", "grand total", "sum", "average", "mean")


def read_columns(source: Source, layout: Dialect) -> dict[str | int, Cells]:
    """Each column by its title or number, as text or as codes for text, with null if empty."""
    if layout.width > MAX_COLUMNS:
        raise InputError(f"{source.name} is over the limit of {MAX_COLUMNS:,} columns.")
    chunks: list[list[pa.Array]] = [[] for _ in range(layout.width)]
    for batch in _batches(source, layout):
        for kept, cells in zip(chunks, _without_empty_rows(batch).columns, strict=True):
            _refuse_swallowed_rows(cells, source, layout)
            kept.append(_packed(cells) if layout.width >= _PACKED_FROM_COLUMNS else cells)
    columns = _without_summary([_joined(kept) for kept in chunks], source.name)
    if layout.header is None:
        return dict(enumerate(filter(_has_content, columns)))
    named: dict[str | int, Cells] = {}
    titles = to_text(pa.array(layout.header, pa.string())).to_pylist()
    for index, (title, cells) in enumerate(zip(titles, columns, strict=True)):
        if title is not None and not named.setdefault(title, cells).equals(cells):
            raise InputError(f"{source.name} has two columns called {title!r}. Rename one of them.")
        # A first column with no title holds the row numbers of pandas or R.
        if title is None and index > 0 and _has_content(cells):
            note(f"{source.name}: left out column {index + 1}, which has no name.")
    return named


def data_rows(source: Source, layout: Dialect) -> Iterator[Row]:
    """The rows below the header, one by one: slow, but with their line numbers."""
    with decoded(source.open(), source.name) as text:
        lines = itertools.islice(text, layout.lines_above, None)
        for line, cells in split_rows(lines, layout.separator):
            yield line + layout.lines_above, cells


def _batches(source: Source, layout: Dialect) -> Iterator[pa.RecordBatch]:
    if next(data_rows(source, layout), None) is None:
        return
    names = [str(index) for index in range(layout.width)]
    block_size = min(max(1 << 22, layout.width << 12), 1 << 25)  # Each block costs every column.
    cut_off: list[str] = []

    def skip_remarks(row: csv.InvalidRow) -> str:
        if not row.text.replace(layout.separator, "").strip() or is_comment(row.text):
            return "skip"
        may_be_cut = row.actual_columns < layout.width and len(layout.sample) > _MOST_TYPED_ROWS
        if may_be_cut and not cut_off and row.text.split() == _last_line(source).split():
            cut_off.append(row.text)
            return "skip"
        return "error"

    reading = csv.ReadOptions(
        use_threads=False, block_size=block_size, skip_rows=layout.lines_above, column_names=names
    )
    parsing = csv.ParseOptions(
        delimiter=layout.separator, newlines_in_values=True, invalid_row_handler=skip_remarks
    )
    as_text = csv.ConvertOptions(
        column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
    )
    try:
        yield from csv.open_csv(_for_arrow(source, layout), reading, parsing, as_text)
    except pa.ArrowInvalid as error:
        for line, cells in data_rows(source, layout):
            if len(cells) != layout.width and not is_comment(cells[0]):
                remedy = f"Quote text that holds {layout.separator!r}"
                if len(cells) < layout.width:
                    remedy = "If the line was cut off, remove it; else complete it"
                problem = f"{len(cells)} cells where the table has {layout.width} columns"
                raise InputError(f"{source.place(line)}: {problem}. {remedy}.") from None
        raise InputError(f"{source.name} is not a table: {str(error)[:200]}") from None
    if cut_off:
        note(f"{source.name}: the last line is cut off and left out. More may be missing.")


def _last_line(source: Source) -> str:
    """What follows the last line break: nothing, unless the file was typed or its logger died."""
    with source.open() as stream:
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - _LONGEST_LINE_BYTES))
        return stream.read().rpartition(b"\n")[2].decode(errors="replace")


def _for_arrow(source: Source, layout: Dialect) -> pa.NativeFile:
    """Arrow reads ahead on its own thread, which must not call an exiting Python."""
    if not isinstance(source.content, bytes) and layout.separator != " ":
        return pa.OSFile(os.fsencode(source.content))
    copy = pa.BufferOutputStream()
    with source.open() as stream:
        copy.write(_single_spaced(stream.read()) if layout.separator == " " else stream.read())
    return pa.BufferReader(copy.getvalue())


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


def _refuse_swallowed_rows(cells: pa.Array, source: Source, layout: Dialect) -> None:
    """A quote that is left open takes the rows after it into one cell."""
    if b"\n" not in cells.buffers()[2].to_pybytes():
        return
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        if cell.count(layout.separator) >= layout.width - 1 or cell.endswith("\n"):
            start = '"' + cell.splitlines()[0][:40]
            raise InputError(f"{source.name}: the quote in {start!r} is never closed. Remove it.")


def _packed(cells: pa.Array) -> pa.Array:
    """A byte a cell instead of four and its text, since a survey's columns take few values."""
    codes = cells.dictionary_encode()
    fits = len(codes.dictionary) <= 127
    return codes.cast(pa.dictionary(pa.int8(), pa.string())) if fits else cells


def _joined(chunks: list[pa.Array]) -> Cells:
    if len({chunk.type for chunk in chunks}) == 1:
        return pa.chunked_array(chunks)
    return pa.chunked_array([chunk.cast(pa.string()) for chunk in chunks], pa.string())


def _without_summary(columns: list[Cells], name: str) -> list[Cells]:
    """Leaves out the row of totals that a spreadsheet puts under a table."""
    first = columns[0].cast(pa.string())
    last = (first[-1].as_py() or "") if len(first) > 1 else ""
    if last.strip(" :").lower() not in _SUMMARIES or pc.index(first, last).as_py() < len(first) - 1:
        return columns
    note(f"{name}: left out the last row, {last!r}.")
    return [cells[:-1] for cells in columns]


def _has_content(cells: Cells) -> bool:
    return pc.all(pc.utf8_is_space(cells.cast(pa.string())), min_count=0).as_py() is False
