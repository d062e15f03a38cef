"""The workbench's files and steps, without a browser."""

import errno
import gzip
import io
import itertools
import json
import os
import shlex
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from workbooks import rows_of, xlsx

import indoor_core
from indoor_app.web.workbench import (
    create_workbench,
    forms,
    geometry,
    layers,
    scoreboard,
    unpacking,
)
from indoor_app.web.workbench.outcome import FieldError
from indoor_app.web.workbench.project import Projects
from indoor_app.web.workbench.results import read_comparison
from indoor_app.web.workbench.worker import Job, Worker, run_step

CORNER_M = np.array([566_500.0, 5_932_800.0])  # In EPSG:32632.
LINE = "time,x,y\n" + "".join(f"{1.7e9 + t},{t},2\n" for t in range(30))


class Bench:
    def __init__(self, root):
        self.root, projects = root, Projects(root / "workbench")
        self.project, self.uploads = projects[projects.create()], 0

    def step(self, step, **arguments):
        return run_step(step, self.project, arguments)

    def form(self, name, /, **typed):
        outcome = self.try_form(name, **typed)
        assert not outcome.error
        return outcome

    def try_form(self, name, /, **typed):
        """Runs a form with what the page would choose."""
        form, state = forms.FORMS[name], self.project.read()
        values = {
            f.name: forms.choose(f, state, None, []) if "item" in f.kind else f.default
            for f in form.fields
        }
        return self.step(form.step, **forms.parse(form, values | typed, state))

    def upload(self, kind, files, **arguments):
        self.uploads += 1
        folder = self.root / f"{self.project.root.name}-{self.uploads}" / "upload"
        for name, content in files.items():
            content = content.encode() if isinstance(content, str) else content
            unpacking.place(folder, name).write_bytes(content)
        return self.step("uploads.upload", kind=kind, folder=str(folder), **arguments)

    def draw(self, tool, xy_m):
        points = geometry.to_degrees(self.project.read(), np.array(xy_m, float))[:, ::-1]
        return self.step("editing.draw", tool=tool, points=points.tolist(), floor=None)

    def items(self, *kinds):
        return self.project.read().of(*kinds)

    def path(self, kind):
        return self.project.path(self.items(kind)[-1])

    def export(self):
        return zipfile.ZipFile(self.project.root / "downloads" / self.form("export").download)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def zipped(files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def plan(shapes, crs=None, **properties):
    features = [
        {"type": "Feature", "geometry": shapely.geometry.mapping(s), "properties": properties}
        for s in shapes
    ]
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    return json.dumps({"type": "FeatureCollection", "features": features, **named})


@pytest.mark.parametrize("crs", ["EPSG:4326", "EPSG:3857", "EPSG:32632", "EPSG:2263"])
def test_a_plan_in_any_crs_keeps_its_size_and_place(bench, crs):
    home = "EPSG:32618" if crs == "EPSG:2263" else "EPSG:32632"  # New York's is in feet.
    corner_m = (585_000, 4_511_000) if crs == "EPSG:2263" else CORNER_M
    room = shapely.box(*corner_m, *np.add(corner_m, (30, 20)))
    convert = pyproj.Transformer.from_crs(home, crs, always_xy=True).transform
    name = "urn:ogc:def:crs:" + crs.replace(":", "::")
    text = plan([shapely.transform(room, convert, interleaved=False)], name)
    assert not bench.upload("plan", {"plan_EG.geojson": text}).error
    stored = indoor_core.FloorPlan.from_geojson(bench.path("plan"))
    np.testing.assert_allclose(stored.polygons[0].bounds, room.bounds, rtol=0, atol=1e-3)
    assert (bench.project.read().crs, bench.project.read().floors) == (home, ["EG"])


def test_layers_in_metres_move_to_earth_with_the_projection(bench):
    bench.upload("antennas", {"a.csv": "x y\n{} {}\n".format(*CORNER_M)})
    assert bench.items()[0].bounds_deg == [0, 0, 0, 0]
    assert bench.step("editing.settings", name="Site", crs="EPSG:3857").field == "crs"
    bench.form("settings", name="Site", crs="32632")
    lon_lat = pyproj.Transformer.from_crs(32632, 4326, always_xy=True).transform(*CORNER_M)
    view = json.loads(bench.project.view(bench.items()[0].id).read_text())
    assert view["features"][0]["geometry"]["coordinates"] == pytest.approx(lon_lat, abs=1e-7)
    outcome = bench.upload("waypoints", {"w.csv": "lon,lat\n{},{}\n10.01,53.5\n".format(*lon_lat)})
    waypoints = indoor_core.read_waypoints(bench.path("waypoints"))
    np.testing.assert_allclose(waypoints.xy_m[0], CORNER_M, rtol=0, atol=1e-3)
    assert not outcome.notes and "kilometres" in bench.upload("track", {"t.csv": LINE}).notes


def test_an_export_reproduces_itself_and_loads_again(bench, tmp_path, hytra, monkeypatch):
    bench.upload(
        "plan", {"hall.geojson": plan([shapely.box(0, 0, 9, 9), shapely.box(9, 0, 40, 9)])}
    )
    bench.draw("line", [(1, 1), (31, 1), (31, 7)])
    bench.draw("antennas", [(0, 0), (40, 9)])
    bench.form("walk", speed="1,5")
    truth = indoor_core.read_track(bench.path("truth"))
    assert np.ptp(truth.time_s) == pytest.approx(36 / 1.5, abs=0.11)
    bench.form("simulate", error="1:2", rate="2", spells="1", hide_spells=["on"], seed="7")
    bench.form("compare")
    assert bench.step("editing.remove", item=bench.items("line")[0].id).error == ""
    archive = bench.export()
    archive.extractall(folder := tmp_path / "unzipped")

    monkeypatch.chdir(folder)
    simulate, evaluate = (folder / "commands.txt").read_text().splitlines()
    assert "--seed=7" in simulate and "--hide_spells" in simulate
    hytra(*shlex.split(simulate)[1:])
    assert next(folder.glob("again/*")).read_bytes() == bench.path("fixes").read_bytes()
    (exported,) = json.loads(archive.read("metrics.json"))
    scores = json.loads(hytra(*shlex.split(evaluate)[1:], "--json"))
    assert "point_in_polygon" in scores and {k: exported[k] for k in scores} == pytest.approx(
        scores
    )

    original = pd.read_csv(folder / "sm/sim__freq2_err1-2_user1.csv", sep=" ")
    columns = "timestamp x y error quality ant1_dist ant1_azim ant2_dist ant2_azim"
    assert list(original) == columns.split() and original["timestamp"][1] == 1.7e12 + 500
    np.testing.assert_allclose(original["ant1_dist"], np.hypot(original["x"], original["y"]))

    again = Bench(tmp_path)
    assert not again.upload("project", {"all.zip": Path(archive.filename).read_bytes()}).error
    assert again.project.read().items == bench.project.read().items
    theirs = {n: archive.read(n) for n in archive.namelist() if n.startswith(("gt/", "sm/", "an"))}
    (other := Bench(tmp_path)).upload("project", {"theirs.zip": zipped(theirs)})
    assert sorted(item.kind for item in other.items()) == ["antennas", "fixes", "truth"]
    np.testing.assert_allclose(indoor_core.read_track(other.path("truth")).xy_m, truth.xy_m)


def test_each_floor_is_scored_against_its_own_plan(bench):
    bench.upload("plan", {"F1.geojson": plan([shapely.box(0, 0, 10, 10)])})
    halves = [shapely.box(0, 0, 5, 10), shapely.box(5, 0, 10, 10)]
    bench.upload("plan", {"upstairs.geojson": plan(halves)}, floor="F2")
    rows = "time,x,y,floor\n0,{x},1,F1\n1,{x},2,F1\n2,{x},3,F1\n3,{x},4,f2\n"
    bench.upload("truth", {"true.csv": rows.format(x=4)})
    bench.upload("track", {"near.csv": rows.format(x=6), "late.csv": LINE})
    assert bench.project.read().floors == ["F1", "F2"]
    state = bench.project.read()
    ids = {kind: [item.id for item in state.of(kind)] for kind in ("truth", "track", "plan")}
    given = {"truth": ids["truth"][0], "tracks": ids["track"], "plans": ids["plan"]}
    outcome = bench.step("comparison.compare", **given, align="auto", window=60)
    assert outcome.field == "tracks" and outcome.error.startswith("late: ")
    assert "no time in common" in outcome.error
    (row,) = read_comparison(bench.project)["rows"]
    assert (row["scores"]["point_in_polygon"], row["time"][1]) == (0.75, [2, 2, 2, 2])
    bench.step("editing.remove", item=row["id"])
    assert read_comparison(bench.project) is None


def test_a_gap_is_not_scored_and_the_table_says_so(bench):
    rows = LINE.splitlines(keepends=True)
    bench.upload("truth", {"true.csv": LINE})
    bench.upload("track", {"holed.csv": "".join(rows[:7] + rows[-6:])})
    bench.form("compare")
    table = scoreboard.results(read_comparison(bench.project))[2].children
    (head,), (row,) = [table.children[0].children], table.children[1].children
    assert (head.children[-1].children, row.children[-1].children) == ("Truth scored", "40%")


def test_the_example_is_scored_against_its_true_path(bench):
    bench.form("example")
    (true,) = bench.items("truth")
    assert "keep to True path" in bench.form("truth", method="steps").notes
    bent = bench.items("truth")[-1]
    bench.form("simulate")
    bench.form("compare")
    comparison = read_comparison(bench.project)
    assert bench.items("fixes")[0].inputs[0] == comparison["inputs"][0] == true.id
    assert not comparison["is_bent"]
    bench.form("compare", truth=bent.id)
    assert read_comparison(bench.project)["is_bent"]


def test_walks_that_both_begin_at_zero_are_not_mixed(bench):
    for name, north_m in (("a", 0), ("b", 9)):
        imu = "".join(f"{n / 50},0,{north_m / 99},9.8,0,0,0.1\n" for n in range(200))
        path = "time,x,y\n" + "".join(f"{t},{t},{north_m}\n" for t in range(4))
        files = {f"{name}.csv": "time,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z\n" + imu}
        files |= {f"{name}.truth.csv": path, f"{name}.waypoints.csv": path}
        assert not bench.upload("recording", files).error
        bench.form("simulate")
    assert "another walk: 5G fixes, 1 m, 1 Hz." in bench.form("compare").notes
    (row,) = read_comparison(bench.project)["rows"]
    assert row["id"] == bench.items("fixes")[1].id
    mixed = {"recording": bench.items("recording")[0].id, "waypoints": bench.items()[-3].id}
    assert (
        "different walks" in bench.step("steps.run_truth", **mixed, chosen=[], method="steps").error
    )


def walk_tables(north_mps2=0):
    imu = "".join(f"{n / 50},0,{north_mps2},9.8,0,0,0.1\n" for n in range(200))
    return {
        "walk.csv": "time,acc_x,acc_y,acc_z,gyro_x,gyro_y,gyro_z\n" + imu,
        "walk.wifi.csv": "time,bssid,rssi\n1,lobby,-50\n2,lobby,-60\n",
        "walk.pressure.csv": "time,pressure\n0,1000\n1,1000.5\n3,1001\n",
    }


@pytest.mark.parametrize("order", list(itertools.permutations(walk_tables())), ids=" ".join)
@pytest.mark.parametrize("field", ["recording", "project"])
def test_side_tables_join_their_recording_in_any_order(bench, field, order):
    for name in order:
        outcome = bench.upload(field, {name: walk_tables()[name]})
        assert outcome.message.startswith("Loaded walk") and not outcome.error
    assert [(i.label, i.detail) for i in bench.items()] == [("walk", "IMU, WiFi, pressure, 4 s")]
    assert "already" in bench.upload(field, walk_tables()).message


def test_a_walk_uploaded_again_gains_its_tables_and_keeps_its_truth(bench):
    first = {"walk.csv": walk_tables()["walk.csv"], "walk.truth.csv": "time,x,y\n0,0,0\n3,1,1\n"}
    bench.upload("recording", first)
    assert "WiFi" in bench.upload("recording", walk_tables()).message
    truth, recording = bench.items()
    assert bench.project.read().own_truth(recording) == truth
    stored = indoor_core.read_recording(bench.path("recording"))
    assert len(stored.scans) == 2 and stored.pressure.pressure_hpa[-1] == 1001
    other = bench.upload("recording", {"walk.csv": walk_tables(north_mps2=1)["walk.csv"]})
    assert other.message == "Loaded walk (2): IMU, 4 s."


def test_side_tables_do_not_hide_a_broken_walk(bench):
    files = {"track1.txt": "a,b\n1,2\n", "track1.pressure.csv": walk_tables()["walk.pressure.csv"]}
    assert "track1.txt" in bench.upload("recording", files).error
    del files["track1.txt"]
    assert "add its recording" in bench.upload("project", files).message


def test_a_broken_zip_keeps_nothing_else_out(bench):
    whole = zipped({"first_track.csv": LINE, "late_track.csv": LINE + "#"}, zipfile.ZIP_STORED)
    files = {"a.zip": whole.replace(b"\n#", b"\n?"), "b.zip": zipped({"truth.csv": LINE})}
    outcome = bench.upload("project", files | {"track.csv": LINE, "photo.jpg": b"\xff"})
    assert outcome.error.startswith("a.zip cannot be unzipped")
    assert sorted(item.label for item in bench.items()) == ["track", "truth"]
    assert "Not read: photo.jpg." in outcome.notes


def test_removing_an_item_removes_only_its_own_results(bench):
    bench.upload("plan", {"hall.geojson": plan([shapely.box(-1, 0, 40, 9)])})
    bench.upload("truth", {"true.csv": LINE})
    bench.upload("track", {f"{y}.csv": LINE.replace(",2\n", f",{y}\n") for y in (3, 5)})
    bench.form("compare")
    bench.step("editing.remove", item=bench.items("track")[0].id)
    (row,) = read_comparison(bench.project)["rows"]
    assert (row["scores"]["mean"], row["scores"]["point_in_polygon"]) == (3, 1)
    bench.step("editing.remove", item=bench.items("plan")[0].id)
    (row,) = read_comparison(bench.project)["rows"]
    assert row["scores"]["mean"] == 3 and "point_in_polygon" not in row["scores"]
    assert "--plan" not in bench.export().read("commands.txt").decode()
    bench.step("editing.remove", item=bench.items("truth")[0].id)
    assert read_comparison(bench.project) is None


def test_one_row_is_not_plural_and_an_old_file_exports(bench):
    assert "1 row, 0 s" in bench.upload("track", {"t.csv": "time,x,y\n0,1,2\n"}).message
    os.utime(bench.path("track"), (0, 0))  # Earlier than a zip can say.
    assert bench.form("export").message == "Exported 1 item."


def test_a_plans_features_name_their_floors(bench):
    document = json.loads(plan([shapely.box(0, 0, 9, n) for n in (5, 6, 7)]))
    for feature, level in zip(document["features"], (0.0, 1.0, None), strict=True):
        feature["properties"] = {"Level": level}
    files = {"site.geojson": json.dumps(document), "cut.geojson": '{"type": "Feat'}
    files["yard.geojson"] = plan([shapely.box(0, 0, 20, 20)], floor="gravel")
    assert "cut.geojson is not valid JSON" in bench.upload("plan", files).error
    assert [item.floor for item in bench.items()] == ["0", "1", None, None]


def test_what_a_reader_leaves_out_is_told_once(bench):
    outcome = bench.upload("track", {"t.csv": LINE + "1700000031,,\n"})
    (told,) = outcome.notes.splitlines()
    assert told.startswith("t.csv") and "without a position" in told


def test_many_files_give_one_note(bench):
    files = {f"{y}.csv": LINE.replace(",2\n", f",{y}\n") + "1700000031,,\n" for y in range(6)}
    (told,) = bench.upload("track", files).notes.splitlines()
    assert told.startswith("0.csv") and " 5 " in told


def test_spreadsheets_and_gzipped_tables_load_as_text_does(bench):
    files = {
        "truth.xlsx": xlsx({"Sheet": rows_of(LINE)}),
        "track.csv.gz": gzip.compress(LINE.encode()),
    }
    files |= {f"{name}.gz": gzip.compress(text.encode()) for name, text in walk_tables().items()}
    outcome = bench.upload("project", files)
    assert not outcome.error and not outcome.notes
    assert {item.label: item.detail for item in bench.items()} == {
        "walk": "IMU, WiFi, pressure, 4 s",
        "track": "30 rows, 29 s",
        "truth": "30 rows, 29 s",
    }


def test_an_operations_messages_name_the_pages_items_and_fields(bench, monkeypatch):
    def refuse(path):
        raise indoor_core.InputError(f"{path} is odd. Use --hide_spells, not --spells.")

    bench.upload("truth", {"good.csv": LINE})
    assert "arrive up to 271 s late" in bench.form("simulate", users="5000").notes
    monkeypatch.setattr("indoor_app.operations.simulate.read_truths", refuse)
    advice = 'good is odd. Use "The network does not notice them", not "Spells in the walk".'
    assert bench.try_form("simulate").error == advice


def test_a_step_tells_what_it_fitted_and_not_what_the_upload_told(bench):
    rows = LINE.replace(",2\n", ",2,recording,1\n").replace("x,y", "x,y,trajectory,hdop")
    assert "hdop" in bench.upload("track", {"fixes.csv": rows}).notes
    notes = bench.form("fuse").notes
    assert notes.startswith("Clock offset") and "hdop" not in notes
    assert '"Error of a fix (m)"' in notes and "Noise" in bench.items("fused")[0].notes


def test_a_tables_own_name_counts_before_its_folders(bench):
    files = {"antenna test/track.csv": LINE, "waypoints/track1.csv": LINE}
    bench.upload("project", {"all.zip": zipped(files)})
    assert [item.kind for item in bench.items()] == ["track", "waypoints"]


def test_an_export_keeps_each_error_with_its_row(bench):
    bench.upload("track", {"f.csv": "time,x,y,error,quality\n1,1,0,10,1\n0,0,0,20,1\n"})
    text = bench.export().read(f"trajectories/{bench.items()[0].id}.csv")
    rows = pd.read_csv(io.BytesIO(text), sep=" ")
    assert list(rows["x"]) == [0, 1] and list(rows.get("error", [20, 10])) == [20, 10]


def test_an_upload_cannot_put_code_into_the_next_exports_commands(bench, tmp_path):
    bench.upload("truth", {"good.csv": LINE})
    bench.form("simulate")
    archive = bench.export()
    files = {name: archive.read(name) for name in archive.namelist()}
    files["settings.json"] = files["settings.json"].replace(b"--seed=0", b"--plugin=files/x.py")
    assert "damaged" in Bench(tmp_path).upload("project", files).error


def test_a_full_disk_is_named_and_costs_nothing(bench, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "")

    bench.upload("truth", {"good.csv": LINE})
    before = sorted(bench.project.root.rglob("*"))
    monkeypatch.setattr(layers, "staged", full)
    monkeypatch.setattr("indoor_app.web.workbench.project.write_json", full)
    assert "No space left" in bench.upload("track", {"t.csv": LINE}).error
    assert sorted(bench.project.root.rglob("*")) == before
    client = create_workbench(bench.root, None).test_client()
    assert "No space left" in client.post("/workbench/projects", json={}).json["outcome"]["error"]


def test_a_damaged_project_does_not_keep_the_others_shut(bench):
    projects = Projects(bench.project.root.parent)
    (projects[projects.create()].root / "project.json").write_text("")
    assert projects.current() == bench.project.root.name


def test_the_web_apps_sensor_files_may_come_one_by_one(bench):
    def sensor(z):
        return "timestamp x y z\r\n" + "".join(
            f"{1.6e12 + 10 * n:.18e} 0 0 {z} \r\n" for n in range(300)
        )

    assert (
        "add its gyroscope file" in bench.upload("recording", {"a_accel.csv": sensor(9.8)}).message
    )
    assert not forms.offered(forms.FORMS["odometry"].fields[0], bench.project.read())
    assert "IMU, 3 s" in bench.upload("recording", {"a_gyro.csv": sensor(0.1)}).message
    assert "another gyr" in bench.upload("recording", {"b_gyro.csv": sensor(0.2)}).error
    imu = indoor_core.read_recording(bench.path("recording")).imu
    assert (imu.acc_mps2[0, 2], imu.gyro_radps[0, 2]) == pytest.approx((9.8, 0.1))


def test_the_web_apps_demo_loads_as_it_is(bench, real_data, hytra):
    demo = real_data / "l5in_demo" / "demo_data"
    files = {str(path.relative_to(demo)): path.read_bytes() for path in demo.rglob("*.*")}
    assert not bench.upload("project", {"demo.zip": zipped(files)}).error
    kinds = ["antennas", "fixes", "plan", "recording", "truth", "waypoints"]
    assert sorted(item.kind for item in bench.items()) == kinds
    assert bench.project.read().crs == "EPSG:32632"
    bench.form("truth", method="steps", chosen=list(range(13)))
    waypoints = demo / "waypoints" / "demo_waypoints.csv"
    expected = hytra("truth", demo, f"--waypoints={waypoints}", "--steps")
    assert bench.path("truth").read_text() == expected
    assert bench.export().read("antennas/antennas.csv").startswith(b"x y\n566630.14")


@pytest.mark.parametrize(
    ("kind", "name", "content", "words"),
    [
        ("plan", "rooms.geojson", "{", "rooms.geojson is not valid JSON"),
        ("plan", "rooms.png", b"\x89PNG", "is not GeoJSON"),
        ("recording", "walk.csv", "a,b\n1,2\n", "walk.csv"),
        ("waypoints", "w.csv", "x,y\n1,2\n3,four\n", "line 3"),
        ("antennas", "many.csv", "x,y\n" + "1,2\n" * 201, "1 to 200"),
        ("antennas", "none.csv", "x,y\n", "has 0 parts"),
        ("track", "empty.csv", "", "empty.csv"),
        ("project", "cut.zip", zipped({"track.csv": LINE})[:60], "cannot be unzipped"),
        ("project", "big.zip", zipped({"track.csv": "0" * 20_000}), "over the limit"),
        ("project", "many.zip", zipped(dict.fromkeys(map(str, range(11)), "")), "over the limit"),
        ("project", "odd.zip", zipped({"track.csv": LINE}, zipfile.ZIP_BZIP2), "ordinary zip"),
        ("project", "notes.zip", zipped({"notes.txt": "hello"}), "Nothing here"),
    ],
    ids=lambda value: value if isinstance(value, str) and "." in value[-8:] else "",
)
def test_a_bad_file_is_named_and_costs_nothing(bench, monkeypatch, kind, name, content, words):
    monkeypatch.setattr(unpacking, "MAX_UNZIPPED_BYTES", 10_000)
    monkeypatch.setattr(unpacking, "MAX_FILES", 10)
    bench.upload("truth", {"good.csv": LINE})
    before = bench.project.read(), sorted(bench.project.root.rglob("*"))
    outcome = bench.upload(kind, {name: content})
    assert words in outcome.error and str(bench.root) not in outcome.error
    assert (bench.project.read(), sorted(bench.project.root.rglob("*"))) == before


def test_names_never_become_paths(bench, tmp_path):
    names = ["../../../track.csv", f"{tmp_path}/absolute_track.csv", "..\\..\\other_track.csv"]
    files = {name: LINE.replace(",2\n", f",{n}\n") for n, name in enumerate(names)}
    outcome = bench.upload("project", {"../t.zip": zipped(files | {"odd.csv": LINE})})
    assert outcome.message == "Loaded 3 items." and "Not read: odd.csv" in outcome.notes
    bench.upload("track", {"t.csv": "time,x,y,trajectory\n0,0,0,../../a\n0,1,1,<b>\n"})
    assert [item.label for item in bench.items()[3:]] == ["../../a", "<b>"]
    assert all("/upload/" in str(path) for path in tmp_path.rglob("*_track.csv"))
    archive = bench.export()
    assert not any(".." in name or "<" in name for name in archive.namelist())
    settings = archive.read("settings.json").replace(bench.items()[0].id.encode(), b"../..")
    assert "damaged" in Bench(tmp_path).upload("project", {"settings.json": settings}).error


@pytest.mark.parametrize(
    ("field", "text"),
    [("rate", "0"), ("rate", "nan"), ("error", "3:1"), ("users", "1.5"), ("capacity", "1,500")],
)
def test_a_bad_setting_is_told_beside_its_field(bench, field, text):
    bench.upload("truth", {"good.csv": LINE})
    with pytest.raises(FieldError) as caught:
        bench.form("simulate", **{field: text})
    assert caught.value.name == field


def test_the_form_offers_every_flag_of_simulate(capsys):
    from indoor_app import cli

    with pytest.raises(SystemExit):
        cli.run(["simulate", "--help"])
    flags = {w.strip("[]-") for w in capsys.readouterr().out.split() if w.startswith("[--")}
    fields = {field.name for field in forms.FORMS["simulate"].fields}
    assert flags - fields == {"out", "overwrite", "format", "crs", "plugin"}


def test_an_upload_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(unpacking, "MAX_UPLOAD_BYTES", 1000)
    client = create_workbench(tmp_path, None).test_client()
    project = client.post("/workbench/projects", json={}).json["project"]
    files = {"files": (io.BytesIO(b"0" * 2000), "track.csv")}
    assert client.post(f"/workbench/{project}/upload/track", data=files).status_code == 413
    assert not list((tmp_path / "workbench" / "incoming").iterdir())
    assert client.get(f"/workbench/{project}/downloads/..%2Fproject.json").status_code == 404


def test_work_goes_on_after_a_cancel(bench):
    worker = Worker()
    cancelled = worker.submit(Job("steps.warm_up", bench.project, {}))
    renamed = worker.submit(Job("editing.settings", bench.project, {"name": "Mine", "crs": None}))
    cancelled.done.wait(0.2)  # Its process has started by then, and JAX takes far longer to load.
    cancelled.cancelled = True
    assert renamed.done.wait(300) and "Cancelled" in cancelled.outcome.error
    assert bench.project.read().name == "Mine"
