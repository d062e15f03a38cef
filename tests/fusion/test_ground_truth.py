import dataclasses

import numpy as np
import pytest

from fusion import bend_through_waypoints, time_waypoints
from fusion.ground_truth import require_unmirrored
from indoor_core import InputError, Track
from indoor_core.notes import collect_notes

CORNERS = np.array([0, 20, 20 + 12j, 5 + 12j, 5 + 30j, -10 + 30j, -10, 0])
FRAME = 566_000 + 5_932_000j


def track(time_s, places, **fields):
    places = np.asarray(places, complex)
    return Track(np.asarray(time_s, float), np.c_[places.real, places.imag], **fields)


def walk(corners=CORNERS, gain=0.9j, drift_radps=0.0):
    """Truth at 1 m/s, its dead reckoning, and its corners as waypoints."""
    corner_s = np.r_[0, np.cumsum(np.abs(np.diff(corners)))]
    time_s = np.linspace(0, corner_s[-1], int(10 * corner_s[-1]) + 1)
    places = np.interp(time_s, corner_s, corners)
    moves = np.diff(places, prepend=0) * gain * np.exp(1j * drift_radps * time_s)
    return (
        track(time_s, places + FRAME),
        track(time_s, moves.cumsum()),
        track(corner_s, corners + FRAME),
    )


def untimed(waypoints, rows=slice(None)):
    time_s = waypoints.time_s.copy()
    time_s[rows] = np.nan
    return dataclasses.replace(waypoints, time_s=time_s)


def worst_m(estimate, truth):
    return np.linalg.norm(estimate.at(truth.time_s).xy_m - truth.xy_m, axis=1).max()


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("drift_radps", "tolerance_m"), [(0, 0.1), (0.003, 1.2)])
def test_hits_the_waypoints_and_finds_the_corners_between_them(seed, drift_radps, tolerance_m):
    rng = np.random.default_rng(seed)
    gain = rng.uniform(0.8, 1.2) * np.exp(2j * np.pi * rng.random())
    truth, odometry, waypoints = walk(gain=gain, drift_radps=drift_radps)
    given = waypoints.take(np.array([0, 2, 4, 6, 7]))
    bent = bend_through_waypoints(odometry, given)
    assert worst_m(bent, given) < 1e-6
    assert worst_m(bent, truth) < tolerance_m
    assert (np.diff(bent.time_s) > 0).all()


@pytest.mark.parametrize("rows", [slice(None), slice(1, 4)])
def test_missing_times_are_found(rows):
    _, odometry, waypoints = walk(drift_radps=0.005)
    found = time_waypoints(odometry, untimed(waypoints, rows))
    np.testing.assert_allclose(found.time_s, waypoints.time_s, atol=1.5)


@pytest.mark.parametrize("timed", [True, False])
def test_a_loop_borrows_its_heading_from_the_next_leg(timed):
    truth, odometry, waypoints = walk(np.array([0, 8, 8 + 8j, 8j, 0, -20]), drift_radps=0.001)
    given = waypoints.take(np.array([0, 4, 5]))
    assert worst_m(bend_through_waypoints(odometry, given if timed else untimed(given)), truth) < 1


def test_a_lone_loop_keeps_its_size():
    truth, odometry, waypoints = walk(gain=1, drift_radps=0.001)
    with collect_notes() as notes:
        bent = bend_through_waypoints(odometry, waypoints.take(np.array([0, -1])))
    assert worst_m(bent, truth) < 3
    assert "fix the heading" in notes[0]


def test_a_phone_that_sensed_no_motion_goes_straight():
    still = track(np.arange(11), np.zeros(11))
    bent = bend_through_waypoints(still, track([np.nan] * 2, [0, 10]))
    np.testing.assert_allclose(bent.xy_m, np.c_[np.arange(11), np.zeros(11)], atol=1e-9)


def test_standing_still_takes_none_of_the_correction():
    time_s = np.arange(41)
    odometry = track(time_s, np.clip(time_s - 20, 0, None))
    bent = bend_through_waypoints(odometry, track([0, 40], [0, 26]))
    assert abs(bent.xy_m[20, 0]) < 0.01


def test_covers_only_the_waypoints_span_and_keeps_their_floors():
    _, odometry, waypoints = walk()
    given = dataclasses.replace(waypoints.take(slice(1, 3)), floor=np.array(["B1", "F1"]))
    bent = bend_through_waypoints(odometry, given)
    assert (*bent.time_s[[0, -1]], *bent.floor[[0, -1]]) == (20, 32, "B1", "F1")


@pytest.mark.parametrize(
    ("time_s", "message"),
    [([0], "two waypoints"), ([1e9, 1e9 + 9], "its clock"), ([9, np.nan, 5], "Waypoint 3")],
)
def test_unusable_waypoints(time_s, message):
    with pytest.raises(InputError, match=message):
        bend_through_waypoints(walk()[1], track(time_s, np.arange(len(time_s))))


@pytest.mark.parametrize(("axes", "message"), [(100, "in metres"), ([1, -1], "mirror image")])
def test_waypoints_in_centimetres_or_counted_down_a_picture(axes, message):
    truth, odometry, waypoints = walk(drift_radps=0.003)
    assert worst_m(bend_through_waypoints(odometry, waypoints, check_frame=True), truth) < 1
    wrong = dataclasses.replace(waypoints, xy_m=waypoints.xy_m * axes)
    with pytest.raises(InputError, match=message):
        bend_through_waypoints(odometry, wrong, check_frame=True)


def test_short_walks_show_a_mirror_together_whatever_their_headings():
    walks = [walk(np.array([0, 5, 5 + 4j]), gain=np.exp(1j * turn))[1:] for turn in range(6)]
    require_unmirrored(walks)
    mirrored = [(o, dataclasses.replace(w, xy_m=w.xy_m[:, ::-1])) for o, w in walks]
    require_unmirrored(mirrored[:1])
    with pytest.raises(InputError, match="mirror image"):
        require_unmirrored(mirrored)


def test_a_mistyped_waypoint_does_not_bend_the_truth():
    truth, odometry, waypoints = walk()
    waypoints.xy_m[2, 0] += 121.5
    with collect_notes() as notes:
        bent = bend_through_waypoints(odometry, waypoints, check_frame=True)
    assert worst_m(bent, truth) < 1
    assert "waypoint 3: left out" in notes[0]
    with pytest.raises(InputError, match="waypoints 3, 4"):
        bend_through_waypoints(odometry, untimed(waypoints), check_frame=True)


def test_times_in_milliseconds_are_refused_as_another_clock():
    _, odometry, waypoints = walk()
    in_ms = dataclasses.replace(waypoints, time_s=1000 * waypoints.time_s)
    with pytest.raises(InputError, match="its clock"):
        bend_through_waypoints(odometry, in_ms, check_frame=True)
