"""Waypoint tables, `[time,] x, y [, floor]`, whose times may be missing."""

import logging

import numpy as np

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io.tables.table import read_table
from indoor_core.io.tracks import TIME, points_of, read_track
from indoor_core.track import Track

_log = logging.getLogger(__name__)


def read_waypoints(path: PathLike) -> Track:
    """Reads waypoints. If any lacks a time, that time is NaN and the file's order is kept."""
    table = read_table(path)
    if not len(table):
        raise InputError(f"{path} lists no waypoints. Add some, or remove the file.")
    timed_by_position = len(table.columns) > 2 and table.columns[0] == 0
    time = 0 if timed_by_position else table.find(*TIME)
    time_s = np.full(len(table), np.nan) if time is None else table.times_s(time)
    if timed_by_position or np.isfinite(time_s).all():
        return read_track(path)
    floor, (xy_m, crs) = table.find("floor"), points_of(table)
    return Track(time_s, xy_m, floor=None if floor is None else table.labels(floor), crs=crs)


def timed_waypoints(path: PathLike) -> Track | None:
    """The waypoints whose time is known, which are the ones that can label a recording."""
    waypoints = read_waypoints(path)
    timed = np.flatnonzero(np.isfinite(waypoints.time_s))
    if len(timed) < len(waypoints):
        _log.info("%s: waypoints without a time serve only `hytra truth`.", path)
    return waypoints.take(timed[np.argsort(waypoints.time_s[timed])]) if len(timed) else None
