"""Reading users' surveys and scans: wide tables, long tables and FIND3 logs."""

import logging
import re
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Float64

from hytra_jax.data.deduplicate import fresh_scans
from hytra_jax.data.find3 import read_find3
from hytra_jax.data.scans import (
    DOUBTFUL_DBM,
    FAINT_DBM,
    Scans,
    hears_doubtful,
    is_foreign,
    is_heard,
)
from hytra_jax.data.survey import LEVELS, Survey, label_keys
from hytra_jax.data.typed_surveys import carry_places, heads_blocks, typed_dbm
from indoor_core.addresses import mac_address
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.geometry import projection
from indoor_core.io.recordings import is_recording, read_recording
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import BSSID, RSS, SCAN, TIME
from indoor_core.io.scan_rows import fill_down, group_readings
from indoor_core.io.tables.table import Column, Table, read_table

_log = logging.getLogger(__name__)

_TEXT = {
    "scan": SCAN,
    "building": ("building", "building_id", "block"),
    "floor": ("floor", "floor_id", "floor_no", "floor_number", "level", "storey"),
    "room": ("room", "room_id", "room_name", "space", "space_id", "location", "location_label"),
    "device": ("device", "device_id", "phone", "phone_id"),
    "user": ("user", "user_id", "username"),
}
_TEXT["room"] += ("label",)
_TIME = (*TIME, "snapshot_timestamp", "date")
_XY = [("x", "y"), ("pos_x", "pos_y"), ("ecoord", "ncoord"), ("easting", "northing")]
_XY += [(f"x_{word}", f"y_{word}") for word in ("pos", "position", "coord", "coordinate")]
_XY += [(f"{word}_x", f"{word}_y") for word in ("position", "coord", "true")]
_BSSID = (*BSSID, "access_point", "ap", "ap_id", "ap_mac", "mac_addr")
# Columns that can be negative and so would pass for an access point.
_OTHER = ["z", "pos_z", "height", "altitude", "elevation", "heading", "yaw", "temperature"]
_OTHER += ("relative_position", "azimuth", "pitch", "roll", "orientation", "noise", *RSS)
_AXIS = re.compile(r"(acc|gyr|mag|grav|rot|grid|map|pix|loc|ref|est).*[xyz]", re.IGNORECASE)
_MISSING_LABELS = ("na", "n/a", "#n/a", "nan", "null")
# A surveyed site is far narrower than this in degrees, and far wider in metres.
_WIDEST_DEG = 0.5
_WIDEST_STEP_DEG = 0.002  # The same for neighbouring spots, should there be several sites.
_LOUDEST_DBM = -10.0
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl", ".ndjson")


def survey_files(folder: Path) -> list[Path]:
    """The tables and logs directly in a folder."""
    files = [file for file in sorted(folder.glob("[!.]*")) if file.suffix.lower() in _SUFFIXES]
    if not files:
        raise InputError(f"{folder} holds no survey: no file ends in {', '.join(_SUFFIXES)}.")
    return files


def read_survey(path: PathLike) -> Survey:
    """Reads scans, with whatever labels they have, from a file or from every table in a folder."""
    path = Path(path)
    if path.is_dir():
        return Survey.concatenate([read_survey(file) for file in survey_files(path)])
    if path.suffix.lower().startswith((".json", ".ndjson")) or _holds_json(path):
        return read_find3(path)
    try:
        return survey_from_table(read_table(path))
    except InputError:
        header = Candidate(path).header
        if is_recording(path) and not (header is not None and header.find(*_BSSID)):
            raise InputError(
                f"{path} is a recording of a walk, not a table of labelled scans."
                " Train on a folder of walks with --config=configs/venue.py."
            ) from None
        raise


def _holds_json(path: Path) -> bool:
    return bool(re.match(rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"', Candidate(path).head))


def read_scans(path: PathLike) -> Survey:
    """Like `read_survey`, but also takes a phone's recording, whose stale readings are dropped."""
    if not is_recording(path):
        return read_survey(path)
    header = Candidate(Path(path)).header
    if header is not None and header.find(*BSSID) and not header.find("last_seen"):
        return read_survey(path)  # A long table, whose order and scan names are to be kept.
    if not (recording := read_recording(path, labels=False)).scans:
        raise InputError(f"{path} is a recording without WiFi scans.")
    return fresh_scans(recording)


def survey_from_table(table: Table) -> Survey:
    """Reads a table with a row a reading if it has a `bssid` column, else with a row a scan."""
    if not all(isinstance(column, str) for column in table.columns):
        raise InputError(f"{table.name} needs a header row that names the access points.")
    # A wide table may also note the access point that the phone was connected to.
    wide = any(map(mac_address, table.columns))
    if wide or (table.find(*_BSSID) is None and table.find("rssi", "rss", "ssid") is None):
        labels, used, crs = _read_labels(table, None)
        return Survey(_read_wide(table, used), carry_places(labels, table.name), crs)
    bssid, rss = table.require(*_BSSID), table.require(*RSS)
    labels, _, crs = _read_labels(table, rss)
    (access_point, names), rss_dbm = pd.factorize(table.labels(bssid)), typed_dbm(table, rss)
    if (rss_dbm < 0).any() and not len(names):
        raise table.error(int((rss_dbm < 0).argmax()), bssid, "no reading names its access point")
    rss_dbm[access_point < 0] = np.nan
    labels, blocks = fill_down(labels), {}
    placed = labels.filter([*LEVELS, "x"]).notna().any(axis=1).to_numpy()
    if not labels.filter(["scan", "time"]).notna().any(axis=None) and heads_blocks(placed):
        # Only the place, on its first row, shows where a scan begins.
        blocks = {"block": placed.cumsum()}
        labels = labels.groupby(blocks["block"]).ffill()
    keys = {name: pd.Categorical(label_keys(labels[name])) for name in _TEXT if name in labels}
    scan = group_readings(labels.assign(**keys, **blocks), access_point, rss_dbm)
    first_rows = np.unique(scan, return_index=True)[1]
    scans = Scans.from_readings(len(first_rows), names, scan, access_point, rss_dbm, table.name)
    labels = labels.iloc[first_rows].reset_index(drop=True)
    return Survey(scans, carry_places(labels, table.name), crs)


def _text(table: Table, column: Column) -> pd.Series:
    """A column's labels, without the words that R, NumPy and spreadsheets write for none."""
    codes, distinct = pd.factorize(table.labels(column))
    kept = [None if label.lower() in _MISSING_LABELS else label for label in distinct]
    return pd.Series(np.array([*kept, None], object)[codes], dtype=object)


def _has_values(table: Table, column: Column) -> bool:
    try:
        return not np.isnan(table.numbers(column)).all()
    except InputError:
        return True


def _read_labels(table: Table, rss: Column | None) -> tuple[pd.DataFrame, set, str | None]:
    labels = pd.DataFrame(index=pd.RangeIndex(len(table)))
    used: set[Column | None] = set()
    for name, aliases in _TEXT.items():
        # Android calls the signal strength "level", and surveyors call the floor that.
        found = [column for column in map(table.find, aliases) if column not in (None, rss)]
        if found:
            labels[name] = _text(table, found[0])
            used.update(found)
    if (time := table.find(*_TIME)) is not None:
        labels["time"] = table.times_s(time, time_of_day=True)
    lon_lat = [table.find(*projection.LON_NAMES), table.find(*projection.LAT_NAMES)]
    pairs = [[table.find(x), table.find(y)] for x, y in _XY] + [lon_lat]
    used.update(map(table.find, [*_TIME, *_OTHER]), *pairs)
    given = [pair for pair in pairs if any(c and _has_values(table, c) for c in pair)]
    if not given:
        return labels, used, None
    columns = next((pair for pair in given if None not in pair), given[0])
    if None in columns:
        raise InputError(f"{table.name} has only one coordinate. Give both x and y, or neither.")
    xy = np.column_stack([table.lengths_m(column) for column in columns if column is not None])
    if (half := np.flatnonzero(np.isnan(xy).sum(axis=1) == 1)).size:
        raise table.error(half[0], None, "one coordinate is empty. Give both or neither")
    placed, crs = ~np.isnan(xy[:, 0]), None
    fixed = placed & xy.any(axis=1)  # Phones write 0, 0 until they have a fix.
    # Some tables call metres longitude and latitude, so the values decide.
    if columns is lon_lat and _in_degrees(xy[fixed]):
        crs = projection.utm_crs(xy[fixed])
        xy[fixed], xy[~fixed] = projection.reproject(xy[fixed], projection.LON_LAT, crs), np.nan
    elif placed.any() and 0 < (extent := np.ptp(xy[placed], axis=0).max()) < _WIDEST_DEG / 20:
        raise InputError(
            f"{table.name}: x and y span only {extent:.2g}, so they are not metres. If they"
            " are degrees, call the columns longitude and latitude."
        )
    labels["x"], labels["y"] = xy.T
    return labels, used, crs


def _in_degrees(points: Float64[np.ndarray, "point 2"]) -> bool:
    if not len(points) or not projection.could_be_degrees(points):
        return False
    if np.ptp(points, axis=0).max() < _WIDEST_DEG:
        return True
    steps = np.abs(np.diff(np.unique(points, axis=0), axis=0)).max(axis=1)
    return bool(np.median(steps) < _WIDEST_STEP_DEG)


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


def _read_wide(table: Table, used: set) -> Scans:
    names, rows, values, skipped, positive = [], [], [], [], False
    doubtful = []  # A bit a cell, since -100 may fill the whole table.
    doubts = np.zeros(len(table), int)
    for column in table.columns:
        if column in used:
            continue
        try:
            rss_dbm = typed_dbm(table, column)
        except InputError:
            # One mistyped reading must not silently cost an access point, but notes are welcome.
            cells = pd.Series(table.labels(column)).dropna()
            if cells.str.fullmatch(r"[-\u2212\u2013]\s*\d{2,3}([.,]\d+)?\s*\w*").any():
                raise
            skipped.append(column)
            continue
        heard, foreign = is_heard(rss_dbm), is_foreign(rss_dbm)
        if foreign.any() and not heard.any():
            skipped.append(column)
            positive = True
            continue
        if _is_other_quantity(column, rss_dbm):
            skipped.append(column)
            continue
        names.append(column)
        rows.append(np.flatnonzero(heard | foreign))
        values.append(rss_dbm[rows[-1]])
        doubtful.append(np.packbits(rss_dbm == DOUBTFUL_DBM))
        doubts += rss_dbm == DOUBTFUL_DBM
    if not names or (positive and not any(map(len, rows))):
        problem = "only positive values" if positive else "no column of signal strengths"
        raise InputError(
            f"{table.name} has {problem}. Give a column of dBm, such as -61, for each access"
            " point, or the columns bssid and rssi."
        )
    if skipped:
        shown = ", ".join(str(name)[:30] for name in skipped[:8]) + ", ..." * (len(skipped) > 8)
        _log.info("%s: these columns hold no dBm and are not used: %s.", table.name, shown)
    real = np.packbits(hears_doubtful(np.concatenate(rows), np.concatenate(values), doubts))
    rows += [np.flatnonzero(np.unpackbits(cells & real)) for cells in doubtful]
    values += [np.full(len(row), DOUBTFUL_DBM) for row in rows[len(names) :]]
    access_point = np.repeat(np.tile(np.arange(len(names)), 2), [len(row) for row in rows])
    rss_dbm = np.concatenate(values)
    if len(rss_dbm) == len(table) * len(names) > 0:
        rss_dbm = _without_placeholder(rss_dbm)
    return Scans.from_readings(
        len(table), names, np.concatenate(rows), access_point, rss_dbm, table.name
    )
