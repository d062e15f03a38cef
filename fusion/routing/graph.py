"""A building's floors as one graph, joined by vertical connectors: stairs, lifts and ramps."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import shapely
import shapely.affinity
from scipy.sparse import csgraph, csr_array

from fusion.routing.visibility import (
    CONNECTORS_WITH_STEPS,
    Edges,
    FloorGraph,
    Indices,
    Points,
    points_in,
)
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
    """Moves each floor that has a frame of its own to where most connectors meet those below.

    Such plans were put on the globe one by one, and may be far out. Each pair of like connectors
    votes for the shift that would join them, as in a Hough transform.
    """
    moved = list(storeys[:1])
    for below, storey in itertools.pairwise(storeys):
        shift = complex(*storey.shift_m) - complex(*below.shift_m)
        low, high = ([area for area in floor.areas if area.connector] for floor in (below, storey))
        if shift and low and high:
            under, over = (points_in(shapely.centroid([a.shape for a in f])) for f in (low, high))
            alike = np.equal.outer(
                [area.connector for area in low], [area.connector for area in high]
            )
            shifts = np.r_[shift, (under[:, None] - over)[alike]]
            tree = shapely.STRtree(shapely.points(shifts.real, shifts.imag))
            candidate, voter = tree.query(tree.geometries, "dwithin", _SAME_PLACE_M)
            votes = np.bincount(candidate)
            if votes.max() >= max(_LEAST_VOTES, 2 * votes[0]):
                shift = shifts[voter[candidate == votes.argmax()]].mean()
        shift += complex(*moved[-1].shift_m)
        moved.append(storey._replace(shift_m=(float(shift.real), float(shift.imag))))
    return moved


class Nodes(NamedTuple):
    """Walkable points: where each is, in which connected part, and on which floor."""

    at: Points
    part: Indices
    floor: Indices

    @classmethod
    def of(cls, rows: Sequence[tuple[complex, int, int]]) -> Self:
        """From a row for each node."""
        at, part, floor = np.array(rows, complex).reshape(-1, 3).T
        return cls(at, part.real.astype(int), floor.real.astype(int))

    def followed_by(self, others: "Nodes") -> "Nodes":
        """These nodes, and then the others."""
        return Nodes(*map(np.concatenate, zip(self, others, strict=True)))


class _VerticalEdge(NamedTuple):
    connector: str
    length_m: float
    cost_m: float


class BuildingGraph:
    """All floors as one graph. Its nodes are each floor's corners, then the connectors' entries."""

    def __init__(self, storeys: Sequence[Storey], step_free: bool) -> None:
        self.floors = [FloorGraph(storey.areas, step_free) for storey in storeys]
        corner_counts = [len(floor.corners) for floor in self.floors]
        *self._first_corner, self._first_entry = np.cumsum([0, *corner_counts]).tolist()
        connectors, rows = [], []
        for number, storey in enumerate(storeys):
            for area in storey.areas:
                if area.connector and not (step_free and area.connector in CONNECTORS_WITH_STEPS):
                    for at, part in self.floors[number].entries(area.shape):
                        connectors.append(area)
                        rows.append((at, part, number))
        self._entries = Nodes.of(rows)
        self._at = np.concatenate([*(floor.corners for floor in self.floors), self._entries.at])
        self._floor = np.r_[np.arange(len(storeys)).repeat(corner_counts), self._entries.floor]

        among_corners = [
            floor.edges + first
            for floor, first in zip(self.floors, self._first_corner, strict=True)
        ]
        from_entries = self._sight_lines(self._entries, self._entries, self._first_entry)
        level = np.hstack([*among_corners, from_entries])
        self._vertical = {
            (self._first_entry + low, self._first_entry + high): edge
            for low, high, edge in _vertical_edges(storeys, connectors, self._entries)
        }
        self._edges = np.hstack([level, np.array(list(self._vertical), int).reshape(-1, 2).T])
        vertical_m = [edge.cost_m for edge in self._vertical.values()]
        self._cost_m = np.r_[abs(self._at[level[0]] - self._at[level[1]]), vertical_m]

    def _sight_lines(self, nodes: Nodes, others: Nodes, first: int) -> Edges:
        """From `nodes`, numbered from `first`, to the corners and the `others` after those."""
        found = [np.zeros((2, 0), int)]
        for number in np.unique(nodes.floor):
            floor, here = self.floors[number], np.flatnonzero(nodes.floor == number)
            there = np.flatnonzero(others.floor == number)
            points = nodes.at[here], nodes.part[here]
            point, corner = floor.corners_seen(*points)
            found.append(np.array([first + here[point], self._first_corner[number] + corner]))
            point, other = floor.points_seen(*points, others.at[there], others.part[there])
            edges = np.array([first + here[point], self._first_entry + there[other]])
            found.append(edges[:, edges[0] > edges[1]])
        return np.hstack(found)

    def shortest(self, starts: Nodes, ends: Nodes) -> Iterator[tuple[complex, int, str, float]]:
        """The cheapest path from any start to any end, by Dijkstra's algorithm; empty if none.

        Yields:
            Each node's place and floor, and how and how far one goes to reach it.
        """
        added, first_start = starts.followed_by(ends), len(self._at)
        first_end = first_start + len(starts.at)
        at, floor = np.r_[self._at, added.at], np.r_[self._floor, added.floor]
        new = self._sight_lines(added, self._entries.followed_by(starts), first_start)
        cost_m = np.r_[self._cost_m, abs(at[new[0]] - at[new[1]])] + 1e-9  # Zero would be no edge.
        edges = np.hstack([self._edges, new]).astype(np.int32)
        total_m, before, _ = csgraph.dijkstra(
            csr_array((cost_m, edges), shape=(len(at), len(at))),
            directed=False,
            indices=np.arange(first_start, first_end),
            return_predecessors=True,
            min_only=True,
        )
        path = [first_end + total_m[first_end:].argmin()]
        if np.isinf(total_m[path[0]]):
            return
        while before[path[0]] >= 0:
            path.insert(0, before[path[0]])
        for last, node in itertools.pairwise([path[0], *path]):
            if edge := self._vertical.get((min(last, node), max(last, node))):
                yield at[node], floor[node], edge.connector, edge.length_m
            else:
                yield at[node], floor[node], "walk", abs(at[node] - at[last])


def _vertical_edges(
    storeys: Sequence[Storey], connectors: Sequence[Area], entries: Nodes
) -> Iterator[tuple[int, int, _VerticalEdge]]:
    """Joins connectors that lie over one another: stairs to the next floor, and lifts to any."""
    shift_m = np.array([storey.shift_m for storey in storeys])[entries.floor]
    shapes = [
        shapely.affinity.translate(a.shape, *by) for a, by in zip(connectors, shift_m, strict=True)
    ]
    at, tree = entries.at + shift_m @ (1, 1j), shapely.STRtree(shapes)
    for low, high in tree.query(tree.geometries, "dwithin", _ABOVE_M).T:
        kind, floors = connectors[low].connector, entries.floor[high] - entries.floor[low]
        if kind != connectors[high].connector or floors < 1:
            continue
        rise_m = storeys[entries.floor[high]].height_m - storeys[entries.floor[low]].height_m
        across_m = abs(at[high] - at[low])
        if kind == "lift":
            cost_m = LIFT_WAIT_M + _LIFT_M_PER_M * rise_m + across_m
            yield low, high, _VerticalEdge(kind, 0.0, cost_m)
        elif floors == 1:
            length_m = np.hypot(rise_m, max(across_m, _RUN_PER_RISE[kind] * rise_m))
            yield low, high, _VerticalEdge(kind, length_m, length_m)
