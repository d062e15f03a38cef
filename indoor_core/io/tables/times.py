"""Turns Unix stamps, dates and the readings of a clock or a stopwatch into seconds."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from jaxtyping import Float64
from pandas.tseries.api import guess_datetime_format

from indoor_core.io.tables.cells import Cells, matches, parse_distinct, refuse, to_floats, to_text

_CLOCK = (
    r"(?i)^(?:0 days )?(?P<first>\d+):(?P<second>[0-5]?\d)(?::(?P<third>[0-5]?\d|60))?"
    r"(?P<fraction>[.,]\d+|:\d{3})? ?(?:(?P<half>[ap])\.?m\.?)?$"
)
_DATE = (
    r"\d[-/:]\d|\d\. ?\d\d?\. ?\d\d(\d\d)?\b|[A-Za-z]{3}.*\d"
    r"|^20\d\d(0[1-9]|1[0-2])[0-3]\d[T ]?[0-2]\d[0-5]\d[0-5]\dZ?$"
)
_YEAR_LAST = r"^(\d\d?)([-/.]) ?(\d\d?)[-/.] ?(\d{4}|\d\d)\b,?"


def unix_to_seconds(stamps: Float64[np.ndarray, " row"]) -> Float64[np.ndarray, " row"]:
    """Scales Unix milli-, micro- or nanoseconds, known by their size; other times are kept."""
    size = np.fmax.reduce(np.abs(stamps), initial=0.0)
    return stamps / next((unit for unit in (1e9, 1e6, 1e3) if size >= 1e8 * unit), 1.0)


def looks_like_day_serials(stamps: Float64[np.ndarray, " row"]) -> bool:
    """Whether numbers are a spreadsheet's dates: days since 1900, to the second."""
    days = stamps[:1000][np.isfinite(stamps[:1000])]
    if len(days) < 2 or days.min() < 40_000 or days.max() > 60_000:
        return False
    # Real seconds would fall on a grid of milliseconds or of video frames.
    seconds, frames = (np.abs(x - x.round()).max() < 0.01 for x in (days * 86_400, days * 3000))
    return bool(seconds and not frames)


def text_to_seconds(
    cells: Cells, unit: str, time_of_day: bool
) -> Float64[np.ndarray, " row"] | None:
    """Parses a column that begins with a clock's reading or a date; None if it does not."""
    first = "".join(pc.drop_null(to_text(cells[:1000]))[:1].to_pylist())
    if not re.match(_CLOCK, first):
        return parse_distinct(to_text(cells), _dates) if re.search(_DATE, first) else None
    seconds = parse_distinct(to_text(cells), lambda text: _clock(text, unit, time_of_day))
    if re.fullmatch(r"\d+:\d+[.,]\d+", first):
        # Excel shows a time with a fraction as mm:ss.0, and saves what it shows.
        problem = "is long before a time above it. Write the hours too: hh:mm:ss"
        refuse(cells, np.fmax.accumulate(seconds) - seconds > 1800, problem)
    return seconds


def _clock(text: pa.Array, unit: str, time_of_day: bool) -> Float64[np.ndarray, " row"]:
    """Parses h:mm:ss, and h:mm or m:ss where the unit, the cells or `time_of_day` say which."""
    *whole, decimals, half = (
        pc.if_else(pc.equal(part, ""), None, part)
        for part in pc.extract_regex(text, _CLOCK).flatten()
    )
    first, second, third = map(to_floats, whole)
    fraction = to_floats(pc.utf8_replace_slice(decimals, 0, 1, "0."))
    am, pm = matches(half, "[aA]"), matches(half, "[pP]")
    impossible = np.isnan(first) | ((am | pm) & (first > 12))
    refuse(text, impossible, "is not a time. Use seconds or hh:mm:ss")
    refuse(text, (am | pm).any() & ~am & ~pm, "has no AM or PM, but other times have")
    hour = np.where(am | pm, first % 12 + 12 * pm, first)
    seconds = 3600 * hour + 60 * second + np.nan_to_num(third)
    pairs = np.isnan(third) & ~am & ~pm
    if not np.isnan(third).all() or re.fullmatch(r"hh?:mm:ss", unit):
        refuse(text, pairs, "lacks a part that the column has. Write hh:mm:ss")
    if not re.fullmatch(r"hh?(:mm|:min)?", unit):
        from_zero = first[0] == 0
        said = re.fullmatch(r"(mm?|min):(ss?|sec)|min", unit)
        shown = (pairs & ((first > 24) | (fraction >= 0))).any()
        if said or shown or (from_zero and not time_of_day):
            seconds[pairs] = (60 * first + second)[pairs]
        elif from_zero or not time_of_day:
            remedy = "Write hh:mm:ss, or add (hh:mm) or (mm:ss) to the column's name"
            refuse(text, pairs, f"may be hours:minutes or minutes:seconds. {remedy}")
    return seconds + np.nan_to_num(fraction)


def _dates(cells: pa.Array) -> Float64[np.ndarray, " row"]:
    """Unix seconds, as UTC if the text names no zone."""
    text = cells.to_pandas().str.replace(r"(:\d\d),(\d)", r"\1.\2", regex=True)
    seconds = np.full(len(text), np.nan)
    if year_last := re.match(_YEAR_LAST, text[0]):
        century = "20" if len(year_last[4]) == 2 else ""
        day_first, seconds = (
            _year_first(text.str.replace(_YEAR_LAST, century + order, regex=True))
            for order in (r"\4-\3-\1", r"\4-\1-\3")
        )
        failures = np.isnan(day_first).sum() - np.isnan(seconds).sum()
        if year_last[2] == "." or failures < 0:  # Nobody puts the month first between dots.
            seconds = day_first
        elif failures == 0:
            problem = "may have the day or the month first. Write it as YYYY-MM-DD"
            refuse(cells, np.abs(day_first - seconds) > 0, problem)
    elif re.search(r"\d{4}|[A-Za-z]{3}.*\d", text[0]):
        seconds = _parse(text, "ISO8601")
        seconds = _parse(text, "mixed") if np.isnan(seconds[0]) else seconds
    refuse(cells, np.isnan(seconds), "is not a time. Use seconds or YYYY-MM-DD hh:mm:ss")
    return seconds


def _year_first(text: pd.Series) -> Float64[np.ndarray, " row"]:
    """Year, month, day in that order, whatever follows; `mixed` would swap an impossible month."""
    seconds = _parse(text, "ISO8601")
    with warnings.catch_warnings(action="ignore"):
        spelling = guess_datetime_format(text[0]) or ""
    use_guess = np.isnan(seconds).all() and spelling.startswith("%Y-%m-%d")
    return _parse(text, spelling) if use_guess else seconds


def _parse(text: pd.Series, spelling: str) -> Float64[np.ndarray, " row"]:
    dates = pd.to_datetime(text, format=spelling, utc=True, errors="coerce")
    return (dates - pd.Timestamp(0, tz="UTC").as_unit("s")).dt.total_seconds().to_numpy()
