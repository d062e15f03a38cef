"""The polygons of one floor, in metres."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from jaxtyping import Float64, Int, Shaped

from indoor_core.errors import InputError
from indoor_core.files import PathLike, read_json
from indoor_core.geometry import projection
from indoor_core.geometry.coordinates import box_holds_degrees

_LINE_M, _POINT_M = 0.1, 0.8
Wanted = Callable[[Mapping[str, Any]], bool]


@dataclass(frozen=True, eq=False)
class FloorPlan:
    """Rooms, corridors and walls, in the order of their file.

    Attributes:
        polygons: Valid shapely polygons and multipolygons, in metres.
        properties: Each polygon's GeoJSON properties.
        crs: The projection of the polygons, if they were given in degrees.
    """

    polygons: Shaped[np.ndarray, " polygon"]
    properties: tuple[Mapping[str, Any], ...]
    crs: str | None = None

    @classmethod
    def from_geojson(
        cls, path: PathLike, crs: str | None = None, widen: Wanted = lambda _: False
    ) -> "FloorPlan":
        """Reads the polygons of a GeoJSON file.

        Metres stay as they are. Degrees become `crs`, by default their own UTM zone; or, beside
        an Indoor Location Competition `floor_info.json`, the frame of that floor's waypoints.

        Args:
            path: The file.
            crs: The projection for degrees.
            widen: Says by its properties whether a line or a point becomes a polygon, as wide as
                a thin wall or a door. The others are skipped.
        """
        shapes, properties = _read_shapes(path, widen)
        corners, target = shapely.total_bounds(shapes).reshape(2, 2), None
        # Files misdeclare their reference system, so the values decide.
        if box_holds_degrees(corners, path):
            if (info := Path(path).with_name("floor_info.json")).is_file():
                low, high = shapely.bounds(shapes[0]).reshape(2, 2)
                scale = _floor_size_m(info) / (high - low)
                shapes = shapely.transform(shapes, lambda xy: (xy - low) * scale)
            else:
                target = to = crs or projection.utm_crs(corners)
                shapes = shapely.transform(
                    shapes, lambda xy: projection.reproject(xy, projection.LON_LAT, to)
                )
        for dimensions, (width_m, cap) in enumerate([(_POINT_M, "round"), (_LINE_M, "square")]):
            thin = shapely.get_dimensions(shapes) == dimensions
            shapes[thin] = shapely.buffer(
                shapes[thin], width_m / 2, quad_segs=2, cap_style=cap, join_style="mitre"
            )
        return cls(shapes, properties, target)

    @functools.cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.polygons)

    def polygon_at(self, xy_m: Float64[np.ndarray, "point 2"]) -> Int[np.ndarray, " point"]:
        """The smallest polygon that holds each point, so a room before its floor; -1 for none."""
        point, polygon = self._tree.query(shapely.points(xy_m), predicate="intersects")
        order = np.lexsort((polygon, shapely.area(self.polygons)[polygon]))
        inside, smallest = np.unique(point[order], return_index=True)
        found = np.full(len(xy_m), -1)
        found[inside] = polygon[order][smallest]
        return found


def _read_shapes(path: PathLike, widen: Wanted) -> tuple[np.ndarray, tuple[Mapping[str, Any], ...]]:
    document = read_json(path)
    try:
        features = [
            feature
            for feature in document.get("features", [document])
            if (feature.get("geometry") or {}).get("type") in ("Polygon", "MultiPolygon")
            or (feature.get("geometry") and widen(feature.get("properties") or {}))
        ]
        shapes = [shapely.geometry.shape(feature["geometry"]) for feature in features]
        if np.isinf(shapely.get_coordinates(shapes)).any():
            raise ValueError("a coordinate is infinite")
        polygons = shapely.make_valid(
            shapely.force_2d(np.array(shapes, dtype=object)),
            method="structure",
            keep_collapsed=False,
        )
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as e:
        raise InputError(f"{path} is not a GeoJSON feature collection: {e}") from None
    kept = np.flatnonzero(~shapely.is_empty(polygons))
    if not len(kept):
        raise InputError(
            f"{path} has no polygons. Draw the rooms as polygons or, for tracking and routes, give"
            ' the lines that are walls the property "type": "wall".'
        )
    return polygons[kept], tuple(features[i].get("properties") or {} for i in kept)


def _floor_size_m(path: Path) -> Float64[np.ndarray, "2"]:
    info = read_json(path)
    try:
        return np.array([info["map_info"]["width"], info["map_info"]["height"]], dtype=float)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{path} needs map_info.width and map_info.height, in metres.") from None
