"""The habits of people who type a survey by hand: units in cells, and a room named only once."""

import difflib
import re

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64

from hytra_jax.data.survey import LEVELS, Survey, label_keys
from indoor_core.errors import InputError
from indoor_core.io.tables import Column, Table
from indoor_core.notes import listed, note

_READING = re.compile(r"(?P<minus>[-\u2212\u2013]?)\s*(?P<size>\d+([.,]\d\d?)?)\s*(dbm?)?")
_NOT_HEARD = re.compile(r"[-\u2013\u2014?x/]+|#?n/?a|nan|null|none|not heard|no signal")
_NO_VALUE = ("na", "n/a", "#n/a", "nan", "null")  # As R, NumPy and spreadsheets write it.
_FEWEST_GAPS = 3  # Fewer show no habit.
_MOST_ROOMS_COMPARED = 300


def typed_dbm(table: Table, column: Column) -> Float64[np.ndarray, " row"]:
    """A column's numbers, where cells may also read `-61 dBm`, or `x` for not heard."""
    try:
        return table.numbers(column)
    except InputError:
        codes, cells = pd.factorize(table.labels(column))
    rss_dbm = np.full(len(cells) + 1, np.nan)
    for index, cell in enumerate(cells):
        if match := _READING.fullmatch(cell.lower()):
            size_db = float(match["size"].replace(",", "."))
            rss_dbm[index] = -size_db if match["minus"] else size_db
        elif not _NOT_HEARD.fullmatch(cell.lower()):
            row = int((codes == index).argmax())
            raise table.error(row, column, f"{cell[:40]!r} is not a signal strength, such as -61")
    return rss_dbm[codes]


def typed_labels(table: Table, column: Column, *, is_name: bool) -> pd.Series:
    """A column's labels, with None where a word such as `NA` stands for no value.

    As a name, such as a room's, it does so only if other columns of the table have it too.
    """
    labels = pd.Series(table.labels(column), dtype=object)
    words = {label for label in labels.dropna().unique() if label.lower() in _NO_VALUE}
    if words and is_name:
        others = (table.labels(other) for other in table.columns if other != column)
        words &= {"#N/A"}.union(*others)
    if words:
        note(f"{table.name}: {listed(sorted(words))} in the column {column!r} is read as no label.")
    return labels.where(~labels.isin(words), None)


def heads_blocks(named: Bool[np.ndarray, " row"]) -> bool:
    """Whether these rows are headings: the first is one, and most have other rows below them."""
    return bool(named[:1].any() and 2 * (named[:-1] & ~named[1:]).sum() > named.sum())


def carry_places(labels: pd.DataFrame, name: str) -> pd.DataFrame:
    """Gives scans the place above them, where each is written once, as merged cells are saved.

    A sheet that repeats its labels means nothing by an empty cell, and is left as it is.
    """
    place, filled = labels.filter([*LEVELS, "x", "y"]), labels.copy()
    finer = place.filter(["room", "x"]).notna().any(axis=1).to_numpy()
    habit = "room" in place and (~finer).sum() >= _FEWEST_GAPS and heads_blocks(finer)
    if habit and place[finer].duplicated().mean() <= 0.5:
        # Scans with a clock may be a walk, whose positions hold for a moment only.
        carried = list(place.filter(LEVELS) if "time" in labels else place)
        filled[carried] = place[carried].groupby(finer.cumsum()).ffill()
        finer = finer | filled["room"].notna().to_numpy()
    for level in place.filter(["building", "floor"]):
        keys = label_keys(place[level])
        named = pd.notna(keys)
        if heads_blocks(named) and not (named[1:] & (keys[1:] == keys[:-1])).any():
            unlabelled = ~finer & finer.any()
            filled[level] = filled[level].where(unlabelled, filled[level].ffill())
    if count := (filled.notna() & labels.isna()).any(axis=1).sum():
        note(f"{name}: {count} scans take the place that is written above them.")
    return filled


def warn_of_misspelt_rooms(survey: Survey) -> None:
    """A slip makes a room of its own, with one scan and a name close to another's."""
    counts = pd.Series(survey.keys("room")).value_counts()
    usual = list(counts.index[counts > 1][:_MOST_ROOMS_COMPARED])
    for lone in counts.index[counts == 1][:_MOST_ROOMS_COMPARED]:
        for close in difflib.get_close_matches(lone, usual, n=1, cutoff=0.8):
            if re.findall(r"\d+", lone) == re.findall(r"\d+", close):
                note(f"The room {lone!r} has one scan. Is it a slip for {close!r}?")
