"""Choosing the walks that a venue is calibrated on.

A venue is used on routes that nobody surveyed, and with other phones. So a held-out walk takes all
repeats of its route with it, and where there are several phones, one is left out of the fit.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64, Int

from hytra_jax.data.site import apart_by_floor
from indoor_app.tracking.layout import Layout, points_along
from indoor_app.tracking.survey import between
from indoor_app.tracking.walks import marks_of
from indoor_core.recording import Recording

# Two walks repeat each other if this share of each lies within this distance of the other.
_REPEATED_SHARE, _SAME_PATH_M = 0.7, 2.0
_PIECES, _PIECE_LIMITS_S = 15, (20.0, 150.0)
_LEAST_FITTED_SHARE = 1 / 3  # Of each floor's scans.


class WalkSplit(NamedTuple):
    """A survey's walks, of which long ones are cut into parts, and the role of each.

    Attributes:
        walks: All of them.
        fitted: Those that the first fit learns from.
        held_out: Those on routes that it does not learn. The rest are the left-out phone's.
    """

    walks: list[Recording]
    fitted: Bool[np.ndarray, " walk"]
    held_out: Bool[np.ndarray, " walk"]

    def take(self, chosen: Bool[np.ndarray, " walk"]) -> list[Recording]:
        """The walks that a mask picks."""
        return [self.walks[index] for index in np.flatnonzero(chosen)]


def split_walks(walks: Sequence[Recording], layout: Layout, share: float, seed: int) -> WalkSplit:
    """Holds out about `share` of the scans by whole routes, and then one of several phones."""
    pieces, rng = _in_pieces(walks), np.random.default_rng(seed)
    scans = _scans_by_floor(pieces, layout)
    route, held_out = route_numbers(pieces, layout), np.zeros(len(pieces), bool)
    for number in rng.permutation(route.max() + 1):
        widened = held_out | (route == number)
        if scans[held_out].sum() < share * scans.sum() and _can_spare(scans, widened, 0.5):
            held_out = widened
    phone = np.array([piece.device or "" for piece in pieces])
    for name in rng.permutation(np.unique(phone[held_out])):
        left_out = held_out | (phone == name)
        if _can_spare(scans, left_out, _LEAST_FITTED_SHARE):
            return WalkSplit(pieces, ~left_out, held_out)
    return WalkSplit(pieces, ~held_out, held_out)


def route_numbers(walks: Sequence[Recording], layout: Layout) -> Int[np.ndarray, " walk"]:
    """Numbers the routes. Walks that repeat one another, in either direction, share a number."""
    from scipy.sparse.csgraph import connected_components  # Only training needs them.
    from scipy.spatial import KDTree

    paths_m = []
    for walk in walks:
        path = points_along(marks_of(walk), spacing_m=_SAME_PATH_M / 2)
        floor = layout.floor_index(path.floor, len(path))
        paths_m.append(apart_by_floor(layout.inside_m(path)[:, :2], floor))
    points_m, lengths = np.concatenate(paths_m), list(map(len, paths_m))
    owner = np.repeat(np.arange(len(walks)), lengths)
    shared = np.zeros((len(walks), len(walks)))
    for index, path_m in enumerate(paths_m):
        apart_m, _ = KDTree(path_m).query(points_m, distance_upper_bound=_SAME_PATH_M)
        shared[index] = np.bincount(owner, np.isfinite(apart_m)) / lengths
    return connected_components(np.minimum(shared, shared.T) >= _REPEATED_SHARE)[1]


def _can_spare(
    scans: Float64[np.ndarray, "walk floor"], spared: Bool[np.ndarray, " walk"], kept_share: float
) -> bool:
    return bool((scans[~spared].sum(axis=0) >= kept_share * scans.sum(axis=0)).all())


def _scans_by_floor(
    walks: Sequence[Recording], layout: Layout
) -> Float64[np.ndarray, "walk floor"]:
    """Each walk's scans, shared out as its waypoints are. The last column is for no known floor."""
    scans = np.zeros((len(walks), len(layout.floors) + 1))
    for row, walk in zip(scans, walks, strict=True):
        marks = marks_of(walk)
        floors = layout.floor_index(marks.floor, len(marks))
        np.add.at(row, floors, (len(walk.scans) + 0.01) / len(marks))
    return scans


def _in_pieces(walks: Sequence[Recording]) -> list[Recording]:
    """The walks, with long ones cut at waypoints, so that even a single walk can spare a part."""
    total_s = sum(np.ptp(marks_of(walk).time_s) for walk in walks)
    piece_s, pieces = np.clip(total_s / _PIECES, *_PIECE_LIMITS_S), []
    for walk in walks:
        time_s = marks_of(walk).time_s
        cuts_s = [time_s[0]]
        for mark_s in time_s[time_s < time_s[-1] - piece_s]:
            if mark_s >= cuts_s[-1] + piece_s:
                cuts_s.append(mark_s)
        edges_s = [-np.inf, *cuts_s[1:], np.inf]
        for number in range(len(cuts_s)):
            name = walk.name if len(cuts_s) == 1 else f"{walk.name} (part {number + 1})"
            piece = between(walk, *edges_s[number : number + 2])
            pieces.append(dataclasses.replace(piece, name=name))
    return pieces
