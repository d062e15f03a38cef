import concurrent.futures
import io
import json
import sqlite3
import types
import zipfile

import numpy as np
import pandas as pd
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from indoor_app.demo import simulated_site
from indoor_app.web.phone import router, store
from indoor_app.web.server.refusals import add_refusals
from indoor_core import find_recordings, read_recording

WALK = "/api/recordings/0123abcd"


@pytest.fixture
def client(tmp_path):
    app = FastAPI()
    add_refusals(app)
    app.include_router(router(types.SimpleNamespace(data_dir=tmp_path, tracker=None)))
    return TestClient(app)


def piece(number, **more):
    time_s = 1.8e9 + number + np.arange(50) / 50
    return {"imu": [[t, 0.1, 0.2, 9.8, 0, 0, number / 100] for t in time_s], **more}


def mark(time_s, floor="F1"):
    return {"time": 1.8e9 + time_s, "x": 566560.25, "y": 5932846.5 + time_s, "floor": floor}


def test_pieces_in_any_order_and_repeated_make_one_recording(client, tmp_path):
    name = '../../<b>"=1+1\r\n'
    pieces = [piece(n, name=name) for n in range(8)]
    pieces[1]["waypoints"], pieces[5]["waypoints"] = [mark(1), mark(1.5)], [mark(1), mark(5, "=F2")]
    pieces[7]["last"] = True

    def put(number):
        client.put(f"{WALK}/pieces/{number}", json=pieces[number]).raise_for_status()

    put(5)
    assert client.get("/api/recordings").json()[0]["missing_pieces"] == 5
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(put, [7, 7, 6, 5, 4, 3, 2, 1, 1, 0]))
    assert client.put(f"{WALK}/pieces/3", json=piece(4)).status_code == 409
    (listed,) = client.get("/api/recordings").json()
    want = {"name": name, "samples": 400, "waypoints": 2, "missing_pieces": 0, "finished": True}
    assert listed | want == listed and listed["duration"] == pytest.approx(7.98)

    zipfile.ZipFile(io.BytesIO(client.get("/api/recordings.zip").content)).extractall(
        tmp_path / "a"
    )
    (path,) = find_recordings(tmp_path / "a")
    walk, sensors = read_recording(path), client.get(f"{WALK}/sensors.csv")
    assert sensors.headers["content-disposition"] == f'attachment; filename="{path.name}"'
    assert sensors.content == path.read_bytes() and path.name.endswith("-0123abcd.csv")
    rows = np.c_[walk.imu.time_s, walk.imu.acc_mps2, walk.imu.gyro_radps]
    np.testing.assert_allclose(rows, np.concatenate([p["imu"] for p in pieces]), 0, 1e-6)
    assert walk.waypoints.xy_m.tolist() == [[566560.25, 5932847.5], [566560.25, 5932851.5]]
    assert not pd.read_csv(io.BytesIO(client.get(f"{WALK}/waypoints.csv").content))["floor"][
        1
    ].startswith("=")

    client.delete(WALK).raise_for_status()
    assert client.get("/api/recordings").json() == []
    assert b"566560.25" not in (tmp_path / "recordings/recordings.sqlite").read_bytes()
    assert (tmp_path / "recordings").stat().st_mode & 0o077 == 0
    assert client.get(f"{WALK}/sensors.csv").status_code == 404


def test_bad_pieces_and_limits_change_nothing(client, monkeypatch):
    client.put(f"{WALK}/pieces/0", json=piece(0)).raise_for_status()
    before = client.get("/api/recordings").json()
    headers = {"content-type": "application/json"}
    for path, body, status in [
        ("/api/recordings/My walk/pieces/0", piece(1), 422),
        (f"{WALK}/pieces/-1", piece(1), 422),
        (f"{WALK}/pieces/1", {"imu": [[1, 2, 3]]}, 422),
        (f"{WALK}/pieces/1", {"imu": [[float("nan")] * 7]}, 422),
        (f"{WALK}/pieces/1", {"imu": [[0] * 7] * (store.MAX_PIECE_SAMPLES + 1)}, 413),
    ]:
        assert client.put(path, content=json.dumps(body), headers=headers).status_code == status
    for limit in ("MAX_SAMPLES", "MAX_STORE_BYTES"):
        with monkeypatch.context() as patch:
            patch.setattr(store, limit, 60)
            assert client.put(f"{WALK}/pieces/1", json=piece(1)).status_code == 413
    assert client.get("/api/recordings").json() == before


def test_a_full_disk_answers_507_and_loses_nothing(client, tmp_path, full_disk):
    client.put(f"{WALK}/pieces/0", json=piece(0)).raise_for_status()
    long = {"imu": [row for number in range(1, 20) for row in piece(number)["imu"]]}
    with full_disk((tmp_path / "recordings/recordings.sqlite").stat().st_size):
        assert client.put(f"{WALK}/pieces/1", json=long).status_code == 507
    client.put(f"{WALK}/pieces/1", json=long).raise_for_status()
    with full_disk(100):
        assert client.get(f"{WALK}/sensors.csv").status_code == 507
    assert client.get("/api/recordings").json()[0]["samples"] == 1000


def test_a_newer_store_is_left_alone(client, tmp_path):
    client.put(f"{WALK}/pieces/0", json=piece(0))
    db = sqlite3.connect(tmp_path / "recordings/recordings.sqlite")
    assert db.execute("PRAGMA user_version").fetchone() == (1,)
    db.execute("PRAGMA user_version = 2")
    db.close()
    assert "Upgrade" in client.put(f"{WALK}/pieces/1", json=piece(1)).json()["detail"]


def test_plans_count_as_soon_as_they_are_in_the_folder(client, tmp_path):
    query = {"from": "N101", "to": "N208"}
    assert client.get("/api/plans").json() == {"floors": []}
    assert "no floor plans" in client.get("/api/route", params=query).json()["detail"]
    (tmp_path / "plans").mkdir()
    for floor in (1, 2):
        (tmp_path / f"plans/{floor}.geojson").write_text(
            json.dumps(simulated_site.floor_plan(floor))
        )
    assert [floor["floor"] for floor in client.get("/api/plans").json()["floors"]] == ["1", "2"]
    route = client.get("/api/route", params=query).json()
    assert route["points"][0] == {"x": 4.5, "y": 31, "floor": "1", "distance": 0, "by": "walk"}
    assert route["directions"][1] == "Take the stairs to floor 2" and 50 < route["length"] < 56
    assert client.get("/api/route", params=query | {"step_free": True}).status_code == 422


def test_a_test_route_in_degrees_lands_in_the_plans_projection(client, tmp_path):
    # The plan's middle lies east of the edge of a UTM zone, and the route west of it.
    ring = [[11.9998, 50], [12.0006, 50], [12.0006, 50.0003], [11.9998, 50.0003], [11.9998, 50]]
    hall = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring]}}
    plan = {"type": "FeatureCollection", "features": [hall | {"properties": {"type": "corridor"}}]}
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/1.geojson").write_text(json.dumps(plan))
    table, csv = "lon,lat\n11.9998,50\n", {"content-type": "text/csv"}
    (point,) = client.post("/api/test_routes", content=table, headers=csv).json()["points"]
    (corners,) = client.get("/api/plans").json()["floors"][0]["areas"][0]["rings"]
    assert np.hypot(*np.subtract(corners, [point["x"], point["y"]]).T).min() < 0.1


def test_test_routes_come_from_the_folder_or_a_file(client, tmp_path):
    table = "X;Y;Floor\n1,5;2;EG\n3;4,25;1OG\n"
    want = {"points": [{"x": 1.5, "y": 2, "floor": "EG"}, {"x": 3, "y": 4.25, "floor": "1OG"}]}
    (tmp_path / "routes").mkdir()
    (tmp_path / "routes/east wing.csv").write_text(table)
    assert client.get("/api/test_routes").json() == ["east wing.csv"]
    assert client.get("/api/test_routes/east wing.csv").json() == want
    assert client.get("/api/test_routes/west.csv").status_code == 404
    csv = {"content-type": "text/csv"}
    assert client.post("/api/test_routes", content=table, headers=csv).json() == want
    refused = client.post("/api/test_routes", content="a,b\n1,2\n", headers=csv)
    assert refused.status_code == 422 and "route.csv" not in refused.text
