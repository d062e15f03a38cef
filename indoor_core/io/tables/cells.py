"""Turns a column of text into numbers or labels."""

import contextlib
import re
from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float64, Shaped

Cells: TypeAlias = pa.Array | pa.ChunkedArray

LARGEST = 1e30
_MISSING = pa.array(["", "-", "na", "n/a", "#n/a", "nan", "null", "none"])
_GROUPED = r"^[-+]?[1-9]\d{{0,2}}([{}]\d{{3}})+"
_FORMULA = r"'*[-=+@\t\r]"
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


class CellError(ValueError):
    """A cell that cannot be read; the table adds the file, line and column."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def refuse(cells: Cells, bad: Bool[np.ndarray, " row"], problem: str) -> None:
    """Raises for the first bad cell, if there is one, quoting it before the problem."""
    if bad.any():
        row = int(bad.argmax())
        raise CellError(row, f"{cells[row].as_py()[:40]!r} {problem}")


def matches(cells: Cells, pattern: str) -> Bool[np.ndarray, " row"]:
    """Which cells hold a regular expression."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def parse_distinct(
    cells: Cells, parse: Callable[[pa.Array], np.ndarray], if_empty: float | None = np.nan
) -> Shaped[np.ndarray, " row"]:
    """Gives a slow parser each distinct cell once: labels and signal strengths take few values."""
    whole = cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    distinct = whole.dictionary_encode()
    try:
        values = parse(distinct.dictionary)
    except CellError as error:
        raise CellError(pc.index(distinct.indices, error.row).as_py(), str(error)) from None
    return np.append(values, np.array(if_empty))[distinct.indices.fill_null(-1).to_numpy()]


def escape_formulas(cells: Cells) -> Cells:
    """Puts an apostrophe before text that a spreadsheet would run. Numbers stay as they are."""
    escaped = pc.replace_substring_regex(cells, f"^({_FORMULA})", r"'\1")
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, escaped)


def to_text(cells: Cells) -> Cells:
    """Trims the cells and undoes `escape_formulas`; an empty cell becomes null."""
    cells = pc.replace_substring_regex(cells, "[\u00a0\u202f\0]", " ")  # They cannot be seen.
    cells = pc.utf8_trim_whitespace(cells)
    if pc.any(pc.starts_with(cells, "'")).as_py():
        cells = pc.replace_substring_regex(cells, f"^'({_FORMULA})", r"\1")
    return pc.if_else(pc.equal(cells, ""), None, cells)


def to_labels(cells: Cells) -> Shaped[np.ndarray, " row"]:
    """The text as Python strings, one object for each distinct label, with None if empty."""
    return parse_distinct(cells, lambda text: to_text(text).to_numpy(zero_copy_only=False), None)


def find_decimal_mark(cells: Cells) -> str | None:
    """The decimal mark, if the cells show just one; 1,234 and 1.234 alone show nothing."""
    shown = []
    for mark, other in (".,", ",."):
        decimal = matches(cells, rf"^[-+]?(\d*|\d{{1,3}}([{other}]\d{{3}})+)[{mark}]\d+([eE].*)?$")
        if (decimal & ~matches(cells, _GROUPED.format(mark) + "$")).any():
            shown.append(mark)
    return shown[0] if len(shown) == 1 else None


def to_numbers(cells: Cells, decimal_mark: str | None) -> Float64[np.ndarray, " row"]:
    """Parses numbers, with NaN for an empty cell. `decimal_mark` is the rest of the table's."""
    numbers = None
    with contextlib.suppress(pa.ArrowInvalid):
        if decimal_mark != ",":
            numbers = to_floats(cells)
        elif not pc.any(pc.match_substring(cells, ".")).as_py():
            numbers = to_floats(pc.replace_substring(cells, ",", "."))
    if numbers is None:
        numbers = parse_distinct(cells, lambda text: _spelled_numbers(text, decimal_mark))
    refuse(cells, np.abs(numbers) > LARGEST, "is infinite, or far too large")
    return numbers


def to_quantities(
    cells: Cells, decimal_mark: str | None, scales: Mapping[str, float]
) -> Float64[np.ndarray, " row"]:
    """Parses numbers that may end in a unit, as `2 m` does, and multiplies by its scale."""
    try:
        return to_numbers(cells, decimal_mark)
    except CellError:
        if not scales:
            raise
    ending = rf"(?i)(?P<digit>\d)\pZ*(?P<unit>{'|'.join(map(re.escape, scales))})\pZ*$"
    numbers = to_numbers(pc.replace_substring_regex(cells, ending, r"\1"), decimal_mark)
    units = pc.utf8_lower(pc.struct_field(pc.extract_regex(cells, ending), "unit"))
    scale = units.to_pandas().map(scales).to_numpy(float)
    bare = np.isnan(scale)
    if (scale[~bare] != 1).any():
        problem = "has no unit, but other cells have. Give each its unit"
        refuse(cells, bare & (np.abs(numbers) > 0), problem)
    return numbers * np.where(bare, 1, scale)


def _spelled_numbers(cells: pa.Array, table_mark: str | None) -> Float64[np.ndarray, " row"]:
    text = pc.replace_substring_regex(pc.utf8_trim_whitespace(cells), "[\u2212\u2013]", "-")
    text = pc.if_else(pc.is_in(pc.utf8_lower(text), _MISSING), None, text)
    text = pc.replace_substring_regex(text, "[ '\u2019\u00a0\u202f](\\d{3})", r"\1")
    own_mark = find_decimal_mark(text)
    thousands = "." if (own_mark or table_mark) == "," else ","
    if not own_mark:
        doubtful = matches(text, rf"^[-+]?[1-9]\d{{0,2}}[{thousands}]\d{{3}}$")
        remedy = "Save the file with decimal points and no thousands marks"
        refuse(cells, doubtful, f"may have a decimal mark or a thousands mark. {remedy}")
    grouped = matches(text, _GROUPED.format(thousands) + rf"([^\d{thousands}]\d*)?$")
    text = pc.if_else(grouped, pc.replace_substring(text, thousands, ""), text)
    text = pc.replace_substring(text, ",", ".")
    try:
        return to_floats(text)
    except pa.ArrowInvalid:
        refuse(cells, ~matches(text.fill_null("0"), _NUMBER), "is not a number")
        raise


def to_floats(cells: Cells) -> Float64[np.ndarray, " row"]:
    """Parses numbers that are spelled as a program writes them, or raises `ArrowInvalid`."""
    return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
