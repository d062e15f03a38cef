import numpy as np
import pytest

from indoor_core import Imu, InputError, Recording
from indoor_core.notes import collect_notes
from indoor_core.waypoints import FileWaypoints, with_possible_waypoints

CORNERS_M = np.array([[0, 0], [13.5, 0], [13.5, 8], [22, 8], [22, 20], [9, 20], [9, 29], [0, 29]])
TIMES_S = np.r_[0, np.cumsum(np.hypot(*np.diff(CORNERS_M, axis=0).T))] / 1.3


def screen(time_s, xy_m):
    """The lines that are left out, and the notes. The first waypoint is on line 2."""
    lines = np.arange(len(time_s)) + 2
    marks = FileWaypoints(time_s, xy_m, file="w.csv", line=lines).tidy(simultaneous=True)
    clock_s = np.arange(0, TIMES_S[-1], 0.1)
    imu = Imu(clock_s, *np.zeros((2, len(clock_s), 3)))
    with collect_notes() as notes:
        kept = with_possible_waypoints(Recording("w", imu, waypoints=marks)).waypoints
    assert (np.diff(kept.time_s) > 0).all()
    return sorted(set(lines) - set(kept.line)), notes


@pytest.mark.parametrize("rows", [[0], [1], [4], [6], [7], [0, 1], [3, 4], [6, 7], [2, 5]])
def test_mistyped_positions_are_named(rows):
    xy_m = CORNERS_M.copy()
    xy_m[rows, 0] += 121.5
    lines, (text,) = screen(TIMES_S, xy_m)
    assert lines == [row + 2 for row in rows]
    assert text.startswith("w.csv, line") and f" {', '.join(map(str, lines))}: left out" in text


@pytest.mark.parametrize(
    ("row", "time_s"),
    [
        (1, 103.8),
        (7, 560.0),
        (0, -50.0),
        (5, 4.2),
        (1, 37.0),
        (3, TIMES_S[2] + 0.1),
        (3, TIMES_S[2]),
    ],
)
def test_a_mistyped_time_or_a_double_tap_is_named(row, time_s):
    times_s = TIMES_S.copy()
    times_s[row] = time_s
    assert screen(times_s, CORNERS_M)[0] == [row + 2]


@pytest.mark.parametrize("seed", range(20))
def test_sound_waypoints_stay_in_any_order_and_at_a_run(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(8) if seed % 2 else np.argsort(np.arange(8) == seed // 2, stable=True)
    assert screen(TIMES_S[order] / rng.uniform(1, 5), CORNERS_M[order]) == ([], [])


@pytest.mark.parametrize("count", [2, 3, 8])
@pytest.mark.parametrize("per_metre", [10, 100])
def test_a_wrong_unit_is_refused(count, per_metre):
    with pytest.raises(InputError, match=r"w\.csv, lines 2, 3\).* in metres"):
        screen(TIMES_S[:count], per_metre * CORNERS_M[:count])
