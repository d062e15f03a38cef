"""A floor plan, drawn as polygons or as a picture, as a grid of what a walker would meet."""

import enum
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import shapely
from jaxtyping import Float64, Int, UInt8
from PIL import Image, ImageDraw

from indoor_core.geometry.projection import EARTH_M_PER_DEG
from indoor_core.plans.floor_plan import FloorPlan


class Zone(enum.IntEnum):
    """What a plan shows at a point."""

    OUTSIDE = 0
    OPEN = 1  # Corridors, stairs and doors.
    ROOM = 2
    BLOCK = 3  # A polygon that does not say what it is: a shop, a void or a plant room.
    WALL = 4


class Kind(enum.IntEnum):
    """What a polygon says that it is. Each covers the kinds after it."""

    DOOR = 0
    WALL = 1
    STAIRS = 2  # Lifts, escalators and ramps too.
    OBSTACLE = 3
    ROOM = 4
    CORRIDOR = 5
    UNTYPED = 6
    OUTLINE = 7


_TYPE_KEYS = ("type", "ifc_class", "indoor", "class", "kind", "category", "usage", "layer")
# The first that matches decides.
_WORDS = {
    Kind.DOOR: r"(?<!in)(?<!out)door|entrance|opening|tür",
    Kind.WALL: r"wall(?!way)|column|pillar|fa[cçs]+ade|wand",
    Kind.STAIRS: r"stair|steps|lift|elevator|escalator|ramp|treppe|aufzug",
    Kind.OBSTACLE: r"furniture|void|obstacle",
    Kind.ROOM: r"room|office|space|raum",
    Kind.CORRIDOR: r"corridor|hall|walkway|lobby|foyer|gallery|area|flur",
}
_ZONES = dict.fromkeys(Kind, Zone.OPEN) | {
    Kind.WALL: Zone.WALL,
    Kind.OBSTACLE: Zone.BLOCK,
    Kind.ROOM: Zone.ROOM,
    Kind.UNTYPED: Zone.BLOCK,
}


class Grid(NamedTuple):
    """Squares of side `cell_m`, the first of which has its lower corner at `corner_m`."""

    corner_m: Float64[np.ndarray, " 2"]
    cell_m: float
    shape: tuple[int, int]


class VectorPlan(NamedTuple):
    """A GeoJSON plan.

    Attributes:
        plan: Its polygons.
        anchor_deg: The longitude and latitude at which its frame begins,
            if each floor has a frame of its own.
    """

    plan: FloorPlan
    anchor_deg: Float64[np.ndarray, " 2"] | None = None

    @property
    def crs(self) -> str | None:
        return self.plan.crs

    @property
    def bounds_m(self) -> Float64[np.ndarray, "2 2"]:
        return shapely.total_bounds(self.plan.polygons).reshape(2, 2)

    def kinds(self) -> Int[np.ndarray, " polygon"]:
        """Each polygon's `Kind`. An untyped one that holds most of the others is the outline."""
        polygons, kinds = self.plan.polygons, np.array(list(map(kind_of, self.plan.properties)))
        largest = shapely.area(polygons).argmax()
        held = shapely.contains(polygons[largest], shapely.point_on_surface(polygons))
        if kinds[largest] == Kind.UNTYPED and held.mean() > 0.5:
            kinds[largest] = Kind.OUTLINE
        return kinds

    def zones(self, grid: Grid) -> UInt8[np.ndarray, "x y"]:
        """Paints the polygons."""
        polygons, kinds = self.plan.polygons, self.kinds()
        canvas = Image.new("L", grid.shape, Zone.OUTSIDE)
        pixels = shapely.transform(polygons, lambda xy: (xy - grid.corner_m) / grid.cell_m - 0.5)
        for index in np.lexsort((-shapely.area(polygons), -kinds)):
            kind, shape = kinds[index], pixels[index]
            if kind == Kind.DOOR:  # It must cut through the wall, however thin it is drawn.
                shape = shape.buffer(1.0, join_style="mitre")
            walled = kind == Kind.ROOM and Kind.DOOR in kinds
            _paint(canvas, shape, _ZONES[kind], Zone.WALL if walled else _ZONES[kind])
        return np.asarray(canvas).T


def texts_of(properties: Mapping[str, Any], keys: Sequence[str] = _TYPE_KEYS) -> list[str]:
    """The texts under these keys, in any letter case; by default those that may give a type."""
    lower = {str(key).lower(): value for key, value in properties.items()}
    return [str(lower[key]).strip() for key in keys if type(lower.get(key)) in (str, int)]


def kind_of(properties: Mapping[str, Any]) -> Kind:
    """What a feature's properties say that it is."""
    for text in texts_of(properties):
        for kind, pattern in _WORDS.items():
            if re.search(pattern, text.lower()):
                return kind
    return Kind.UNTYPED


def _paint(canvas: Image.Image, shape: shapely.Geometry, fill: Zone, edge: Zone) -> None:
    for part in shapely.get_parts(shape):
        left, low, right, high = np.rint(part.bounds).astype(int).tolist()
        outer, *holes = (
            (np.rint(shapely.get_coordinates(ring)) - (left, low)).ravel().tolist()
            for ring in shapely.get_rings(part)
        )
        patch = Image.new("L", (right - left + 1, high - low + 1))
        for ring, inside in ((outer, fill), *((hole, 0) for hole in holes)):
            ImageDraw.Draw(patch).polygon(ring, fill=inside)
            ImageDraw.Draw(patch).line(ring, fill=edge)
        canvas.paste(patch, (left, low), patch.point(lambda zone: 255 * (zone > 0)))


class ImagePlan(NamedTuple):
    """A picture of a floor, whose pixel (u, v) is at `origin_m` + `pixel_m` (u - iv)."""

    pixels: UInt8[np.ndarray, "row column"]
    origin_m: complex
    pixel_m: complex
    crs: str | None = None
    anchor_deg: None = None

    @property
    def bounds_m(self) -> Float64[np.ndarray, "2 2"]:
        rows, columns = self.pixels.shape
        corners = np.array([0, columns, -1j * rows, columns - 1j * rows])
        xy_m = (self.origin_m + self.pixel_m * corners)[:, None].view(float)
        return np.array([xy_m.min(axis=0), xy_m.max(axis=0)])

    def zones(self, grid: Grid) -> UInt8[np.ndarray, "x y"]:
        """Each square takes the most closed zone in it, so that thin walls survive."""
        from scipy import ndimage

        size = max(1, round(grid.cell_m / abs(self.pixel_m)))
        x, y = np.ogrid[: grid.shape[0], : grid.shape[1]]
        place_m = complex(*grid.corner_m) + grid.cell_m * (x + 0.5 + 1j * (y + 0.5))
        pixel = (place_m - self.origin_m) / self.pixel_m
        closed = ndimage.maximum_filter(self.pixels, size)
        return ndimage.map_coordinates(closed, [-pixel.imag - 0.5, pixel.real - 0.5], order=0)


Plan = VectorPlan | ImagePlan


def floor_shifts_m(plans: Sequence[Plan | None]) -> Float64[np.ndarray, "floor 2"]:
    """What to add to each floor's positions so that the floors lie over one another."""
    anchors = {n: p.anchor_deg for n, p in enumerate(plans) if p and p.anchor_deg is not None}
    shift_m = np.zeros((len(plans), 2))
    if anchors:
        middle_deg = np.median(list(anchors.values()), axis=0)
        per_deg_m = EARTH_M_PER_DEG * np.array([np.cos(np.radians(middle_deg[1])), 1])
        shift_m[list(anchors)] = (list(anchors.values()) - middle_deg) * per_deg_m
    return shift_m
