import asyncio
import dataclasses
import io
import json

import httpx
import numpy as np
import pandas as pd
import pytest
from fastapi import HTTPException
from fastapi.testclient import TestClient
from pydantic import ValidationError

import hytra_jax
import indoor_core
from configs.venue import get_config
from indoor_app import tracking
from indoor_app.demo import simulated_site
from indoor_app.tracking import Start
from indoor_app.tracking.chunks import SensorChunk
from indoor_app.tracking.survey import between
from indoor_app.web.app import create_app
from indoor_app.web.server import streams
from indoor_app.web.server.schemas import Samples
from indoor_app.web.server.services import Services
from indoor_app.web.server.workers import MAX_WAITING, LocateQueue
from indoor_core import Imu, Track
from odometry_jax import Odometer

COLUMNS = ["time", "x", "y", "sigma", "floor"]
STILL = {"time": [0, 0.02], "acc": [[0, 0, 9.8]] * 2, "gyro": [[0, 0, 0]] * 2}


@pytest.fixture(scope="module")
def walk():
    return between(
        simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], [2], 1, seed=11), 0, 10
    )


def posts_of(walk, piece_s=1.0):
    posts = []
    for start_s in np.arange(walk.imu.time_s[0] - 3.001, walk.imu.time_s[-1] + 3, piece_s):
        piece = between(walk, start_s, np.nextafter(start_s + piece_s, -np.inf))
        post = {"seq": len(posts)}
        post["scans"] = [
            {"time": s.time_s, "rssi": s.rss_dbm, "last_seen": s.last_seen_s} for s in piece.scans
        ]
        if piece.imu:
            columns = zip(
                ["time", "acc", "gyro", "mag", "attitude"], vars(piece.imu).values(), strict=True
            )
            post["imu"] = {name: rows.tolist() for name, rows in columns if rows is not None}
        if part := piece.pressure:
            post["pressure"] = {"time": part.time_s.tolist(), "hpa": part.pressure_hpa.tolist()}
        posts += [post] * (len(post) > 2 or bool(piece.scans))
    return posts


def opened(client, **body):
    return f"/api/streams/{client.post('/api/streams', json=body).raise_for_status().json()['id']}"


def replay(client, posts):
    path = opened(client)
    answers = [*(client.post(path, json=post) for post in posts), client.delete(path)]
    return [row for answer in answers for row in answer.raise_for_status().json()["rows"]]


def command_rows(hytra, path, model):
    text = hytra("track", path, f"--model={model}", "--online")
    frame = pd.read_csv(io.StringIO(text), dtype={"floor": str})
    return frame[COLUMNS].to_dict("records")


def test_locate_gives_the_locators_rows_alone_in_lists_and_at_once(client, served, venue, walk):
    scans = [scan.rss_dbm for scan in walk.scans] * 5 + [{}, {"never:surveyed": -40}]
    want = hytra_jax.Locator.load(venue).locate(scans).drop(columns="scan")

    async def at_once():
        async with httpx.AsyncClient(base_url=served.url, timeout=120) as many:
            return await asyncio.gather(
                *(many.post("/api/locate", json={"scan": s}) for s in scans)
            )

    listed = client.post("/api/locate", json={"scans": scans}).json()["fixes"]
    for rows in (listed, [answer.json() for answer in asyncio.run(at_once())]):
        notes = [row.pop("notes") for row in rows]
        assert not any(notes[:-2]) and all("surveyed" in note for (note,) in notes[-2:])
        assert rows[-1] == dict.fromkeys(want, None) | {"status": "unknown"}
        found = pd.DataFrame(rows).astype(want.dtypes)
        pd.testing.assert_frame_equal(found, want, atol=0.005)
    assert client.post("/api/locate", json={"scans": []}).json() == {"fixes": []}


def test_a_flood_of_scans_is_refused_past_the_queue_and_the_rest_are_answered(venue):
    queue = LocateQueue(hytra_jax.Locator.load(venue))

    async def flood():
        requests = [queue.locate([{}]) for _ in range(MAX_WAITING + 1)]
        return await asyncio.gather(*requests, return_exceptions=True)

    *answered, refused = asyncio.run(flood())
    assert refused.status_code == 429 and {row["status"] for (row,) in answered} == {"unknown"}


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("{", 422, "not valid JSON"),
        ("{}", 422, "either `scan` or `scans`"),
        ('{"scan": {"a": 61}}', 422, "dBm"),
        ('{"scan": {"a": NaN}}', 422, "scan.a"),
        ('{"scan": {"\\ud800": "loud"}}', 422, "scan"),
        (json.dumps({"scans": [{}] * 1001}), 413, "1000"),
    ],
    ids=range(6),
)
def test_bad_scans_are_refused_with_the_cause(client, body, status, words):
    answer = client.post("/api/locate", content=body, headers={"Content-Type": "application/json"})
    assert answer.status_code == status and words in answer.json()["detail"]


@pytest.mark.parametrize(
    "post",
    [
        {"imu": STILL | {"time": [None] * 999}},
        {"scans": [{"time": 0, "rssi": dict.fromkeys(map(str, range(999)))}] * 99},
        dict.fromkeys(map(str, range(999))),
    ],
    ids=range(3),
)
def test_a_post_full_of_faults_costs_no_list_of_them(post):
    with pytest.raises(ValidationError) as refused:
        Samples(**post)
    assert refused.value.error_count() <= 20


def test_a_replay_gives_the_online_track_in_any_order_and_with_repeats(
    client, hytra, venue, walk, tmp_path
):
    indoor_core.write_recording(walk, tmp_path / "walk.csv")
    posts = posts_of(indoor_core.read_recording(tmp_path / "walk.csv"))
    want = command_rows(hytra, tmp_path / "walk.csv", venue)
    assert len(want) > 15 and replay(client, posts) == want
    order = np.random.default_rng(0).permutation(2 * len(posts)) // 2
    assert replay(client, [posts[n] for n in order]) == want
    assert replay(client, [post | {"seq": None} for post in posts for _ in "12"]) == want


def test_a_real_mall_walk_replayed_gives_the_online_track(real_data, hytra, tmp_path):
    mall, config = real_data / "ilc_site2", get_config("quick")
    survey = list(
        map(indoor_core.read_recording, indoor_core.find_recordings(mall / "train/F8")[:5])
    )
    config.wifi.model.method = "knn"
    plans = tracking.read_plans(mall / "train/F8", survey)
    tracking.train_venue(survey, plans, config).tracker.save(tmp_path)
    path = indoor_core.find_recordings(mall / "test/F8")[0]
    app = create_app(Services.load(tmp_path / "data", tmp_path))
    rows = replay(TestClient(app, "http://localhost"), posts_of(indoor_core.read_recording(path)))
    assert len(rows) > 20 and rows == command_rows(hytra, path, tmp_path)


def test_streams_are_apart_and_scans_alone_place_at_once(client, walk):
    one, other, scan = opened(client), opened(client), walk.scans[0]
    state = client.post(one, json={"scans": [{"time": 0.2, "rssi": scan.rss_dbm}]}).json()
    assert state["status"] == "tracking" and state["position"]["floor"] == "2"
    assert client.get(other).json()["position"] is None
    rows = client.post(one, json={"scans": [{"time": 3, "rssi": {}}]}).json()["rows"]
    assert rows[0] == state["position"]
    assert client.get(one, params={"since": 1}).json()["rows"] == rows[2:]
    assert client.delete(one).status_code == 200 and client.get(one).status_code == 404


@pytest.mark.parametrize(
    ("post", "status", "words"),
    [
        ({"imu": STILL | {"time": [0]}}, 422, "`acc` has 2 rows"),
        ({"imu": STILL | {"gyro": [[0, 0, 0, 0]] * 2}}, 422, "imu.gyro.0"),
        ({"imu": STILL | {"gyro": [[0, 0, 90]] * 2}}, 422, "rad/s"),
        ({"imu": STILL | {"attitude": [[0, 0, 0, 0]] * 2}}, 422, "unit quaternions"),
        ({"imu": STILL | {"time": [1.7e12, 1.7e12 + 20]}}, 422, "seconds"),
        (
            {"imu": STILL, "scans": [{"time": 1.7e9 + n, "rssi": {}} for n in (0, 2)]},
            413,
            "one clock",
        ),
        ({"fixes": [{"time": 0, "x": 5e5, "y": 5e6}]}, 422, "outside the venue"),
        ({"wifi": []}, 422, "wifi"),
    ],
)
def test_a_refused_post_leaves_the_stream_as_it_was(client, post, status, words):
    path = opened(client)
    answer = client.post(path, json=post)
    assert answer.status_code == status and words in answer.json()["detail"]
    (note,) = client.post(path, json={"imu": STILL}).json()["notes"]
    assert note.startswith("No position yet")


def test_percentages_among_dbm_are_left_out_and_reported(client, walk):
    clean = walk.scans[0].rss_dbm
    mixed, path = clean | {"other": 70}, opened(client)
    want, found = client.post("/api/locate", json={"scans": [clean, mixed]}).json()["fixes"]
    notes = ["Left out 1 positive readings, which are not dBm."]
    assert found == want | {"notes": notes} and found["status"] == "ok"
    state = client.post(path, json={"scans": [{"time": 0, "rssi": mixed}]}).json()
    assert state["notes"] == notes and state["position"]
    refused = client.post(path, json={"scans": [{"time": 1, "rssi": {"other": 70}}]})
    assert refused.status_code == 422 and "dBm" in refused.json()["detail"]


def test_foreign_empty_repeated_and_old_scans_move_no_track(client, walk):
    scan = walk.scans[0]
    listed = {"rssi": scan.rss_dbm, "last_seen": dict.fromkeys(scan.rss_dbm, 0.2)}

    def track(first, later):
        scans = [first, *[later] * 9]
        posts = posts_of(walk)[:10]
        return replay(
            client,
            [
                post | {"scans": [scan | {"time": n + 0.2}] if scan else []}
                for n, (post, scan) in enumerate(zip(posts, scans, strict=True))
            ],
        )

    want = track(listed, None)
    assert len(want) > 15
    for later in (listed, {"rssi": {}}, {"rssi": dict.fromkeys("abcde", -50)}):
        assert track(listed, later) == want
    old = listed | {"last_seen": dict.fromkeys(scan.rss_dbm, -900)}
    assert track(old, old) == []


def test_unix_times_5_ms_apart_stay_apart(client):
    time_s = 1.8e9 + np.arange(600) / 200
    imu = {"time": time_s.tolist(), "acc": [[0, 0, 9.8]] * 600, "gyro": [[0, 0, 0]] * 600}
    state = client.post(opened(client, start={"x": 9, "y": 35, "floor": 2}), json={"imu": imu})
    assert state.json()["notes"] == []
    assert [row["time"] - 1.8e9 for row in state.json()["rows"]] == [0, 0.5, 1, 1.5, 2, 2.5]


def test_acceleration_without_gravity_ends_a_stream(client):
    imu = {"time": (np.arange(200) / 50).tolist(), "acc": [[0, 0.1, 0]] * 200}
    refused = client.post(opened(client), json={"imu": imu | {"gyro": imu["acc"]}})
    assert refused.status_code == 422 and "gravity" in refused.json()["detail"]


def test_a_stream_opens_at_a_chosen_start(client, walk):
    x, y = walk.truth.xy_m[0]
    path = opened(client, start={"x": x, "y": y, "floor": 2})
    state = client.post(path, json={"imu": posts_of(walk)[0]["imu"]}).json()
    assert state["position"]["floor"] == "2" and abs(state["rows"][0]["x"] - x) < 1
    refused = client.post("/api/streams", json={"start": {"x": x, "y": y}})
    assert refused.status_code == 422 and "1, 2, 3" in refused.json()["detail"]


def test_the_reference_page_works_offline(served, page):
    page.goto(f"{served.url}/docs")
    page.get_by_text("/api/health").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    assert '"venue": true' in page.locator(".live-responses-table").inner_text()


@dataclasses.dataclass
class Clock:
    now_s: float = 0.0

    def __call__(self):
        return self.now_s


@pytest.fixture(scope="module")
def odometer():
    return Odometer.load()


def fix_at(time_s, x_m=5e5):
    return SensorChunk(fixes=Track(np.array([time_s], float), np.array([[x_m, 6e6]])))


def test_streams_are_bounded_and_expire(odometer):
    pool = streams.Streams(None, odometer, clock := Clock())
    first, second, *_ = [pool.open() for _ in range(streams.MAX_STREAMS)]
    with pytest.raises(HTTPException, match="429"):
        pool.open()
    clock.now_s = streams.IDLE_S - 1
    assert pool.find(first.id) is first
    clock.now_s += 2
    assert pool.find(second.id) is None and pool.open() and len(pool) == 2


def test_a_lost_post_is_given_up_and_still_counts_if_it_comes_late(odometer):
    stream = streams.LiveStream(None, odometer, clock=(clock := Clock()))
    assert stream.post(fix_at(0), seq=0)["position"]["x"] == pytest.approx(5e5, abs=0.5)
    assert stream.post(fix_at(2), seq=2)["position"]["time"] == 0
    clock.now_s = streams.PATIENCE_S
    before = stream.look()
    assert before["position"]["time"] == 2 and before["notes"] == ["Went on without post 1."]
    assert stream.post(fix_at(1.9, 5e5 + 3), seq=1)["position"]["x"] > before["position"]["x"] + 0.3
    for seq in range(10, 11 + streams.MAX_HELD):
        state = stream.post(fix_at(seq), seq)
    assert state["position"]["time"] == seq


@pytest.mark.parametrize("stray_s", [20, 1000, 1.7e9])
@pytest.mark.parametrize("posts", [[[0], [1], [2], [3], [4], [5]], [[0, 1, 2, 3], [4, 5]]])
def test_a_stray_time_is_set_aside(odometer, stray_s, posts):
    times_s, stream, notes = (
        np.array([0, 2, stray_s, 4, 6, 8.0]),
        streams.LiveStream(None, odometer),
        [],
    )
    fixes = Track(times_s, np.c_[[10, 12, 13, 14, 16, 18.0], np.full(6, 5.0)])
    for rows in posts:
        state = stream.post(SensorChunk(fixes=fixes.take(np.array(rows))))
        notes += state["notes"]
    assert state["position"]["time"] == 8 and state["position"]["x"] == pytest.approx(18, abs=1.5)
    assert len(notes) == 1 and f"set aside at {stray_s:.15g} s" in notes[0]


def test_a_stray_time_in_the_imu_costs_one_sample(odometer):
    stream, notes = streams.LiveStream(None, odometer, Start((3.0, 4.0))), []
    for second in range(4):
        time_s, acc_mps2 = second + np.arange(50) / 50, np.tile([0, 0, 9.8], (50, 1))
        time_s[20] += 1000 * (second == 1)
        state = stream.post(SensorChunk(Imu(time_s, acc_mps2, 0 * acc_mps2)))
        notes += state["notes"]
    assert state["position"]["time"] == 3.5 and len(notes) == 1 and "at 1001.4 s" in notes[0]


def test_a_stream_goes_on_after_a_long_pause(odometer):
    stream = streams.LiveStream(None, odometer)
    states = [stream.post(fix_at(time_s, 5e5 + time_s / 50)) for time_s in (0, 2, 1000, 1002)]
    assert [state["position"]["time"] for state in states] == [0, 2, 1000, 1002]
    assert states[-1]["position"]["x"] == pytest.approx(5e5 + 20, abs=1)
    assert not any(state["notes"] for state in states)


def test_in_the_open_the_floor_is_the_one_last_named(odometer):
    stream = streams.LiveStream(None, odometer)
    floor = np.array(["1", None, "2", None], object)
    stream.post(SensorChunk(fixes=Track(np.arange(4.0), np.zeros((4, 2)), floor=floor)))
    assert stream.finish()["position"]["floor"] == "2"
    assert [row["floor"] for row in stream.look(-1)["rows"]] == [*"1111222"]


def test_a_stream_holds_little_whatever_it_is_sent(odometer):
    stream = streams.LiveStream(None, odometer)
    stream.post(fix_at(0))
    assert len(stream.post(fix_at(5 * 3600))["rows"]) <= 1
    time_s, acc_mps2 = 5 * 3600 + np.arange(20_000) * 1e-6, np.tile([0, 0, 9.8], (20_000, 1))
    stream.post(SensorChunk(Imu(time_s, acc_mps2, 0 * acc_mps2)))
    with pytest.raises(HTTPException, match="413"):
        stream.post(SensorChunk(Imu(time_s + 0.1, acc_mps2, 0 * acc_mps2)))
