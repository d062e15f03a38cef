"""Gathering the rows of a long WiFi table, one a reading, into scans."""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

_SAME_QUICK_SCAN_S, _SAME_SCAN_S, _LONGEST_SCAN_S = 0.1, 1.0, 60.0
_REPEATED_SHARE = 0.25  # A single scan may list a few access points twice, but not this many.


def number_groups(keys: pd.DataFrame) -> Int[np.ndarray, " row"]:
    """Numbers equal rows alike, in order of first appearance; empty cells equal each other."""
    return keys.groupby(list(keys), sort=False, dropna=False).ngroup().to_numpy()


def fill_down(labels: pd.DataFrame) -> pd.DataFrame:
    """Gives every row of a scan the labels that only its first row has."""
    marks = labels.filter(["scan", "time"]).dropna(axis="columns", how="all")
    if marks.empty or labels.notna().all(axis=None):
        return labels
    marks = marks.iloc[:, :1].ffill()
    return labels.groupby(np.cumsum(np.diff(number_groups(marks), prepend=-1) != 0)).ffill()


def _by_time(
    group: Int[np.ndarray, " row"],
    bssid: Int[np.ndarray, " row"],
    time_s: Float[np.ndarray, " row"],
) -> Int[np.ndarray, " row"]:
    # Some loggers stamp each reading of a scan a few milliseconds apart.
    order = np.lexsort((time_s, group))
    step_s, burst = np.diff(time_s[order], prepend=-np.inf), np.empty(len(order), int)
    apart = (np.diff(group[order], prepend=-1) != 0) | (step_s >= _SAME_SCAN_S)
    burst[order] = np.cumsum(apart)
    # A burst that hears one access point at two times is several quick scans.
    readings = pd.DataFrame({"burst": burst, "bssid": bssid, "time": time_s}).drop_duplicates()
    crowded = np.isin(burst, readings["burst"][readings.duplicated(["burst", "bssid"])])
    burst[order] = np.cumsum(apart | (crowded[order] & (step_s > _SAME_QUICK_SCAN_S)))
    return burst


def _repeating(
    group: Int[np.ndarray, " row"], bssid: Int[np.ndarray, " row"], rss: Float[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """Whether a row's group has new readings of so many access points that it is several scans."""
    pair = pd.Series(group * (bssid.max(initial=0) + 2) + bssid)
    repeated = pair.duplicated().to_numpy()
    if repeated.any():
        repeated = repeated & ~pd.DataFrame({"pair": pair, "rss": rss}).duplicated().to_numpy()
    return (np.bincount(group, repeated) > _REPEATED_SHARE * np.bincount(group).clip(1))[group]


def _by_repeats(
    group: Int[np.ndarray, " row"], bssid: Int[np.ndarray, " row"]
) -> Int[np.ndarray, " row"]:
    """In the file's order, an access point's next reading begins its group's next scan."""
    scan, count = np.empty(len(group), int), 0
    heard: set[int] = set()
    order, current = np.argsort(group, kind="stable"), -1
    for row, own, name in zip(order, group[order].tolist(), bssid[order].tolist(), strict=True):
        if own != current or name in heard:
            current, heard, count = own, set(), count + 1
        heard.add(name)
        scan[row] = count
    return scan


def group_readings(
    keys: pd.DataFrame, bssid: Int[np.ndarray, " row"], rss_dbm: Float[np.ndarray, " row"]
) -> Int[np.ndarray, " row"]:
    """Numbers each row's scan, in order of first appearance. `keys` are the rows' labels."""
    if not len(keys):
        return np.zeros(0, int)
    scan = number_groups(keys.drop(columns="time", errors="ignore").assign(all=0))
    named, timed = (name in keys and keys[name].notna().all() for name in ("scan", "time"))
    # Scan numbers may start again with each take, and a clock may show only the minute.
    if timed:
        several = np.ones(len(scan), bool)
        if named:
            times = keys["time"].groupby(scan)
            lasting = (times.max() - times.min() > _LONGEST_SCAN_S).to_numpy()
            several = lasting[scan] | _repeating(scan, bssid, rss_dbm)
        time_s = keys["time"].to_numpy()[several]
        scan = scan.copy()
        scan[several] = len(scan) + _by_time(scan[several], bssid[several], time_s)
    several = _repeating(scan, bssid, rss_dbm) if named or timed else np.ones(len(scan), bool)
    scan = pd.factorize(scan)[0]
    scan[several] = len(scan) + _by_repeats(scan[several], bssid[several])
    return pd.factorize(scan)[0]
