"""From a walk's WiFi reports to scans that say each thing once, at the time it was heard.

A phone reports its whole cache, so about half of a report repeats earlier ones.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from hytra_jax.data.scans import Scans
from hytra_jax.data.survey import Survey
from indoor_core.addresses import radio_name
from indoor_core.recording import Recording, Scan

# A new reading may be as old as the pause since the last report, within these limits.
_AGE_LIMITS_S = (5.0, 15.0)
_STAMP_JITTER_S = 0.1  # Phones derive last-seen times from another clock, anew for each report.


class FreshReadings:
    """Takes one phone's reports in order, and keeps what is new and recent in each."""

    def __init__(self) -> None:
        self._seen_s: dict[str, float] = {}
        self._previous: Scan | None = None
        self._listed_dbm: Mapping[str, float] = {}

    def __call__(self, report: Scan) -> Scan:
        """The fresh readings, perhaps none, stamped with their median last-seen time."""
        report = _in_one_spelling(report)
        previous, self._previous = self._previous, report
        if report.last_seen_s is None:  # Then only a list that has not changed at all is stale.
            repeated = report.rss_dbm == self._listed_dbm
            self._listed_dbm = report.rss_dbm or self._listed_dbm  # Throttling yields empty ones.
            return Scan(report.time_s, {} if repeated else report.rss_dbm)
        pause_s = 0.0 if previous is None else report.time_s - previous.time_s
        oldest_s = report.time_s - float(np.clip(pause_s, *_AGE_LIMITS_S))
        fresh = {
            name: seen_s
            for name in report.rss_dbm
            if (seen_s := report.last_seen_s.get(name, report.time_s)) >= oldest_s
            and seen_s > self._seen_s.get(name, -np.inf) + _STAMP_JITTER_S
        }
        self._seen_s = {k: s for k, s in self._seen_s.items() if s >= oldest_s - _AGE_LIMITS_S[1]}
        # A stamp from the future must not silence its access point until then.
        self._seen_s |= {k: min(s, report.time_s + _AGE_LIMITS_S[0]) for k, s in fresh.items()}
        time_s = min(float(np.median([*fresh.values()] or [np.inf])), report.time_s)
        return Scan(time_s, {name: report.rss_dbm[name] for name in fresh})


def _in_one_spelling(report: Scan) -> Scan:
    """A client may spell an address one way in `rss_dbm`, and another in `last_seen_s` or later."""
    rss_dbm: dict[str, float] = {}
    for name, value in zip(map(radio_name, report.rss_dbm), report.rss_dbm.values(), strict=True):
        rss_dbm[name] = max(value, rss_dbm.get(name, value))
    seen_s = report.last_seen_s and {radio_name(k): s for k, s in report.last_seen_s.items()}
    return Scan(report.time_s, rss_dbm, seen_s)


def fresh_scans(recording: Recording) -> Survey:
    """One row for each of a walk's reports, with a `time` column; a stale report is empty."""
    return as_survey(list(map(FreshReadings(), recording.scans)))


def as_survey(scans: Sequence[Scan]) -> Survey:
    """The scans as they are, with a `time` column."""
    time_s = np.array([scan.time_s for scan in scans], float)
    return Survey(Scans.from_dicts(scan.rss_dbm for scan in scans), pd.DataFrame({"time": time_s}))
