import numpy as np
import pytest

from indoor_core import InputError
from indoor_core.geometry.coordinates import box_holds_degrees, holds_degrees, point_in_building

RNG = np.random.default_rng(0)
DESK_M, MUNICH_DEG = np.array([12, 7]), np.array([11.57, 48.14])
LINE = np.outer(np.linspace(0, 1, 100), (1, 0.5))
SITE_DEG = MUNICH_DEG + 1e-3 * RNG.random((100, 2))


@pytest.mark.parametrize(
    ("points", "rate_hz"),
    [
        (DESK_M + 5 * LINE, 1),  # A room.
        (DESK_M + 0.08 * LINE, 30),  # A desk.
        (DESK_M + 0 * LINE, 1),  # Standing still, and then with three kinds of jitter.
        (DESK_M + RNG.normal(0, 0.01, (100, 2)), 1),
        (DESK_M + RNG.normal(0, 1e-3, (100, 2)), 1),
        (DESK_M + RNG.normal(0, 1e-4, (100, 2)), 100),
        (1e-3 * LINE, 1),  # Odometry that barely leaves its origin.
    ],
)
def test_small_tracks_in_metres_are_metres(points, rate_hz):
    assert not holds_degrees(points, "a", geographic=False, time_s=np.arange(100) / rate_hz)


def test_noisy_or_repeated_fixes_in_degrees_are_doubted():
    fixes_deg = MUNICH_DEG + RNG.normal(0, 5e-5, (100, 2))
    for points, rate_hz in [(fixes_deg, 2), (fixes_deg.repeat(100, axis=0), 100)]:
        with pytest.raises(InputError, match="may be degrees"):
            holds_degrees(points, "a", geographic=False, time_s=np.arange(len(points)) / rate_hz)


def test_degrees_stay_degrees_beside_wild_rows_and_other_sites():
    points = np.vstack([SITE_DEG, SITE_DEG + 3, [(0, 0), (11.57, 4814), (np.nan, np.nan)]])
    assert holds_degrees(points, "a", geographic=True)


@pytest.mark.parametrize("points", [DESK_M + 5 * LINE, 60 * RNG.random((100, 2)), 7e3 + LINE])
def test_metres_that_are_called_degrees_are_metres(points):
    assert not holds_degrees(points, "a", geographic=True)


@pytest.mark.parametrize(
    ("points", "message"), [(DESK_M + LINE, "wide for degrees"), (SITE_DEG * (1, 3), "Swap")]
)
def test_what_the_values_cannot_tell_is_a_message(points, message):
    with pytest.raises(InputError, match=message):
        holds_degrees(points, "a", geographic=True)


def test_a_drawing_is_in_degrees_if_no_room_would_fit_it():
    assert box_holds_degrees(np.array([(8.4, 53.4), (10.3, 54.0)]), "a city's border")
    assert not box_holds_degrees(np.array([(0.0, 0), (4, 3)]), "a room")


@pytest.mark.parametrize("point", [(500_000, 110.53), (9, 0.001), (0.001, 9)])
def test_a_typed_point_may_be_metres_or_degrees_in_either_order(point):
    bounds_m = np.array([(499_950.0, 80), (500_050, 140)])
    found_m = point_in_building(np.array(point, float), bounds_m, "EPSG:32632", "--to")
    np.testing.assert_allclose(found_m, (500_000, 110.53), atol=0.01)


def test_degrees_for_a_building_that_is_not_on_a_map_are_refused():
    with pytest.raises(InputError, match=r"--to is far.*not degrees"):
        point_in_building(np.array([120.1, 30.3]), np.array([(0.0, 0), (60, 40)]), None, "--to")


@pytest.mark.parametrize("wild", [(11.9, 48.14), (-999, -999), (48.14, 11.57), (-1, -1)])
@pytest.mark.parametrize("rows", [6, 100])
def test_a_wild_row_does_not_hide_degrees_under_x_and_y(wild, rows):
    points = np.vstack([wild, (MUNICH_DEG + 1e-3 * LINE)[:rows]])
    for time_s in (None, np.arange(rows + 1.0)):
        with pytest.raises(InputError, match="may be degrees"):
            holds_degrees(points, "a", geographic=False, time_s=time_s)


def test_two_sites_or_quick_noisy_fixes_under_x_and_y_are_doubted():
    with pytest.raises(InputError, match="may be degrees"):
        holds_degrees(np.vstack([SITE_DEG, SITE_DEG + 3]), "a", geographic=False)
    fixes_deg = MUNICH_DEG + RNG.normal(0, 3e-5, (100, 2))
    with pytest.raises(InputError, match="may be degrees"):
        holds_degrees(fixes_deg, "a", geographic=False, time_s=np.arange(100) / 50)


def test_a_long_wait_and_a_short_walk_are_metres():
    points = np.vstack([DESK_M + RNG.normal(0, 5e-3, (900, 2)), DESK_M + 5 * LINE])
    assert not holds_degrees(points, "a", geographic=False, time_s=np.arange(1000) / 10)
