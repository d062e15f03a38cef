"""A building's floors as one graph, joined by their stairs and lifts."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import shapely
import shapely.affinity
from scipy.sparse import csgraph, csr_array

from fusion.routing.visibility import STEPPED, FloorGraph, points_in
from indoor_core.plans.areas import Area

LIFT_WAIT_M = 20.0  # Waiting for a lift weighs as much as walking this far.
_LIFT_M_PER_M = 0.5
_RUN_PER_RISE = {"stairs": 3**0.5, "escalator": 3**0.5, "ramp": 12.0}
_ABOVE_M = 0.5
_SAME_PLACE_M, _LEAST_VOTES = 2.0, 4


class Storey(NamedTuple):
    """One floor of a building.

    Attributes:
        label: As the user writes it; None if the building has just this floor.
        areas: Its polygons, in the floor's own coordinates.
        height_m: Above any one level.
        shift_m: What to add to its coordinates so that the floors lie over one another.
    """

    label: str | None
    areas: Sequence[Area]
    height_m: float = 0.0
    shift_m: tuple[float, float] = (0.0, 0.0)


def lined_up(storeys: Sequence[Storey]) -> list[Storey]:
    """Moves each floor that has a frame of its own to where most stairs and lifts meet those below.

    Such plans were put on the globe one by one, and may be far out.
    """
    moved = list(storeys[:1])
    for below, storey in itertools.pairwise(storeys):
        shift = complex(*storey.shift_m) - complex(*below.shift_m)
        low, high = ([area for area in floor.areas if area.way] for floor in (below, storey))
        if shift and low and high:
            under, over = (points_in(shapely.centroid([a.shape for a in f])) for f in (low, high))
            alike = np.equal.outer([area.way for area in low], [area.way for area in high])
            offers = np.r_[shift, (under[:, None] - over)[alike]]
            tree = shapely.STRtree(shapely.points(offers.real, offers.imag))
            offer, backer = tree.query(tree.geometries, "dwithin", _SAME_PLACE_M)
            votes = np.bincount(offer)
            if votes.max() >= max(_LEAST_VOTES, 2 * votes[0]):
                shift = offers[backer[offer == votes.argmax()]].mean()
        shift += complex(*moved[-1].shift_m)
        moved.append(storey._replace(shift_m=(float(shift.real), float(shift.imag))))
    return moved


class Spots(NamedTuple):
    """Walkable points, each in a connected part of a floor."""

    at: np.ndarray
    part: np.ndarray
    floor: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[tuple[complex, int, int]]) -> "Spots":
        at, part, floor = np.array(rows, complex).reshape(-1, 3).T
        return cls(at, part.real.astype(int), floor.real.astype(int))


class BuildingGraph:
    """All floors as one graph. Its nodes are the corners, and then the ways' entries."""

    def __init__(self, storeys: Sequence[Storey], step_free: bool) -> None:
        self.floors = [FloorGraph(storey.areas, step_free) for storey in storeys]
        self._first = np.cumsum([0, *(len(floor.corners) for floor in self.floors)])
        rows = [
            (area, (*entry, number))
            for number, storey in enumerate(storeys)
            for area in storey.areas
            if area.way and not (step_free and area.way in STEPPED)
            for entry in self.floors[number].entries(area.shape)
        ]
        self._entries = Spots.of([spot for _, spot in rows])
        self._at = np.concatenate([*(floor.corners for floor in self.floors), self._entries.at])
        self._floor = np.r_[
            np.arange(len(storeys)).repeat(np.diff(self._first)), self._entries.floor
        ]
        pairs = [
            floor.pairs + first for floor, first in zip(self.floors, self._first, strict=False)
        ]
        level = np.hstack(
            [*pairs, self._sight_lines(self._entries, self._entries, self._first[-1])]
        )
        self._climbs = {
            (low + self._first[-1], high + self._first[-1]): climb
            for low, high, climb in _climbs(storeys, [area for area, _ in rows], self._entries)
        }
        self._pairs = np.hstack([level, np.array(list(self._climbs), int).reshape(-1, 2).T])
        climbing_m = [climb.cost_m for climb in self._climbs.values()]
        self._cost_m = np.r_[abs(self._at[level[0]] - self._at[level[1]]), climbing_m]

    def _sight_lines(self, spots: Spots, others: Spots, first: int) -> np.ndarray:
        """From `spots`, numbered from `first`, to the corners and the `others` after those."""
        found = [np.zeros((2, 0), int)]
        for number in np.unique(spots.floor):
            floor, here = self.floors[number], np.flatnonzero(spots.floor == number)
            there = np.flatnonzero(others.floor == number)
            points = spots.at[here], spots.part[here]
            point, corner = floor.corners_seen(*points)
            found.append(np.array([first + here[point], self._first[number] + corner]))
            point, other = floor.points_seen(*points, others.at[there], others.part[there])
            pairs = np.array([first + here[point], self._first[-1] + there[other]])
            found.append(pairs[:, pairs[0] > pairs[1]])
        return np.hstack(found)

    def shortest(self, starts: Spots, ends: Spots) -> Iterator[tuple[complex, int, str, float]]:
        """Each node's place and floor, and how and how far one goes to reach it; or nothing."""
        spots = Spots(*map(np.concatenate, zip(starts, ends, strict=True)))
        others = Spots(*map(np.concatenate, zip(self._entries, starts, strict=True)))
        first, at, floor = len(self._at), np.r_[self._at, spots.at], np.r_[self._floor, spots.floor]
        new = self._sight_lines(spots, others, first)
        cost_m = np.r_[self._cost_m, abs(at[new[0]] - at[new[1]])] + 1e-9  # Zero would be no edge.
        graph = csr_array((cost_m, np.hstack([self._pairs, new]).astype(np.int32)), (len(at),) * 2)
        first_end = first + len(starts.at)
        total_m, before, _ = csgraph.dijkstra(
            graph, False, np.arange(first, first_end), return_predecessors=True, min_only=True
        )
        nodes = [first_end + total_m[first_end:].argmin()]
        if np.isinf(total_m[nodes[0]]):
            return
        while before[nodes[0]] >= 0:
            nodes.insert(0, before[nodes[0]])
        for last, node in itertools.pairwise([nodes[0], *nodes]):
            climb = self._climbs.get((min(last, node), max(last, node)))
            by, length_m = climb[:2] if climb else ("walk", abs(at[node] - at[last]))
            yield at[node], floor[node], by, length_m


class _Climb(NamedTuple):
    way: str
    length_m: float
    cost_m: float


def _climbs(
    storeys: Sequence[Storey], areas: Sequence[Area], entries: Spots
) -> Iterator[tuple[int, int, _Climb]]:
    """Joins ways that lie over one another: stairs to the next floor, and lifts to any."""
    shift_m = np.array([storey.shift_m for storey in storeys])[entries.floor]
    shapes = [
        shapely.affinity.translate(a.shape, *by) for a, by in zip(areas, shift_m, strict=True)
    ]
    at, tree = entries.at + shift_m @ (1, 1j), shapely.STRtree(shapes)
    for low, high in tree.query(tree.geometries, "dwithin", _ABOVE_M).T:
        way, floors = areas[low].way, entries.floor[high] - entries.floor[low]
        if way != areas[high].way or floors < 1:
            continue
        rise_m = storeys[entries.floor[high]].height_m - storeys[entries.floor[low]].height_m
        across_m = abs(at[high] - at[low])
        if way == "lift":
            yield low, high, _Climb(way, 0.0, LIFT_WAIT_M + _LIFT_M_PER_M * rise_m + across_m)
        elif floors == 1:
            length_m = np.hypot(rise_m, max(across_m, _RUN_PER_RISE[way] * rise_m))
            yield low, high, _Climb(way, length_m, length_m)
