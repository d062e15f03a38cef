"""The signal strengths of a wide table, which has a row a scan and a column an access point."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float64

from hytra_jax.data.scans import (
    DOUBTFUL_DBM,
    FAINT_DBM,
    Scans,
    hears_doubtful,
    is_foreign,
    is_heard,
)
from hytra_jax.data.typed_surveys import typed_dbm
from indoor_core.addresses import mac_address
from indoor_core.errors import InputError
from indoor_core.io.tables import Column, Table

# An axis of a sensor or of a position, such as `mag_z` or `RotationVectorX`. Words must be whole:
# `Refectory` and `AccessPointX` are access points.
_AXIS = re.compile(
    r"(acc|accel(eration|erometer)?|gyro?|gyroscope|magn?|magnet(ic|ometer)?|grav(ity)?|rot(ation)?"
    r"|grid|map|pix(el)?|loc(al|ation)?|ref(erence)?|est(imated?)?)"
    r"(field|vector|raw|uncalibrated|pos|position)?([\W_](.*[\W_])?)?[xyz]( ?[(\[].*)?",
    re.IGNORECASE,
)
_LOUDEST_DBM = -10.0


def read_wide(table: Table, columns: Iterable[Column]) -> tuple[Scans, list[Column]]:
    """The scans in those of the columns that hold dBm, and which columns those are."""
    names, rows, values, has_positive = [], [], [], False
    doubtful = []  # A bit a cell, since -100 may fill the whole table.
    doubts = np.zeros(len(table), int)
    for column in columns:
        if (rss_dbm := _numbers(table, column)) is None:
            continue
        heard, foreign = is_heard(rss_dbm), is_foreign(rss_dbm)
        if foreign.any() and not heard.any():
            has_positive = True
        elif not _is_other_quantity(column, rss_dbm):
            names.append(column)
            rows.append(np.flatnonzero(heard | foreign))
            values.append(rss_dbm[rows[-1]])
            doubtful.append(np.packbits(rss_dbm == DOUBTFUL_DBM))
            doubts += rss_dbm == DOUBTFUL_DBM
    if not names or (has_positive and not any(map(len, rows))):
        problem = "only positive values" if has_positive else "no column of signal strengths"
        raise InputError(
            f"{table.name} has {problem}. Give a column of dBm, such as -61, for each access"
            " point, or the columns bssid and rssi."
        )
    real = np.packbits(hears_doubtful(np.concatenate(rows), np.concatenate(values), doubts))
    rows += [np.flatnonzero(np.unpackbits(cells & real)) for cells in doubtful]
    values += [np.full(len(row), DOUBTFUL_DBM) for row in rows[len(names) :]]
    access_point = np.repeat(np.tile(np.arange(len(names)), 2), [len(row) for row in rows])
    scan, rss_dbm = np.concatenate(rows), np.concatenate(values)
    if len(rss_dbm) == len(table) * len(names) > 0:
        rss_dbm = _without_placeholder(rss_dbm)
    return Scans.from_readings(len(table), names, scan, access_point, rss_dbm, table.name), names


def holds_dbm(table: Table, column: Column) -> bool:
    """Whether a column that is named like a label, such as `Phone`, is an access point."""
    # Failing to parse a long column of text is slow, and its first rows nearly always tell.
    is_text = table.numbers_or_none(column, first_rows=100) is None
    if is_text or (values := table.numbers_or_none(column)) is None:
        return False
    heard = values[is_heard(values)]
    return len(heard) > is_foreign(values).sum() and bool((heard < 2 * _LOUDEST_DBM).all())


def _numbers(table: Table, column: Column) -> Float64[np.ndarray, " row"] | None:
    """None for a column of remarks. One mistyped reading must not cost an access point."""
    try:
        return typed_dbm(table, column)
    except InputError:
        cells = pd.Series(table.labels(column)).dropna()
        if cells.str.fullmatch(r"[-\u2212\u2013]\s*\d{2,3}([.,]\d+)?\s*\w*").any():
            raise
        return None


def _is_other_quantity(column: Column, values: Float64[np.ndarray, " row"]) -> bool:
    """Whether a column with negative numbers is a sensor or a label, which would leak."""
    if mac_address(column):
        return False
    positive = values[is_foreign(values)]
    return (
        bool(_AXIS.fullmatch(str(column)))
        or bool(values.any() and (np.abs(values) < -_LOUDEST_DBM).all())
        or (len(np.unique(positive)) > 2 and len(positive) > is_heard(values).sum() / 4)
    )


def _without_placeholder(rss_dbm: Float64[np.ndarray, " cell"]) -> Float64[np.ndarray, " cell"]:
    """In a table with no gap, a faint value that fills the most cells by far is "not heard"."""
    distinct, counts = np.unique(rss_dbm, return_counts=True)
    if distinct[0] > FAINT_DBM or counts[0] < 3 * counts[1:].max(initial=1):
        return rss_dbm
    return np.where(rss_dbm == distinct[0], np.nan, rss_dbm)
