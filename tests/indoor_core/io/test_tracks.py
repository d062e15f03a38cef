import json

import numpy as np
import pytest

from indoor_core import InputError, Track, read_track, read_tracks, read_waypoints, write_tracks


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
