"""The one reader and writer of delimited text. docs/tables.md lists what it accepts."""

import contextlib
import csv
import functools
import io
import itertools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from jaxtyping import Float64, Shaped

from indoor_core import tables_cells
from indoor_core.errors import InputError
from indoor_core.files import PathLike, staged
from indoor_core.tables_layout import Layout, Row, find_layout, is_comment, split_rows

MAX_BYTES = 5 << 30
MAX_COLUMNS = 100_000

Column = str | int

_BRACKETED_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
_TRAILING_UNIT = re.compile(
    r"(.+?)[\s_/]+(m/s\S*|(?:deg|rad)[/_]s|s|sec|seconds|[mnuµμ]s|m|met(?:er|re)s|[cm]m|ft|dbm|mhz|deg|rad"
    r"|g|mps2|radps|dps|ut|[hk]?pa|mbar|m2)"
)
_PER_SECOND = {"s": 1, "sec": 1, "seconds": 1, "min": 1 / 60, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PER_SECOND |= {"µs": 1e6, "μs": 1e6, "milliseconds": 1e3}


def split_unit(column: Column) -> tuple[str, str]:
    """A header's name and unit in lower case: `Acc X (m/s^2)` gives `accx` and `m/s^2`."""
    text = str(column).strip().lower()
    match = _BRACKETED_UNIT.fullmatch(text) or _TRAILING_UNIT.fullmatch(text)
    return (_squeeze(match[1]), match[2].strip()) if match else (_squeeze(text), "")


def _squeeze(column: Column) -> str:
    return re.sub(r"[\W_]+", "", str(column).lower())


def unix_to_seconds(stamps: Float64[np.ndarray, " row"]) -> Float64[np.ndarray, " row"]:
    """Scales Unix milli-, micro- or nanoseconds, known by their size; other times are kept."""
    size = np.fmax.reduce(np.abs(stamps), initial=0.0)
    return stamps / next((unit for unit in (1e9, 1e6, 1e3) if size >= 1e8 * unit), 1.0)


class Table:
    """A file's cells. They stay text until a column is asked for, so take only what you need.

    Attributes:
        name: What messages call the file.
        columns: The header as the user spelled it, or 0, 1, 2... if there is none.
    """

    def __init__(
        self,
        source: "_Source",
        layout: Layout,
        cells: dict[Column, pa.ChunkedArray],
        text: Iterable[str],
    ) -> None:
        self.name = source.name
        self.columns = list(cells)
        self._source, self._layout, self._cells, self._text = source, layout, cells, tuple(text)

    def __len__(self) -> int:
        return len(next(iter(self._cells.values()), ()))

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        """Every column at once: float64 where all its cells are numbers, else text."""
        keep = {column for alias in self._text for column in self._matches(alias)}

        def convert(column: Column) -> np.ndarray:
            if column not in keep:
                with contextlib.suppress(tables_cells.CellError):
                    return tables_cells.to_numbers(self._cells[column], self._decimal_mark)
            return self.labels(column)

        return pd.DataFrame({column: convert(column) for column in self.columns})

    def find(self, *aliases: str) -> Column | None:
        """The column of the first alias present, whatever its case, spacing or unit suffix."""
        for alias in aliases:
            matches = self._matches(alias)
            if alias in matches:
                return alias
            if len(matches) > 1:
                raise InputError(
                    f"{self.name} has both {matches[0]!r} and {matches[1]!r}. Rename one of them."
                )
            if matches:
                return matches[0]
        return None

    def require(self, *aliases: str) -> Column:
        """Like `find`, but a missing column is an error."""
        column = self.find(*aliases)
        if column is not None:
            return column
        present = ", ".join(str(name)[:30] for name in self.columns[:12])
        present += ", ..." * (len(self.columns) > 12)
        found = f"Its columns are {present}." if self._layout.header else "It has no header row."
        raise InputError(f"{self.name} needs a column called {aliases[0]!r}. {found}")

    def numbers(self, columns: Column | Iterable[Column]) -> Float64[np.ndarray, "row ..."]:
        """One column as [row], or several as [row, column], with NaN for an empty cell."""
        if isinstance(columns, str | int | np.integer):
            return np.require(self._numbers(columns), requirements="W")
        wanted = list(columns)
        values = np.empty((len(wanted), len(self)))
        for index, column in enumerate(wanted):
            values[index] = self._numbers(column)
        return values.T

    def times_s(self, column: Column) -> Float64[np.ndarray, " row"]:
        """Seconds, from numbers in the header's unit, Unix stamps of any unit, or date text."""
        cells = self._cells[column]
        first = pc.drop_null(tables_cells.to_text(cells[:100]))[:1].to_pylist()
        if first and re.search(r"\d[-/:]\d|\d\.\d\d?\.\d{2}(\d\d)?\b|[A-Za-z]{3}.*\d", first[0]):
            with self._naming(column):
                return tables_cells.dates_to_seconds(cells)
        unit = _PER_SECOND.get(split_unit(column)[1])
        stamps = self.numbers(column)
        return stamps / unit if unit else unix_to_seconds(stamps)

    def labels(self, column: Column) -> Shaped[np.ndarray, " row"]:
        """The text as typed, with None for an empty cell."""
        return tables_cells.to_labels(self._cells[column])

    def error(self, row: int, column: Column | None, problem: str) -> InputError:
        """An error that names the file's line for a row, counted from 0."""
        rows = (row for row in self._source.rows(self._layout) if len(row[1]) == self._layout.width)
        line, _ = next(itertools.islice(rows, int(row), None), ("?", []))
        place = column + 1 if isinstance(column, int) else repr(column)
        where = "" if column is None else f", column {place}"
        return InputError(f"{self.name}, line {line}{where}: {problem.rstrip('.')}.")

    def _numbers(self, column: Column) -> np.ndarray:
        with self._naming(column):
            values = tables_cells.to_numbers(self._cells[column], self._decimal_mark)
        if np.isinf(values).any():
            raise self.error(int(np.isinf(values).argmax()), column, "the number is infinite")
        return values

    @contextlib.contextmanager
    def _naming(self, column: Column) -> Iterator[None]:
        try:
            yield
        except tables_cells.CellError as error:
            raise self.error(error.row, column, str(error)) from None

    def _matches(self, alias: str) -> list[Column]:
        whole, bare = self._spellings
        return whole.get(_squeeze(alias)) or bare.get(_squeeze(alias), [])

    @functools.cached_property
    def _spellings(self) -> tuple[dict[str, list[Column]], dict[str, list[Column]]]:
        whole: dict[str, list[Column]] = {}
        bare: dict[str, list[Column]] = {}
        for column in self.columns:
            whole.setdefault(_squeeze(column), []).append(column)
            bare.setdefault(split_unit(column)[0], []).append(column)
        return whole, bare

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        cells = {cell.strip() for row in self._layout.sample for cell in row}
        mark = tables_cells.find_decimal_mark(pa.array(list(cells), pa.string()))
        commas = self._layout.separator == ";" and not any("." in cell for cell in cells)
        return mark or ("," if commas else None)


class _Source:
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

    def rows(self, layout: Layout) -> Iterator[Row]:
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


def read_table(
    source: PathLike | bytes,
    *,
    name: str | None = None,
    text: Sequence[str] = (),
    header: bool | None = None,
) -> Table:
    """Reads delimited text as people save it.

    Args:
        source: A file, or its content.
        name: What messages call it; by default its path.
        text: Aliases of the columns that `frame` keeps as typed, even if they look like numbers.
        header: Whether there is a header row; by default the content decides.
    """
    file = _Source(source, name)
    with decoded(file.open(), file.name) as lines:
        layout = find_layout(lines, file.name, header)
    if layout.width > MAX_COLUMNS:
        raise InputError(f"{file.name} is over the limit of {MAX_COLUMNS:,} columns.")
    columns = _without_empty_rows(_parse(file, layout)).columns
    return Table(file, layout, _name_columns(columns, layout, file.name), text)


def read_header(source: PathLike | bytes, *, name: str | None = None) -> Table:
    """A table with a file's columns and no rows: a quick way to learn what kind of file it is."""
    file = _Source(source, name)
    with decoded(file.open(), file.name) as lines:
        layout = find_layout(lines, file.name, None)
    titles = [title.strip() for title in layout.header or () if title.strip()]
    no_cells = pa.chunked_array([], pa.string())
    return Table(file, layout, dict.fromkeys(titles or range(layout.width), no_cells), ())


def _parse(file: _Source, layout: Layout) -> pa.Table:
    names = [str(index) for index in range(layout.width)]
    if next(file.rows(layout), None) is None:
        return pa.table({name: pa.array([], pa.string()) for name in names})

    def skip_remarks(row: arrow_csv.InvalidRow) -> str:
        blank = not row.text.replace(layout.separator, "").strip()
        return "skip" if blank or is_comment(row.text) else "error"

    try:
        with file.open() as stream:
            table = arrow_csv.read_csv(
                _single_spaced(stream.read()) if layout.separator == " " else stream,
                arrow_csv.ReadOptions(
                    column_names=names,
                    skip_rows=layout.lines_above,
                    # Each block costs a little for every column.
                    block_size=min(max(1 << 22, layout.width << 14), 1 << 27),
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
    if len(table) and (table.columns[-1][-1].as_py() or "").endswith("\n"):
        raise InputError(f"{file.name} has a quote that is never closed.")
    return table


def _single_spaced(data: bytes) -> BinaryIO:
    data = data.replace(b"\r\n", b"\n").translate(bytes.maketrans(b"\t\r", b" \n"))
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return io.BytesIO(data.replace(b" \n", b"\n").replace(b"\n ", b"\n").strip(b" "))


def _without_empty_rows(table: pa.Table) -> pa.Table:
    empty = np.ones(len(table), bool)
    for cells in table.columns:
        if cells.null_count < len(cells):
            empty &= pc.utf8_is_space(cells).fill_null(True).to_numpy()
        if not empty.any():
            return table
    return table.filter(~empty)


def _name_columns(
    columns: list[pa.ChunkedArray], layout: Layout, name: str
) -> dict[Column, pa.ChunkedArray]:
    def has_content(cells: pa.ChunkedArray) -> bool:
        return pc.all(pc.utf8_is_space(cells), min_count=0).as_py() is False

    if layout.header is None:
        return dict(enumerate(filter(has_content, columns)))
    named: dict[Column, pa.ChunkedArray] = {}
    titles = tables_cells.to_text(pa.array(layout.header, pa.string())).to_pylist()
    for title, cells in zip(titles, columns, strict=True):
        # A column with no title is a row number or a margin note: nothing can ask for it.
        if title is not None and not named.setdefault(title, cells).equals(cells):
            raise InputError(f"{name} has two columns called {title!r}. Rename one of them.")
    return named


def write_table(frame: pd.DataFrame, out: PathLike | None) -> None:
    """Writes CSV to a file, whole or not at all, or to standard output. No digit is lost."""
    columns = [_writable(frame.iloc[:, index]) for index in range(frame.shape[1])]
    titles = tables_cells.escape_formulas(pa.array(list(map(str, frame.columns)), pa.string()))
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(titles.to_pylist())
    # Arrow quotes all text or none of it.
    needs_quotes = any(
        pc.any(pc.match_substring_regex(cells, '[",;\t\r\n]')).as_py()
        for cells in columns
        if pa.types.is_string(cells.type)
    )
    options = arrow_csv.WriteOptions(
        include_header=False, quoting_style="needed" if needs_quotes else "none"
    )
    with contextlib.ExitStack() as stack:
        if out is None:
            sys.stdout.flush()
            stream = sys.stdout.buffer
        else:
            stream = stack.enter_context(stack.enter_context(staged(out)).open("wb"))
        stream.write(header.getvalue().encode())
        arrow_csv.write_csv(pa.table(columns, names=titles.to_pylist()), stream, options)
        stream.flush()


def _writable(values: pd.Series) -> tables_cells.Cells:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    return tables_cells.escape_formulas(pa.array(values.astype("str")).cast(pa.string()))
