"""A floor as named polygons, whatever it was drawn in: what routes run over and pages show."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import shapely
from jaxtyping import UInt8

from indoor_core.plans.zones import Grid, Kind, Plan, VectorPlan, Zone, texts_of

_NAME_KEYS = ("name", "room", "label", "ref", "number", "spaceid")
# The first that matches decides. The Indoor Location Competition's plans are named in pinyin.
_CONNECTORS = {
    "escalator": r"escalators?|rolltreppe|(zidong)?futi|(自动)?扶梯",
    "lift": r"lifts?|elevators?|aufzug|dianti|电梯",
    "ramp": r"rampe?",
    "stairs": r"stair(s|case|way|well)?|steps|treppe(nhaus)?|louti|楼梯",
}
_FINEST_SQUARE_M, _MOST_SQUARES = 0.1, 8e6


class Area(NamedTuple):
    """One polygon of a floor.

    Attributes:
        shape: In metres.
        kind: What it is.
        name: Empty if it has none.
        connector: If it leads to other floors, "stairs", "escalator", "lift" or "ramp".
    """

    shape: shapely.Geometry
    kind: Kind
    name: str = ""
    connector: str = ""

    def to_json(self) -> list[str]:
        """As a model folder stores it."""
        return [shapely.to_wkt(self.shape, 3), self.kind.name, self.name, self.connector]

    @classmethod
    def from_json(cls, stored: list[str]) -> Self:
        """The inverse of `to_json`."""
        shape, kind, name, connector = stored
        valid = shapely.make_valid(shapely.from_wkt(shape), method="structure")
        return cls(valid, Kind[kind], name, connector)


def areas_of(plan: Plan) -> list[Area]:
    """A plan's polygons, or those traced from its picture."""
    if isinstance(plan, VectorPlan):
        shapes, kinds = plan.plan.polygons, plan.kinds()
        _, held = shapely.STRtree(shapes).query(shapes[kinds == Kind.CORRIDOR], "covers")
        kinds[held[kinds[held] == Kind.UNTYPED]] = Kind.OBSTACLE  # Such as a stall in a hall.
        areas = map(_area, shapes, map(Kind, kinds), plan.plan.properties)
        return list(dict.fromkeys(areas))  # Some plans hold each polygon twice.
    size_m = np.ptp(plan.bounds_m, axis=0)
    square_m = max(_FINEST_SQUARE_M, float(np.sqrt(size_m.prod() / _MOST_SQUARES)))
    width, depth = np.ceil(size_m / square_m).astype(int).tolist()
    grid = Grid(plan.bounds_m[0], square_m, (width, depth))
    return trace_areas(plan.zones(grid), grid)


def _area(shape: shapely.Geometry, kind: Kind, properties: Mapping[str, Any]) -> Area:
    name = next(filter(None, texts_of(properties, _NAME_KEYS)), "")
    if kind == Kind.STAIRS:
        said = " ".join(texts_of(properties))
        found = [key for key, words in _CONNECTORS.items() if re.search(words, said, re.I)]
    else:  # "Lift 2" is a lift, and "Lift Fitness" is a shop.
        named = r"({})([ _-]*\d+|[ _-]+\w\d*)?"
        found = [
            key
            for key, words in _CONNECTORS.items()
            if re.fullmatch(named.format(words), name, re.I)
        ]
    return Area(shape, kind, name, found[0] if found and kind > Kind.WALL else "")


def trace_areas(zones: UInt8[np.ndarray, "x y"], grid: Grid) -> list[Area]:
    """The outlines of a grid's zones, which have no names."""
    import contourpy

    traced = [
        (Kind.OUTLINE, zones != Zone.OUTSIDE),
        (Kind.UNTYPED, zones == Zone.BLOCK),
        (Kind.WALL, zones == Zone.WALL),
    ]
    areas = []
    for kind, squares in traced:
        # Contours join squares that touch at a corner if the level is below a half.
        tracer = contourpy.contour_generator(z=np.pad(squares, 1).T, fill_type="OuterOffset")
        for points, offsets in zip(*tracer.filled(0.45, 2), strict=True):
            xy_m = grid.corner_m + (np.asarray(points) - 0.5) * grid.cell_m
            outer, *holes = np.split(xy_m, np.asarray(offsets)[1:-1])
            shape = shapely.Polygon(outer, holes).simplify(0.7 * grid.cell_m)
            areas.append(Area(shapely.make_valid(shape, method="structure"), kind))
    return areas
