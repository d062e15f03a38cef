import zipfile

import numpy as np
import pandas as pd
import pytest
from turning_phone import HEADING, IOS_ATTITUDE, MAG_UT, TIME_S, acc_and_gyro

import hytra_jax
import indoor_core
from indoor_app.demo import simulated_site
from indoor_app.tracking.survey import between
from indoor_app.web.server.find3_survey import Find3Surveys
from indoor_app.web.server.sensor_logger import Joiner, Push, PushedReadings
from indoor_core import InputError
from indoor_core.notes import collect_notes

EPOCH_S = 1_700_000_000


@pytest.fixture(scope="module")
def walk():
    return between(
        simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], [2], 1, seed=11), 0, 12
    )


def fingerprint(number, wifi, location, family=" Home "):
    sensed = {"wifi": wifi, "bluetooth": {"20:00:00:00:00:01": -70}}
    post = {"f": family, "d": "Phone", "t": 1000 * (EPOCH_S + number), "l": location}
    return post | {"s": sensed, "gps": {"lat": 1.0, "lon": 2.0}}


def test_labelled_scans_build_a_survey_that_trains(client, served, hytra, tmp_path):
    rooms = {"Küche": {"a": -40, "b": -80}, "hall": {"a": -80, "b": -40}}
    for number, room in enumerate([*rooms] * 6):
        wifi = {name: dbm - number for name, dbm in rooms[room].items()}
        for _ in range(2):
            assert client.post("/data", json=fingerprint(number, wifi, room)).json()["success"]
    path = served.data_dir / "find3/survey-home.jsonl"
    assert len(hytra_jax.read_survey(path)) == 12 and "lat" not in path.read_text()
    flags = f"--config.data.path={path}", f"--workdir={tmp_path}/run", "--config.model.method=knn"
    hytra("--config=configs/hytra_hf.py", *flags)
    assert hytra_jax.Locator.load(tmp_path / "run").locate(rooms.values())["room"].tolist() == [
        *rooms
    ]


def test_unlabelled_scans_are_located_and_not_kept(client, served, walk):
    wifi = walk.scans[0].rss_dbm
    answer = client.post("/data", json=fingerprint(0, wifi, "", family="visitors")).json()
    assert answer["position"] == client.post("/api/locate", json={"scan": wifi}).json()
    known = client.get("/api/v1/location/Visitors/phone").json()
    assert known["analysis"]["guesses"] == answer["guesses"] != []
    assert not list(served.data_dir.glob("find3/*visitors*"))
    assert answer["notes"] == ["Sensors that are not used: bluetooth."]


def test_a_posted_address_is_kept_in_its_one_form(client, served):
    client.post("/data", json=fingerprint(0, {"2-A-11-22-33-1": -40}, "hall", family="macs"))
    assert '"02:0a:11:22:33:01"' in (served.data_dir / "find3/survey-macs.jsonl").read_text()


@pytest.mark.parametrize(
    "post",
    [[], {"d": "phone", "s": {}}, fingerprint(0, {}, "hall"), fingerprint(0, {"a": 7}, "hall")],
)
def test_a_bad_fingerprint_is_refused_in_find3s_form(client, post):
    answer = client.post("/data", json=post)
    assert (
        answer.status_code == 422 and answer.json()["success"] is False and answer.json()["message"]
    )


def test_a_family_is_no_path_and_half_a_line_is_cut_off(tmp_path):
    surveys = Find3Surveys(tmp_path)
    paths = {surveys.path_of(name) for name in ("../a", "-a", "/a", "a", "é" * 200)}
    assert len(paths) == 5 and {path.parent for path in paths} == {tmp_path}
    path = surveys.add(fingerprint(0, {"a": -40}, "hall"))
    for number, edited in enumerate([lambda text: text + '{"f": "ho', str.strip], 1):
        path.write_text(edited(path.read_text()))
        surveys.add(fingerprint(number, {"a": -40}, "hall"))
        assert len(hytra_jax.read_survey(path)) == number + 1


def test_a_full_disk_leaves_a_survey_that_reads(tmp_path, full_disk):
    surveys = Find3Surveys(tmp_path / "find3")
    path = surveys.add(fingerprint(0, {"a": -40}, "hall"))
    with full_disk(path.stat().st_size + 20), pytest.raises(OSError, match="too large"):
        surveys.add(fingerprint(1, {"a": -40}, "hall"))
    assert len(hytra_jax.read_survey(path)) == 1 and path.parent.stat().st_mode & 0o077 == 0


def readings(name, time_s, values, axes="xyz"):
    return [
        {
            "name": name,
            "time": int(1e9 * (EPOCH_S + s)),
            "values": dict(zip(axes, row, strict=True)),
        }
        for s, row in zip(time_s, np.asarray(values, object).tolist(), strict=True)
    ]


def messages(payload, session="one"):
    first_ns, batches = min(reading["time"] for reading in payload), {}
    for reading in payload:
        # Each sensor is cut at a slightly different time.
        second = (reading["time"] - first_ns + len(reading["name"]) * 3_000_000) // 10**9
        batches.setdefault(second, []).append(reading)
    head = {"sessionId": session, "deviceId": "phone"}
    return [head | {"messageId": n, "payload": batches[n]} for n in sorted(batches)]


def test_sensor_logger_is_tracked(client, walk):
    imu = walk.imu
    payload = readings("gyroscope", imu.time_s, imu.gyro_radps)
    payload += readings("totalacceleration", imu.time_s, imu.acc_mps2)
    payload += readings("orientation", imu.time_s, imu.attitude_wxyz, ["qw", "qx", "qy", "qz"])
    payload += readings(
        "barometer", walk.pressure.time_s, walk.pressure.pressure_hpa[:, None], ["pressure"]
    )
    for scan in walk.scans:
        heard = list(scan.rss_dbm.items())
        payload += readings("wifi", [scan.time_s] * len(heard), heard, ["bssid", "level"])
    assert (
        client.post("/data", json={"payload": [{"name": "test", "values": []}]}).status_code == 200
    )
    posts = messages(payload)
    for post in [*posts[:3], posts[4], posts[3], *posts[3:]]:
        client.post("/data", json=post).raise_for_status()
    latest = client.get("/api/devices").json()[0]
    time_s, x, y, _, floor = latest["position"].values()
    assert latest["device"] == "phone" and floor == "2" and time_s - EPOCH_S > 11
    assert np.hypot(*(walk.truth.at(np.array([time_s - EPOCH_S])).xy_m[0] - [x, y])) < 5


def test_sessions_that_overlap_keep_a_stream_each(client):
    payload = readings("barometer", [0], [[1000]], ["pressure"])
    answers = [client.post("/data", json=messages(payload, session)[0]) for session in "abab"]
    ids = [answer.json()["id"] for answer in answers]
    assert ids[:2] == ids[2:] and ids[0] != ids[1]


def test_pushed_acceleration_without_gravity_is_refused(client):
    time_s, still = np.arange(200) / 50, np.zeros((200, 3))
    for name, words in [("accelerometer", "Gravity"), ("totalacceleration", "gravity")]:
        payload = readings("gyroscope", time_s, still) + readings(name, time_s, still)
        answer = client.post("/data", json={"sessionId": name, "payload": payload})
        assert answer.status_code == 422 and words in answer.json()["message"]


@pytest.mark.parametrize("name", ["android", "ios", "android_new_metadata"])
def test_a_real_export_pushed_gives_the_imu_that_its_file_does(real_data, name):
    path, payload = real_data / f"samples/sensor_logger/{name}.zip", []
    with zipfile.ZipFile(path) as export:
        for file in set(export.namelist()) - {"Annotation.csv", "Metadata.csv"}:
            rows = pd.read_csv(export.open(file)).to_dict("records")
            payload += [row | {"name": file.removesuffix(".csv").lower()} for row in rows]
    joiner, want = Joiner(), indoor_core.read_recording(path).imu
    pieces = [joiner.piece(PushedReadings.of(Push(**post))).imu for post in messages(payload)]
    pieces = list(filter(None, pieces))
    time_s = np.concatenate([piece.time_s for piece in pieces])
    rows = np.abs(want.time_s - time_s[:, None]).argmin(axis=1)
    assert len(rows) > 0.95 * len(want.time_s) and (np.diff(rows) == 1).all()
    for field in ["acc_mps2", "gyro_radps", *["attitude_wxyz"] * (want.attitude_wxyz is not None)]:
        found = np.concatenate([getattr(piece, field) for piece in pieces])
        sign = (
            np.sign(np.sum(found * getattr(want, field)[rows], 1))[:, None]
            if "wxyz" in field
            else 1
        )
        np.testing.assert_allclose(sign * found, getattr(want, field)[rows], atol=0.01)


def pushed(sign, attitude, still_s=0.0, **others):
    acc, gyro = acc_and_gyro()
    still = (still_s > TIME_S)[:, None]
    wxyz = attitude.as_quat(scalar_first=True)
    payload = readings("gyroscope", TIME_S, np.where(still, 0, gyro))
    payload += readings("accelerometer", TIME_S, 0 * acc) + readings("gravity", TIME_S, sign * acc)
    payload += readings(
        "orientation", TIME_S, np.where(still, wxyz[0], wxyz), ["qw", "qx", "qy", "qz"]
    )
    for name, values in others.items():
        payload += readings(name, TIME_S, values)
    joiner = Joiner()
    with collect_notes() as notes:
        pieces = [joiner.piece(PushedReadings.of(Push(**post))).imu for post in messages(payload)]
    return list(filter(None, pieces)), notes


@pytest.mark.parametrize(
    ("sign", "attitude", "others"),
    [
        (-1, IOS_ATTITUDE, {}),
        (1, IOS_ATTITUDE, {"magnetometer": MAG_UT}),
        (1, HEADING, {"magnetometer": MAG_UT}),
        (1, HEADING, {"totalacceleration": acc_and_gyro()[0]}),
    ],
    ids=["iPhone", "standardised iPhone", "early Android", "Android"],
)
def test_every_phone_pushes_east_north_up(sign, attitude, others):
    pieces, notes = pushed(sign, attitude, **others)
    wxyz = np.concatenate([piece.attitude_wxyz for piece in pieces])
    want = HEADING.as_quat(scalar_first=True)[: len(wxyz)]
    np.testing.assert_allclose(np.abs(np.sum(wxyz * want, axis=1)), 1, atol=1e-6)
    assert pieces[0].acc_mps2[0, 2] > 9 and not notes


def test_a_pushed_orientation_that_turns_the_wrong_way_is_not_used():
    pieces, notes = pushed(1, IOS_ATTITUDE.inv(), microphone=MAG_UT)
    assert all(piece.attitude_wxyz is None for piece in pieces)
    assert "not used: microphone" in notes[0] and "Standardise" in notes[1]
    with pytest.raises(InputError, match="does not turn as the gyroscope"):
        pushed(1, IOS_ATTITUDE.inv(), still_s=3.0)


def test_a_push_whose_sign_of_gravity_is_open_is_refused():
    time_s, still = np.arange(100) / 50, np.zeros((100, 3))
    payload = [
        r
        for name in ("gyroscope", "accelerometer", "gravity")
        for r in readings(name, time_s, still)
    ]
    with pytest.raises(InputError, match="Orientation"):
        Joiner().piece(PushedReadings.of(Push(payload=payload)))
