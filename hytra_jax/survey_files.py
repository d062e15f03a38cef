"""Reading users' surveys and scans: wide tables, long tables and FIND3 logs."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
from jaxtyping import Int

from hytra_jax.find3 import read_find3
from hytra_jax.scans import Scans, is_foreign, is_heard
from hytra_jax.survey import Survey, label_key
from hytra_jax.walk_scans import fresh_scans
from indoor_core import geo
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.recording_formats import is_recording, read_recording
from indoor_core.recording_formats.candidate import Candidate
from indoor_core.recording_formats.scans import BSSID, RSS, TIME
from indoor_core.tables import Column, Table, read_table

_log = logging.getLogger(__name__)

_TEXT = {
    "scan": ("scan", "scan_id", "scan_number", "snapshot"),
    "building": ("building", "building_id", "block"),
    "floor": ("floor", "floor_id", "level", "storey"),
    "room": ("room", "room_id", "room_name", "space", "space_id", "location", "location_label"),
    "device": ("device", "device_id", "phone", "phone_id"),
    "user": ("user", "user_id", "username"),
}
_TEXT["room"] += ("label",)
_TIME = (*TIME, "snapshot_timestamp", "date")
_XY = (("x", "y"), ("pos_x", "pos_y"), ("ecoord", "ncoord"), ("easting", "northing"))
_BSSID = (*BSSID, "access_point", "ap")
# Columns that can be negative and so would pass for an access point.
_OTHER = ("z", "pos_z", "height", "altitude", "elevation", "heading", "yaw", "temperature")
# A surveyed site is far narrower than this in degrees, and far wider in metres.
_WIDEST_DEG = 0.5
_SAME_SCAN_S = 1.0
_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".jsonl")


def read_survey(path: PathLike) -> Survey:
    """Reads scans, with whatever labels they have, from a file or from every table in a folder."""
    path = Path(path)
    if path.is_dir():
        files = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in _SUFFIXES]
        if not files:
            raise InputError(f"{path} holds no survey: no file ends in {', '.join(_SUFFIXES)}.")
        return Survey.concatenate([read_survey(file) for file in files])
    if path.suffix.lower() in (".json", ".jsonl"):
        return read_find3(path)
    return survey_from_table(read_table(path))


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
    bssid = table.find(*_BSSID)
    rss = table.find(*RSS) if bssid is not None else None
    if bssid is not None and rss is None and not _looks_wide(table):
        table.require(*RSS)
    labels, used, crs = _read_labels(table, rss)
    if bssid is None or rss is None:
        return Survey(_read_wide(table, used), labels, crs)
    scan = _group_readings(labels, table.labels(bssid))
    access_point, names = pd.factorize(table.labels(bssid))
    rss_dbm = np.where(access_point >= 0, table.numbers(rss), np.nan)
    first_rows = np.unique(scan, return_index=True)[1]
    scans = Scans.from_readings(len(first_rows), names, scan, access_point, rss_dbm, table.name)
    return Survey(scans, labels.iloc[first_rows].reset_index(drop=True), crs)


def _looks_wide(table: Table) -> bool:
    return any(str(column).count(":") == 5 for column in table.columns)


def _read_labels(table: Table, rss: Column | None) -> tuple[pd.DataFrame, set, str | None]:
    labels, used = pd.DataFrame(index=pd.RangeIndex(len(table))), set()
    for name, aliases in _TEXT.items():
        # Android calls the signal strength "level", and surveyors call the floor that.
        found = [column for column in map(table.find, aliases) if column not in (None, rss)]
        if found:
            labels[name] = pd.Series(table.labels(found[0]), dtype=object)
            used.update(found)
    if (time := table.find(*_TIME)) is not None:
        labels["time"] = table.times_s(time)
    lon_lat = [table.find(*geo.LON_NAMES), table.find(*geo.LAT_NAMES)]
    pairs = [[table.find(x), table.find(y)] for x, y in _XY] + [lon_lat]
    used.update(map(table.find, _TIME + _OTHER), *pairs)
    columns = next((pair for pair in pairs if pair != [None, None]), None)
    if columns is None:
        return labels, used, None
    if None in columns:
        raise InputError(f"{table.name} has only one coordinate. Give both x and y, or neither.")
    xy = np.column_stack([table.lengths_m(column) for column in columns if column is not None])
    if (half := np.flatnonzero(np.isnan(xy).sum(axis=1) == 1)).size:
        raise table.error(half[0], None, "one coordinate is empty. Give both or neither")
    placed, crs = xy[~np.isnan(xy[:, 0])], None
    extent = np.ptp(placed, axis=0).max() if len(placed) else np.inf
    # Some tables call metres longitude and latitude, so the values decide.
    if extent < _WIDEST_DEG and geo.could_be_degrees(placed):
        if columns is lon_lat:
            crs = geo.utm_crs(placed)
            xy[~np.isnan(xy[:, 0])] = geo.reproject(placed, geo.LON_LAT, crs)
        elif 0 < extent < _WIDEST_DEG / 20:
            raise InputError(
                f"{table.name}: x and y span only {extent:.2g}, so they are not metres. If they"
                " are degrees, call the columns longitude and latitude."
            )
    labels["x"], labels["y"] = xy.T
    return labels, used, crs


def _read_wide(table: Table, used: set) -> Scans:
    names, rows, values, skipped, positive = [], [], [], [], False
    for column in table.columns:
        if column in used:
            continue
        try:
            rss_dbm = table.numbers(column)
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
        names.append(column)
        rows.append(np.flatnonzero(heard | foreign))
        values.append(rss_dbm[rows[-1]])
    if not names or (positive and not any(map(len, rows))):
        problem = "only positive values" if positive else "no column of signal strengths"
        raise InputError(
            f"{table.name} has {problem}. Give a column of dBm, such as -61, for each access"
            " point, or the columns bssid and rssi."
        )
    if skipped:
        shown = ", ".join(str(name)[:30] for name in skipped[:8]) + ", ..." * (len(skipped) > 8)
        _log.info("%s: these columns hold no dBm and are not used: %s.", table.name, shown)
    access_point = np.repeat(np.arange(len(names)), [len(row) for row in rows])
    return Scans.from_readings(
        len(table), names, np.concatenate(rows), access_point, np.concatenate(values), table.name
    )


def _group_readings(labels: pd.DataFrame, bssid: np.ndarray) -> Int[np.ndarray, " row"]:
    """Numbers each row's scan, in order of first appearance."""

    def number(keys: pd.DataFrame) -> np.ndarray:
        return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()

    keys = labels.drop(columns="time", errors="ignore").assign(all=0)
    for name in _TEXT.keys() & set(keys):
        codes, distinct = pd.factorize(keys[name])
        keys[name] = pd.factorize(np.array([*map(label_key, distinct), None], object))[0][codes]
    group = number(keys)
    if "scan" in labels and labels["scan"].notna().all():
        return group
    if "time" not in labels:
        # With nothing else to go by, an access point's next reading at a place is the next scan.
        readings = pd.DataFrame({"group": group, "bssid": bssid})
        turn = readings.groupby(["group", "bssid"], dropna=False).cumcount()
        return number(pd.DataFrame({"group": group, "turn": turn.groupby(group).cummax()}))
    # Some loggers stamp each reading of a scan a few milliseconds apart.
    time_s = labels["time"].to_numpy()
    order = np.lexsort((time_s, group))
    step_s, burst = np.diff(time_s[order], prepend=-np.inf), np.empty(len(order), int)
    apart = np.diff(group[order], prepend=-1) != 0
    burst[order] = np.cumsum(apart | (step_s >= _SAME_SCAN_S))
    # A burst that hears one access point at two times is several quick scans.
    readings = pd.DataFrame({"burst": burst, "bssid": bssid, "time": time_s}).drop_duplicates()
    crowded = np.isin(burst, readings["burst"][readings.duplicated(["burst", "bssid"])])
    spread = ~crowded[order] | (step_s < _SAME_SCAN_S / 20)
    burst[order] = np.cumsum(apart | (step_s >= _SAME_SCAN_S) | ~spread)
    return pd.factorize(burst)[0]
