"""Turns a column of text into numbers, times or labels."""

import contextlib
import re
import warnings
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float64, Shaped
from pandas.tseries.api import guess_datetime_format

Cells: TypeAlias = pa.Array | pa.ChunkedArray

LARGEST = 1e30
_MISSING = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{}]\d{{3}})+"
_DATE = re.compile(
    r"\d[-/:]\d|\d\. ?\d\d?\. ?\d\d(\d\d)?\b|[A-Za-z]{3}.*\d"
    r"|^20\d\d(0[1-9]|1[0-2])[0-3]\d[T ]?[0-2]\d[0-5]\d[0-5]\dZ?$"
)
_FORMULA = r"'*[-=+@\t\r]"
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class CellError(ValueError):
    """A cell that cannot be read; the table adds the file, line and column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def escape_formulas(cells: Cells) -> Cells:
    """Puts an apostrophe before text that a spreadsheet would run. Numbers stay as they are."""
    escaped = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(cells, _SIGNED_NUMBER), cells, escaped)


def to_text(cells: Cells) -> Cells:
    """Trims the cells and undoes `escape_formulas`; an empty cell becomes null."""
    cells = pc.replace_substring_regex(cells, "[\u00a0\u202f\0]", " ")  # They cannot be seen.
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def to_labels(cells: Cells) -> Shaped[np.ndarray, " row"]:
    """The text as Python strings, one object for each distinct label, with None if empty."""
    distinct = pc.dictionary_encode(_whole(cells))
    names = np.array([*to_text(distinct.dictionary).to_pylist(), None], dtype="O")
    return names[distinct.indices.fill_null(-1).to_numpy()]


def find_decimal_mark(cells: Cells) -> str | None:
    """The decimal mark, if the cells show just one; 1,234 and 1.234 alone show nothing."""
    shown = []
    for mark, other in (".,", ",."):
        decimal = _matches(cells, rf"^[-+]?(\d*|\d{{1,3}}([{other}]\d{{3}})+)[{mark}]\d+([eE].*)?$")
        if (decimal & ~_matches(cells, _GROUPED.format(mark) + "$")).any():
            shown.append(mark)
    return shown[0] if len(shown) == 1 else None


def to_numbers(cells: Cells, decimal_mark: str | None) -> Float64[np.ndarray, " row"]:
    """Parses numbers, with NaN for an empty cell. `decimal_mark` is the rest of the table's."""
    numbers = _any_numbers(cells, decimal_mark)
    if (absurd := np.abs(numbers) > LARGEST).any():
        raise CellError(int(absurd.argmax()), "the number is infinite, or far too large")
    return numbers


def to_quantities(
    cells: Cells, decimal_mark: str | None, scales: Mapping[str, float]
) -> Float64[np.ndarray, " row"]:
    """Parses numbers that may end in a unit, as `2 m` does, and multiplies by its scale."""
    ending = rf"(?i)(?P<digit>\d)\pZ*(?P<unit>{'|'.join(map(re.escape, scales))})\pZ*$"
    numbers = to_numbers(pc.replace_substring_regex(cells, ending, r"\1"), decimal_mark)
    units = pc.utf8_lower(pc.struct_field(pc.extract_regex(cells, ending), "unit"))
    scale = units.to_pandas().map(scales).to_numpy(float)
    bare = np.isnan(scale)
    if (scale[~bare] != 1).any() and (doubtful := bare & (np.abs(numbers) > 0)).any():
        row = int(doubtful.argmax())
        problem = f"{cells[row].as_py()!r} has no unit, but other cells have. Give each its unit"
        raise CellError(row, problem)
    return numbers * np.where(bare, 1, scale)


def _any_numbers(cells: Cells, decimal_mark: str | None) -> Float64[np.ndarray, " row"]:
    with contextlib.suppress(pa.ArrowInvalid):
        if decimal_mark != ",":
            return _floats(cells)
        if not pc.any(pc.match_substring(cells, ".")).as_py():
            return _floats(pc.replace_substring(cells, ",", "."))
    # Signal strengths take few values, so the slow path works on the distinct ones.
    distinct = pc.dictionary_encode(_whole(cells))
    try:
        numbers = _spelled_numbers(distinct.dictionary, decimal_mark)
    except CellError as error:
        raise CellError(pc.index(distinct.indices, error.row).as_py(), str(error)) from None
    return np.append(numbers, np.nan)[distinct.indices.fill_null(-1).to_numpy()]


def _spelled_numbers(cells: pa.Array, table_mark: str | None) -> Float64[np.ndarray, " row"]:
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), "[\u2212\u2013]", "-")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), None, text)
    text = pc.replace_substring_regex(text, "[ '\u2019\u00a0\u202f](\\d{3})", r"\1")
    own_mark = find_decimal_mark(text)
    mark = own_mark or table_mark
    thousands = "." if mark == "," else ","
    grouped = _matches(text, _GROUPED.format(thousands) + rf"([^\d{thousands}]\d*)?$")
    doubtful = _matches(text, rf"^[-+]?[1-9]\d{{0,2}}[{thousands}]\d{{3}}$")
    if doubtful.any() and not own_mark:
        row = int(doubtful.argmax())
        raise CellError(
            row,
            f"{cells[row].as_py()!r} may have a decimal mark or a thousands mark."
            " Save the file with decimal points and no thousands marks",
        )
    text = pc.if_else(grouped, pc.replace_substring(text, thousands, ""), text)
    text = pc.replace_substring(text, ",", ".")
    try:
        return _floats(text)
    except pa.ArrowInvalid:
        row = int((~_matches(text, r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$", True)).argmax())
        raise CellError(row, f"{cells[row].as_py()[:40]!r} is not a number") from None


def looks_like_dates(cells: Cells) -> bool:
    """Whether a column of times begins with date text rather than a number."""
    first = pc.drop_null(to_text(cells[:1000]))[:1].to_pylist()
    return bool(first and _DATE.search(first[0]))


def looks_like_day_serials(stamps: Float64[np.ndarray, " row"]) -> bool:
    """Whether numbers are a spreadsheet's dates: days since 1900, to the second."""
    days = stamps[:1000][np.isfinite(stamps[:1000])]
    if len(days) < 2 or days.min() < 40_000 or days.max() > 60_000:
        return False

    def whole(values: np.ndarray) -> bool:
        return bool(np.abs(values - values.round()).max() < 0.01)

    # Real seconds would fall on a grid of milliseconds or of video frames.
    return whole(days * 86_400) and not whole(days * 3000)


def dates_to_seconds(cells: Cells) -> Float64[np.ndarray, " row"]:
    """Parses date text to Unix seconds, as UTC if it names no zone."""
    text = pc.replace_substring_regex(to_text(cells), r"(:\d\d),(\d)", r"\1.\2")
    codes, values = pd.factorize(text.to_pandas())
    seconds = _distinct_dates_to_seconds(values, codes)
    if np.isnan(seconds).any():
        bad = int(np.isnan(seconds).argmax())
        problem = f"{values[bad][:40]!r} is not a time. Use seconds or YYYY-MM-DD hh:mm:ss"
        raise CellError(int((codes == bad).argmax()), problem)
    return np.append(seconds, np.nan)[codes]


def _distinct_dates_to_seconds(values: pd.Index, codes: np.ndarray) -> np.ndarray:
    short = re.match(r"\d\d?([-/.]) ?\d\d?\1 ?(\d{4}|\d\d)\b", values[0])
    if not short:
        if not re.search(r"\d{4}|[A-Za-z]{3}.*\d", values[0]):
            return np.full(len(values), np.nan)
        seconds = _parse_dates(values, "ISO8601")
        return _parse_dates(values, "mixed") if np.isnan(seconds[0]) else seconds
    parts = values.str.extract(r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?(.*)")
    year = parts[2].str.pad(3, fillchar="0").str.pad(4, fillchar="2")
    day_first, month_first = (
        _parse_iso_like(pd.Index(year + "-" + parts[month] + "-" + parts[1 - month] + parts[3]))
        for month in (1, 0)
    )
    failures = np.isnan(day_first).sum() - np.isnan(month_first).sum()
    if short[1] == "." or failures < 0:  # Nobody puts the month first between dots.
        return day_first
    differs = np.abs(day_first - month_first) > 0
    if failures == 0 and differs.any():
        bad = int(differs.argmax())
        problem = f"{values[bad]!r} may have the day or the month first. Write it as YYYY-MM-DD"
        raise CellError(int((codes == bad).argmax()), problem)
    return month_first


def _parse_iso_like(values: pd.Index) -> np.ndarray:
    """Year, month, day in that order, whatever follows; `mixed` would swap an impossible month."""
    seconds = _parse_dates(values, "ISO8601")
    if np.isnan(seconds).all():
        with warnings.catch_warnings(action="ignore"):
            spelling = guess_datetime_format(str(values[0])) or ""
        if spelling.startswith("%Y-%m-%d"):
            return _parse_dates(values, spelling)
    return seconds


def _parse_dates(values: pd.Index, spelling: str) -> np.ndarray:
    dates = pd.to_datetime(values, format=spelling, utc=True, errors="coerce")
    return ((dates - pd.Timestamp(0, tz="UTC").as_unit("s")) / pd.Timedelta(seconds=1)).to_numpy()


def _floats(cells: Cells) -> np.ndarray:
    return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)


def _whole(cells: Cells) -> pa.Array:
    return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells


def _matches(cells: Cells, pattern: str, if_empty: bool = False) -> np.ndarray:
    found = pc.match_substring_regex(cells, pattern).fill_null(if_empty)
    return found.to_numpy(zero_copy_only=False)
