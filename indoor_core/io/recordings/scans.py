"""Gathers WiFi readings, one a row, into scans."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd
from jaxtyping import Float64, Shaped

from indoor_core.addresses import radio_name
from indoor_core.errors import InputError
from indoor_core.io.scan_rows import fill_down, group_readings
from indoor_core.io.tables import Table
from indoor_core.io.tracks import TIME
from indoor_core.notes import listed, note
from indoor_core.recording import Scan

SCAN_TIME = (*TIME, "first_seen")
SCAN = ("scan", "scan_id", "scan_number", "snapshot")
BSSID = ("bssid", "mac", "mac_address")
RSS = ("rssi", "rss", "signal_strength", "signal", "dbm", "level")
_NOT_HEARD = 100
_OTHER_RADIOS = ("BT", "BLE", "GSM", "CDMA", "WCDMA", "LTE", "NR")  # As WiGLE calls them.


def make_scans(
    name: object,
    time_s: Float64[np.ndarray, " reading"],
    bssids: Shaped[np.ndarray, " reading"],
    rss_dbm: Float64[np.ndarray, " reading"],
    last_seen_s: Float64[np.ndarray, " reading"] | None = None,
) -> tuple[Scan, ...]:
    """One scan for each distinct time, in order; it is empty if none of its readings is in dBm."""
    codes, distinct = pd.factorize(bssids)
    timed = ~np.isnan(time_s)
    heard = (rss_dbm < 0) & (codes >= 0) & timed
    wrong = np.count_nonzero((rss_dbm >= 0) & (rss_dbm != _NOT_HEARD))
    if wrong and not heard.any():
        raise InputError(f"{name}: no signal strength is negative. Give them in dBm, such as -61.")
    if wrong:
        note(f"{name}: left out {wrong} WiFi readings that are not in dBm.")
    if lost := np.count_nonzero((~heard & (rss_dbm < 0)) | (np.isnan(rss_dbm) & (codes >= 0))):
        note(f"{name}: left out {lost} WiFi readings that lack a time, an address or a strength.")
    # Of two readings of one access point in a scan, the fresher or stronger comes last and stays.
    keys = (rss_dbm, time_s) if last_seen_s is None else (rss_dbm, last_seen_s, time_s)
    order = np.lexsort(keys)
    order = order[heard[order]]
    scan_s = np.unique(time_s[timed])
    edges = np.append(np.searchsorted(time_s[order], scan_s), len(order)).tolist()
    names = np.array(_one_spelling(distinct.tolist()), object)[codes[order]].tolist()

    def by_scan(values: np.ndarray) -> list[dict[str, float]]:
        pairs = zip(names, values[order].tolist(), strict=True)
        return [dict(itertools.islice(pairs, b - a)) for a, b in itertools.pairwise(edges)]

    if last_seen_s is None:
        return tuple(map(Scan, scan_s.tolist(), by_scan(rss_dbm)))
    seen_s = np.where(np.isnan(last_seen_s), time_s, last_seen_s)
    return tuple(map(Scan, scan_s.tolist(), by_scan(rss_dbm), by_scan(seen_s)))


def _one_spelling(bssids: Iterable[str]) -> list[str]:
    """Addresses in their one form. Names that differ only in case are spelled as the first is."""
    first: dict[str, str] = {}
    return [first.setdefault(name.casefold(), name) for name in map(radio_name, bssids)]


def wifi_rows(table: Table) -> Table:
    """A table of readings without the rows whose `type` is that of another radio."""
    if (column := table.find("type")) is None:
        return table
    kinds = pd.Series(table.labels(column), dtype="str").str.upper()
    if not (other := kinds.isin(_OTHER_RADIOS).to_numpy()).any():
        return table
    note(f"{table.name}: kinds of row that are not used: {listed(sorted(set(kinds[other])))}.")
    return table.where(~other)


def read_scans(table: Table) -> tuple[Scan, ...]:
    """Reads `time, bssid, rssi`, and optionally `scan` and `last_seen`.

    A row with no access point and no strength is an empty scan.
    """
    table = wifi_rows(table)
    time, bssid, rss = table.require(*SCAN_TIME), table.require(*BSSID), table.require(*RSS)
    keys = pd.DataFrame({"time": table.times_s(time)})
    if (named := table.find(*SCAN)) is not None:
        keys["scan"] = pd.Categorical(table.labels(named))
    keys = fill_down(keys)
    if (empty := keys["time"].isna()).any():
        raise table.error(int(empty.argmax()), time, "the time is empty")
    bssids, rss_dbm = table.labels(bssid), table.numbers(rss, "dbm")
    if (rss_dbm < 0).any() and pd.isna(bssids).all():
        raise table.error(int((rss_dbm < 0).argmax()), bssid, "no reading names its access point")
    scan = group_readings(keys, pd.factorize(bssids)[0], rss_dbm)
    time_s = keys["time"].groupby(scan).transform("min").to_numpy()
    seen = table.find("last_seen")
    seen_s = None if seen is None else table.times_s(seen)
    table.note_unused([time, bssid, rss, named, seen, table.find("type")])
    return make_scans(table.name, time_s, bssids, rss_dbm, seen_s)


def scans_frame(scans: tuple[Scan, ...]) -> pd.DataFrame:
    """The table that `read_scans` reads. An empty scan is a row without an access point."""
    rows = [
        (number, scan.time_s, bssid, rss_dbm, (scan.last_seen_s or {}).get(bssid, np.nan))
        for number, scan in enumerate(scans)
        for bssid, rss_dbm in scan.rss_dbm.items() or [("", np.nan)]
    ]
    frame = pd.DataFrame(rows, columns=["scan", "time", "bssid", "rssi", "last_seen"])
    return frame.drop(columns="last_seen") if frame["last_seen"].isna().all() else frame
