"""Loads a `serve` process of its own over loopback, with the scans and walks of a folder.

    python benchmarks/serve.py WORKDIR $HYTRA_DATA/ilc_site2/test --rates 200 --phones 50 200

WORKDIR is a run of configs/venue.py. Requests go out on a schedule that ignores the answers, and
each is timed from when it was due, so a server that falls behind cannot hide it.
"""

import argparse
import asyncio
import collections
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import uvloop
from runs import serving

import indoor_core

_OFFSETS_S = 300  # Phones join the chain of walks anywhere in its first five minutes.


class Client:
    """Bare HTTP on kept connections: a full client would take as much CPU as the server."""

    def __init__(self, port: int) -> None:
        self._port, self._idle = port, []
        self.statuses, self.taken_s = collections.Counter(), []

    async def request(self, method: str, path: str, body: bytes = b"") -> tuple[int, dict]:
        """The status and the JSON."""
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()
        reader, writer = link = (
            self._idle.pop()
            if self._idle
            else await asyncio.open_connection("127.0.0.1", self._port)
        )
        head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        self._idle.append(link)
        return int(head.split()[1]), json.loads(answer)

    async def timed(self, due_s: float, path: str, body: bytes) -> dict:
        """Posts, and counts the time since `due_s`."""
        try:
            status, answer = await self.request("POST", path, body)
        except (ConnectionError, asyncio.IncompleteReadError):
            status, answer = "connection lost", {}
        self.statuses[status] += 1
        if status == 200:
            self.taken_s.append(time.perf_counter() - due_s)
        return answer

    def summary(self) -> str:
        """Of all timed requests."""
        p50, p99, most = 1e3 * np.percentile(self.taken_s, [50, 99, 100])
        return f"p50 {p50:.1f} ms, p99 {p99:.1f} ms, most {most:.0f} ms, {dict(self.statuses)}"


async def _until(due_s: float) -> None:
    await asyncio.sleep(max(due_s - time.perf_counter(), 0))


def posts_of(folder: Path, seconds: int) -> tuple[list[bytes], list[bytes]]:
    """Bodies to locate, and those of the folder's walks end to end, one for each second."""
    scans, posts = [], []
    for path in indoor_core.find_recordings(folder):
        walk = indoor_core.read_recording(path, labels=False)
        imu, shift_s = walk.imu, len(posts) - walk.imu.time_s[0]
        columns = {"time": imu.time_s + shift_s, "acc": imu.acc_mps2, "gyro": imu.gyro_radps}
        columns |= {} if imu.attitude_wxyz is None else {"attitude": imu.attitude_wxyz}
        scans += [json.dumps({"scan": scan.rss_dbm}).encode() for scan in walk.scans]
        for second in range(len(posts), int(columns["time"][-1])):
            rows = columns["time"] // 1 == second
            heard = [
                {
                    "time": scan.time_s + shift_s,
                    "rssi": scan.rss_dbm,
                    "last_seen": {k: s + shift_s for k, s in (scan.last_seen_s or {}).items()}
                    or None,
                }
                for scan in walk.scans
                if (scan.time_s + shift_s) // 1 == second
            ]
            samples = {name: values[rows].round(6).tolist() for name, values in columns.items()}
            posts.append(json.dumps({"imu": samples, "scans": heard}).encode())
        if len(posts) >= seconds + _OFFSETS_S:
            return scans, posts
    sys.exit(f"{folder} holds under {seconds + _OFFSETS_S} s of walking.")


async def locate(client: Client, scans: list[bytes], rate_hz: int, seconds: int) -> None:
    """One scan a request, arriving at random as from independent phones."""
    waits_s = np.random.default_rng(0).exponential(1 / rate_hz, rate_hz * seconds)
    async with asyncio.TaskGroup() as group:
        for number, due_s in enumerate(time.perf_counter() + np.cumsum(waits_s)):
            await _until(due_s)
            group.create_task(client.timed(due_s, "/api/locate", scans[number % len(scans)]))


async def track(client: Client, posts: list[bytes], phones: int, seconds: int) -> None:
    """Each phone posts a second of IMU and scans every second."""
    streams = [(await client.request("POST", "/api/streams"))[1]["id"] for _ in range(phones)]
    rng, start_s = np.random.default_rng(0), time.perf_counter()

    async def phone(path: str, first: int, phase_s: float) -> None:
        for second in range(seconds):
            await _until(due_s := start_s + phase_s + second)
            answer = await client.timed(due_s, path, posts[first + second])
        client.statuses["placed at the end"] += answer.get("status") == "tracking"
        await client.request("DELETE", path)

    await asyncio.gather(
        *(phone(f"/api/streams/{key}", rng.integers(_OFFSETS_S), rng.random()) for key in streams)
    )


async def measure(name: str, load: asyncio.Task, client: Client, server: psutil.Process) -> None:
    """Prints a load's latency, and the server's CPU and its memory minute by minute."""
    cpu_s, start_s, memory_mb = sum(server.cpu_times()[:2]), time.perf_counter(), []
    while not load.done():
        await asyncio.wait([load], timeout=60)
        memory_mb.append(round(server.memory_info().rss / 1e6))
    load.result()
    cores = (sum(server.cpu_times()[:2]) - cpu_s) / (time.perf_counter() - start_s)
    print(f"{name}: {client.summary()}, {cores:.2f} cores, MB {memory_mb}", flush=True)


async def main(args: argparse.Namespace, process: subprocess.Popen, port: int) -> None:
    """Each load in turn, or with --together all at once."""
    scans, posts = posts_of(args.walks, args.seconds)
    server, probe = psutil.Process(process.pid), Client(port)
    while not (await probe.request("GET", "/api/health"))[1]["warm"]:
        await asyncio.sleep(0.2)
    loads = [(f"locate, {rate} a second", locate, scans, rate) for rate in args.rates]
    loads += [(f"{count} phones", track, posts, count) for count in args.phones]
    running = []
    for name, load, bodies, size in loads:
        task = asyncio.create_task(load(client := Client(port), bodies, size, args.seconds))
        running.append(asyncio.create_task(measure(name, task, client, server)))
        if not args.together:
            await running[-1]
    await asyncio.gather(*running)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("walks", type=Path)
    parser.add_argument("--rates", type=int, nargs="*", default=[], help="locate requests a second")
    parser.add_argument("--phones", type=int, nargs="*", default=[])
    parser.add_argument("--seconds", type=int, default=20, help="of each load")
    parser.add_argument("--together", action="store_true", help="run all loads at once")
    arguments = parser.parse_args()
    with serving(arguments.model) as started:
        uvloop.run(main(arguments, *started))
