"""Finding the BSSIDs that are one radio, so that its signal counts once."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Int32

from hytra_jax.data.scans import Scans
from indoor_core.addresses import radio_key

_NEIGHBOURS = 4
_FEWEST_TOGETHER, _LEAST_OVERLAP, _MOST_APART_DB = 3, 0.5, 1.5
FEWEST_READINGS = 3


def group_radios(scans: Scans) -> Int32[np.ndarray, " access_point"]:
    """Numbers the radios; -1 marks an access point that was heard too seldom to map.

    Two BSSIDs are one radio if their addresses are alike and they are heard together, equally loud.
    """
    from scipy import sparse  # Only training needs it.

    names, count = scans.access_points, len(scans.access_points)
    rss_dbm = sparse.csr_array(
        (scans.rss_dbm, (scans.access_point, scans.scan)), shape=(count, len(scans))
    )
    heard, readings = (rss_dbm != 0).astype(np.float32), np.diff(rss_dbm.indptr)
    # Vendors vary the first or the last octet between the networks of one radio.
    order = np.array(sorted(range(count), key=lambda n: (names[n][3:], names[n])), int)
    steps = range(1, _NEIGHBOURS + 1)
    first = np.concatenate([order[:-step] for step in steps])
    second = np.concatenate([order[step:] for step in steps])
    both = heard[first] * heard[second]
    together = both.sum(axis=1)
    apart_db = abs((rss_dbm[first] - rss_dbm[second]) * both).sum(axis=1)
    overlap = _LEAST_OVERLAP * np.maximum(readings[first], readings[second])
    same = together >= np.maximum(overlap, _FEWEST_TOGETHER)
    same &= apart_db <= _MOST_APART_DB * together
    links = sparse.coo_array((np.ones(same.sum()), (first[same], second[same])), (count, count))
    group = sparse.csgraph.connected_components(links, directed=False)[1]
    kept = np.bincount(group, readings) >= FEWEST_READINGS
    return np.where(kept[group], np.cumsum(kept)[group] - 1, -1).astype(np.int32)


def by_radio(
    scans: Scans, radio_of: Mapping[str, int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The scan, radio and mean dBm of each radio that a scan heard, in the order of the scans."""
    radio = np.array([radio_of.get(radio_key(name), -1) for name in scans.access_points], int)
    radio = radio[scans.access_point]
    known, width = radio >= 0, radio.max(initial=0) + 1
    pairs, pair = np.unique((scans.scan * width + radio)[known], return_inverse=True)
    return (
        pairs // width,
        pairs % width,
        np.bincount(pair, scans.rss_dbm[known]) / np.bincount(pair),
    )
