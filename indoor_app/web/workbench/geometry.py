"""The project's frame: GeoJSON in any CRS into its metres, and its metres onto the map."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
import shapely
from jaxtyping import Float64

from indoor_app.web.workbench.state import State
from indoor_core.errors import InputError
from indoor_core.files import read_json
from indoor_core.geometry import projection

_WEB_MERCATOR = "EPSG:3857"
_MOST_STRETCH = 0.05
Points = Float64[np.ndarray, "point 2"]


def to_degrees(state: State, xy_m: Points) -> Points:
    """Longitude and latitude. Local metres go on the equator, where the map keeps their scale."""
    if state.crs:
        return projection.reproject(xy_m, state.crs, projection.LON_LAT)
    return projection.reproject(xy_m - (state.origin_m or 0), _WEB_MERCATOR, projection.LON_LAT)


def to_metres(state: State, lon_lat_deg: Points) -> Points:
    """The inverse of `to_degrees`."""
    if state.crs:
        return projection.reproject(lon_lat_deg, projection.LON_LAT, state.crs)
    return projection.reproject(lon_lat_deg, projection.LON_LAT, _WEB_MERCATOR) + (
        state.origin_m or 0
    )


def parse_crs(name: str) -> pyproj.CRS:
    """A reference system by its code. PROJ strings are refused, since they can name files."""
    parts = name.strip().rstrip("/").replace("/", ":").split(":")
    authority = next((p for p in parts[::-1] if p.upper() in ("EPSG", "ESRI", "OGC")), "EPSG")
    with contextlib.suppress(pyproj.exceptions.CRSError):
        if parts[-1].isalnum():
            return pyproj.CRS.from_authority(authority.upper(), parts[-1])
    raise InputError(f"{name[:80]} is no known projection. Give a code such as EPSG:32632.")


def is_in_metres(crs: pyproj.CRS) -> bool:
    """Whether x and y are lengths on the ground. Those of Web Mercator, for one, are not."""
    if not crs.is_projected or crs.axis_info[0].unit_name != "metre" or not crs.area_of_use:
        return False
    west, south, east, north = crs.area_of_use.bounds
    factors = pyproj.Proj(crs).get_factors([(west + east) / 2] * 2, [south, north])
    scales = np.array([factors.meridional_scale, factors.parallel_scale])
    return bool(np.abs(scales - 1).max() < _MOST_STRETCH)


def declared_projection(path: Path) -> pyproj.CRS | None:
    """The projection that a GeoJSON file names. Degrees are known by their size instead."""
    match read_json(path):
        case {"crs": {"properties": {"name": str(name)}}}:
            with contextlib.suppress(InputError):  # Such as "local".
                return crs if (crs := parse_crs(name)).is_projected else None
    return None


def into_project(shapes: np.ndarray, source: pyproj.CRS, crs: str | None) -> tuple[np.ndarray, str]:
    """Shapes in the projection `crs`; without one, in their own if it is in metres, else UTM."""
    name = source.to_string()
    if crs is None:
        corners = shapely.total_bounds(shapes).reshape(2, 2)
        crs = (
            name
            if is_in_metres(source)
            else projection.utm_crs(projection.reproject(corners, name, projection.LON_LAT))
        )
    return shapely.transform(shapes, lambda xy: projection.reproject(xy, name, crs)), crs


def read_shapes(path: Path) -> tuple[np.ndarray, list[Mapping[str, Any]]]:
    """The geometry and properties of each feature, with the file's own coordinates."""
    try:
        features = read_json(path)["features"]
        shapes = [shapely.force_2d(shapely.geometry.shape(f["geometry"])) for f in features]
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError) as e:
        raise InputError(f"{path} is not a GeoJSON feature collection: {e}") from None
    return np.array(shapes, dtype=object), [f.get("properties") or {} for f in features]


def geojson(
    shapes: np.ndarray, properties: Iterable[Mapping[str, Any]], crs: str | None = None
) -> str:
    """A feature collection, with a `crs` member if one is given."""
    features = ",".join(
        f'{{"type":"Feature","geometry":{text},"properties":{json.dumps(values)}}}'
        for text, values in zip(shapely.to_geojson(shapes), properties, strict=True)
    )
    named = f'"crs":{json.dumps({"type": "name", "properties": {"name": crs}})},' if crs else ""
    return f'{{"type":"FeatureCollection",{named}"features":[{features}]}}\n'
