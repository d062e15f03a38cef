import concurrent.futures
import itertools
import json
import re
import threading
from urllib.parse import urlsplit

import httpx
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from indoor_app.demo import simulated_site
from indoor_core import Track, evaluate_tracks, read_recording, read_track
from indoor_core.simulators.gait import simulate_walk

PHONE = {"width": 390, "height": 780}
EPOCH_S = 1.8e9
# An iPhone whose clock moves only with its samples, so that the machine's speed does not matter.
IPHONE = """
let now = JSON.parse(sessionStorage.now ?? "[0, 0, 0, 9.81, 0, 0, 0]");
Date.now = () => 1.8e12 + performance.now();
performance.now = () => now[0] * 1000;
Object.defineProperty(navigator, "userAgent", { value: "Mozilla/5.0 (iPhone)" });
DeviceMotionEvent.requestPermission = async () => "granted";
window.sense = (rows) => {
  for (now of rows) {
    const [x, y, z] = now.slice(1, 4).map((value) => -value);
    const [alpha, beta, gamma] = now.slice(4).map((value) => (value * 180) / Math.PI);
    const event = new DeviceMotionEvent("devicemotion", {
      accelerationIncludingGravity: { x, y, z },
      rotationRate: { alpha, beta, gamma },
    });
    dispatchEvent(Object.defineProperty(event, "timeStamp", { value: performance.now() }));
  }
  sessionStorage.now = JSON.stringify(now);
};
setInterval(() => sense([now]), 100);
"""


@pytest.fixture(autouse=True)
def patience(page):
    """The server may still be compiling, on a loaded machine."""
    page.set_default_timeout(90_000)
    expect.set_options(timeout=90_000)


def tap(page, x, y, floor):
    point = {"x": x, "y": y, "floor": floor}
    at = page.evaluate("p => document.querySelector(`canvas`).view.pixelOf(p)", point)
    page.locator("canvas").click(position={"x": at[0], "y": at[1]})


def download(page, text, folder):
    with page.expect_download() as started:
        page.locator("#recordings li").first.get_by_role("link", name=text).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def forgive_lost_connections(page):
    page.problems[:] = [line for line in page.problems if not re.search("net::ERR_|404", line)]


def test_a_walk_from_start_to_training(page, served, hytra, tmp_path):
    corners_m = np.array(
        [[2, 35.5], [13.5, 35.5], [13.5, 41], [13.5, 35.5], [31.5, 35.5], [31.5, 30]]
    )
    corner_s = np.r_[0, np.cumsum(np.hypot(*np.diff(corners_m, axis=0).T))] / 1.2
    imu = simulate_walk(Track(corner_s, corners_m), rate_hz=60).imu
    rows = np.c_[imu.time_s, imu.acc_mps2, imu.gyro_radps]
    legs = np.split(rows, np.searchsorted(imu.time_s, corner_s[1:-1]))
    pd.DataFrame(corners_m, columns=["x", "y"]).assign(floor=2).to_csv(
        tmp_path / "r.csv", index=False
    )

    page.set_viewport_size(PHONE)
    page.add_init_script(IPHONE)
    page.goto(f"{served.url}/phone")
    expect(page.locator("#start")).to_be_enabled()
    page.set_input_files("#file", tmp_path / "r.csv")
    expect(page.locator("#start-note")).to_contain_text("6 waypoints")
    page.fill("#name", name := "<img src=x> ../east")
    page.select_option("#rate", "50")
    page.click("#start")
    page.get_by_text("I am at waypoint 1 of 6").click()

    page.evaluate("sense", legs[0].tolist())
    expect(page.locator("#achieved")).to_have_text(re.compile(r"(49\.|50\.)\d Hz"))
    expect(page.locator("#position")).to_contain_text(re.compile(r"At 1[1-4]\.\d, 3[4-6]\.\d"))
    tap(page, 13.9, 35.2, "2")  # Beside the waypoint is near enough.
    tap(page, 3, 41, "2")
    page.click("#undo")

    page.route("**/api/recordings/**", lambda route: route.abort())
    for number, leg in enumerate(legs[1:], 3):
        page.evaluate("sense", leg.tolist())
        page.get_by_text(f"I am at waypoint {number} of 6").click()
        if number == 3:
            expect(page.locator("#waiting")).to_contain_text("cannot be reached")
            page.reload()
            expect(page.locator("#pass")).to_be_visible()
    page.click("#stop")
    page.unroute("**/api/recordings/**")
    expect(page.locator("#recordings li").first).to_contain_text(re.compile("50 Hz · 6 waypoints"))
    expect(page.locator("#recordings li b").first).to_have_text(name)
    expect(page.locator("#recordings .badge").first).to_be_hidden()
    forgive_lost_connections(page)

    path = download(page, "Sensors", tmp_path / "walks")
    download(page, "Waypoints", tmp_path / "walks")
    got = read_recording(path)
    assert np.diff(got.imu.time_s).max() < 0.07 and got.waypoints.floor.tolist() == ["2"] * 6
    np.testing.assert_allclose(got.waypoints.xy_m, corners_m)
    np.testing.assert_allclose(got.waypoints.time_s - EPOCH_S, corner_s, rtol=0, atol=0.05)
    sent = [np.interp(got.imu.time_s - EPOCH_S, imu.time_s, column) for column in rows.T[1:]]
    error = np.c_[got.imu.acc_mps2, got.imu.gyro_radps] - np.transpose(sent)
    assert np.percentile(np.abs(error), 99) < 1e-3

    truth = Track(EPOCH_S + corner_s, corners_m).at(got.imu.time_s[::25])
    hytra("odometry", path, f"--out={tmp_path / 'odometry.csv'}")
    assert evaluate_tracks(read_track(tmp_path / "odometry.csv"), truth, align="rigid")["ate"] < 1.5
    hytra("truth", path, f"--out={tmp_path / 'truth.csv'}")
    assert evaluate_tracks(read_track(tmp_path / "truth.csv"), truth)["ate"] < 0.7
    flags = f"--config.data.path={path.parent}", f"--workdir={tmp_path / 'run'}"
    hytra("train", "--config=configs/venue.py:quick", *flags)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["walks"] == 1


def upload_until_killed(url, enough):
    """The numbers of the pieces that were acknowledged."""
    with httpx.Client(base_url=url, timeout=60) as client:
        for number in itertools.count():
            imu = [[number + n / 50, 0, 0, 9.8, 0, 0, 0] for n in range(50)]
            try:
                answer = client.put(f"/api/recordings/0123abcd/pieces/{number}", json={"imu": imu})
            except httpx.TransportError:
                break
            if answer.raise_for_status() and number == 20:
                enough.set()
    return range(number)


def test_chromiums_own_sensors_and_a_server_that_is_killed(page, serve, tmp_path):
    devtools = page.context.new_cdp_session(page)
    readings = {
        "accelerometer": (1, 2, 9.5),
        "gyroscope": (0.1, -0.2, 0.3),
        "linear-acceleration": (0, 0, 0),
    }
    for sensor, xyz in readings.items():
        devtools.send("Emulation.setSensorOverrideEnabled", {"enabled": True, "type": sensor})
        reading = {"xyz": dict(zip("xyz", xyz, strict=True))}
        devtools.send("Emulation.setSensorOverrideReadings", {"type": sensor, "reading": reading})

    with serve(tmp_path) as first, concurrent.futures.ThreadPoolExecutor() as pool:
        page.goto(f"{first.url}/phone")
        expect(page.locator("#start")).to_be_enabled()
        tap(page, 0, 0, None)
        tap(page, 0, 8, None)
        page.click("#start")
        expect(page.locator("#achieved")).to_have_text(re.compile(r"^[1-9]"))
        uploads = pool.submit(upload_until_killed, first.url, enough := threading.Event())
        enough.wait(60)
        first.process.kill()
        acknowledged = uploads.result()
    expect(page.locator("#waiting")).to_be_visible()
    tap(page, 0, 8, None)
    page.click("#stop")

    with serve(tmp_path, f"--port={urlsplit(first.url).port}") as second:
        expect(page.locator("#recordings")).to_contain_text("2 waypoints")
        expect(page.locator("#waiting")).to_be_hidden()
        tables = {
            row["id"] == "0123abcd": pd.read_csv(
                f"{second.url}/api/recordings/{row['id']}/sensors.csv"
            )
            for row in httpx.get(f"{second.url}/api/recordings").json()
            if not row["missing_pieces"]
        }
        (tmp_path / "plans").mkdir()
        (tmp_path / "plans/1.geojson").write_text(json.dumps(simulated_site.floor_plan(1)))
        page.reload()
        expect(page.locator("#start")).to_be_enabled()
        tap(page, 20, 35.5, "1")
        page.click("#start")  # On a plan, with no way ahead and no venue to find it.
        expect(page.locator("#position")).to_contain_text("begins at a waypoint")
        page.close()
    forgive_lost_connections(page)
    assert len(acknowledged) > 20
    assert (tables[True]["time"].astype(int).value_counts()[acknowledged] == 50).all()
    want = [*readings["accelerometer"], *readings["gyroscope"]]
    np.testing.assert_allclose(tables[False].iloc[:, 1:].median(), want, atol=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_orientation_decides_the_sign_whatever_the_browser_is_called(page, served, sign):
    page.goto(f"{served.url}/guide")
    rows = page.evaluate(
        """async (sign) => {
          const { Motion } = await import("/phone/static/motion.js");
          const rows = [], started = new Motion(0, (row) => rows.push(row)).start();
          const [x, y, z] = [-4.25, 4.9, 7.35].map((value) => sign * value);
          while (!rows.length) {
            await new Promise((resolve) => setTimeout(resolve, 5));
            dispatchEvent(new DeviceOrientationEvent("deviceorientation", { beta: 30, gamma: 30 }));
            dispatchEvent(new DeviceMotionEvent("devicemotion", {
              accelerationIncludingGravity: { x, y, z },
              rotationRate: { alpha: 0, beta: 0, gamma: 0 },
            }));
          }
          return started.then(() => rows);
        }""",
        sign,
    )
    assert rows[0][1:4] == [-4.25, 4.9, 7.35]


def test_directions_by_name_and_by_tap(page, served, request):
    (plans := served.data_dir / "plans").mkdir(exist_ok=True)
    for floor in (1, 2, 3):
        text = json.dumps(simulated_site.floor_plan(floor)).replace("N101", "<i>Lab</i>")
        (path := plans / f"{floor}.geojson").write_text(text)
        request.addfinalizer(path.unlink)
    page.goto(f"{served.url}/guide")
    expect(page.locator("#places option[value='<i>Lab</i>']")).to_have_count(1)
    page.fill("#from", "<i>Lab</i>")
    page.get_by_label("Floor 3").click()
    tap(page, 20, 35.5, "3")
    expect(page.locator("#steps li").nth(1)).to_have_text("Take the stairs to floor 3")
    page.get_by_label("Stack the floors").click()
    tap(page, 20, 35.5, "2")
    expect(page.locator("#steps li").nth(1)).to_have_text("Take the stairs to floor 2")
    page.check("#step-free")
    expect(page.locator("#problem")).to_contain_text("no step-free way from <i>Lab</i>")
    assert len(page.problems) == 1 and "422" in page.problems.pop()
    page.uncheck("#step-free")
    page.click("#record")
    expect(page.locator("#start-note")).to_contain_text("waypoints. Start at the first")
