"""One made-up walk as each phone app saves it, in each kind of file. All must give that walk."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pytest
from turning_phone import HEADING, IOS_ATTITUDE, MAG_UT, TIME_S, acc_and_gyro
from workbooks import rows_of, xls, xlsx

from indoor_core import InputError, Recording, Scan, find_recordings, read_recording
from indoor_core.io import recordings
from indoor_core.notes import collect_notes

G = 9.80665
ACC, GYRO = acc_and_gyro()
TIME_NS = 1_700_000_000 * 10**9 + 20_000_000 * np.arange(len(TIME_S))


def table(header, *parts):
    columns = [column for part in parts for column in np.atleast_2d(np.transpose(part))]
    return pd.DataFrame(dict(zip(header.split(","), columns, strict=True))).to_csv(index=False)


def save(path, content):
    """Saves a table, or tables by name, in the form that the path's suffix calls for."""
    if path.suffix in (".xlsx", ".xls"):
        sheets = content if isinstance(content, dict) else {"Walk": content}
        write = xlsx if path.suffix == ".xlsx" else xls
        path.write_bytes(write({name: rows_of(text) for name, text in sheets.items()}))
    elif path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in content.items():
                archive.writestr(f"{name}.csv.gz", gzip.compress(text.encode()))
    elif isinstance(content, dict):
        path.mkdir()
        for (name, text), suffix in zip(content.items(), ["xlsx", *["csv"] * 9], strict=False):
            save(path / f"{name}.{suffix}", text)
    else:
        path.write_bytes(
            gzip.compress(content.encode()) if path.suffix == ".gz" else content.encode()
        )
    return path


def read_the_walk(path):
    assert find_recordings(path.parent) == [path]
    with collect_notes() as notes:
        recording = read_recording(path)
    imu = recording.imu
    np.testing.assert_allclose(imu.time_s - imu.time_s[0], TIME_S, atol=1e-5)
    np.testing.assert_allclose(np.c_[imu.acc_mps2, imu.gyro_radps], np.c_[ACC, GYRO], atol=1e-6)
    assert recording.name == "walk"
    return recording, notes


def assert_east_north_up(imu):
    agreement = np.sum(imu.attitude_wxyz * HEADING.as_quat(scalar_first=True), axis=1)
    np.testing.assert_allclose(np.abs(agreement), 1)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "xlsx"])
def test_a_plain_table_and_its_side_tables(tmp_path, suffix):
    text = table("time,ax,ay,az,gx,gy,gz,steps", TIME_S, ACC, GYRO, TIME_S)
    save(tmp_path / f"walk.wifi.{suffix}", "time,bssid,rssi\n1,ap,-50\n")
    save(tmp_path / f"walk.waypoints.{suffix}", "time,x,y\n0,0,0\n7,3,4\n")
    recording, notes = read_the_walk(path := save(tmp_path / f"walk.{suffix}", text))
    assert recording.scans == (Scan(1, {"ap": -50}),) and len(recording.waypoints) == 2
    assert notes == [f"{path}: columns that are not used: 'steps'."]


def test_physics_toolbox_writes_a_row_for_each_sensors_reading(tmp_path):
    header = "time,gFx,gFy,gFz,ax (m/s^2),ay (m/s^2),az (m/s^2),wx,wy,wz,Bx,By,Bz"
    rows = np.repeat(np.c_[TIME_S, ACC / G, 0 * ACC, GYRO, MAG_UT], 3, axis=0)
    rows[::3, 7:] = 0  # The gyroscope's reading of that moment is yet to come.
    text = table(header, rows).replace(",", ";").replace(".", ",").replace("-", "\u2212")
    recording, notes = read_the_walk(save(tmp_path / "walk.csv", "\n" + text))
    np.testing.assert_allclose(recording.imu.mag_ut, MAG_UT, atol=1e-9)
    assert "'ax (m/s^2)'" in notes[0]


def sensorlog(*sensors):
    return ",".join(f"{name}{axis}({unit})" for name, axes, unit in sensors for axis in axes)


def test_sensorlog_with_a_clock_for_each_raw_sensor(tmp_path):
    header = "accelerometerTimestamp_sinceReboot(s),gyroTimestamp_sinceReboot(s),"
    header += sensorlog(("accelerometerAcceleration", "XYZ", "G"), ("gyroRotation", "XYZ", "rad/s"))
    text = table(header, 50 + TIME_S, 50 + TIME_S[::-1], -ACC / G, GYRO[::-1])
    assert read_the_walk(save(tmp_path / "walk.csv", text))[1] == []


def test_sensorlog_with_core_motion_alone(tmp_path):
    header = "motionTimestamp_sinceReboot(s),altimeterPressure(kPa)," + sensorlog(
        ("motionUserAcceleration", "XYZ", "G"),
        ("motionGravity", "XYZ", "G"),
        ("motionRotationRate", "XYZ", "rad/s"),
        ("motionQuaternion", "XYZW", "R"),
    )
    gravity_g = np.tile([0, 0, -1], (len(ACC), 1))
    parts = -ACC / G - gravity_g, gravity_g, GYRO, IOS_ATTITUDE.as_quat()
    text = table(header, TIME_S, 0 * TIME_S + 100, *parts)
    recording, _ = read_the_walk(save(tmp_path / "walk.csv", text))
    assert_east_north_up(recording.imu)
    assert recording.pressure.pressure_hpa[0] == 1000


def sensor_logger(platform, standardised, attitude):
    sign = -1 if platform == "ios" and not standardised else 1
    return {
        "Gyroscope": table("time,z,y,x", TIME_NS, GYRO[:, ::-1]),
        "Accelerometer": table("time,z,y,x", TIME_NS, 0 * ACC),
        "Gravity": table("time,z,y,x", TIME_NS, sign * ACC[:, ::-1]),
        "Orientation": table("time,qx,qy,qz,qw", TIME_NS, attitude.as_quat()),
        "Metadata": f"device name,platform,standardisation\nPhone 7,{platform},{standardised}\n",
        "Location": "time,latitude\n1,50\n",
    }


@pytest.mark.parametrize(
    ("name", "phone"),
    [
        ("walk", ("android", False, HEADING)),
        ("walk.zip", ("android", True, HEADING)),
        ("walk.zip", ("ios", False, IOS_ATTITUDE)),
        ("walk.xlsx", ("ios", True, IOS_ATTITUDE)),
    ],
)
def test_sensor_logger_before_seconds_elapsed_is_east_north_up(tmp_path, name, phone):
    recording, (note,) = read_the_walk(save(tmp_path / name, sensor_logger(*phone)))
    assert_east_north_up(recording.imu)
    assert recording.device == "Phone 7" and "parts that are not used: Location" in note


def test_sensor_loggers_altered_orientation_is_set_aside_with_a_note(tmp_path):
    export = sensor_logger("ios", True, IOS_ATTITUDE.inv())
    recording, notes = read_the_walk(save(tmp_path / "walk.zip", export))
    assert recording.imu.attitude_wxyz is None and "Standardise" in notes[0]


@pytest.mark.parametrize("name", ["walk", "walk.zip", "walk.xlsx", "walk.xls"])
@pytest.mark.parametrize("header", ["t,x,y,z", "Time (s),X ({0}),Y ({0}),Z ({0})"])
def test_phyphox(tmp_path, name, header):
    export = {
        "Accelerometer": table(header.format("m/s^2"), TIME_S, ACC),
        "Gyroscope": table(header.format("rad/s"), TIME_S, GYRO),
        "Metadata Device": "property,value\ndeviceModel,Phone 7\n",
    }
    recording, notes = read_the_walk(save(tmp_path / name, export))
    assert recording.device == "Phone 7" and not notes


def test_phyphox_with_other_headers_is_told_which_it_needs(tmp_path):
    export = dict.fromkeys(["Accelerometer", "Gyroscope"], table("a,b,c,d", TIME_S, ACC))
    with pytest.raises(InputError, match="needs the columns 'Time"):
        read_recording(save(tmp_path / "walk.zip", export))


def test_wigle_gives_its_wifi_rows_as_scans(tmp_path):
    rows = [
        "WigleWifi-1.4,appRelease=2,model=m",
        "MAC,SSID,FirstSeen,RSSI,CurrentLatitude,CurrentLongitude,Type",
        "02:00:00:00:00:01,,1970-01-02 00:00:00,-50,50,8,WIFI",
        "02:00:00:00:00:02,,1970-01-02 00:00:00,-60,50,8,BLE",
    ]
    with collect_notes() as notes:
        scans = read_recording(save(tmp_path / "walk.csv", "\n".join(rows))).scans
    assert scans == (Scan(86400, {"02:00:00:00:00:01": -50}),) and "not used: BLE" in notes[0]


def test_a_plugins_format_is_found_and_gets_side_tables(tmp_path, monkeypatch):
    formats = recordings.RECORDING_FORMATS
    monkeypatch.setattr(formats, "_entries", {name: formats[name] for name in formats})

    @formats.register("toy")
    class Toy:
        @staticmethod
        def locate(candidate):
            return candidate.path if candidate.path.suffix == ".toy" else None

        @staticmethod
        def read(path, labels):
            return Recording(path.stem, scans=(Scan(0.0, {"ap": float(path.read_text())}),))

    save(tmp_path / "walk.truth.csv", "time,x,y\n0,3,4\n")
    path = save(tmp_path / "walk.toy", "-61")
    assert find_recordings(tmp_path) == [path]
    recording = read_recording(path)
    assert recording.scans[0].rss_dbm == {"ap": -61} and len(recording.truth) == 1
