import json

import numpy as np
import pytest

from indoor_core import (
    InputError,
    Track,
    evaluate_tracks,
    read_track,
    read_tracks,
    read_waypoints,
    write_tracks,
)
from indoor_core.notes import collect_notes


def read(tmp_path, text):
    (tmp_path / "track.csv").write_text(text)
    return read_tracks(tmp_path / "track.csv")


def test_every_field_survives_csv(tmp_path):
    rng, time_s = np.random.default_rng(0), 1_700_000_000 + 0.005 * np.arange(4)
    cov_m2, floor = np.tile([[2.0, 1], [1, 3]], (4, 1, 1)), np.array(["01", "B1"] * 2, object)
    tracks = [
        Track(time_s, rng.normal(5e6, 9, (4, 2)), rng.random(4), floor, cov_m2, time_s + 1, name)
        for name in ("walk b", "007")
    ]
    write_tracks(tracks, tmp_path / "tracks.csv")
    for got, want in zip(read_tracks(tmp_path / "tracks.csv"), tracks, strict=True):
        np.testing.assert_equal(vars(got), vars(want))
        np.testing.assert_allclose(np.diff(got.time_s), 0.005, atol=1e-6)


@pytest.mark.parametrize("file_format", ["tum", "l5in"])
@pytest.mark.parametrize("start_s", [1_606_391_913, 0])
def test_spaced_formats_survive(tmp_path, file_format, start_s):
    track = Track(start_s + np.array([0.755, 1.25]), np.array([[1.5, 2], [3, -4]]))
    write_tracks(track, tmp_path / "track.txt", file_format=file_format)
    got = read_track(tmp_path / "track.txt")
    np.testing.assert_allclose(got.time_s, track.time_s, rtol=0, atol=1e-6)
    np.testing.assert_array_equal(got.xy_m, track.xy_m)


@pytest.mark.parametrize(
    "text",
    [
        "1 2 3 0 0 0 0 1\n2 4.5 5 0 0 0 0 1\n",
        "Y;X;Time\n5;4,5;2\n3;2;1\n3;2;1\n",
        "time (ms),x (cm),y (cm)\n1000,200,300\n2000,450,500\n",
        "scan,status,x,y,time\na,ok,2,3,1\nb,unknown,,,1.5\nc,ok,4.5,5,2\n",
    ],
)
def test_spellings_of_one_track(tmp_path, text):
    (track,) = read(tmp_path, text)
    np.testing.assert_allclose(np.c_[track.time_s, track.xy_m], [[1, 2, 3], [2, 4.5, 5]])


def test_degrees_go_through_utm_and_back(tmp_path):
    (track,) = read(tmp_path, "time,lat,lon\n0,0,9\n1,0.001,9\n")
    np.testing.assert_allclose(track.xy_m, [[500_000, 0], [500_000, 110.53]], atol=0.01)
    write_tracks(track, tmp_path / "track.geojson")
    (feature,) = json.loads((tmp_path / "track.geojson").read_text())["features"]
    np.testing.assert_allclose(feature["geometry"]["coordinates"], [[9, 0], [9, 0.001]], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,x\n1,2\n", "'y'"),
        ("time,x,y\n1,2,3\n,3,4\n", "line 3"),
        ("time,x,y,sigma\n1,2,3,-1\n", "line 2, column 'sigma'"),
        ("time,x,y\n1,2,3\n1,4,5\n", "at time 1"),
        ("time,x,y\n1,,\n", "no row with a position"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_tracks_and_recordings_know_the_time_by_the_same_names(tmp_path):
    path = tmp_path / "walk.waypoints.csv"
    path.write_text("datetime,x,y\n2024-03-01 10:00:00,0,0\n2024-03-01 10:00:05,4,0\n")
    assert np.ptp(read_waypoints(path).time_s) == 5


def rows(time_s, xy, rest=""):
    return "".join(f"{t},{x},{y}{rest}\n" for t, (x, y) in zip(time_s, xy, strict=True))


WALK_DEG = np.array([11.57, 48.14]) + np.outer(np.arange(30), (1.5e-5, 4e-6))


@pytest.mark.parametrize("header", ["time,x,y\n", ""])
@pytest.mark.parametrize("points", [WALK_DEG, (WALK_DEG * (12, 1))[:, ::-1]])
def test_degrees_are_never_scored_as_metres(tmp_path, header, points):
    with pytest.raises(InputError, match=r"may be degrees.*longitude and latitude"):
        read(tmp_path, header + rows(range(30), points))


def test_a_unit_settles_the_doubt_and_is_written_where_there_would_be_one(tmp_path):
    (track,) = read(tmp_path, "time,x_m,y_m\n" + rows(range(30), WALK_DEG))
    write_tracks(track, tmp_path / "again.csv")
    np.testing.assert_array_equal(read_track(tmp_path / "again.csv").xy_m, WALK_DEG)


def test_metres_under_longitude_stay_metres(tmp_path):
    with collect_notes() as notes:
        (track,) = read(tmp_path, "time,lon,lat\n" + rows(range(30), np.c_[0:30, 5:35]))
    assert track.crs is None and "hold metres" in notes[0]


def test_zero_degrees_are_no_fix(tmp_path):
    with collect_notes() as notes:
        (track,) = read(tmp_path, "time,lon,lat\n" + rows(range(32), [(0, 0), *WALK_DEG, (0, 0)]))
    assert len(track) == 30 and "line 2: longitude 0, latitude 0" in notes[0]


@pytest.mark.parametrize("wrong", [(48.14, 11.57), (11.57, 481.4)])
def test_an_impossible_row_of_degrees_is_named(tmp_path, wrong):
    with pytest.raises(InputError, match="line 32: this cannot be a longitude"):
        read(tmp_path, "time,lon,lat\n" + rows(range(31), [*WALK_DEG, wrong]))


@pytest.mark.parametrize(
    "text",
    [
        "#timestamp [ns],p_RS_R_x [m],p_RS_R_y [m],p_RS_R_z [m],q_RS_w [],q_RS_x [],q_RS_y [],"
        "q_RS_z []\n1500000001000000000,2,3,1,1,0,0,0\n1500000002000000000,4,5,1.5,1,0,0,0\n",
        "1500000001 2.001 3 1 0 0 0 1\n1500000001 2 3 1 0 0 0 1\n1500000002 4 5 1.5 0 0 0 1\n",
        "1500000001 2 3 1 0 0 0 1\n1500000002 4 5 1.5 0 0 0 1\n1500000003 0 0 1 0 0 0 0\n",
    ],
)
def test_pose_files_read_as_their_benchmarks_mean_them(tmp_path, text):
    with collect_notes() as notes:
        (track,) = read(tmp_path, text)
    np.testing.assert_allclose(np.c_[track.time_s - 1.5e9, track.xy_m], [[1, 2, 3], [2, 4, 5]])
    assert "moves by 0.5 m" in notes[0] and not any("not used" in text for text in notes)


@pytest.mark.parametrize("stamp", ["", "0.1 "])
def test_kitti_poses_are_refused_by_name(tmp_path, stamp):
    with pytest.raises(InputError, match="KITTI"):
        read(tmp_path, f"{stamp}0.8 0 0.6 3 0 1 0 0 -0.6 0 0.8 4\n" * 3)


def test_other_columns_are_named_but_a_level_height_is_not(tmp_path):
    with collect_notes() as notes:
        read(tmp_path, "time,x,y,z,speed\n0,0,0,1.2,1\n1,1,0,1.2,1\n")
    assert len(notes) == 1 and notes[0].endswith("used: 'speed'.")


def test_real_tum_files_score_as_the_benchmarks_own_pairing_does(real_data):
    folder = real_data / "samples/tum"
    files = [folder / f"freiburg1_xyz-{name}.txt" for name in ("rgbdslam", "groundtruth")]
    estimate, truth = map(np.loadtxt, files)
    apart_s = np.abs(estimate[:, :1] - truth[:, 0])
    paired = apart_s.min(axis=1) < 0.02
    error_m = np.hypot(*(estimate[:, 1:3] - truth[apart_s.argmin(axis=1), 1:3])[paired].T)
    scores = evaluate_tracks(*map(read_track, files))
    assert scores["ate"] == pytest.approx(np.sqrt(np.mean(error_m**2)), abs=5e-4)


@pytest.mark.parametrize(
    ("text", "time_s", "x_m"),
    [
        ("time,x,y,unit\n2,500,0,MM\n", 2, 0.5),
        ("time (msec),x (feet),y (feet)\n2000,10,0\n", 2, 3.048),
        ("time [microseconds],x [in],y [in]\n2e6,100,0\n", 2, 2.54),
    ],
)
def test_a_stated_unit_is_used_however_it_is_spelt(tmp_path, text, time_s, x_m):
    with collect_notes() as notes:
        (track,) = read(tmp_path, text)
    assert (track.time_s[0], track.xy_m[0, 0], notes) == (time_s, pytest.approx(x_m), [])


def test_a_column_of_units_that_are_no_lengths_is_named(tmp_path):
    with collect_notes() as notes:
        (track,) = read(tmp_path, "time,x,y,unit\n2,500,0,tag 7\n")
    assert track.xy_m[0, 0] == 500 and "not used: 'unit'" in notes[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,x (px),y (px)\n0,10,20\n", "is in px"),
        ("time,lon (rad),lat (rad)\n0,0.2,0.9\n", "is in rad"),
        ("time,lon,lat\n0,115700000,481400000\n", "times 1e7"),
        ('{\n "type": "FeatureCollection"\n}', "JSON or XML"),
        ('<?xml version="1.0"?>\n<gpx></gpx>', "JSON or XML"),
    ],
)
def test_what_is_no_table_of_metres_or_degrees_is_refused_by_name(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
