"""Times each endpoint of `serve` on a small, a usual and a ten times larger request.

    python benchmarks/endpoints.py DEMO

DEMO is the workdir of `hytra demo`. All inputs are simulated. Each cell is the median of five
requests over loopback, after one that may compile. serve.py measures many requests at once.
"""

import argparse
import json
import secrets
import shutil
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import numpy as np
from commands import SIZES, walk_of
from runs import markdown, peak_mb, serving

from indoor_app.demo import simulated_site

WALK = walk_of(minutes=2)
SCANS = [dict(scan.rss_dbm) for scan in WALK.scans]
Request = tuple[str, str, Any]


def _imu(seconds: int) -> np.ndarray:
    imu = WALK.imu
    return np.c_[imu.time_s, imu.acc_mps2, imu.gyro_radps][imu.time_s < seconds].round(5)


def _locate(_: httpx.Client, count: int) -> Request:
    return "POST", "/api/locate", {"scans": [SCANS[n % len(SCANS)] for n in range(count)]}


def _post(server: httpx.Client, seconds: int) -> Request:
    rows = _imu(seconds)
    imu = {"time": rows[:, 0].tolist(), "acc": rows[:, 1:4].tolist(), "gyro": rows[:, 4:].tolist()}
    scans = [{"time": s.time_s, "rssi": dict(s.rss_dbm)} for s in WALK.scans if s.time_s < seconds]
    stream = server.post("/api/streams").json()["id"]
    return "POST", f"/api/streams/{stream}", {"imu": imu, "scans": scans}


def _find3(_: httpx.Client, count: int, **label: str) -> Request:
    heard = dict(list(SCANS[0].items())[:count])
    heard |= {f"far:{n}": -90 for n in range(count - len(heard))}
    body = {"f": "family", "d": "phone", "t": round(1e3 * time.time()), "s": {"wifi": heard}}
    return "POST", "/data", body | label


def _piece(_: httpx.Client, seconds: int) -> Request:
    return (
        "PUT",
        f"/api/recordings/{secrets.token_hex(8)}/pieces/0",
        {"imu": _imu(seconds).tolist()},
    )


def _download(server: httpx.Client, seconds: int) -> Request:
    method, path, body = _piece(server, seconds)
    server.request(method, path, json=body).raise_for_status()
    return "GET", path.replace("pieces/0", "sensors.csv"), None


def _route(_: httpx.Client, floors: int) -> Request:
    return "GET", f"/api/route?from=N101&to=N{floors}08", None


ROWS: list[tuple[str, str, tuple[int, ...], Callable[..., Request]]] = [
    ("POST /api/locate", "scans", (1, 100, 1000), _locate),
    ("POST /api/streams/ID", "seconds of IMU and WiFi", (1, 10, 100), _post),
    ("POST /data, to locate", "readings", (10, 100, 1000), _find3),
    ("POST /data, to keep", "readings", (10, 100, 1000), lambda *a: _find3(*a, l="hall")),
    ("PUT a recording's piece", "seconds of IMU", (1, 10, 100), _piece),
    ("GET its sensors.csv", "seconds of IMU", (1, 10, 100), _download),
    ("GET /api/route", "floors", (1, 2, 3), _route),
    (
        "GET /api/plans",
        "floors",
        (len(simulated_site.FLOORS),),
        lambda *_: ("GET", "/api/plans", None),
    ),
    ("GET /api/health", "request", (1,), lambda *_: ("GET", "/api/health", None)),
]


def _median_ms(server: httpx.Client, make: Callable[..., Request], size: int) -> float:
    taken_s = []
    for _ in range(6):
        method, path, body = make(server, size)
        content, headers = body and json.dumps(body), {"Content-Type": "application/json"}
        start_s = time.perf_counter()
        server.request(method, path, content=content, headers=headers).raise_for_status()
        taken_s.append(time.perf_counter() - start_s)
    return 1e3 * statistics.median(taken_s[1:])


def main() -> None:
    """Prints the table, and what starting the server takes."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path)
    demo, start_s, table = parser.parse_args().demo, time.perf_counter(), []

    def with_plans(data: Path) -> None:
        (data / "plans").mkdir()
        for plan in demo.glob("site/walks/*.geojson"):
            shutil.copy(plan, data / "plans")

    with serving(demo / "venue", with_plans) as (process, port):
        server = httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False)
        while not server.get("/api/health").json()["warm"]:
            time.sleep(0.05)
        ready_s = time.perf_counter() - start_s
        for name, unit, sizes, make in ROWS:
            cells = (f"{_median_ms(server, make, size):,.1f} ms" for size in sizes)
            row = {"request": name, "input": f"{' / '.join(f'{n:,}' for n in sizes)} {unit}"}
            table.append(row | dict(zip(SIZES, cells, strict=False)))
        most_mb = peak_mb(process.pid)
    print(markdown(table))
    print(f"\nThe server was ready after {ready_s:.1f} s, and peaked at {most_mb:.0f} MB.")


if __name__ == "__main__":
    main()
