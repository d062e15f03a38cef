"""What release 0.3.0 stored, and what it made of it. store_files.py wrote the archives."""

import importlib.util
import io
import json
import shlex
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
import submitit  # noqa: F401  Imported in a test, it would make absl close pytest's stderr.

import hytra_jax
from indoor_app.demo.simulated_site import BUILDINGS, DemoSite
from indoor_core import InputError, evaluate_tracks, read_track

HERE = Path(__file__).parent
LOCATORS = ["default", "knn", "forest", "sao", "paper", "paper_sao_1l", "hytra_1_2", "hytra_2_2"]
LOCATORS += ["transformer", "resnet34"]


def extract(kind, folder):
    with tarfile.open(HERE / f"{kind}_0.3.0.tar.xz") as archive:
        archive.extractall(folder, filter="data")


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda kind: extract(kind, tmp_path)


def table(source):
    source = io.StringIO(source) if isinstance(source, str) else source
    return pd.read_csv(source, dtype={"floor": str})


def assert_same(ours, stored, atol=1e-3, rtol=1e-4, without=()):
    """Text or a file against a stored table. Columns may have been added since."""
    stored = table(Path(stored)).drop(columns=list(without))
    pd.testing.assert_frame_equal(
        table(ours)[stored.columns], stored, check_dtype=False, atol=atol, rtol=rtol
    )


def read_json(path):
    return json.loads(Path(path).read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", LOCATORS)
def test_a_locator_gives_the_same_fixes(name, unpack, hytra):
    unpack("locators")
    assert_same(hytra("locate", "scans.csv", f"--model={name}"), f"{name}.csv", atol=0.01)


def test_a_locator_knows_its_access_points_in_another_spelling(unpack):
    unpack("locators")
    scans = pd.read_csv("scans.csv").rename(columns=lambda name: name.lower().replace("-", ":"))
    fixes = hytra_jax.Locator.load("default").locate(
        [scan.dropna().to_dict() for _, scan in scans.iterrows()]
    )
    assert_same(fixes.to_csv(index=False), "default.csv", atol=0.01)


@pytest.mark.parametrize("name", ["equivariant", "l5in", "ronin"])
def test_an_odometer_gives_the_same_track(name, unpack, hytra):
    unpack("odometers")
    assert_same(hytra("odometry", "walk.csv", f"--model={name}"), f"{name}.csv")


def test_a_venue_tracks_at_least_as_well(unpack, hytra):
    unpack("venue")
    assert_same(hytra("locate", "walk.csv", "--model=venue"), "fixes.csv", atol=0.01)
    assert_same(hytra("odometry", "walk.csv", "--model=venue"), "odometry.csv")
    hytra("track", "walk.csv", "--model=venue", "--out=now.csv")
    now, then = (
        json.loads(hytra("evaluate", track, "walk.truth.csv", "--json"))
        for track in ("now.csv", "track.csv")
    )
    track = table(Path("now.csv"))
    assert track["floor"].iloc[[0, -1]].tolist() == ["1", "2"]
    assert len(track) >= 0.95 * len(table(Path("track.csv")))
    assert now["floor_hit"] >= then["floor_hit"] - 0.05
    assert now["mean"] <= then["mean"] + 0.3


def resume(hytra, caplog):
    with caplog.at_level("INFO", "indoor_core"):
        hytra(*read_json("command.json"))
    assert "from step 16" in caplog.text  # Starting again would give the same weights.


def test_a_killed_wifi_run_ends_at_the_same_fixes(unpack, hytra, caplog):
    unpack("killed_wifi")
    resume(hytra, caplog)
    # The run is calibrated when it ends, and so by this release.
    options = {"atol": 0.02, "without": ("sigma", "radius", "confidence")}
    assert_same(Path("killed/predictions.csv"), "predictions.csv", **options)
    assert_same(hytra("locate", "scans.csv", "--model=killed"), "fixes.csv", **options)


def test_a_killed_odometry_run_ends_at_the_same_track(unpack, hytra, caplog):
    unpack("killed_odometry")
    resume(hytra, caplog)
    assert_same(hytra("odometry", "walks/0.csv", "--model=killed"), "odometry.csv", atol=0.01)


def test_a_killed_odometry_run_refuses_changed_walks(unpack, hytra):
    unpack("killed_odometry")
    waypoints = pd.read_csv("walks/0.waypoints.csv")
    waypoints.assign(x=waypoints["x"] + 1).to_csv("walks/0.waypoints.csv", index=False)
    with pytest.raises(InputError, match="the data has changed"):
        hytra(*read_json("command.json"))


def test_a_setting_that_a_run_predates_counts_as_the_config_files(unpack, hytra):
    unpack("killed_odometry")
    record = read_json("killed/config.json")
    del record["config"]["steps"], record["config"]["model"]
    Path("killed/config.json").write_text(json.dumps(record))
    with pytest.raises(InputError, match="its steps is 20, not 48"):
        hytra(*read_json("command.json"))


def test_a_finished_sweep_gives_the_same_ranking(unpack, hytra):
    unpack("sweep")
    Path("finished/summary.csv").unlink()
    hytra("sweep", "--report=finished")
    assert_same(Path("finished/summary.csv"), "summary.csv", atol=0, rtol=1e-9)


def test_a_killed_sweep_ends_at_the_same_ranking(unpack, hytra):
    unpack("sweep")
    first = Path("killed/logs/000-seed0.log").read_text()
    hytra(*read_json("command.json"))
    assert Path("killed/logs/000-seed0.log").read_text() == first
    assert "from step 16" in Path("killed/logs/001-seed0.log").read_text()
    assert_same(Path("killed/summary.csv"), "summary.csv", atol=0.02)


def test_saved_noise_is_used_and_fuses_as_well(unpack, hytra):
    unpack("noise")
    fuse = "fuse", "--fixes=fixes.csv", "--odometry=odometry.csv"
    hytra(*fuse, "--noise=noise.json", "--save_noise=used.json", "--out=now.csv")
    assert read_json("noise.json").items() <= read_json("used.json").items()
    assert_same(Path("now.csv"), "fused.csv", without=("x", "y", "sigma"))
    truth = DemoSite().walk(BUILDINGS[1], [1], 2, seed=0).truth  # The walk of store_files.py.
    now, then = (evaluate_tracks(read_track(file), truth) for file in ("now.csv", "fused.csv"))
    assert now["ate"] < then["ate"] + 0.02 < 1
    assert now["coverage95"] >= 0.95


@pytest.mark.skipif(not importlib.util.find_spec("jax2onnx"), reason="needs the export extra")
def test_a_new_export_can_replace_the_stored_one(unpack, hytra, monkeypatch):
    monkeypatch.setenv("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    unpack("onnx")
    hytra("export", "--model=run", "--out=now.onnx")
    models = [onnxruntime.InferenceSession(file) for file in ("locator.onnx", "now.onnx")]
    then, now = (json.loads(m.get_modelmeta().custom_metadata_map["hytra"]) for m in models)
    for key in ("access_points", "slots", "floors", "rooms", "origin_m"):
        assert now[key] == then[key]

    scans = pd.read_csv("scans.csv").rename(columns=lambda name: name.lower().replace("-", ":"))
    rss_dbm = np.zeros((len(scans), then["slots"]), np.float32)
    rss_dbm[:, : len(then["access_points"])] = scans[then["access_points"]].fillna(0)
    names = ["floor", "room", "xy_m", "radius_m", "confidence"]
    for model in models:
        for fix in table(Path("fixes.csv")).query("status == 'ok'").itertuples():
            floor, room, xy_m, *rest = model.run(names, {"rss_dbm": rss_dbm[fix.Index]})
            labels = [*then["floors"][floor], then["rooms"][room]]
            assert labels == [fix.building, fix.floor, fix.room]
            numbers = [*np.add(then["origin_m"], xy_m), *rest]
            assert numbers == pytest.approx([fix.x, fix.y, fix.radius, fix.confidence], abs=0.01)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The recorder's and the workbench's files, which share `data`."""
    folder = tmp_path_factory.mktemp("site")
    extract("recorder", folder)
    extract("workbench", folder)
    return folder


@pytest.fixture(scope="module")
def client(site):
    command = [sys.executable, HERE.parents[1] / "main.py", "serve", "--port=0", "--data=data"]
    with subprocess.Popen(command, cwd=site, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx.Client(base_url=process.stdout.readline().strip(), timeout=120) as client:
                yield client
        finally:
            process.terminate()


def test_recordings_download_whole_and_take_their_missing_pieces(client, site):
    listed = client.get("/api/recordings").json()
    for ours, stored in zip(listed, read_json(site / "recordings.json"), strict=True):
        assert stored.items() <= ours.items()
    whole, lacking = "/api/recordings/0123456789ab", "/api/recordings/ba9876543210"
    for recording in (whole, lacking):  # To the first, the piece is a harmless repeat.
        assert client.put(f"{recording}/pieces/1", json=read_json(site / "piece_1.json")).is_success
        for file in ("sensors.csv", "waypoints.csv"):
            ours, stored = table(client.get(f"{recording}/{file}").text), table(site / file)
            stored = stored.drop(columns="trajectory", errors="ignore")
            pd.testing.assert_frame_equal(ours[stored.columns], stored, check_exact=True)


def step(client, project, path, **request):
    """Does what a button of the page does."""
    status = client.post(f"/workbench/{project}/{path}", **request).json()
    while not status["outcome"]:
        status = client.get(f"/workbench/jobs/{status['job']}").json()
    assert not status["outcome"]["error"]
    return status["outcome"]


def assert_exports_the_same(client, project, stored_zip):
    """Returns the new export."""
    name = step(client, project, "run/export", json={})["download"]
    ours = zipfile.ZipFile(io.BytesIO(client.get(f"/workbench/{project}/downloads/{name}").content))
    with zipfile.ZipFile(stored_zip) as stored:
        for file in stored.namelist():
            if file.startswith("files/"):
                assert ours.read(file) == stored.read(file), file
        now, then = (json.loads(archive.read("settings.json")) for archive in (ours, stored))
    assert now["name"] == "South building"
    for item, stored_item in zip(now["items"], then["items"], strict=True):
        assert stored_item.items() <= item.items()
    return ours


def test_a_project_opens_with_its_items_and_comparison(client, site):
    project = read_json(site / "project_id.json")
    page = client.get("/_dash-layout")
    assert page.is_success and "South building" in page.text
    ours = assert_exports_the_same(client, project, site / "export.zip")
    stored = json.loads(zipfile.Path(site / "export.zip", "metrics.json").read_text())
    for row, stored_row in zip(json.loads(ours.read("metrics.json")), stored, strict=True):
        assert stored_row.items() <= row.items()


def test_an_export_loads_again(client, site):
    project = client.post("/workbench/projects", json={}).json()["project"]
    files = {"files": ("export.zip", (site / "export.zip").read_bytes())}
    step(client, project, "upload/project", files=files)
    assert_exports_the_same(client, project, site / "export.zip")


def mean_error_at_own_times(track, truth):
    track, truth = pd.read_csv(track), pd.read_csv(truth)
    track = track[track["time"].between(truth["time"].min(), truth["time"].max())]
    dx, dy = (track[axis] - np.interp(track["time"], truth["time"], truth[axis]) for axis in "xy")
    return np.hypot(dx, dy).mean()


def test_the_commands_of_an_export_still_run_and_score_the_same(unpack, hytra):
    unpack("workbench")
    with zipfile.ZipFile("export.zip") as archive:
        archive.extractall()
    commands = [shlex.split(line)[1:] for line in Path("commands.txt").read_text().splitlines()]
    for command in commands[:4]:
        hytra(*command)
    assert len(list(Path("again").iterdir())) == 4
    (fixes,) = Path().glob("files/fixes-*/fixes.csv")
    assert_same(Path("again", f"{fixes.parent.name}.csv"), fixes, atol=1e-6)
    for command, stored in zip(commands[4:], read_json("metrics.json"), strict=True):
        scores = json.loads(hytra(*command, "--json"))
        # 0.3.0 scored at the truth's times. Here the tracks are sparser, and scored at their own.
        if "--align=none" in command:
            assert scores["mean"] == pytest.approx(mean_error_at_own_times(*command[1:3]))
        if Path(command[1]) != fixes:  # The others have 191 rows to the truth's 197.
            for name in ("mean", "p95", "rte", "point_in_polygon"):
                assert scores[name] == pytest.approx(stored[name], rel=0.01)
