"""The positions in a table, in metres: for surveys, tracks, waypoints and control points."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float64

from indoor_core.errors import InputError
from indoor_core.geometry.coordinates import holds_degrees, project_degrees
from indoor_core.io.tables import Column, Table, split_unit
from indoor_core.notes import note
from indoor_core.units import METRES_IN

# In order of preference, with {} for x or y. The last two are EuRoC's and ROS's.
_METRIC_SPELLINGS = ["{}", "pos_{}", "{}_pos", "position_{}", "{}_position", "coord_{}", "{}_coord"]
_METRIC_SPELLINGS += ["{}_coordinate", "true_{}", "t{}", "p_RS_R_{}", "field_pose_position_{}"]
_METRIC_PAIRS = [(name.format("x"), name.format("y")) for name in _METRIC_SPELLINGS]
_METRIC_PAIRS += [("easting", "northing"), ("ecoord", "ncoord")]
_LONGITUDE = ("longitude", "lon", "lng", "long", "current_longitude")
_LATITUDE = ("latitude", "lat", "current_latitude")
HEIGHT = (*(name.format("z") for name in _METRIC_SPELLINGS), "height", "altitude", "elevation")
UNIT = "unit"  # A column of "m" says what `x_m` and `y_m` would, and leaves them their names.
_DEGREES = ("deg", "degree", "degrees", "°")
_UNUSABLE = ("px", "pixel", "pixels", "%", "rad", "radians")
_BEYOND_ANY_GRID_M = 1e8
LARGEST_M = 1e9


class PositionColumns(NamedTuple):
    """The two columns of a position, and whether they are named as longitude and latitude."""

    east: Column
    north: Column
    geographic: bool = False


def position_columns(table: Table) -> list[PositionColumns]:
    """Every pair of columns that is named as a position, metres before degrees."""
    pairs = [(table.find(x), table.find(y), False) for x, y in _METRIC_PAIRS]
    pairs.append((table.find(*_LONGITUDE), table.find(*_LATITUDE), True))
    whole = [PositionColumns(x, y, named) for x, y, named in pairs if x and y]
    for x, y, _ in () if whole else (pairs[0], pairs[-1]):
        if (lone := x or y) and has_values(table, lone):
            raise InputError(
                f"{table.name} has only one coordinate, {lone!r}. Give both 'x' and 'y', or both"
                " 'longitude' and 'latitude'."
            )
    return whole


def has_values(table: Table, column: Column) -> bool:
    """Whether a column of numbers has any cell that is not missing."""
    numbers = table.numbers_or_none(column)
    return numbers is None or not np.isnan(numbers).all()


def filled_position_columns(table: Table) -> PositionColumns | None:
    """The first pair of `position_columns` that is not empty."""
    pairs = position_columns(table)
    filled = (p for p in pairs if has_values(table, p.east) or has_values(table, p.north))
    return pairs[0] if len(pairs) == 1 else next(filled, None)


def read_positions(
    table: Table,
    columns: PositionColumns,
    *,
    crs: str | None = None,
    time_s: Float64[np.ndarray, " row"] | None = None,
    in_metres: bool = False,
) -> tuple[Float64[np.ndarray, "row 2"], str | None]:
    """Each row's position in metres, and the projection if they were degrees.

    A unit in the header or in a column settles what they are. Otherwise `holds_degrees` does.

    Args:
        table: The table.
        columns: Where the positions are.
        crs: The projection for degrees; by default their UTM zone.
        time_s: Each row's time, if the rows are a track.
        in_metres: Whether the file's format says that they are metres.

    Returns:
        NaN where a row has no position, and infinity where it has one that cannot be.
    """
    points = np.column_stack([table.lengths_m(columns.east), table.lengths_m(columns.north)])
    unit = split_unit(columns.east)[1]
    if unit in _UNUSABLE:
        raise InputError(f"{table.name}: {columns.east!r} is in {unit}. Give metres or degrees.")
    if in_metres or unit in METRES_IN:
        in_degrees = False
    elif (column := unit_column(table)) is not None:
        points *= pd.Series(table.labels(column)).str.lower().map(METRES_IN).to_numpy()[:, None]
        in_degrees = False
    elif unit in _DEGREES and columns.geographic:
        in_degrees = bool(np.nan_to_num(points.prod(axis=1)).any())
    else:
        in_degrees = holds_degrees(points, table.name, geographic=columns.geographic, time_s=time_s)
    if in_degrees:
        xy_m, crs = project_degrees(points, crs)
        if (unfixed := np.isnan(xy_m[:, 0]) & ~points.any(axis=1)).any():
            note(
                f"{table.place(int(unfixed.argmax()))}: longitude 0, latitude 0 means no fix. Rows"
                f" that say so have no position: {unfixed.sum()} of {len(table)}."
            )
        return xy_m, crs
    if columns.geographic and np.nan_to_num(points).any():
        if np.mean((np.abs(points) > _BEYOND_ANY_GRID_M).any(axis=1)) > 0.5:
            raise InputError(
                f"{table.name}: {columns.east} and {columns.north} are too large for degrees or"
                " metres. If they are degrees times 1e7, divide them."
            )
        note(f"{table.name}: {columns.east} and {columns.north} hold metres, not degrees.")
    points[np.abs(points) > LARGEST_M] = np.inf
    return points, None


def unit_column(table: Table) -> Column | None:
    """The column `unit`, if each of its cells is a unit of length and not, say, a tag's name."""
    if (column := table.find(UNIT)) is None:
        return None
    stated = {str(label).lower() for label in set(table.labels(column))}
    return column if stated and stated <= METRES_IN.keys() else None
