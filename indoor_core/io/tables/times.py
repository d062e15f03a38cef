"""Turns the readings of a clock or a stopwatch, such as `9:05`, into seconds."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Bool, Float64

from indoor_core.io.tables.cells import CellError, Cells, to_text

_CLOCK = (
    r"(?i)^(?P<first>\d+):(?P<second>[0-5]?\d)(?::(?P<third>[0-5]?\d|60))?"
    r"(?:[.,](?P<fraction>\d+))? ?(?:(?P<half>[ap])\.?m\.?)?$"
)


def looks_like_clock(cells: Cells) -> bool:
    """Whether a column of times begins with a time that has no date."""
    first = pc.drop_null(to_text(cells[:1000]))[:1].to_pylist()
    return bool(first and re.match(_CLOCK, first[0]))


def clock_to_seconds(cells: Cells, unit: str, time_of_day: bool) -> Float64[np.ndarray, " row"]:
    """Parses h:mm:ss, and h:mm or m:ss where the unit, the cells or `time_of_day` say which."""
    codes, distinct = pd.factorize(to_text(cells).to_pandas())
    text = pa.array(distinct, pa.string())
    parts = pc.extract_regex(text, _CLOCK)

    def refuse(bad: Bool[np.ndarray, " row"], problem: str) -> None:
        if bad.any():
            row = int((codes == bad.argmax()).argmax())
            raise CellError(row, f"{distinct[bad.argmax()][:40]!r} {problem}")

    def number(name: str, prefix: str = "") -> Float64[np.ndarray, " row"]:
        digits = pc.struct_field(parts, name)
        digits = pc.utf8_replace_slice(pc.if_else(pc.equal(digits, ""), None, digits), 0, 0, prefix)
        return digits.cast(pa.float64()).to_numpy(zero_copy_only=False)

    first, second, third = map(number, ("first", "second", "third"))
    fraction = number("fraction", "0.")
    half = pc.utf8_lower(pc.struct_field(parts, "half")).fill_null("")
    am, pm = (pc.equal(half, letter).to_numpy(zero_copy_only=False) for letter in "ap")
    refuse(np.isnan(first) | ((am | pm) & (first > 12)), "is not a time. Use seconds or hh:mm:ss")
    if (am | pm).any():
        refuse(~am & ~pm, "has no AM or PM, but other times have")
    hour = np.where(am | pm, first % 12 + 12 * pm, first)
    seconds = 3600 * hour + 60 * second + np.nan_to_num(third)
    pairs = np.isnan(third) & ~am & ~pm
    if not np.isnan(third).all() or re.fullmatch(r"hh?:mm:ss", unit):
        refuse(pairs, "lacks a part that the column has. Write hh:mm:ss")
    if not re.fullmatch(r"hh?(:mm|:min)?", unit):
        from_zero = first[0] == 0
        said = re.fullmatch(r"(mm?|min):(ss?|sec)|min", unit)
        shown = (pairs & ((first > 24) | (fraction >= 0))).any()
        if said or shown or (from_zero and not time_of_day):
            seconds[pairs] = (60 * first + second)[pairs]
            # Excel shows a time with a fraction as mm:ss.0, and saves what it shows.
            by_row = np.append(np.where(pairs & (fraction >= 0), seconds, np.nan), np.nan)[codes]
            if (wraps := np.fmax.accumulate(by_row) - by_row > 1800).any():
                problem = "this is long before a time above it. Write the hours too: hh:mm:ss"
                raise CellError(int(wraps.argmax()), problem)
        elif from_zero or not time_of_day:
            refuse(
                pairs,
                "may be hours:minutes or minutes:seconds."
                " Write hh:mm:ss, or add (hh:mm) or (mm:ss) to the column's name",
            )
    return np.append(seconds + np.nan_to_num(fraction), np.nan)[codes]
