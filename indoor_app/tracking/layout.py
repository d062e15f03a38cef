"""A venue's floors in one frame, and what it costs to walk where."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from jaxtyping import Float64, Int, UInt8

from fusion.particle.model import COST_UNIT, WalkMap, make_walk_map
from indoor_core.errors import InputError
from indoor_core.floors import floor_order, storeys
from indoor_core.geometry.lattice import Lattice
from indoor_core.labels import label_key
from indoor_core.model_folder import ModelPart
from indoor_core.plans.areas import Area, areas_of
from indoor_core.plans.zones import Grid, Plan, Zone, floor_shifts_m
from indoor_core.track import Track

Floor = str | None
STOREY_M = 4.0
MAX_SIDE_M = 5000.0
# In nats. People do enter shops, and plans are wrong in places, so nothing is impossible.
_COSTS = {Zone.OUTSIDE: 2.5, Zone.OPEN: 0.0, Zone.ROOM: 0.1, Zone.BLOCK: 1.8, Zone.WALL: 4.0}
_WALKED_SHARE = 0.15  # A kind of zone that holds this much of a floor's survey is free.
_FINEST_SQUARE_M, _MOST_SQUARES = 0.25, 24e6
_FINEST_CELL_M, _MOST_CELLS = 1.5, 45_000
_MARGIN_M, _REACH_M = 10.0, 30.0


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """Inside the tracker, a position is the user's own less its floor's `origin_m`.

    Attributes:
        floors: The labels from the bottom up; a venue without any has one, None.
        height_m: Of each floor.
        origin_m: The corner of the map, in each floor's own coordinates.
        square_m: The side of the squares of `zones` and `cost`.
        zones: What the plans show; a floor without one is all open.
        cost: Of walking there; see `WalkMap`.
        lattice: The cells that WiFi is mapped on.
        crs: The projection of the user's coordinates, if they were given in degrees.
        areas: Each floor's polygons, with their names, for routes.
    """

    floors: tuple[Floor, ...]
    height_m: Float64[np.ndarray, " floor"]
    origin_m: Float64[np.ndarray, "floor 2"]
    square_m: float
    zones: UInt8[np.ndarray, "floor x y"]
    cost: UInt8[np.ndarray, "floor x y"]
    lattice: Lattice
    crs: str | None = None
    areas: Sequence[Sequence[Area]] = ()

    @classmethod
    def of(
        cls,
        plans: Mapping[Floor, Plan],
        paths: Sequence[Track] = (),
        heights_m: Mapping[Floor, float] | None = None,
    ) -> Self:
        """Lays out the floors that plans and surveyed paths name. One of the two is enough.

        Args:
            plans: By floor label.
            paths: Where the surveyors walked, which shows what is walkable.
            heights_m: Of every floor; by default they are `STOREY_M` apart.
        """
        floors = floors_of(plans, paths)
        by_floor = [{label_key(k): v for k, v in plans.items()}.get(label_key(f)) for f in floors]
        shift_m = floor_shifts_m(by_floor)
        walked_m = _walked_m(floors, paths)
        extents_m = [xy_m + shift for xy_m, shift in zip(walked_m, shift_m, strict=True)]
        for floor, plan, xy_m, shift in zip(floors, by_floor, walked_m, shift_m, strict=True):
            if plan is not None:
                _require_one_frame(floor, plan, xy_m)
                extents_m.append(plan.bounds_m + shift)
        grid = _grid(np.concatenate(extents_m), len(floors))
        origin_m = grid.corner_m - shift_m
        zones = np.full((len(floors), *grid.shape), Zone.OPEN, np.uint8)
        for index, plan in enumerate(by_floor):
            if plan is not None:
                zones[index] = plan.zones(grid._replace(corner_m=origin_m[index]))
        walked = _squares(walked_m, origin_m, grid.cell_m, zones.shape)
        cost = np.array([_cost(*pair, grid.cell_m) for pair in zip(zones, walked, strict=True)])
        known = (walked if walked.any() else zones != Zone.OUTSIDE).max(axis=0)
        lattice = _lattice(known, grid.cell_m, len(floors))
        height_m = (
            np.array([heights_m[f] for f in floors]) if heights_m else _usual_heights_m(floors)
        )
        projections = [path.crs for path in paths] + [plan.crs for plan in plans.values()]
        crs = next(filter(None, projections), None)
        areas = [[] if plan is None else areas_of(plan) for plan in by_floor]
        return cls(floors, height_m, origin_m, grid.cell_m, zones, cost, lattice, crs, areas)

    @classmethod
    def from_part(cls, part: ModelPart) -> Self:
        """The inverse of `to_part`."""
        stored, arrays = part
        return cls(
            tuple(stored["floors"]),
            np.array(stored["height_m"]),
            np.array(stored["origin_m"]),
            stored["square_m"],
            arrays["zones"],
            arrays["cost"],
            Lattice.of(arrays["cells"] > 0, stored["cell_m"]),
            stored["crs"],
            [list(map(Area.from_json, floor)) for floor in stored["areas"]],
        )

    def to_part(self) -> ModelPart:
        """The layout as a model folder stores it."""
        description = {
            "floors": list(self.floors),
            "height_m": self.height_m.tolist(),
            "origin_m": self.origin_m.tolist(),
            "square_m": self.square_m,
            "cell_m": self.lattice.cell_m,
            "crs": self.crs,
            "areas": [[area.to_json() for area in floor] for floor in self.areas],
        }
        cells = (self.lattice.number >= 0).astype(np.uint8)
        return ModelPart(description, {"zones": self.zones, "cost": self.cost, "cells": cells})

    @functools.cached_property
    def walk_map(self) -> WalkMap:
        """What map matching takes."""
        return make_walk_map(self.cost, self.square_m, self.lattice, self.height_m)

    @property
    def has_plan(self) -> bool:
        """Whether anything is in a walker's way."""
        return bool(self.cost.any())

    def walked_by(self, paths: Sequence[Track]) -> Self:
        """The same plans, with the costs that only these of the surveyed paths would give."""
        walked_m, zones = _walked_m(self.floors, paths), self.zones
        walked = _squares(walked_m, self.origin_m, self.square_m, zones.shape)
        cost = [_cost(*pair, self.square_m) for pair in zip(zones, walked, strict=True)]
        return dataclasses.replace(self, cost=np.array(cost))

    def without_plan(self) -> Self:
        """The same floors as open space."""
        return dataclasses.replace(self, cost=np.zeros_like(self.cost))

    def floor_index(self, labels: np.ndarray | None, count: int) -> Int[np.ndarray, " count"]:
        """Each label's floor, or -1 if the venue has none of that name."""
        return _floor_index(self.floors, labels, count)

    def inside_m(self, track: Track) -> Float64[np.ndarray, "time 3"]:
        """A track in the tracker's frame, with the height of its floor."""
        floor = self.floor_index(track.floor, len(track))
        origin_m = np.vstack([self.origin_m, np.median(self.origin_m, axis=0)])
        return np.c_[track.xy_m - origin_m[floor], self.height_m[floor]]


def floors_of(plans: Mapping[Floor, Plan], paths: Sequence[Track]) -> tuple[Floor, ...]:
    """Every floor that is named, from the bottom up, in its first spelling."""
    spelling: dict[Floor, Floor] = {}
    walked = (dict.fromkeys(path.floor) for path in paths if path.floor is not None)
    for labels in (*walked, plans):
        for label in labels:
            spelling.setdefault(label_key(label), label)
    return tuple(floor_order(str(v) for k, v in spelling.items() if k is not None)) or (None,)


def _floor_index(floors: Sequence[Floor], labels: np.ndarray | None, count: int) -> np.ndarray:
    if len(floors) == 1 or labels is None:
        return np.full(count, 0 if len(floors) == 1 else -1)
    index = {label_key(floor): number for number, floor in enumerate(floors)}
    of_label = {label: index.get(label_key(label), -1) for label in set(labels)}
    return np.array([of_label[label] for label in labels], int)


def _usual_heights_m(floors: Sequence[Floor]) -> Float64[np.ndarray, " floor"]:
    above_lowest = storeys(floors)
    return STOREY_M * np.array([above_lowest[floor] for floor in floors], float)


def points_along(path: Track, spacing_m: float) -> Track:
    """The path at even distances, and at no more than a million points."""
    along_m = np.r_[0, np.cumsum(np.hypot(*np.diff(path.xy_m, axis=0).T))]
    count = int(min(along_m[-1] / spacing_m, 1e6)) + 1
    return path.at(np.interp(np.linspace(0, along_m[-1], count), along_m, path.time_s))


def _walked_m(floors: Sequence[Floor], paths: Sequence[Track]) -> list[np.ndarray]:
    """Close points along the paths, for each floor."""
    points: list[list[np.ndarray]] = [[np.zeros((0, 2))] for _ in floors]
    for path in paths:
        dense = points_along(path, spacing_m=0.2)
        floor = _floor_index(floors, dense.floor, len(dense))
        for index, found in enumerate(points):
            found.append(dense.xy_m[floor == index])
    return list(map(np.concatenate, points))


def _squares(
    points_m: Sequence[np.ndarray], origin_m: np.ndarray, square_m: float, shape: tuple[int, ...]
) -> np.ndarray:
    """Which squares of each floor hold one of its points."""
    held = np.zeros(shape, bool)
    for on_floor, xy_m, corner_m in zip(held, points_m, origin_m, strict=True):
        on_floor[tuple(((xy_m - corner_m) / square_m).astype(int).T)] = True
    return held


def _require_one_frame(floor: Floor, plan: Plan, walked_m: np.ndarray) -> None:
    low_m, high_m = plan.bounds_m
    within = ((walked_m > low_m - _MARGIN_M) & (walked_m < high_m + _MARGIN_M)).all(axis=1)
    if len(within) and within.mean() < 0.2:
        raise InputError(
            f"The plan of floor {floor or ''} spans {low_m.round()} to {high_m.round()} m, but its"
            f" waypoints lie around {np.median(walked_m, axis=0).round()}. Put both in one frame."
        )


def _grid(points_m: np.ndarray, floors: int) -> Grid:
    if not len(points_m):
        raise InputError("A venue needs a floor plan or a walk with waypoints.")
    corner_m = np.floor(points_m.min(axis=0) - _MARGIN_M)
    size_m = points_m.max(axis=0) + _MARGIN_M - corner_m
    if size_m.max() > MAX_SIDE_M:
        raise InputError(
            f"The waypoints and plans span {size_m.max():,.0f} m; the limit is {MAX_SIDE_M:,.0f} m."
            " Check that all are in metres and in one frame."
        )
    square_m = max(_FINEST_SQUARE_M, float(np.sqrt(floors * size_m.prod() / _MOST_SQUARES)))
    width, depth = np.ceil(size_m / square_m).astype(int).tolist()
    return Grid(corner_m, square_m, (width, depth))


def _cost(zones: np.ndarray, walked: np.ndarray, square_m: float) -> UInt8[np.ndarray, "x y"]:
    from scipy import ndimage  # Only training needs it.

    share = np.bincount(zones[walked], minlength=len(Zone)) / max(walked.sum(), 1)
    nats = np.array([_COSTS[zone] * (share[zone] < _WALKED_SHARE) for zone in Zone], np.float32)
    is_wall, wall_nats = zones == Zone.WALL, _COSTS[Zone.WALL]
    # Edges are blurred, since plans are a little off; walls are added afterwards, and stay sharp.
    cost = ndimage.gaussian_filter(nats[zones] * ~is_wall, 0.5 / square_m)
    cost[ndimage.maximum_filter(walked, round(1.5 / square_m) | 1)] = 0
    cost[is_wall & ~walked] = wall_nats
    return np.rint(cost / COST_UNIT).astype(np.uint8)


def _lattice(known: np.ndarray, square_m: float, floors: int) -> Lattice:
    """The finest affordable cells that lie within reach of what is known, on any floor."""
    from scipy import ndimage

    known_m, cell_m = (np.argwhere(known) + 0.5) * square_m, _FINEST_CELL_M
    while True:
        far = np.ones(np.ceil(np.multiply(known.shape, square_m / cell_m)).astype(int), bool)
        far[tuple((known_m / cell_m).astype(int).T)] = False
        wanted = ndimage.distance_transform_edt(far) * cell_m <= _REACH_M
        if floors * wanted.sum() <= max(_MOST_CELLS, floors):
            return Lattice.of(np.broadcast_to(wanted, (floors, *wanted.shape)), cell_m)
        cell_m *= 1.1
