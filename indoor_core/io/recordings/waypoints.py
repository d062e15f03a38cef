"""Waypoint tables, `[time,] x, y [, floor]`, whose times may be missing."""

import numpy as np

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.io import positions
from indoor_core.io.tables import Column, Table, read_table
from indoor_core.io.tracks import TIME, read_rows
from indoor_core.notes import note
from indoor_core.track import Track
from indoor_core.waypoints import FileWaypoints, cite_waypoints

# Columns that may rise from row to row, and still are known to hold no times.
_NOT_TIMES = ["floor", "level", "etage", "room", "raum", "building", "name", "label", "marker"]
_NOT_TIMES += ["id", "index", "number", "nummer", "no", "nr", "order", "seq"]
_NOT_TIMES += ["point", "point_id", "punkt", "waypoint", "waypoint_id", "wp"]
_NOT_TIMES += ["sigma", "radius", "distance", "steps", "heading", *positions.HEIGHT]


def read_waypoints(path: PathLike) -> Track:
    """Reads waypoints. If any lacks a time, that time is NaN and the file's order is kept."""
    table = read_table(path)
    if not len(table):
        raise InputError(f"{path} lists no waypoints. Add some, or remove the file.")
    if (column := table.find("trajectory")) is not None and len(set(table.labels(column))) > 1:
        raise InputError(f"{path} holds several trajectories. Give one walk's waypoints.")
    rows = read_rows(table, _time_column(table))
    waypoints: Track = FileWaypoints(**vars(rows), file=table.name, line=table.lines)
    if (unplaced := np.isnan(rows.xy_m).any(axis=1)).all():
        raise InputError(f"{table.name} has no row with a position.")
    if unplaced.any():
        note(f"{cite_waypoints(waypoints, np.flatnonzero(unplaced))}: left out, with no position.")
        waypoints = waypoints.take(~unplaced)
    return waypoints.tidy(simultaneous=True) if np.isfinite(waypoints.time_s).all() else waypoints


def timed_waypoints(path: PathLike) -> Track | None:
    """The waypoints whose time is known, which are the ones that can label a recording."""
    waypoints = read_waypoints(path)
    timed = np.isfinite(waypoints.time_s)
    if not timed.all():
        note(f"{path}: waypoints without a time serve only `hytra truth`.")
    return waypoints.tidy(simultaneous=True) if timed.any() else None


def _time_column(table: Table) -> Column | None:
    """The column of times. One under an unknown name is refused, as they would be guessed anew."""
    if table.columns[0] == 0:
        return 0 if len(table.columns) > 2 else None
    if (time := table.find(*TIME)) is not None:
        return time
    if not (pairs := positions.position_columns(table)):
        return None  # Then the positions are what a message should ask for.
    known = {table.find(name) for name in _NOT_TIMES}
    known |= {column for pair in pairs for column in (pair.east, pair.north)}
    for column in table.columns:
        if column not in known and _could_hold_times(table, column):
            raise InputError(
                f"{table.name} has no column called 'time', but {column!r} looks like one. Rename"
                " it to 'time'; or remove it, and `hytra truth` finds the times itself."
            )
    return None


def _could_hold_times(table: Table, column: Column) -> bool:
    """Whether its numbers, clock times or dates mostly rise, and do not just count the rows."""
    try:
        time_s = table.times_s(column, time_of_day=True)
    except InputError:
        return False
    steps_s = np.diff(time_s[np.isfinite(time_s)])
    return bool(2 * (steps_s > 0).sum() > len(steps_s) and not (steps_s == 1).all())
