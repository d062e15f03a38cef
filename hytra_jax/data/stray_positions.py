"""Positions in a survey that cannot be right, such as 3987 typed for 39.87.

Distance alone does not show one, since a campus has far buildings and a site has lone gates. The
scan itself does: two places that hear one access point loudly are near each other.
"""

import numpy as np
import pandas as pd
from jaxtyping import Bool, Complex, Float64, Int

from hytra_jax.data.scans import Scans

# Log-distance path loss, with a strong transmitter and few walls so that the reach is generous.
_AT_ONE_METRE_DBM, _PATH_LOSS_EXPONENT = -20.0, 2.5
_LOUDEST = 3  # How many access points of a place are asked, and how many other places of each.
_FEWEST_IN_A_WING, _LEAST_SHARE_IN_A_WING = 3, 0.02
_NEAREST_ALONE_M = 30.0
_SAMPLED_PLACES = 200


def stray_scans(xy_m: Float64[np.ndarray, "scan 2"], scans: Scans) -> Bool[np.ndarray, " scan"]:
    """Which scans are at a place that stands alone, and that what they heard contradicts.

    Infinite positions are stray too. Missing ones are not.
    """
    stray, placed = np.isinf(xy_m).any(axis=1), np.isfinite(xy_m).all(axis=1)
    place = np.full(len(xy_m), -1)
    place[placed], places_m = pd.factorize(xy_m[placed, 0] + 1j * xy_m[placed, 1])
    if len(places_m) <= _FEWEST_IN_A_WING or not len(lone := _lone_places(places_m)):
        return stray
    readings = pd.DataFrame(
        {"place": place[scans.scan], "access_point": scans.access_point, "rss_dbm": scans.rss_dbm}
    )
    readings = readings[readings["place"] >= 0].sort_values("rss_dbm", ascending=False)
    readings = readings.drop_duplicates(["place", "access_point"])
    return stray | np.isin(place, lone[_is_contradicted(lone, places_m, readings)])


def _lone_places(places_m: Complex[np.ndarray, " place"]) -> Int[np.ndarray, " lone"]:
    """The places with too few others nearby to be a wing.

    Nearby is three times the lower quartile of the distances between places. That is the Qn scale
    of Rousseeuw and Croux (1993), which measures one building even where there are several.
    """
    sample_m = places_m[:: len(places_m) // _SAMPLED_PLACES + 1]
    apart_m = np.abs(sample_m[:, None] - sample_m)[np.triu_indices(len(sample_m), 1)]
    nearby_m = max(3 * np.quantile(apart_m, 0.25), _NEAREST_ALONE_M)
    # Places that share a small square are near each other, which settles nearly all of them.
    square = pd.factorize(np.round(places_m / (nearby_m / np.sqrt(2))))[0]
    fewest = max(_FEWEST_IN_A_WING, _LEAST_SHARE_IN_A_WING * len(places_m))
    doubted = np.flatnonzero(np.bincount(square)[square] < fewest)
    company = [np.sum(np.abs(places_m - places_m[index]) <= nearby_m) for index in doubted]
    return doubted[np.less(company, fewest)]


def _is_contradicted(
    lone: Int[np.ndarray, " lone"], places_m: Complex[np.ndarray, " place"], readings: pd.DataFrame
) -> Bool[np.ndarray, " lone"]:
    """Whether most of a place's loudest access points are heard best too far away from it.

    Readings r and s of one access point are at most reach(r) + reach(s) apart. An access point
    that only lone places hear speaks for them. A place that heard nothing has no such witness.
    """
    is_lone = readings["place"].isin(lone)
    own = readings[is_lone].groupby("place").head(_LOUDEST)
    best = readings[~is_lone].groupby("access_point").head(_LOUDEST)
    pairs = own.merge(best, on="access_point", suffixes=("", "_other"))
    apart_m = np.abs(places_m[pairs["place"]] - places_m[pairs["place_other"]])
    too_far = apart_m > _reach_m(pairs["rss_dbm"]) + _reach_m(pairs["rss_dbm_other"])
    objects = too_far.groupby([pairs["place"], pairs["access_point"]]).mean() > 0.5
    share = objects.groupby("place").sum().div(own.groupby("place").size(), fill_value=0)
    return share.reindex(lone, fill_value=1).to_numpy() > 0.5


def _reach_m(rss_dbm: pd.Series) -> pd.Series:
    """The farthest that a reading r is from its source: 10^((r(1 m) - r) / (10 n))."""
    return 10 ** ((_AT_ONE_METRE_DBM - rss_dbm) / (10 * _PATH_LOSS_EXPONENT))
