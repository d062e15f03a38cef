"""The plain layout, and the checks that every format shares."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from indoor_core import (
    Imu,
    InputError,
    Pressure,
    Recording,
    Scan,
    Track,
    find_recordings,
    is_recording,
    read_recording,
    read_waypoints,
    write_recording,
)
from indoor_core.notes import collect_notes

HEADER = "time,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z"


def resting(path, header=HEADER, values="0,0,9.81,0,0,0", times=None):
    times = np.arange(500) / 50 if times is None else times
    path.write_text("\n".join([header, *(f"{time},{values}" for time in times)]))
    return path


@pytest.fixture
def walk():
    rng = np.random.default_rng(0)
    time_s = 1_700_000_000 + 0.005 * np.r_[0:100, 900:1000]
    acc, gyro, mag = rng.normal(size=(3, 200, 3))
    level = np.tile([0.6, 0, 0, 0.8], (200, 1))
    start_s = time_s[0]
    track = Track(time_s[::50], rng.random((4, 2)) + 5e6, floor=np.array(["-1", "-1", "B", "B"]))
    return Recording(
        "walk",
        Imu(time_s, acc + np.array([0, 0, 9.81]), gyro, mag, level),
        (Scan(start_s, {"aa:01": -61.5}, {"aa:01": start_s - 3}), Scan(start_s + 0.05, {}, {})),
        Pressure(time_s[::7], 1000 + rng.random(29)),
        waypoints=track,
        fixes=dataclasses.replace(track, sigma_m=np.ones(4)),
        truth=track,
        truth_attitude_wxyz=level,
    )


def test_everything_survives_writing(tmp_path, walk):
    write_recording(walk, tmp_path / "walk.csv")
    assert find_recordings(tmp_path) == [tmp_path / "walk.csv"]
    back = read_recording(tmp_path / "walk.csv")
    assert back.waypoints.line.tolist() == [2, 3, 4, 5]
    marks = {k: v for k, v in vars(back.waypoints).items() if k not in ("file", "line")}
    back = dataclasses.replace(back, waypoints=Track(**marks))
    np.testing.assert_equal(dataclasses.asdict(back), dataclasses.asdict(walk))
    np.testing.assert_allclose(np.diff(back.imu.time_s[:100]), 0.005, atol=1e-6)


def test_labels_can_be_left_unread(tmp_path, walk):
    write_recording(walk, tmp_path / "walk.csv")
    for kind in ("waypoints", "truth"):
        (tmp_path / f"walk.{kind}.csv").write_bytes(b"\xff unreadable")
    back = read_recording(tmp_path / "walk.csv", labels=False)
    assert back.waypoints is back.truth is back.truth_attitude_wxyz is None
    assert back.scans == walk.scans and len(back.fixes) == 4


def test_a_recording_is_replaced_only_on_request_and_then_whole(tmp_path, walk):
    write_recording(walk, tmp_path / "walk.csv")
    wifi_only = Recording("walk", scans=walk.scans)
    with pytest.raises(InputError, match="exists"):
        write_recording(wifi_only, tmp_path / "walk.csv")
    write_recording(wifi_only, tmp_path / "walk.csv", overwrite=True)
    assert vars(read_recording(tmp_path / "walk.csv")) == vars(wifi_only)


def test_search_passes_over_what_is_no_recording(tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "loop").symlink_to(tmp_path)
    wanted = [tmp_path / "a.wifi.csv", resting(tmp_path / "deep" / "b.CSV"), tmp_path / "hurt.csv"]
    for name, text in {
        "a.wifi.csv": "time,bssid,rssi\n1,AA,-50",
        "survey.csv": "time,bssid,rssi,x,y\n1,AA,-50,0,0",
        "track.csv": "time,x,y\n0,0,0",
        "plan.geojson": "{}",
        "hurt.csv": "",
        "hurt.waypoints.csv": "time,x,y\n0,0,0",
    }.items():
        (tmp_path / name).write_text(text)
    with collect_notes() as notes:
        assert find_recordings(tmp_path) == wanted
    assert notes == [f"{tmp_path}: files that are not read as recordings: survey.csv, track.csv."]
    assert read_recording(wanted[0]).name == "a"
    assert not any(map(is_recording, [tmp_path, tmp_path / "survey.csv", tmp_path / "absent"]))


def test_a_runners_swinging_arm_is_no_wrong_unit(tmp_path):
    time_s, arm_m, swing_radps = np.arange(1000) / 100, 0.5, 2 * np.pi * 1.4
    angle = 0.9 * np.sin(swing_radps * time_s)
    rate = 0.9 * swing_radps * np.cos(swing_radps * time_s)
    # A pendulum about x, with z towards the shoulder.
    sideways, inward = -arm_m * swing_radps**2 * angle, arm_m * rate**2
    acc = np.c_[0 * angle, sideways + 9.81 * np.sin(angle), inward + 9.81 * np.cos(angle)]
    assert np.linalg.norm(acc.mean(axis=0)) > 16
    imu = Imu(time_s, acc, np.c_[rate, 0 * rate, 0 * rate])
    write_recording(Recording("run", imu), tmp_path / "run.csv")
    np.testing.assert_array_equal(read_recording(tmp_path / "run.csv").imu.acc_mps2, acc)
    linear = dataclasses.replace(imu, acc_mps2=np.c_[0 * angle, sideways, inward])
    write_recording(Recording("run", linear), tmp_path / "linear.csv")
    with pytest.raises(InputError, match="Gravity is missing"):
        read_recording(tmp_path / "linear.csv")


def test_declared_units_are_converted(tmp_path):
    header = "Time (ms),ax (g),ay (g),az (g),gx (deg/s),gy_dps,gz [°/s],Pressure"
    path = resting(tmp_path / "w.csv", header, "0,0,1,90,90,90,101325", range(0, 100, 10))
    recording = read_recording(path)
    np.testing.assert_allclose(recording.imu.acc_mps2[0], [0, 0, 9.80665])
    np.testing.assert_allclose(recording.imu.gyro_radps, np.pi / 2)
    assert (recording.imu.time_s[1], recording.pressure.pressure_hpa[0]) == (0.01, 1013.25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"values": "0.01,0,0.02,0,0,0"}, "Gravity is missing"),
        ({"header": HEADER.replace("acc", "linear_acceleration")}, "gravity is missing"),
        ({"values": "0,0,1,0,0,0"}, "in g, not m/s"),
        ({"values": "0,0,981,0,0,0"}, "Convert it to m/s"),
        ({"values": "0,0,9.81,0,0,45"}, "degrees a second"),
        ({"values": "0,0,9.81,6,0,0"}, "degrees a second"),
        ({"values": "0,0,32.2,0,0,0"}, "Convert it to m/s"),
        ({"times": range(0, 5000, 10)}, "time_ms"),
        ({"times": np.arange(500) // 100}, "rounded"),
        ({"header": HEADER.replace("acc_z", "acc_z (furlongs)")}, "unit of"),
        ({"header": HEADER.replace("gyro_z", "other")}, "needs a column called 'gyro_z'"),
        ({"header": f"{HEADER},qw,qx,qy,qz", "values": "0,0,-9.81,0,0,0,1,0,0,0"}, "opposite sign"),
        ({"header": f"{HEADER},qw,qx,qy,qz", "values": "0,0,9.81,0,0,0,5,0,0,0"}, "unit quat"),
    ],
)
def test_impossible_readings_are_named(tmp_path, changes, message):
    with pytest.raises(InputError, match=f"w.csv.*{message}"):
        read_recording(resting(tmp_path / "w.csv", **changes))


def test_sensors_on_separate_rows_meet_at_the_gyroscope_and_gaps_stay(tmp_path):
    rows = ["0.010,1,0,9.81,,,", "0.004,,,,0,0,1", "0,0,0,9.81,,,", "2,,,,0,0,1", "5,0,0,9.81,,,"]
    (tmp_path / "w.csv").write_text("\n".join([HEADER, *rows, "0.006,,,,0,0,1", "0.008,,,,0,0,1"]))
    imu = read_recording(tmp_path / "w.csv").imu
    assert imu.time_s.tolist() == [0.004, 0.006, 0.008]
    np.testing.assert_allclose(imu.acc_mps2[:, 0], [0.4, 0.6, 0.8])


def test_incomplete_rows_are_counted_in_a_note(tmp_path):
    path = resting(tmp_path / "w.csv")
    path.write_text(path.read_text() + "\n10,0,,9.81,,,\n11,,,,,,")
    (tmp_path / "w.wifi.csv").write_text("time,bssid,rssi\n1,a,-50\n1,b,\n2,,\n")
    with collect_notes() as notes:
        read_recording(path)
    assert len(notes) == 2 and "1 accelerometer rows" in notes[0] and "1 WiFi" in notes[1]


def test_attitude_that_stops_early_is_not_held(tmp_path):
    frame = pd.read_csv(
        resting(tmp_path / "w.csv", f"{HEADER},qw,qx,qy,qz", "0,0,9.8,0,0,0,1,0,0,0")
    )
    frame.loc[250:, "qw"] = np.nan
    frame.to_csv(tmp_path / "w.csv")
    assert read_recording(tmp_path / "w.csv").imu.attitude_wxyz is None


def test_readings_that_are_not_dbm(tmp_path, caplog):
    path = tmp_path / "w.csv"
    path.write_text("Timestamp,MAC,Level\n1.00,A,-60\n1.01,C,70\n1.02,D,100\n3,a,-70\n")
    with caplog.at_level("INFO", "indoor_core"):
        assert read_recording(path).scans == (Scan(1, {"A": -60}), Scan(3, {"A": -70}))
    assert "left out 1 WiFi" in caplog.text
    path.write_text("time,bssid,rssi\n1,A,60\n1,C,70\n")
    with pytest.raises(InputError, match="dBm"):
        read_recording(path)


def test_waypoints_without_times_keep_their_order_and_label_nothing(tmp_path):
    (tmp_path / "w.waypoints.csv").write_text("x,y,floor\n5,0,F1\n0,0,F2\n5,0,F2\n")
    waypoints = read_waypoints(tmp_path / "w.waypoints.csv")
    assert np.isnan(waypoints.time_s).all() and waypoints.xy_m[:, 0].tolist() == [5, 0, 5]
    assert read_recording(resting(tmp_path / "w.csv")).waypoints is None


def test_a_clock_that_starts_again_is_refused_but_disorder_is_not(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.c_[np.arange(500) / 50, rng.normal([0, 0, 9.8, 0, 0, 0], 0.1, (500, 6))]

    def read(rows):
        pd.DataFrame(rows, columns=HEADER.split(",")).to_csv(tmp_path / "walk.csv", index=False)
        return read_recording(tmp_path / "walk.csv").imu

    late, pasted_twice = np.r_[:100, 300:500, 100:300], np.r_[:400, 200:500]
    for order in (rng.permutation(500), late, pasted_twice):
        np.testing.assert_allclose(read(rows[order]).acc_mps2, rows[:, 1:4])
    rows[300:, 0] -= 5.993
    with pytest.raises(InputError, match=r"goes back from 5\.980 to 0\.007"):
        read(rows)


@pytest.mark.parametrize("share", [1, 0, -1], ids=["sound", "frozen", "inverted"])
def test_the_attitude_must_turn_with_the_gyroscope(tmp_path, share):
    time_s = np.arange(500) / 50
    half_rad, zero = share * 0.5 * time_s / 2, 0 * time_s
    acc, gyro = np.c_[zero, zero, zero + 9.81], np.c_[zero, zero, zero + 0.5]
    imu = Imu(time_s, acc, gyro, None, np.c_[np.cos(half_rad), zero, zero, np.sin(half_rad)])
    write_recording(Recording("walk", imu), tmp_path / "walk.csv")
    if share == 1:
        assert read_recording(tmp_path / "walk.csv").imu.attitude_wxyz is not None
    else:
        with pytest.raises(InputError, match="does not turn as the gyroscope"):
            read_recording(tmp_path / "walk.csv")


def test_waypoints_in_degrees_keep_their_projection_without_times(tmp_path):
    (tmp_path / "marks.csv").write_text("lon,lat\n9,53.5\n9,53.501\n")
    assert read_waypoints(tmp_path / "marks.csv").crs == "EPSG:32632"


def test_a_phone_that_faces_down_throughout_may_have_the_sign_of_ios(tmp_path, caplog):
    read_recording(resting(tmp_path / "up.csv"))
    assert "iOS" not in caplog.text
    read_recording(resting(tmp_path / "down.csv", values="0,0,-9.81,0,0,0"))
    assert "iOS" in caplog.text
