"""Tracks from CSV, TUM and the L5IN+ web app's files, and back to those or to GeoJSON."""

import contextlib
import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.files import PathLike, staged
from indoor_core.geometry import projection
from indoor_core.geometry.coordinates import pass_for_degrees
from indoor_core.io import poses, positions
from indoor_core.io.tables import Column, Table, read_table, write_table
from indoor_core.notes import note
from indoor_core.track import Track

FORMATS = ("csv", "tum", "l5in", "geojson")
TIME = ("time", "timestamp", "timestamps", "t", "datetime", "seconds_elapsed", "zeit")
_OPTIONAL = ["status", "trajectory", "floor", "received", "sigma", "radius"]
_OPTIONAL += ["var_x", "var_y", "cov_xy"]
_LEVEL_M = 0.01  # A height that varies by less does not move.


def read_tracks(path: PathLike, *, simultaneous: bool = False) -> list[Track]:
    """Reads each trajectory of a file, in order of first appearance and sorted by time.

    Rows without a position, such as those that `locate` marks `unknown`, are left out, and so are
    repeats of a row. Longitude and latitude become UTM metres.

    Args:
        path: A table with `time, x, y`; without a header, those are its first three columns.
            TUM and EuRoC files are such tables.
        simultaneous: Allow different positions at one time, as fixes from two sources may have.
    """
    table = read_table(path)
    if not len(table):
        raise InputError(f"{table.name} has no row with a position.")
    rows = read_rows(table, _time_column(table))
    placed = ~np.isnan(rows.xy_m).any(axis=1)
    if (status := table.find("status")) is not None:
        placed &= pd.Series(table.labels(status), dtype="str").str.lower().ne("unknown").to_numpy()
    if not placed.any():
        raise InputError(f"{table.name} has no row with a position.")
    if not placed.all():
        note(f"{table.name}: left out {(~placed).sum()} of {len(table)} rows without a position.")
    _refuse(table, placed & np.isnan(rows.time_s), _time_column(table), "the time is missing")
    column = table.find("trajectory")
    if column is None and (quaternion := poses.quaternion_columns(table)):
        placed &= poses.counted_poses(table, quaternion, rows.time_s)
    groups: dict[Any, np.ndarray] = {None: np.flatnonzero(placed)}
    if column is not None:
        names = table.labels(column)
        if not pd.isna(names).all():
            _refuse(table, placed & pd.isna(names), column, "the name is missing")
            groups = dict(list(pd.Series(groups[None]).groupby(names[placed], sort=False)))
    tracks = []
    for name, members in groups.items():
        track = dataclasses.replace(rows.take(np.asarray(members)), name=name)
        try:
            tracks.append(track.tidy(simultaneous=simultaneous))
        except InputError as error:
            where = f" (trajectory {name})" if name else ""
            raise InputError(f"In {table.name}{where}, {error}") from None
    return tracks


def read_track(path: PathLike, *, simultaneous: bool = False) -> Track:
    """Reads a file that holds one trajectory."""
    first, *others = read_tracks(path, simultaneous=simultaneous)
    if others:
        raise InputError(f"{path} holds {len(others) + 1} trajectories. Give a file with one.")
    return first


def read_points(path: PathLike, crs: str | None = None) -> Float64[np.ndarray, "point 2"]:
    """Reads places without times, such as antennas. Degrees become `crs`, by default UTM."""
    return points_of(read_table(path), crs)[0]


def points_of(
    table: Table, crs: str | None = None
) -> tuple[Float64[np.ndarray, "point 2"], str | None]:
    """Every row's position, and the projection if they were in degrees."""
    xy_m, crs = _possible_positions(table, _position_columns(table, first=0), crs=crs)
    _refuse(table, np.isnan(xy_m).any(axis=1), None, "the position is missing")
    return xy_m, crs


def _refuse(
    table: Table, bad: Bool[np.ndarray, " row"], column: Column | None, problem: str
) -> None:
    if bad.any():
        raise table.error(int(np.argmax(bad)), column, problem)


def _has_header(table: Table) -> bool:
    return isinstance(table.columns[0], str)


def _time_column(table: Table) -> Column:
    return table.require(*TIME) if _has_header(table) else 0


def _position_columns(table: Table, first: int) -> positions.PositionColumns:
    if _has_header(table):
        named = positions.filled_position_columns(table)
        return named or positions.PositionColumns(table.require("x"), table.require("y"))
    if len(table.columns) < first + 2:
        raise InputError(f"{table.name} has too few columns. Add a header such as time,x,y.")
    return positions.PositionColumns(first, first + 1)


def _possible_positions(
    table: Table, columns: positions.PositionColumns, **known: Any
) -> tuple[Float64[np.ndarray, "row 2"], str | None]:
    xy_m, crs = positions.read_positions(table, columns, **known)
    problem = "too large for a position"
    if crs:
        problem = "this cannot be a longitude and a latitude near the others. Are they swapped?"
    _refuse(table, np.isinf(xy_m).any(axis=1), None, problem)
    return xy_m, crs


def _spread(table: Table, name: str) -> Float64[np.ndarray, " row"] | None:
    if (column := table.find(name)) is None:
        return None
    values = table.lengths_m(column)
    _refuse(
        table, (values < 0) | (values > positions.LARGEST_M), column, "it must be from 0 to 1e9"
    )
    return None if np.isnan(values).all() else values


def _step_covariances(table: Table) -> Float64[np.ndarray, "row 2 2"] | None:
    var_x, var_y = _spread(table, "var_x"), _spread(table, "var_y")
    if var_x is None or var_y is None:
        return None
    column = table.find("cov_xy")
    cov_xy = np.zeros_like(var_x) if column is None else np.nan_to_num(table.numbers(column))
    return np.stack([var_x, cov_xy, cov_xy, var_y], axis=1).reshape(-1, 2, 2)


def _note_what_is_dropped(table: Table, used: list[Column | None], is_pose: bool) -> None:
    height = 3 if is_pose and not _has_header(table) else table.find(*positions.HEIGHT)
    if height is not None:
        with contextlib.suppress(InputError):  # Then it is named among the unused columns.
            height_m = pd.Series(table.lengths_m(height))
            used = [*used, height]
            if (moved_m := height_m.max() - height_m.min()) > _LEVEL_M:
                name = "z" if height == 3 else height
                note(f"{table.name}: {name} moves by {moved_m:.3g} m, but only x and y are used.")
    table.note_unused([*used, *map(table.find, _OPTIONAL), positions.unit_column(table)])


def read_rows(table: Table, time: Column | None) -> Track:
    """Every row as it stands in the file, with NaN for a missing time or position.

    Args:
        table: A table of positions. The columns that are not used are named in a note.
        time: The column of times, if there is one. Without a header, x and y follow it.
    """
    poses.refuse_matrices(table)
    quaternion = poses.quaternion_columns(table)
    columns = _position_columns(table, first=0 if time is None else 1)
    time_s = np.full(len(table), np.nan) if time is None else table.times_s(time)
    xy_m, crs = _possible_positions(table, columns, time_s=time_s, in_metres=bool(quaternion))
    # Results in degrees carry both pairs, which say the same.
    pairs = [columns, *(pair for pair in positions.position_columns(table) if pair.geographic)]
    used = [time, *quaternion, *(column for pair in pairs for column in (pair.east, pair.north))]
    _note_what_is_dropped(table, used, is_pose=bool(quaternion))
    floor, received = table.find("floor"), table.find("received")
    floors = None if floor is None else table.labels(floor)
    return Track(
        time_s,
        xy_m,
        sigma_m=_spread(table, "sigma"),
        floor=None if floors is None or pd.isna(floors).all() else floors,
        step_cov_m2=_step_covariances(table),
        received_s=None if received is None else table.times_s(received),
        radius_m=_spread(table, "radius"),
        crs=crs,
    )


def _columns(track: Track) -> dict[str, np.ndarray]:
    columns: dict[str, Any] = {"time": track.time_s, "x": track.xy_m[:, 0], "y": track.xy_m[:, 1]}
    if track.crs:
        lon_lat_deg = projection.reproject(track.xy_m, track.crs, projection.LON_LAT)
        columns |= {"longitude": lon_lat_deg[:, 0], "latitude": lon_lat_deg[:, 1]}
    columns |= {"sigma": track.sigma_m, "radius": track.radius_m, "floor": track.floor}
    if (cov := track.step_cov_m2) is not None:
        columns |= {"var_x": cov[:, 0, 0], "var_y": cov[:, 1, 1], "cov_xy": cov[:, 0, 1]}
    columns |= {"received": track.received_s, **track.extra}
    if track.name is not None:
        columns["trajectory"] = np.full(len(track), track.name, dtype=object)
    return {name: column for name, column in columns.items() if column is not None}


def tracks_frame(tracks: Track | Sequence[Track]) -> pd.DataFrame:
    """The table that `write_tracks` saves as CSV."""
    parts = [_columns(track) for track in ([tracks] if isinstance(tracks, Track) else tracks)]
    names = dict.fromkeys(name for part in parts for name in part)
    joined = {
        name: np.concatenate([part.get(name, np.full(len(part["x"]), np.nan)) for part in parts])
        for name in names
    }
    if pass_for_degrees(np.column_stack([joined["x"], joined["y"]]).astype(float), joined["time"]):
        joined[positions.UNIT] = np.full(len(joined["x"]), "m", object)  # So that it reads back.
    return pd.DataFrame(joined, copy=False)


def _feature(track: Track, crs: str | None) -> dict[str, Any]:
    crs = crs or track.crs
    points = (
        projection.reproject(track.xy_m, crs, projection.LON_LAT) if crs else track.xy_m
    ).tolist()
    kind, coordinates = ("LineString", points) if len(points) > 1 else ("Point", points[0])
    columns = {"time": track.time_s, "sigma": track.sigma_m, "floor": track.floor}
    properties = {
        name: np.where(pd.isna(column), None, column).tolist()  # type: ignore[call-overload]
        for name, column in columns.items()
        if column is not None
    }
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {"trajectory": track.name, **properties},
    }


def _spaced_text(track: Track, file_format: str) -> str:
    x_m, y_m = track.xy_m.T
    columns: dict[str, Any]
    if file_format == "tum":
        pose = {"tx": x_m, "ty": y_m, "tz": 0, "qx": 0, "qy": 0, "qz": 0, "qw": 1}
        columns, start = {"timestamp": track.time_s, **pose}, "# "
    else:
        time_ms = np.round(track.time_s * 1000, 3)
        # The app skips the header. Without a unit there, only Unix stamps read back right.
        time = "timestamp" if track.time_s[0] > 1e9 else "timestamp_ms"
        columns, start = {time: time_ms, "x": x_m, "y": y_m, **track.extra}, ""
    return start + pd.DataFrame(columns).to_csv(sep=" ", index=False, lineterminator="\n")


def write_tracks(
    tracks: Track | Sequence[Track],
    out: PathLike | None = None,
    *,
    file_format: str | None = None,
    crs: str | None = None,
) -> None:
    """Writes to a file, whole or not at all, or to standard output.

    Args:
        tracks: One track, or several with names.
        out: The file.
        file_format: One of FORMATS. By default a suffix of .tum or .geojson decides, else CSV.
        crs: The projection of x and y, from which GeoJSON gets longitude and latitude.
    """
    tracks = [tracks] if isinstance(tracks, Track) else tracks
    suffix = Path(out or "").suffix.lower().lstrip(".")
    file_format = file_format or (suffix if suffix in FORMATS else "csv")
    if file_format not in FORMATS:
        raise InputError(f"There is no format {file_format!r}. Choose from {', '.join(FORMATS)}.")
    if file_format == "csv":
        write_table(tracks_frame(tracks), out)
        return
    if file_format == "geojson":
        if not (crs or tracks[0].crs):
            note("The GeoJSON is in your own metres. For a map, name their --crs.")
        features = [_feature(track, crs) for track in tracks]
        text = json.dumps({"type": "FeatureCollection", "features": features}) + "\n"
    elif len(tracks) > 1:
        raise InputError(f"A {file_format} file holds one trajectory, not {len(tracks)}. Use CSV.")
    else:
        text = _spaced_text(tracks[0], file_format)
    if out is None:
        print(text, end="")
        return
    with staged(out) as partial:
        partial.write_text(text, encoding="utf-8")
