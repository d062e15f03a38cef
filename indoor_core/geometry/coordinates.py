"""Whether coordinates are degrees or metres, for tables, plans and flags alike.

Names mislead: public surveys call metres `longitude`, and apps call degrees `x`. But a degree is
111 km, so a site is tiny in degrees and large in metres, and the values can nearly always tell.
"""

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.geometry import projection
from indoor_core.notes import note

_SITE_DEG = 0.1  # About 10 km: no site is wider in degrees, or narrower in metres.
_TOWN_DEG = 0.5
_NARROWEST_PLAN_M = 2.0
_OPEN_SEA_DEG = 4.5  # No land is this near to longitude 0, latitude 0, where local frames begin.
_FINEST_DEG = 1e-7  # A centimetre. Positions that differ by less are one position.
# From one noisy fix to the next, which may jump however soon it follows.
_FASTEST_MPS, _LONGEST_JUMP_M = 100.0, 10.0
_SAMPLED_POINTS = 1000
_NEAR_M = 1000.0


def holds_degrees(
    points: Float64[np.ndarray, "point 2"],
    source: object,
    *,
    geographic: bool,
    time_s: Float64[np.ndarray, " point"] | None = None,
) -> bool:
    """Whether points are longitude and latitude, as opposed to metres.

    Args:
        points: East or longitude first. NaN, (0, 0) and a few wild rows do not sway the answer.
        source: What a message calls them.
        geographic: Whether they are given as degrees, by their columns' names or by their format.
        time_s: When a walker was at each, if they are a track.

    Raises:
        InputError: If they could be either. Degrees that are not given as such are never taken,
            since nothing shows which is the latitude.
    """
    if not geographic:
        if pass_for_degrees(points, time_s):
            raise InputError(
                f"{source}: the positions are so close together that they may be degrees and not"
                " metres. Name the columns longitude and latitude or, if they are metres, x_m and"
                " y_m."
            )
        return False
    points = points[_is_given(points)]
    if not len(points):
        return False
    if projection.is_on_earth(points).mean() < 0.5:
        _refuse_swapped(points, source)
        return False
    if _width(points) < _TOWN_DEG:
        return True
    spacing = _spacing(points, 0.5)
    if _SITE_DEG / 5 <= spacing < _SITE_DEG * 2:
        raise InputError(
            f"{source}: the positions span {_width(points):.2g}, which is wide for degrees and"
            " narrow for metres. Name the columns longitude_deg and latitude_deg, or x_m and y_m."
        )
    return spacing < _SITE_DEG


def box_holds_degrees(corners: Float64[np.ndarray, "2 2"], source: object) -> bool:
    """`holds_degrees` for a drawing with these corners, which in metres would fit a room."""
    _refuse_swapped(corners, source)
    return bool(projection.is_on_earth(corners).all()) and _width(corners) <= _NARROWEST_PLAN_M


def _refuse_swapped(points: Float64[np.ndarray, "point 2"], source: object) -> None:
    fits_swapped = projection.is_on_earth(points[:, ::-1]) & ~projection.is_on_earth(points)
    if fits_swapped.all() and 0 < _width(points) < _SITE_DEG:
        raise InputError(f"{source}: the latitudes are over 90. Swap longitude and latitude.")


def pass_for_degrees(
    points: Float64[np.ndarray, "point 2"], time_s: Float64[np.ndarray, " point"] | None = None
) -> bool:
    """Whether points that are given as metres would make a site on land, if read as degrees.

    A walker who stands still also covers a tiny patch, but its jitter, read as degrees, is a
    speed that nobody has.
    """
    sample = points[:: len(points) // _SAMPLED_POINTS + 1]
    sample = sample[_is_given(sample)]
    if not len(sample):
        return False
    smaller, larger = np.sort(np.abs(np.median(sample, axis=0)))
    is_on_land = smaller <= 90 and _OPEN_SEA_DEG <= larger <= 180
    if not is_on_land or not _FINEST_DEG < _spacing(sample, 0.75) < _SITE_DEG:
        return False
    if time_s is None:
        return True
    given = _is_given(points)
    points, time_s = points[given], time_s[given]
    moved = np.r_[True, np.diff(points, axis=0).any(axis=1)]
    step_m = projection.EARTH_M_PER_DEG * np.hypot(*np.diff(points[moved], axis=0).T)
    step_s = np.abs(np.diff(time_s[moved]))
    timed = step_s > 0
    reach_m = np.maximum(_FASTEST_MPS * step_s[timed], _LONGEST_JUMP_M)
    return not timed.any() or bool(np.median(step_m[timed] / reach_m) < 1)


def _is_given(points: Float64[np.ndarray, "point 2"]) -> Bool[np.ndarray, " point"]:
    return np.isfinite(points).all(axis=1) & points.any(axis=1)


def _width(points: Float64[np.ndarray, "point 2"]) -> float:
    return float(max(np.ptp(points[:, 0]), np.ptp(points[:, 1])))


def _spacing(points: Float64[np.ndarray, "point 2"], quantile: float) -> float:
    """The usual width of a tenth of the places, which a second site or a wild row leaves small."""
    places = np.unique(points[:, 0] + 1j * points[:, 1])
    lag = max(len(places) // 10, 1)
    steps = places[lag:] - places[:-lag]
    widths = np.maximum(np.abs(steps.real), np.abs(steps.imag))
    return float(np.quantile(widths, quantile, method="lower")) if len(widths) else 0.0


def project_degrees(
    lon_lat_deg: Float64[np.ndarray, "point 2"], crs: str | None = None
) -> tuple[Float64[np.ndarray, "point 2"], str]:
    """Metres in `crs`, by default the points' own UTM zone, and that projection.

    (0, 0), which phones write until they have a fix, becomes NaN. A row that cannot be meant
    becomes infinite: one that is off the globe or on its far side, or that lies among the others
    only with its longitude and latitude swapped.
    """
    known = np.isfinite(lon_lat_deg).all(axis=1)
    given = _is_given(lon_lat_deg)
    middle_deg = np.quantile(lon_lat_deg[given], 0.5, axis=0, method="lower")
    far = np.abs(lon_lat_deg - middle_deg).max(axis=1) > _TOWN_DEG
    swapped = far & (np.abs(lon_lat_deg[:, ::-1] - middle_deg).max(axis=1) <= _TOWN_DEG)
    # A UTM zone's projection ends a quarter of the way round the globe.
    beyond = np.cos(np.radians(lon_lat_deg[:, 0] - middle_deg[0])) < 0.25
    impossible = given & (swapped | beyond | ~projection.is_on_earth(lon_lat_deg))
    usable = known & ~impossible & (given | ~far)
    crs = crs or projection.utm_crs(middle_deg[None])
    xy_m = np.full_like(lon_lat_deg, np.nan)
    xy_m[usable] = projection.reproject(lon_lat_deg[usable], projection.LON_LAT, crs)
    xy_m[impossible] = np.inf
    return xy_m, crs


def point_in_building(
    point: Float64[np.ndarray, " 2"],
    bounds_m: Float64[np.ndarray, "2 2"],
    crs: str | None,
    source: object,
) -> Float64[np.ndarray, " 2"]:
    """A point that a user typed, in the building's metres. Where it lands shows what it is.

    Args:
        point: Metres or, if the building has a projection, degrees in either order.
        bounds_m: The building's lower and upper corner.
        crs: The building's projection.
        source: What a message calls the point.

    Raises:
        InputError: If it is far from the building however it is read.
    """

    def outside_m(xy_m: Float64[np.ndarray, " 2"]) -> float:
        return float(np.hypot(*(xy_m - xy_m.clip(*bounds_m))))

    if outside_m(point) <= (_NEAR_M if crs else np.ptp(bounds_m, axis=0).max() / 2):
        return point
    if crs:
        middle_m = bounds_m.mean(axis=0, keepdims=True)
        middle_deg = projection.reproject(middle_m, crs, projection.LON_LAT)[0]
        lon_lat_deg = min(point, point[::-1], key=lambda pair: np.abs(pair - middle_deg).max())
        if np.abs(lon_lat_deg - middle_deg).max() < _SITE_DEG:
            if lon_lat_deg is not point:
                note(f"{source} is read as latitude, longitude.")
            return projection.reproject(lon_lat_deg[None], projection.LON_LAT, crs)[0]
    (left, low), (right, high) = bounds_m
    remedy = "or longitude and latitude" if crs else "not degrees: its plans are not on a map"
    raise InputError(
        f"{source} is far from the building, which has x from {left:.0f} to {right:.0f} and y from"
        f" {low:.0f} to {high:.0f}. Give those metres, {remedy}."
    )
