"""Each app's and data set's format, on small made-up files and on the real ones."""

import gzip
import json
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from indoor_core import InputError, Scan, find_recordings, is_recording, read_recording
from indoor_core.io.recordings import bundle
from indoor_core.notes import collect_notes

G = 9.80665
A = "aa:00:00:00:00:01"
START_NS = 1_700_000_000_000_000_000


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return path


def turns(wxyz):
    return Rotation.from_quat(wxyz, scalar_first=True)


MALL = """#\tSiteID:1\tFloorName:B1
1700000000020\tTYPE_ACCELEROMETER\t1\t0\t9.8\t3
1700000000000\tTYPE_ACCELEROMETER\t0\t0\t9.8\t3
1700000000000\tTYPE_ACCELEROMETER_UNCALIBRATED\t7\t7\t7\t0\t0\t0\t3
1700000000010\tTYPE_GYROSCOPE\t0\t0\t0.5\t3
1700000000010\tTYPE_ROTATION_VECTOR\t0\t0\t0.6\t3
1700000000500\tTYPE_WIFI\t\tAA-0-0-0-0-1\t-50\t2412\t1699999999000
1700000000500\tTYPE_WIFI\t"my\tnet\taa:02\t-70\t5200\t1700000000400
1700000000000\tTYPE_WAYPOINT\t12.5\t40
1700000000030\tTYPE_GYROSCOPE\t0"""


def test_mall(tmp_path):
    path = write(tmp_path / "trace.txt", MALL)
    recording = read_recording(path)
    np.testing.assert_allclose(recording.imu.acc_mps2, [[0.5, 0, 9.8]], atol=1e-4)
    np.testing.assert_allclose(recording.imu.attitude_wxyz, [[0.8, 0, 0, 0.6]])
    seen_s = {A: 1699999999, "aa:02": 1700000000.4}
    assert recording.scans == (Scan(1700000000.5, {A: -50, "aa:02": -70}, seen_s),)
    assert (recording.waypoints.xy_m.tolist(), *recording.waypoints.floor) == ([[12.5, 40]], "B1")
    assert read_recording(path, labels=False).waypoints is None
    write(tmp_path / "trace.waypoints.csv", "time,x,y\n1700000000,1,2\n")
    assert read_recording(path).waypoints.xy_m.tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("damaged", "message"),
    [(MALL + "\n", "line 10: TYPE_GYROSCOPE needs"), (MALL.replace("-70", "?"), r"line 8: '\?'")],
    ids=["short", "text"],
)
def test_damaged_log_names_the_line(tmp_path, damaged, message):
    with pytest.raises(InputError, match=message):
        read_recording(write(tmp_path / "trace.txt", damaged))


def test_getsensordata(tmp_path):
    lines = ["% ACCE;AppTimestamp(s)", "", "LIGH;1.0;501.0;80;3", "PRES;1.0;501.0;980.5;3"]
    for app_s, sensor_s in ((1.0, 501.0), (1.027, 501.02), (1.04, 501.04)):
        lines += [f"ACCE;{app_s};{sensor_s};0;0;9.8;3", f"GYRO;{app_s};{sensor_s};0;0;1;3"]
    lines += ["WIFI;2;502;a;b;AA-0-0-0-0-1;2437;-58", "WIFI;2;474;old;aa:02;-60"]
    lines += ["POSI;1;1;0.0;0.0;0;0", "POSI;2;2;0.001;9;-2;1"]
    recording = read_recording(write(tmp_path / "log.txt", "\n".join(lines)))
    np.testing.assert_allclose(recording.imu.time_s, [1, 1.02, 1.04])
    assert recording.scans == (Scan(2, {A: -58, "aa:02": -60}, {A: 2, "aa:02": -26}),)
    # On zone 32's meridian, a thousandth of a degree is 110.574 m times UTM's scale.
    np.testing.assert_allclose(recording.waypoints.xy_m, [[500_000, 110.574 * 0.9996]], atol=0.01)
    assert (recording.waypoints.crs, *recording.waypoints.floor) == ("EPSG:32632", "-2")
    assert recording.pressure.pressure_hpa.tolist() == [980.5]


@pytest.mark.parametrize(
    ("imu", "boot_s", "seen_s"),
    [("501", 500, [-3, 0]), (None, 500, [2, 4]), ("1700000001", 500, [2, 4]), ("501", 900, [2, 4])],
    ids=["one clock", "no IMU", "IMU in Unix time", "IMU's clock stops in sleep"],
)
def test_getsensordata_last_seen_times_come_onto_the_apps_clock(tmp_path, imu, boot_s, seen_s):
    lines = [f"ACCE;1;{imu};0;0;9.8;3", f"GYRO;1;{imu};0;0;0;3"] if imu else []
    lines += [f"WIFI;{app_s};{boot_s + s};net;ap;2437;-58" for app_s, s in ((2, -3), (4, 0))]
    scans = read_recording(write(tmp_path / "log.txt", "\n".join(lines))).scans
    assert [scan.last_seen_s["ap"] for scan in scans] == seen_s


def whole_log(kind):
    if kind == "mall":
        rows = (
            "{ms}\tTYPE_ACCELEROMETER\t0\t0\t9.8\t3\n{ms}\tTYPE_GYROSCOPE\t0\t0\t0.25\t3\n"
            "{ms}\tTYPE_BEACON\tid\t1\n{ms}\tTYPE_WIFI\t\u5546\u573a\tap\t-58\t2412\t{ms}\n"
        )
        body = "".join(rows.format(ms=1700000000000 + 20 * k) for k in range(15))
        return f"#\tstartTime:1\n#\tBrand:A\tModel:P 7\t\n{body}#\tendTime:2\n".encode()
    rows = (
        "ACCE;{s};{s};0;0;9.8;3\nGYRO;{s};{s};0;0;0.25;3\nBLE4;{s};id\nWIFI;{s};{s};n;ap;2412;-58"
    )
    return "\n".join(["% Model:  \tP 7", *(rows.format(s=1 + k / 4) for k in range(15))]).encode()


@pytest.mark.parametrize(("kind", "unused"), [("mall", "TYPE_BEACON"), ("ipin", "BLE4")])
def test_a_whole_log_names_only_its_unused_rows(tmp_path, kind, unused):
    (path := tmp_path / "walk.txt.gz").write_bytes(gzip.compress(whole_log(kind)))
    with collect_notes() as notes:
        recording = read_recording(*find_recordings(tmp_path))
    assert (recording.name, recording.device, len(recording.scans)) == ("walk", "P 7", 15)
    assert notes == [f"{path}: kinds of row that are not used: {unused}."]


@pytest.mark.parametrize("kind", ["mall", "ipin"])
def test_a_log_cut_anywhere_in_a_line_says_so_and_keeps_no_half_value(tmp_path, kind):
    whole, path = whole_log(kind).removesuffix(b"\n#\tendTime:2\n"), tmp_path / "walk.txt"
    for end in range(whole.rindex(b"\n") + 2, len(whole)):
        path.write_bytes(whole[:end] + b"\0" * (end % 2))
        with collect_notes() as notes:
            scans = read_recording(path).scans
        assert [scan.rss_dbm for scan in scans] == [{"ap": -58}] * 14, whole[:end][-40:]
        assert sum("the last, is cut off" in text for text in notes) == 1


def test_a_mall_trace_cut_between_lines_says_so(tmp_path):
    (tmp_path / "walk.txt").write_bytes(whole_log("mall").removesuffix(b"#\tendTime:2\n"))
    with collect_notes() as notes:
        read_recording(tmp_path / "walk.txt")
    assert "cut off" in notes[0]


def test_oxiod(tmp_path):
    phone = Rotation.from_euler("ZXY", [0.9, 0.4, -0.2])
    gravity_g = phone.inv().apply([0, 0, -1])
    vicon = phone * Rotation.from_euler("z", np.pi)
    imu_row = [1.4955e11, -0.2, 0.4, 0.9, 0, 0, 1, *gravity_g, 0.01, 0, 0, 1, 2, 3]
    for folder in ("syn", "raw"):
        (tmp_path / folder).mkdir()
        np.savetxt(tmp_path / folder / "imu1.csv", [imu_row] * 3, delimiter=",")
    poses = [[1.4955e11, row, row, 2, 1, *vicon.as_quat()] for row in range(5)]
    np.savetxt(tmp_path / "syn/vi1.csv", poses, delimiter=",")
    (path,) = find_recordings(tmp_path)
    recording = read_recording(path)
    assert recording.imu.time_s.tolist() == recording.truth.time_s.tolist() == [0, 0.01, 0.02]
    np.testing.assert_allclose(recording.imu.acc_mps2[0], -G * (gravity_g + np.array([0.01, 0, 0])))
    for wxyz in (recording.imu.attitude_wxyz, recording.truth_attitude_wxyz):
        assert turns(wxyz).approx_equal(phone).all()
    assert read_recording(path, labels=False).truth is None


def test_ridi(tmp_path):
    columns = {"time": [4e15, 4e15 + 5e6]}
    for sensor in ("gyro", "acce", "linacce", "magnet", "pos"):
        columns |= {f"{sensor}_x": 1.0, f"{sensor}_y": 2.0, f"{sensor}_z": 9.5}
    columns |= dict(zip(["rv_w", "rv_x", "rv_y", "rv_z"], [1, 0, 0, 0], strict=True))
    columns |= dict(zip(["ori_w", "ori_x", "ori_y", "ori_z"], [0.6, 0, 0, 0.8], strict=True))
    path = write(tmp_path / "ann_bag1/processed/data.csv", pd.DataFrame(columns).to_csv())
    assert find_recordings(tmp_path) == [tmp_path / "ann_bag1"]
    recording = read_recording(path)
    assert (recording.name, *recording.imu.time_s) == ("ann_bag1", 4e6, 4e6 + 0.005)
    np.testing.assert_allclose(recording.truth_attitude_wxyz[0], [0.6, 0, 0, 0.8])
    assert recording.truth.xy_m[0].tolist() == [1, 2]


def test_ronin(tmp_path):
    own = Rotation.from_euler("z", 0.3 + 0.01 * np.arange(10)[:, None])
    tango, calibration = Rotation.from_euler("zx", [1, 0.5]), Rotation.from_euler("x", -0.5)
    info = {
        "start_frame": 2,
        "imu_init_gyro_bias": [0.1, 0, 0],
        "imu_acce_bias": [0, 0, 0.1],
        "imu_acce_scale": [1, 1, 2],
        "start_calibration": calibration.as_quat(scalar_first=True).tolist(),
    }
    write(tmp_path / "a001/info.json", json.dumps(info))
    with h5py.File(tmp_path / "a001/data.hdf5", "w") as store:
        store["synced/time"] = 100 + np.arange(10) / 200
        store["synced/gyro_uncalib"] = np.tile([0.1, 0, 2], (10, 1))
        store["synced/acce"] = np.tile([0, 0, 5], (10, 1))
        store["synced/game_rv"] = own.as_quat(scalar_first=True)
        store["pose/tango_pos"] = np.arange(30).reshape(10, 3)
        store["pose/tango_ori"] = np.tile(tango.as_quat(scalar_first=True), (10, 1))
    (path,) = find_recordings(tmp_path)
    recording = read_recording(path)
    imu = recording.imu
    assert (recording.name, imu.time_s[0], *recording.truth.xy_m[0]) == ("a001", 100.01, 6, 7)
    np.testing.assert_allclose([imu.gyro_radps[0], imu.acc_mps2[0]], [[0, 0, 2], [0, 0, 9.8]])
    want = tango * calibration * own[0].inv() * own[2:]
    assert turns(recording.truth_attitude_wxyz).approx_equal(want).all()
    write(path / "data.hdf5", "not HDF5")
    with pytest.raises(InputError, match="not a RoNIN sequence"):
        read_recording(path)


@pytest.mark.parametrize(
    ("errors_deg", "rate_radps"),
    [((19, 1, 1), 3), ((21, 1, 5), 2), ((21, 5, 1), 1), ((21, 30, 30), 3)],
)
def test_ronin_labels_with_the_orientation_that_its_authors_do(tmp_path, errors_deg, rate_radps):
    time_s, keys = (
        np.arange(100) / 200,
        ("grv_ori_error", "gyro_integration_error", "ekf_ori_error"),
    )

    def turning(rate_radps):
        return Rotation.from_euler("z", rate_radps * time_s[:, None])

    info = dict(zip(keys, errors_deg, strict=True)) | {"start_calibration": [1, 0, 0, 0]}
    write(tmp_path / "info.json", json.dumps(info))
    with h5py.File(tmp_path / "data.hdf5", "w") as store:
        store["synced/time"], store["pose/tango_pos"] = time_s, np.zeros((100, 3))
        store["synced/gyro"], store["synced/acce"] = [[0, 0, 2]] * 100, [[0, 0, G]] * 100
        for key, rate in (("synced/game_rv", 3), ("pose/ekf_ori", 1), ("pose/tango_ori", 0)):
            store[key] = turning(rate).as_quat(scalar_first=True)
    recording = read_recording(tmp_path)
    assert turns(recording.truth_attitude_wxyz).approx_equal(turning(rate_radps)).all()
    assert turns(recording.imu.attitude_wxyz).approx_equal(turning(3)).all()


def logged(x, y, z):
    rows = (f"{START_NS + row * 10**7},{row / 100},{z},{y},{x}" for row in range(5))
    return "\n".join(["time,seconds_elapsed,z,y,x", *rows])


@pytest.mark.parametrize(
    ("phone", "sensors"),
    [
        ("android,false", {"TotalAcceleration": (1, 2, 9.5), "Accelerometer": (0, 0, 0)}),
        ("android,false", {"Accelerometer": (1, 0, 0), "Gravity": (0, 2, 9.5)}),
        ("ios,false", {"Accelerometer": (-1, 0, 0), "Gravity": (0, -2, -9.5)}),
        ("ios,false", {"AccelerometerUncalibrated": (-1 / G, -2 / G, -9.5 / G)}),
        ("ios,true", {"Accelerometer": (1, 0, 0), "Gravity": (0, 2, 9.5)}),
    ],
)
def test_sensor_logger_gives_one_sign_on_every_phone(tmp_path, phone, sensors):
    members = {f"walk/{name}.csv": logged(*xyz) for name, xyz in sensors.items()} | {
        "walk/Gyroscope.csv": logged(0, 0, 1),
        "walk/Metadata.csv": f"platform,standardisation,sensors\n{phone},Gravity|Gyroscope",
        "walk/Annotation.csv": "",
        "walk/WiFi.csv": f"time,seconds_elapsed,ssid,bssid,level\n{START_NS},0,,AA-0-0-0-0-1,-50",
        "__MACOSX/walk/._Gyroscope.csv": "\0",
    }
    recording = read_recording(zipped(tmp_path / "walk.zip", members))
    np.testing.assert_allclose(recording.imu.acc_mps2, [[1, 2, 9.5]] * 5)
    assert recording.scans == (Scan(1.7e9, {A: -50}),)


def test_sensor_logger_without_gravity(tmp_path):
    for name in ("Accelerometer", "Gyroscope"):
        write(tmp_path / f"{name}.csv", logged(0, 0, 1))
    with pytest.raises(InputError, match="Metadata"):
        read_recording(tmp_path)
    write(tmp_path / "Metadata.csv", "version,platform\n3,ios")
    with pytest.raises(InputError, match="gravity is missing"):
        read_recording(tmp_path)


def phyphox(unit, z):
    rows = (f"{row},0E-2;0,0E0;0,0E0;{z}" for row in range(1, 5))
    return "\n".join([f'"Time (s)";"X ({unit})";"Y ({unit})";"Z ({unit})"', *rows])


PHYPHOX = {"Linear Accelerometer.csv": phyphox("m/s^2", 0), "Gyroscope.csv": phyphox("rad/s", 1)}


def test_phyphox_puts_pauses_back(tmp_path):
    events = "event,experiment time,system time\nSTART,0,50\nPAUSE,0.025,50.025\nSTART,0.025,60.025"
    members = PHYPHOX | {"Accelerometer.csv": phyphox("m/s^2", "9,8E0"), "meta/time.csv": events}
    imu = read_recording(zipped(tmp_path / "walk.zip", members)).imu
    np.testing.assert_allclose(imu.time_s, [0.01, 0.02, 10.03, 10.04])
    assert imu.acc_mps2[0].tolist() == [0, 0, 9.8]
    with pytest.raises(InputError, match="gravity is missing"):
        read_recording(zipped(tmp_path / "linear.zip", PHYPHOX))


@pytest.mark.parametrize("limit", ["MAX_ZIPPED_TABLES", "MAX_UNZIPPED_BYTES"])
def test_archive_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(bundle, limit, 1)
    with pytest.raises(InputError, match="over"):
        read_recording(zipped(tmp_path / "walk.zip", PHYPHOX))


def test_damaged_zip_is_named_rather_than_passed_over(tmp_path):
    path = write(tmp_path / "walk.zip", "PK cut short")
    assert not is_recording(path) and find_recordings(tmp_path) == [path]
    with pytest.raises(InputError, match="cannot be unzipped"):
        read_recording(path)


@pytest.mark.parametrize(
    ("pattern", "header", "marks"),
    [("{}.csv", "", "ref.csv"), ("sensors/{}/a.csv", "timestamp x y z\n", "waypoints/a.csv")],
)
def test_l5in_folders(tmp_path, pattern, header, marks):
    for sensor in ("acc", "gyr"):
        rows = "1.6e+12 0 1 9.8 \r\n1.60000000001e+12 0 1 9.8"
        write(tmp_path / "run" / pattern.format(sensor), header + rows)
    write(tmp_path / "run" / marks, header + "1600000000000 566578.7 5932830.4 19.6")
    assert find_recordings(tmp_path) == [tmp_path / "run"]
    write(tmp_path / "run/trajectories/fixes.csv", "x y\n")
    with collect_notes() as notes:
        recording = read_recording(tmp_path / "run" / pattern.format("acc"))
    assert notes[-1].endswith("parts that are not used: trajectories/fixes.csv.")
    assert (recording.name, *recording.imu.time_s) == ("run", 1.6e9, 1.6e9 + 0.01)
    assert recording.waypoints.xy_m.tolist() == [[566578.7, 5932830.4]]


@pytest.mark.parametrize(
    ("folder", "count", "parts"),
    [
        ("ilc_site2", 417, ("scans", "waypoints")),
        ("oxiod", 29, ("truth",)),
        ("ridi", 9, ("truth",)),
        ("l5in_5g", 1, ("fixes", "truth", "pressure")),
        ("l5in_demo", 1, ("waypoints", "truth", "pressure")),
        ("l5in_ipin21", 2, ("waypoints", "truth", "pressure")),
        ("samples/sensor_logger", 3, ()),
        ("samples/phyphox", 4, ()),
        ("samples/getsensordata", 1, ("scans", "waypoints", "pressure")),
    ],
)
def test_real_recordings(real_data, folder, count, parts):
    paths = find_recordings(real_data / folder)
    assert len(paths) == count
    for path in paths[:: 1 + count // 30]:
        if path.name == "decimal_comma_gyroscope.csv":  # It has no accelerometer.
            continue
        recording = read_recording(path)
        imu = recording.imu
        assert all(getattr(recording, part) for part in parts)
        assert 45 < 1 / np.median(np.diff(imu.time_s)) < 210
        for wxyz in (imu.attitude_wxyz, recording.truth_attitude_wxyz):
            if wxyz is not None:
                world_mps2 = turns(wxyz).apply(imu.acc_mps2.copy()).mean(axis=0)
                assert np.linalg.norm(world_mps2 - [0, 0, G]) < 1.6, path


def test_real_5g_fixes_keep_their_stamps(real_data):
    recording = read_recording(*find_recordings(real_data / "l5in_5g"))
    truth = recording.truth
    errors_m = np.linalg.norm(recording.fixes.at(truth.time_s).xy_m - truth.xy_m, axis=1)
    assert errors_m.mean() == pytest.approx(1.74, abs=0.03)
