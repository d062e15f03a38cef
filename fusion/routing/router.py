"""The shortest walk between two places in a building. See docs/routes.md."""

import contextlib
import difflib
import functools
import itertools
import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely
from jaxtyping import Float64

from fusion.routing.graph import BuildingGraph, Nodes, Storey
from fusion.routing.visibility import FloorGraph
from indoor_core.errors import InputError
from indoor_core.plans.areas import Area
from indoor_core.plans.zones import Kind

_SNAP_M, _LANDING_M = 2.0, 3.0

_Places = list[tuple[int, shapely.Geometry]]  # Each with the index of its floor.


class Route(NamedTuple):
    """The corners of a walk.

    Attributes:
        xy_m: Each in the coordinates of its floor.
        floor: The label of each one's floor.
        by: How each is reached: "walk", "stairs", "escalator", "lift" or "ramp".
        distance_m: Walked up to each, flights of stairs included.
    """

    xy_m: Float64[np.ndarray, "corner 2"]
    floor: tuple[str | None, ...]
    by: tuple[str, ...]
    distance_m: Float64[np.ndarray, " corner"]

    @property
    def length_m(self) -> float:
        return float(self.distance_m[-1])

    def directions(self) -> list[str]:
        """One sentence for each walk and each change of floor."""
        rows = range(1, len(self.by))
        legs = [(by, list(run)) for by, run in itertools.groupby(rows, self.by.__getitem__)]
        steps: list[tuple[str, int, float]] = []
        for number, (by, run) in enumerate(legs):
            length_m = self.distance_m[run[-1]] - self.distance_m[run[0] - 1]
            if by == "walk" and length_m < _LANDING_M and 0 < number < len(legs) - 1:
                continue
            if steps and steps[-1][0] == by:  # Flights with only a landing between are one climb.
                steps.pop()
            steps.append((by, run[-1], length_m))
        aims = [f"the {by}" for by, _, _ in steps[1:]] + ["your destination"]
        return [
            f"Walk {length_m:.0f} m to {aim}"
            if by == "walk"
            else f"Take the {by} to floor {self.floor[row]}"
            for (by, row, length_m), aim in zip(steps, aims, strict=False)
        ]


def _key(text: object) -> str:
    return " ".join(str(text).casefold().split())


class Router:
    """Finds routes through the storeys, given from the bottom up. Threads may share one."""

    def __init__(self, storeys: Sequence[Storey]) -> None:
        self.storeys = storeys
        self._graph = functools.cache(functools.partial(BuildingGraph, storeys))
        self._lock = threading.Lock()  # Prepared geometries build their indices on first use.

    def route(self, start: str, end: str, step_free: bool = False) -> Route:
        """The shortest walk. The first call, with and without `step_free`, builds its graph.

        Args:
            start: `x,y,floor`, `name` or `name@floor`. Of several of one name, the nearest counts.
            end: The same.
            step_free: Keep off stairs and escalators.
        """
        places = [self._find(text) for text in (start, end)]
        with self._lock:
            graph = self._graph(step_free)
            starts, ends = self._nodes(graph, start, places[0]), self._nodes(graph, end, places[1])
            rows = list(graph.shortest(starts, ends))
        if not rows:
            raise InputError(self._why_not(start, end, step_free, places))
        at, floor, by, length_m = zip(*rows, strict=True)
        labels = tuple(self.storeys[number].label for number in floor)
        return Route(np.c_[np.real(at), np.imag(at)], labels, by, np.cumsum(length_m))

    def _why_not(self, start: str, end: str, step_free: bool, places: list[_Places]) -> str:
        if {floor for floor, _ in places[0]} & {floor for floor, _ in places[1]}:
            cause = "Check that the plan has the doors on the way"
        elif not any(area.connector for storey in self.storeys for area in storey.areas):
            cause = "No stairs or lifts are known: give GeoJSON plans with polygons of those types"
        else:
            needed = "lifts or ramps" if step_free else "stairs or lifts"
            cause = f"Check that the plans have the doors, and {needed} that lie over one another"
        way = "step-free way" if step_free else "way"
        return f"There is no {way} from {start} to {end}. {cause}."

    def _floor(self, label: str) -> int:
        labels = [storey.label for storey in self.storeys]
        if len(labels) == 1 and (not label or (labels[0] is None and "," not in label)):
            return 0
        if _key(label) not in (keys := list(map(_key, labels))):
            problem = f"There is no floor {label!r}" if label else "Give a point as x,y,floor"
            raise InputError(f"{problem}. The floors are {', '.join(map(str, labels))}.")
        return keys.index(_key(label))

    def _find(self, text: str) -> _Places:
        """The floor and the shape of all that a text may mean."""
        named = [(n, area) for n, s in enumerate(self.storeys) for area in s.areas if area.name]
        if found := [(n, area.shape) for n, area in named if _key(area.name) == _key(text)]:
            return found
        x, y, label = [*text.replace("@", ",", 1).split(",", 2), "", ""][:3]
        xy_m = np.full(2, np.nan)
        with contextlib.suppress(ValueError):
            xy_m = np.array([float(x), float(y)] if "," in text else xy_m)
        if (abs(xy_m) < 1e9).all():
            return [(self._floor(label.strip()), shapely.Point(xy_m))]
        name, label = text.rsplit("@", 1) if "@" in text else (text, "")
        if label:
            named = [(n, area) for n, area in named if n == self._floor(label.strip())]
        if found := [(n, area.shape) for n, area in named if _key(area.name) == _key(name)]:
            return found
        names = {_key(area.name): area.name for _, area in named}
        close = " or ".join(names[key] for key in difflib.get_close_matches(_key(name), names))
        remedy = f"Did you mean {close}?" if close else "Give a room's name, or x,y,floor."
        raise InputError(f"No place is called {text!r}. {remedy}")

    def _nodes(self, graph: BuildingGraph, text: str, places: _Places) -> Nodes:
        rows = []
        for number, shape in places:
            floor = graph.floors[number]
            if not isinstance(shape, shapely.Point):
                entries = floor.entries(shape)
            elif not (entries := floor.nearest(shape, 1e-6)):
                entries = self._nearest_walkable(floor, self.storeys[number].areas, shape)
            rows += [(*entry, number) for entry in entries]
        if not rows:
            raise InputError(f"{text} is not at or beside any place where one can walk.")
        return Nodes.of(rows)

    @staticmethod
    def _nearest_walkable(
        floor: FloorGraph, areas: Sequence[Area], point: shapely.Point
    ) -> list[tuple[complex, int]]:
        """A point in a shop stands for the shop's front; one in a wall moves out of it."""
        closed = Kind.OBSTACLE, Kind.ROOM, Kind.UNTYPED
        shops = [area.shape for area in areas if area.kind in closed]
        around = sorted((shop for shop in shops if shop.contains(point)), key=shapely.area)
        return (around and floor.entries(around[0], point)) or floor.nearest(point, _SNAP_M)
