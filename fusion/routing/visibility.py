"""A floor's free space, and its reduced visibility graph.

A shortest path among polygons bends only at reflex corners, which jut into the free space
(Lozano-Perez and Wesley 1979), and is tangent to the obstacle there. So the graph's nodes are those
corners, and its edges are the clear lines that are tangent at both ends (LaValle 2006, section
6.2.4). A line d is tangent at a corner with sides a and b if cross(d, a) cross(d, b) >= 0.

Points are complex numbers, for which cross(p, q) = Im(conj(p) q).
"""

from collections.abc import Sequence

import numpy as np
import shapely
from jaxtyping import Bool, Complex128, Int, Shaped

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.plans.areas import Area
from indoor_core.plans.zones import Kind

CLEARANCE_M = 0.2
MAX_CORNERS = 10_000
CONNECTORS_WITH_STEPS = ("stairs", "escalator")
_SIMPLIFY_M, _TOLERANCE_M = 0.05, 0.005
_SEAM_M = 0.01  # Neighbouring polygons seldom meet exactly, and the seam between them is no wall.
_DOOR_REACH_M = 0.1  # A door must cut through its wall, even if it is drawn a little thinner.
_BESIDE_M = 1.0  # A shop is entered from any corridor this near.
_CHUNK = 256

Points = Complex128[np.ndarray, " _point"]  # As x + iy, in metres.
Indices = Int[np.ndarray, " _index"]
Edges = Int[np.ndarray, "2 _edge"]  # The indices of the two ends.


def points_in(shapes: shapely.Geometry | np.ndarray) -> Points:
    """All the coordinates of some geometries."""
    return as_complex(shapely.get_coordinates(shapes))


def walkable(areas: Sequence[Area], step_free: bool = False) -> Shaped[np.ndarray, " part"]:
    """The polygons in which a walker's middle can be."""

    def shapes(kind: Kind) -> list[shapely.Geometry]:
        return [area.shape for area in areas if area.kind == kind]

    def joined(some: Sequence[shapely.Geometry], margin_m: float = _SEAM_M) -> shapely.Geometry:
        plain = shapely.simplify(some, _SEAM_M / 2)  # Needless corners make buffers slow.
        return shapely.union_all(shapely.buffer(plain, margin_m, join_style="mitre", mitre_limit=2))

    drawn, rooms = {area.kind for area in areas}, shapes(Kind.ROOM)
    free = joined(shapes(Kind.OUTLINE), 0) - joined(shapes(Kind.UNTYPED))
    free |= joined(shapes(Kind.CORRIDOR))
    if free.is_empty:  # A plan of corridors alone, or of rooms alone, need not say so.
        free = joined(rooms or shapes(Kind.UNTYPED))
    elif drawn & {Kind.DOOR, Kind.WALL}:
        free |= joined(rooms)
    else:  # Nothing shows how rooms are entered or divided.
        free -= joined(rooms)
    if Kind.DOOR in drawn:
        free -= joined(_room_walls(rooms, shapes(Kind.STAIRS)), 2 * _SEAM_M)
    free -= joined(shapes(Kind.OBSTACLE))
    free |= joined(shapes(Kind.STAIRS))
    free -= joined(shapes(Kind.WALL))
    free |= joined(shapes(Kind.DOOR), _DOOR_REACH_M)
    if step_free:
        free -= joined([area.shape for area in areas if area.connector in CONNECTORS_WITH_STEPS])
    inner = free.simplify(_SEAM_M).buffer(-CLEARANCE_M, join_style="mitre", mitre_limit=1.5)
    parts = shapely.get_parts(inner.simplify(_SIMPLIFY_M))
    return parts[shapely.area(parts) > 0]


def _room_walls(
    rooms: Sequence[shapely.Geometry], stairs: Sequence[shapely.Geometry]
) -> list[shapely.Geometry]:
    """The rooms' edges, but for those round stairs that are cut out of their landing."""
    edges, hulls = list(shapely.boundary(rooms)), shapely.convex_hull(rooms)
    for flight in stairs:
        inner, outer = flight.buffer(-_DOOR_REACH_M), flight.buffer(_DOOR_REACH_M)
        for room in np.flatnonzero(shapely.covers(hulls, inner)):
            edges[room] -= outer & hulls[room].buffer(-_SEAM_M)
    return edges


class FloorGraph:
    """A floor's free space in connected parts, and the sight lines between its corners.

    Attributes:
        parts: Polygons, of which none can be reached from another on this floor.
        corners: The reflex ones.
        edges: The corners at the two ends of each sight line.
    """

    def __init__(self, areas: Sequence[Area], step_free: bool) -> None:
        self.parts = shapely.orient_polygons(walkable(areas, step_free))
        self._tree = shapely.STRtree(self.parts)
        self._boundaries = shapely.boundary(
            shapely.buffer(self.parts, _TOLERANCE_M, join_style="mitre")
        )
        shapely.prepare(self._boundaries)
        found = [np.zeros((4, 0), complex)]
        for ring, part in zip(*shapely.get_rings(self.parts, return_index=True), strict=True):
            at = points_in(ring)[:-1]
            back, ahead = np.roll(at, 1) - at, np.roll(at, -1) - at
            reflex = (back.conj() * ahead).imag > 0
            sides = back / abs(back), ahead / abs(ahead)
            found.append(np.array([at, *sides, np.full(len(at), part)])[:, reflex])
        self.corners, self._back, self._ahead, part = np.hstack(found)
        self._part = part.real.astype(int)
        if len(self.corners) > MAX_CORNERS:
            raise InputError(
                f"A floor has {len(self.corners):,} corners to walk round; the limit is"
                f" {MAX_CORNERS:,}. Remove lettering and furniture from its plan."
            )
        chunks = [
            self._sight_lines(members[start : start + _CHUNK], members[start:])
            for members in (np.flatnonzero(self._part == n) for n in np.unique(self._part))
            for start in range(0, len(members), _CHUNK)
        ]
        self.edges = np.hstack([np.zeros((2, 0), int), *chunks])

    def _tangent(
        self, corner: Int[np.ndarray, "*#line"], line: Complex128[np.ndarray, "*line"]
    ) -> Bool[np.ndarray, "*line"]:
        """Whether both of a corner's sides lie to one side of a line through it."""
        turned = line.conj()
        return (turned * self._back[corner]).imag * (turned * self._ahead[corner]).imag > -1e-6

    def _clear(self, start: Points, end: Points, part: Indices) -> Bool[np.ndarray, " line"]:
        lines = shapely.linestrings(as_xy(np.stack([start, end], axis=1)))
        return ~shapely.intersects(self._boundaries[part], lines)

    def _sight_lines(self, some: Indices, others: Indices) -> Edges:
        line = self.corners[others] - self.corners[some, None]
        row, column = np.nonzero(self._tangent(some[:, None], line) & (some[:, None] < others))
        pairs = np.array([some[row], others[column]])
        pairs = pairs[:, self._tangent(pairs[1], line[row, column])]
        start, end = self.corners[pairs]
        return pairs[:, self._clear(start, end, self._part[pairs[0]])]

    def corners_seen(self, points: Points, part: Indices) -> Edges:
        """Each point, with each corner that a shortest path from it may turn at first."""
        point, corner = np.nonzero(part[:, None] == self._part)
        tangent = self._tangent(corner, self.corners[corner] - points[point])
        point, corner = point[tangent], corner[tangent]
        clear = self._clear(points[point], self.corners[corner], part[point])
        return np.array([point[clear], corner[clear]])

    def points_seen(
        self, points: Points, part: Indices, others: Points, other_part: Indices
    ) -> Edges:
        """The pairs of one of `points` and one of `others` with nothing between them."""
        pairs = np.array(np.nonzero(part[:, None] == other_part))
        return pairs[:, self._clear(points[pairs[0]], others[pairs[1]], part[pairs[0]])]

    def nearest(self, point: shapely.Point, within_m: float) -> list[tuple[complex, int]]:
        """The closest walkable place and its part, unless that is too far."""
        parts = self._tree.query_nearest(point, within_m, all_matches=False)
        return [(self._closest(self.parts[n], point), n) for n in parts]

    def entries(
        self, shape: shapely.Geometry, aim: shapely.Point | None = None
    ) -> list[tuple[complex, int]]:
        """An area's middle; or, if it cannot be walked in, the places in front of it."""
        aim = aim or shape.point_on_surface()
        for reach in (shape, shape.buffer(_BESIDE_M, quad_segs=2)):
            parts = self._tree.query(reach, "intersects")
            if len(parts):
                pieces = shapely.get_parts(
                    shapely.intersection(self.parts[parts], reach), return_index=True
                )
                return [
                    (self._closest(piece, aim), parts[n]) for piece, n in zip(*pieces, strict=True)
                ]
        return []

    @staticmethod
    def _closest(shape: shapely.Geometry, point: shapely.Point) -> complex:
        return points_in(shapely.shortest_line(shape, point))[0]
