"""Longitude and latitude to metres and back."""

import functools
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError

if TYPE_CHECKING:
    import pyproj

LON_LAT = "EPSG:4326"
EARTH_M_PER_DEG = 111_319.5  # Along the equator.


def is_on_earth(points: Float64[np.ndarray, "point 2"]) -> Bool[np.ndarray, " point"]:
    """Which points are within the range of longitude and latitude."""
    return (np.abs(points) <= (180, 90)).all(axis=1)


def utm_crs(lon_lat_deg: Float64[np.ndarray, "point 2"]) -> str:
    """The UTM zone that holds the middle of the points."""
    lon_deg, lat_deg = np.nanmedian(lon_lat_deg, axis=0)
    return f"EPSG:{(32601 if lat_deg >= 0 else 32701) + int((lon_deg + 180) // 6) % 60}"


@functools.cache
def _transformer(source: str, target: str) -> "pyproj.Transformer":
    import pyproj  # Slow to load, and most tracks are in metres already.

    try:
        return pyproj.Transformer.from_crs(source, target, always_xy=True)
    except pyproj.exceptions.ProjError:
        raise InputError(
            f"Cannot convert from {source} to {target}. Name a projection such as EPSG:32632."
        ) from None


def reproject(
    points: Float64[np.ndarray, "point 2"], source: str, target: str
) -> Float64[np.ndarray, "point 2"]:
    """Converts between two reference systems; east or longitude comes first in both."""
    if source == target:
        return points
    converted = np.column_stack(_transformer(source, target).transform(*points.T))
    if np.isinf(converted).any():
        raise InputError(f"Some positions lie outside {source} or {target}. Check the projection.")
    return converted
