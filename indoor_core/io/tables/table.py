"""The one reader and writer of delimited text. docs/tables.md lists what it accepts."""

import contextlib
import csv
import functools
import io
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from jaxtyping import Float64, Shaped

from indoor_core.errors import InputError
from indoor_core.files import PathLike, staged
from indoor_core.io.tables import cells as tables_cells
from indoor_core.io.tables import times as clock
from indoor_core.io.tables.layout import UNITS, Dialect
from indoor_core.io.tables.source import Source, read_cells
from indoor_core.io.tables.source import decoded as decoded

Column = str | int

_BRACKETED_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
_TRAILING_UNIT = re.compile(rf"(.+?)[\s_/]+({UNITS})")
_METRES_IN = {"mm": 1e-3, "cm": 1e-2, "km": 1e3, "ft": 0.3048}
_METRES_IN |= dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0)
_PER_SECOND = {"s": 1, "sec": 1, "seconds": 1, "min": 1 / 60, "ms": 1e3, "us": 1e6, "ns": 1e9}
_PER_SECOND |= {"µs": 1e6, "μs": 1e6, "milliseconds": 1e3, "h": 1 / 3600}
_SECONDS_IN = {unit: 1 / count for unit, count in _PER_SECOND.items()}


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
        source: Source,
        layout: Dialect,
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
                    return tables_cells.to_numbers(self._text_of(column), self._decimal_mark)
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

    def numbers(
        self, columns: Column | Iterable[Column], unit: str = ""
    ) -> Float64[np.ndarray, "row ..."]:
        """One column as [row], or several as [row, column], with NaN for an empty cell.

        Cells may end in their header's unit, or else in `unit`, which is in lower case.
        """
        scales = {unit: 1.0} if unit else {}
        if isinstance(columns, str | int | np.integer):
            return np.require(self._numbers(columns, scales), requirements="W")
        wanted = list(columns)
        values = np.empty((len(wanted), len(self)))
        for index, column in enumerate(wanted):
            values[index] = self._numbers(column, scales)
        return values.T

    def lengths_m(self, column: Column) -> Float64[np.ndarray, " row"]:
        """Metres, from numbers in the header's unit, or else in each cell's."""
        return self._numbers(column, _METRES_IN) * _METRES_IN.get(split_unit(column)[1], 1.0)

    def times_s(self, column: Column, *, time_of_day: bool = False) -> Float64[np.ndarray, " row"]:
        """Seconds, from numbers in the header's unit, Unix stamps of any unit, or date text.

        Args:
            column: The column.
            time_of_day: Whether `9:05` is hours and minutes, where the column does not say.
        """
        cells, unit = self._text_of(column), split_unit(column)[1]
        with self._naming(column):
            if clock.looks_like_clock(cells):
                return clock.clock_to_seconds(cells, unit, time_of_day)
            if tables_cells.looks_like_dates(cells):
                return tables_cells.dates_to_seconds(cells)
        stamps = self._numbers(column, _SECONDS_IN)
        if per_second := _PER_SECOND.get(unit):
            return stamps / per_second
        if tables_cells.looks_like_day_serials(stamps):
            raise self.error(
                0,
                column,
                "these look like a spreadsheet's day numbers. Save them as YYYY-MM-DD hh:mm:ss,"
                " or name the column time_s if they are seconds",
            )
        return unix_to_seconds(stamps)

    def labels(self, column: Column) -> Shaped[np.ndarray, " row"]:
        """The text as typed, with None for an empty cell."""
        return tables_cells.to_labels(self._text_of(column))

    def place(self, row: int) -> str:
        """Where a row, counted from 0, stands in the file: `walk.csv, line 12`."""
        return f"{self.name}, line {self.lines[row] if row < len(self.lines) else '?'}"

    @functools.cached_property
    def lines(self) -> list[int]:
        """Each row's line in the file, or its row in the sheet. The file is read again for it."""
        rows = self._source.rows(self._layout)
        return [line for line, cells in rows if len(cells) == self._layout.width]

    def error(self, row: int, column: Column | None, problem: str) -> InputError:
        """An error that names the file's line for a row, counted from 0."""
        title = column + 1 if isinstance(column, int) else repr(column)
        where = "" if column is None else f", column {title}"
        return InputError(f"{self.place(row)}{where}: {problem.rstrip('.')}.")

    def _text_of(self, column: Column) -> pa.ChunkedArray:
        return self._cells[column].cast(pa.string())

    def _numbers(self, column: Column, scales: Mapping[str, float]) -> np.ndarray:
        cells = self._text_of(column)
        with self._naming(column):
            try:
                return tables_cells.to_numbers(cells, self._decimal_mark)
            except tables_cells.CellError:
                # Cells may repeat the header's unit, but not name another.
                scales = {unit: 1.0} if (unit := split_unit(column)[1]) else scales
                if not scales:
                    raise
                return tables_cells.to_quantities(cells, self._decimal_mark, scales)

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
    file = Source(source, name)
    layout = file.layout(header)
    return Table(file, layout, read_cells(file, layout), text)


def read_header(source: PathLike | bytes, *, name: str | None = None) -> Table:
    """A table with a file's columns and no rows: a quick way to learn what kind of file it is."""
    file = Source(source, name)
    layout = file.layout(None)
    titles = [title.strip() for title in layout.header or () if title.strip()]
    no_cells = pa.chunked_array([], pa.string())
    return Table(file, layout, dict.fromkeys(titles or range(layout.width), no_cells), ())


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
