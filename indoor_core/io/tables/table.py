"""The one reader and writer of delimited text. docs/tables.md lists what it accepts."""

import functools
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
from jaxtyping import Bool, Float64, Shaped
from pyarrow import csv

from indoor_core.errors import InputError
from indoor_core.files import PathLike, staged
from indoor_core.io.tables import cells, times
from indoor_core.io.tables.cells import CellError, Cells
from indoor_core.io.tables.columns import data_rows, read_columns
from indoor_core.io.tables.layout import UNITS, Dialect, find_layout
from indoor_core.io.tables.source import Source, sources_of
from indoor_core.notes import listed, note
from indoor_core.units import METRES_IN, PER_SECOND, SECONDS_IN

Column = str | int
_Parsed = TypeVar("_Parsed")

_BRACKETED_UNIT = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")
_TRAILING_UNIT = re.compile(rf"(.+?)[\s_/]+({UNITS})")


def split_unit(column: Column) -> tuple[str, str]:
    """A header's name and unit in lower case: `Acc X (m/s^2)` gives `accx` and `m/s^2`."""
    text = str(column).strip().lower()
    match = _BRACKETED_UNIT.fullmatch(text) or _TRAILING_UNIT.fullmatch(text)
    return (_squeeze(match[1]), match[2].strip()) if match else (_squeeze(text), "")


@functools.lru_cache(maxsize=1024)  # Every format asks each file for its aliases.
def _squeeze(column: Column) -> str:
    return re.sub(r"[\W_]+", "", str(column).lower())


def _title(column: Column) -> str:
    return str(column + 1) if isinstance(column, int) else repr(column)


class Table:
    """A file's cells. They stay text until a column is asked for, so take only what you need.

    Attributes:
        name: What messages call the file.
        columns: The header as the user spelled it, or 0, 1, 2... if there is none.
    """

    def __init__(self, source: Source, layout: Dialect, columns: dict[Column, Cells]) -> None:
        self.name, self.columns = source.name, list(columns)
        self._source, self._layout, self._cells = source, layout, columns

    def __len__(self) -> int:
        return len(next(iter(self._cells.values()), ()))

    @functools.cached_property
    def frame(self) -> pd.DataFrame:
        """Every column at once: float64 where all its cells are numbers, else text."""

        def convert(column: Column) -> np.ndarray:
            numbers = self.numbers_or_none(column)
            return self.labels(column) if numbers is None else numbers

        return pd.DataFrame({column: convert(column) for column in self.columns})

    def find(self, *aliases: str) -> Column | None:
        """The column of the first alias present, whatever its case, spacing or unit suffix."""
        for alias in aliases:
            matches = self._spellings.get(_squeeze(alias), [])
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
        present = listed(self.columns, 12)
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

    def numbers_or_none(
        self, column: Column, first_rows: int | None = None
    ) -> Float64[np.ndarray, " row"] | None:
        """None for a column of text. Unlike an error, that needs no search for its line."""
        try:
            return cells.to_numbers(self._text_of(column)[:first_rows], self._decimal_mark)
        except CellError:
            return None

    def lengths_m(self, column: Column) -> Float64[np.ndarray, " row"]:
        """Metres, from numbers in the header's unit, or else in each cell's."""
        return self._numbers(column, METRES_IN) * METRES_IN.get(split_unit(column)[1], 1.0)

    def times_s(self, column: Column, *, time_of_day: bool = False) -> Float64[np.ndarray, " row"]:
        """Seconds, from numbers in the header's unit, Unix stamps of any unit, or date text.

        Args:
            column: The column.
            time_of_day: Whether `9:05` is hours and minutes, where the column does not say.
        """
        unit = split_unit(column)[1]
        seconds = self._parse(column, lambda text: times.text_to_seconds(text, unit, time_of_day))
        if seconds is not None:
            return seconds
        stamps = self._numbers(column, SECONDS_IN)
        if per_second := PER_SECOND.get(unit):
            return stamps / per_second
        if times.looks_like_day_serials(stamps):
            remedy = "Save them as YYYY-MM-DD hh:mm:ss, or name the column time_s if it is seconds"
            raise self.error(0, column, f"these look like a spreadsheet's day numbers. {remedy}")
        return times.unix_to_seconds(stamps)

    def labels(self, column: Column) -> Shaped[np.ndarray, " row"]:
        """The text as typed, with None for an empty cell."""
        return cells.to_labels(self._text_of(column))

    def where(self, keep: Bool[np.ndarray, " row"]) -> "Table":
        """The table of some of the rows, which keep their places in the file."""
        columns = {column: values.filter(keep) for column, values in self._cells.items()}
        part = Table(self._source, self._layout, columns)
        part.lines = self.lines[np.flatnonzero(keep[: len(self.lines)])]
        return part

    def note_unused(self, used: Iterable[Column | None]) -> None:
        """Names the other columns in a note."""
        taken = set(used)
        if unused := [_title(column) for column in self.columns if column not in taken]:
            note(f"{self.name}: columns that are not used: {listed(unused)}.")

    @functools.cached_property
    def lines(self) -> np.ndarray:
        """Each row's line in the file, or its row in the sheet. The file is read again for it."""
        rows = data_rows(self._source, self._layout)
        return np.array([line for line, row in rows if len(row) == self._layout.width], int)

    def place(self, row: int) -> str:
        """Where a row, counted from 0, stands in the file: `walk.csv, line 12`."""
        return self._source.place(int(self.lines[row]) if row < len(self.lines) else "?")

    def error(self, row: int, column: Column | None, problem: str) -> InputError:
        """An error that names the file's line for a row, counted from 0."""
        where = "" if column is None else f", column {_title(column)}"
        stop = "" if problem.endswith((".", "?")) else "."
        return InputError(f"{self.place(row)}{where}: {problem}{stop}")

    def _text_of(self, column: Column) -> Cells:
        return self._cells[column].cast(pa.string())

    def _numbers(self, column: Column, scales: Mapping[str, float]) -> np.ndarray:
        # Cells may repeat the header's unit, but not name another.
        scales = {unit: 1.0} if (unit := split_unit(column)[1]) else scales
        mark = self._decimal_mark
        return self._parse(column, lambda text: cells.to_quantities(text, mark, scales))

    def _parse(self, column: Column, parse: Callable[[Cells], _Parsed]) -> _Parsed:
        try:
            return parse(self._text_of(column))
        except CellError as error:
            raise self.error(error.row, column, str(error)) from None

    @functools.cached_property
    def _spellings(self) -> dict[str, list[Column]]:
        """The columns that answer to an alias: by their whole name, or else without their unit."""
        whole: dict[str, list[Column]] = {}
        bare: dict[str, list[Column]] = {}
        for column in self.columns:
            whole.setdefault(_squeeze(column), []).append(column)
            bare.setdefault(split_unit(column)[0], []).append(column)
        return bare | whole

    @functools.cached_property
    def _decimal_mark(self) -> str | None:
        sample = {cell.strip() for row in self._layout.sample for cell in row}
        mark = cells.find_decimal_mark(pa.array(list(sample), pa.string()))
        commas = self._layout.separator == ";" and not any("." in cell for cell in sample)
        return mark or ("," if commas else None)


def read_table(
    source: PathLike | bytes | Source, *, name: str | None = None, header: bool | None = None
) -> Table:
    """Reads delimited text as people save it, gzipped or not, or a spreadsheet's first sheet.

    Args:
        source: A file, or its content.
        name: What messages call it; by default its path.
        header: Whether there is a header row; by default the content decides.
    """
    first, *others = [source] if isinstance(source, Source) else sources_of(source, name)
    if others:
        note(f"{first.name}: the other sheets are not read: {listed(s.sheet for s in others)}.")
    layout = find_layout(first, header)
    if not (columns := read_columns(first, layout)):
        raise InputError(f"{first.name} is empty.")
    return Table(first, layout, columns)


def read_header(source: PathLike | bytes | Source, *, name: str | None = None) -> Table:
    """A table with a file's columns and no rows: a quick way to learn what kind of file it is."""
    first = source if isinstance(source, Source) else sources_of(source, name)[0]
    layout = find_layout(first, None)
    titles = [title.strip() for title in layout.header or () if title.strip()]
    no_cells = pa.array([], pa.string())
    return Table(first, layout, dict.fromkeys(titles or range(layout.width), no_cells))


def write_table(frame: pd.DataFrame, out: PathLike | None) -> None:
    """Writes CSV to a file, whole or not at all, or to standard output. No digit is lost."""
    titles = cells.escape_formulas(pa.array(list(map(str, frame.columns)), pa.string()))
    table = pa.table([_writable(values) for _, values in frame.items()], titles.to_pylist())
    options = csv.WriteOptions(
        quoting_header=_quoting([titles]), quoting_style=_quoting(table.columns)
    )
    if out is None:
        sys.stdout.flush()
        csv.write_csv(table, sys.stdout.buffer, options)
        sys.stdout.buffer.flush()
        return
    with staged(out) as partial, partial.open("wb") as stream:
        csv.write_csv(table, stream, options)


def _writable(values: pd.Series) -> Cells:
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values, from_pandas=True)
    return cells.escape_formulas(pa.array(values.astype("str")).cast(pa.string()))


def _quoting(columns: Sequence[Cells]) -> str:
    """Arrow quotes all text or none of it."""
    texts = (column for column in columns if pa.types.is_string(column.type))
    return "needed" if any(cells.matches(text, '[",;\t\r\n]').any() for text in texts) else "none"
