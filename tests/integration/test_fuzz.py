"""Damages small files at random. A reader must give sound data or an InputError, and no warning.

Set FUZZ_ROUNDS for a longer hunt.
"""

import contextlib
import gzip
import json
import os
import random
import re
import zipfile

import numpy as np
import pytest
from workbooks import rows_of, xls, xlsx

import fusion
import hytra_jax
import indoor_core
from indoor_core import InputError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 20))
CELLS = [
    "",
    " ",
    "nan",
    "inf",
    "-1e400",
    "1e308",
    "-1e200",
    "1e-320",
    "-9999",
    "9" * 30,
    "0",
    "-1",
    "1,5",
]
CELLS += [
    '"',
    '""',
    "#",
    "\0",
    "é",
    "\u2028",
    "x",
    "time",
    "(s)",
    "2024-02-30",
    "1/2/3",
    "25:61:61",
]
CELLS += ["9999-12-31 23:59", "1 Jan 0001", "10:00:00", "null", "true", "[]", "{}", "[[1]]"]
MARKS = ["", ",", ";", "\t", " ", "|", "\n", "\r", "\n\n", '"', "\nsep=\n", "\n#"]
A, B = "aa:00:00:00:00:01", "aa:00:00:00:00:02"


def rows(header, pattern, count=6):
    return header + "".join(pattern.format(k=k, s=k / 50, ms=20 * k) + "\n" for k in range(count))


def check_track(track):
    assert np.isfinite(track.xy_m).all() and np.isfinite(track.time_s).all()
    assert (np.diff(track.time_s) >= 0).all()


def tracks(path):
    for track in indoor_core.read_tracks(path):
        check_track(track)
        json.dumps(indoor_core.evaluate_tracks(track, track), allow_nan=False)


def waypoints(path):
    assert np.isfinite(indoor_core.read_waypoints(path).xy_m).all()


def survey(path):
    found = hytra_jax.read_scans(path)
    assert ((found.scans.rss_dbm < 0) & (found.scans.rss_dbm > -105)).all()
    assert not np.isinf(found.labels.filter(["x", "y", "time"]).to_numpy("f4")).any()


def recording(path):
    found = indoor_core.read_recording(path)
    if imu := found.imu:
        assert (np.diff(imu.time_s) > 0).all()
        assert all(
            np.isfinite(v.astype("f4") ** 2).all() for v in vars(imu).values() if v is not None
        )
    assert np.isfinite([scan.time_s for scan in found.scans]).all()
    if found.waypoints:
        check_track(found.waypoints)


FINGERPRINT = {"t": 1700000000000, "d": "pixel", "l": "hall", "s": {"wifi": {A: -50, B: -60}}}
LOGGED = "time,seconds_elapsed,z,y,x\n", "17000000000{k}0000000,{s},9.8,0,0.{k}"
SAMPLES = {
    "track.csv": (tracks, rows("time,x,y,sigma,floor,trajectory\n", "{k},1.{k},2,0.5,F1,a")),
    "dates.csv": (tracks, rows("Walk\n\ntime;lon;lat\n", "14.03.2024 10:00:0{k};9,000{k};53,5")),
    "iso.csv": (tracks, rows("time,x,y,var_x,var_y\n", "2024-03-14T10:00:0{k}Z,{k},0,1,1")),
    "tum.txt": (tracks, rows("# poses\n", "{k}.5 {k} 2 0 0 0 0 1")),
    "marks.csv": (waypoints, rows("x,y,floor\n", "{k},2,1", 3)),
    "wide.csv": (survey, rows(f"time,room,x,y,{A},{B}\n", "{k},hall,{k},2,-5{k},-100")),
    "long.csv": (survey, rows("scan,time,floor,bssid,rssi\n", "1,{s},2,ap{k},-5{k}")),
    "find3.json": (survey, json.dumps([FINGERPRINT] * 2)),
    "wifi.csv": (recording, rows("time,bssid,rssi,last_seen\n", "{k},ap,-5{k},{k}")),
    "imu.csv": (
        recording,
        rows("time,ax,ay,az,gx,gy,gz,qw,qx,qy,qz\n", "{s},0,0,9.8,0,0,0.1,1,0,0,0"),
    ),
    "mall.txt": (
        recording,
        rows(
            "#\tFloorName:F1\n",
            "{ms}\tTYPE_ACCELEROMETER\t0\t0\t9.8\n{ms}\tTYPE_GYROSCOPE\t0\t0\t0\n"
            "{ms}\tTYPE_WIFI\tnet\tap\t-50\t2412\t{ms}\n{ms}\tTYPE_WAYPOINT\t{k}\t2",
            3,
        ),
    ),
    "ipin.txt": (
        recording,
        rows(
            "% log\n",
            "ACCE;{s};{s};0;0;9.8\nGYRO;{s};{s};0;0;0\nAHRS;{s};{s};0;0;0;0;0;0.1\n"
            "WIFI;{s};{s};net;ap;-50\nPOSI;{s};{k};53.5;9.1;0;0",
            3,
        ),
    ),
    "toolbox.csv": (recording, rows("time,gFx,gFy,gFz,wx,wy,wz\n", "{s},0,0,1,0,0,0.1")),
    "logger.zip": (
        recording,
        {
            "Metadata.csv": "platform,standardisation\nios,true\n",
            "Accelerometer.csv": rows(*LOGGED).replace("9.8", "0"),
            "Gravity.csv": rows(*LOGGED),
            "Gyroscope.csv": rows(*LOGGED).replace("9.8", "0"),
            "Orientation.csv": rows("time,qw,qx,qy,qz\n", "17000000000{k}0000000,1,0,0,0", 2),
        },
    ),
    "phyphox.zip": (
        recording,
        {
            "Accelerometer.csv": rows("Time (s),X (m/s^2),Y (m/s^2),Z (m/s^2)\n", "{s},0,0,9.8"),
            "Gyroscope.csv": rows("Time (s),X (rad/s),Y (rad/s),Z (rad/s)\n", "{s},0,0,0"),
            "meta/time.csv": rows("event,experiment time,system time\n", "START,{s},10{k}", 2),
        },
    ),
    "noise.json": (fusion.Noise.load, json.dumps({"fix_sigma_m": 1.5, "correlation_s": 9})),
}


def damaged(text, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        parts, lines = re.split(r"([,;\t\n]|: | )", text), text.splitlines(keepends=True) or [""]
        at, line = rng.randrange(len(parts)), rng.randrange(len(lines))
        kind = rng.randrange(8)
        if kind == 0:
            text = text[: rng.randrange(len(text) + 1)]
        elif kind == 1:
            text = "".join(
                lines[:line] + lines[line : line + 1] * rng.choice([0, 2]) + lines[line + 1 :]
            )
        elif kind == 2:
            text = "".join(rng.sample(lines, rng.randint(1, len(lines))))
        else:
            new = rng.choice(MARKS if at % 2 else CELLS)
            everywhere = kind == 3
            text = "".join(
                new if k == at or (everywhere and part == parts[at]) else part
                for k, part in enumerate(parts)
            )
    return text


def write(path, content, rng=None):
    if isinstance(content, str):
        path.write_bytes((damaged(content, rng) if rng else content).encode())
        return
    victim = rng and rng.choice([*content, "the archive"])
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in content.items():
            archive.writestr(zipfile.ZipInfo(name), damaged(text, rng) if name == victim else text)
    if victim == "the archive":
        data = bytearray(path.read_bytes())
        data[-rng.randrange(1, 300)] = rng.randrange(256)
        path.write_bytes(data)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_soundly_or_refused(tmp_path, name):
    (read, content), path = SAMPLES[name], tmp_path / name
    write(path, content)
    read(path)
    for seed in range(ROUNDS):
        write(path, content, random.Random(f"{name} {seed}"))
        try:
            read(path)
        except InputError:
            continue
        except Exception as error:
            error.add_note(f"Seed {seed}: {path.read_bytes()[:600]}")
            raise


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "xls"])
def test_a_damaged_packed_table_is_read_soundly_or_refused(tmp_path, suffix):
    text, path = SAMPLES["imu.csv"][1], tmp_path / f"walk.{suffix}"
    sheets = {"Walk": rows_of(text)}
    whole = {"csv.gz": gzip.compress(text.encode()), "xlsx": xlsx(sheets), "xls": xls(sheets)}[
        suffix
    ]
    for seed in range(ROUNDS):
        rng, data = random.Random(seed), bytearray(whole)
        data[rng.randrange(len(data.rstrip(b"\0")))] = rng.randrange(256)
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            recording(path)


def changed(tmp_path, name, old, new, count=1):
    content = SAMPLES[name][1]
    assert old in content
    write(tmp_path / name, content.replace(old, new, count))
    return tmp_path / name


@pytest.mark.parametrize(
    ("name", "old", "new", "count", "message"),
    [
        ("wide.csv", "\n2,", "\n-1e200,", 1, "line 4, column 'time'.*too large"),
        ("ipin.txt", "ACCE;0.0", "ACCE;inf", 1, "line 2.*infinite"),
        ("find3.json", "1700000000000", "Infinity", 1, "item 1"),
        ("find3.json", SAMPLES["find3.json"][1], "\n", 1, "is empty"),
        ("dates.csv", ";53,5", ";", -1, "no row with a position"),
        ("tum.txt", SAMPLES["tum.txt"][1], "\0", 1, "is empty"),
        ("wifi.csv", ",ap,", ",,", -1, "names its access point"),
        ("wifi.csv", "bssid", "other", 1, "column called 'bssid'"),
    ],
)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_damage_is_named(tmp_path, name, old, new, count, message):
    with pytest.raises(InputError, match=message):
        SAMPLES[name][0](changed(tmp_path, name, old, new, count))


@pytest.mark.parametrize("sample", ["0.04,0,-9999,9.8,0,0,0.1", "0.04,0,0,9.8,0,0,-9999"])
def test_an_impossible_sample_is_left_out(tmp_path, sample):
    imu = indoor_core.read_recording(
        changed(tmp_path, "imu.csv", "0.04,0,0,9.8,0,0,0.1", sample)
    ).imu
    assert np.abs(imu.acc_mps2).max() == 9.8 and np.abs(imu.gyro_radps).max() == 0.1


def test_a_wifi_line_without_a_time_is_no_scan(tmp_path):
    path = changed(tmp_path, "mall.txt", "20\tTYPE_WIFI", "\tTYPE_WIFI")
    assert [scan.time_s for scan in indoor_core.read_recording(path).scans] == [0, 0.04]


def test_a_sensors_table_without_values_is_absent(tmp_path):
    write(tmp_path / "walk.zip", SAMPLES["logger.zip"][1] | {"Gravity.csv": "time,x,y,z\n1,,,"})
    with pytest.raises(InputError, match="gravity is missing"):
        indoor_core.read_recording(tmp_path / "walk.zip")


def test_a_zip_that_points_before_its_start_is_named(tmp_path):
    write(path := tmp_path / "walk.zip", SAMPLES["logger.zip"][1])
    path.write_bytes(path.read_bytes()[:-4] + b"\x7f\0\0\0")
    with pytest.raises(InputError, match=r"walk\.zip"):
        indoor_core.read_recording(path)


def test_a_row_of_averages_is_no_scan(tmp_path):
    (tmp_path / "a.csv").write_text(f"room,{A}\nhall,-50\nlab,-70\nAverage:,-60\n")
    assert list(hytra_jax.read_survey(tmp_path / "a.csv").labels["room"]) == ["hall", "lab"]


def test_marks_that_cannot_be_seen_make_no_second_label(tmp_path):
    (tmp_path / "a.csv").write_text("t,x,y,trajectory\n0,0,0,a b\n1,0,0,a\u00a0b\n2,0,0,a b\0\n")
    assert len(indoor_core.read_track(tmp_path / "a.csv")) == 3
