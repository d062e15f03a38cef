"""The pose files of SLAM benchmarks: TUM RGB-D, EuRoC and KITTI."""

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.io.tables import Column, Table
from indoor_core.notes import note

_QUATERNIONS = ("q{}", "q_RS_{}")  # TUM's and EuRoC's, with {} for w, x, y or z.
_ROUNDING = 0.01


def quaternion_columns(table: Table) -> list[Column]:
    """The attitude of a TUM or EuRoC file, whose positions are metres; else no columns.

    Without a header, such a file is known by the unit quaternion after its time, x, y and z.
    """
    for spelling in _QUATERNIONS:
        named = [column for axis in "wxyz" if (column := table.find(spelling.format(axis)))]
        if len(named) == 4:
            return named
    if table.columns[4:8] != [4, 5, 6, 7] or (numbers := _numbers(table, range(4, 8))) is None:
        return []
    is_unit = np.abs(np.linalg.norm(numbers, axis=1) - 1) < _ROUNDING
    return [4, 5, 6, 7] if is_unit.mean() > 0.5 else []


def refuse_matrices(table: Table) -> None:
    """Refuses KITTI's rows of [R | t], which would pass for a time, x and y."""
    width = len(table.columns)
    if table.columns[0] != 0 or width not in (12, 13, 16, 17) or not len(table):
        return
    first = width % 4  # Some tools put a time or a frame number before the matrix.
    if (numbers := _numbers(table, range(first, first + 12))) is None:
        return
    rotation = numbers[0].reshape(3, 4)[:, :3]
    if np.allclose(rotation @ rotation.T, np.eye(3), atol=_ROUNDING):
        raise InputError(
            f"{table.name} holds KITTI poses, a matrix on each line. Give a table of time, x and y;"
            f" in KITTI's camera frame, the ground is in columns {first + 4} and {first + 12}."
        )


def _numbers(table: Table, columns: range) -> Float64[np.ndarray, "row column"] | None:
    try:
        return table.numbers(columns)
    except InputError:
        return None


def counted_poses(
    table: Table, quaternion: list[Column], time_s: Float64[np.ndarray, " row"]
) -> Bool[np.ndarray, " row"]:
    """The rows that TUM's own tools score: the last of each stamp, if it has an attitude."""
    has_attitude = table.numbers(quaternion).any(axis=1)
    rows = np.flatnonzero(has_attitude) if has_attitude.any() else np.arange(len(table))
    _, last = np.unique(time_s[rows][::-1], return_index=True)
    counted = np.zeros(len(table), bool)
    counted[rows[::-1][last]] = True
    if not counted.all():
        note(
            f"{table.place(int(counted.argmin()))}: left out {(~counted).sum()} poses whose stamp"
            " is repeated further down, or whose quaternion is all zeros."
        )
    return counted
