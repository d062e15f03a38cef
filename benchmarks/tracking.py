"""Times tracking: a folder of walks, one long walk, and many live streams.

    python benchmarks/tracking.py folder WORKDIR $HYTRA_DATA/ilc_site2/test
    python benchmarks/tracking.py streams WORKDIR $HYTRA_DATA/ilc_site2/test
    python benchmarks/tracking.py long

WORKDIR is a run of configs/venue.py. `long` simulates its own venue and walks.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from runs import measure

import indoor_core
from configs.venue import get_config
from indoor_app import tracking
from indoor_app.demo import simulated_site
from indoor_app.tracking.survey import between


def command(*flags: object) -> tuple[float, float, float]:
    """The seconds, CPU seconds and peak megabytes of `hytra track`, start-up included."""
    cost = measure("track", *flags, "--overwrite")
    return cost["wall_s"], cost["cpu_s"], 1e3 * cost["peak_gb"]


def folder(model: Path, walks: Path, scratch: Path) -> None:
    """The command on every walk of a folder, and on its first alone."""
    first = indoor_core.find_recordings(walks)[0]
    for given, flags in [(walks, []), (walks, ["--online"]), (first, [])]:
        taken_s, _, peak_mb = command(given, f"--model={model}", f"--out={scratch}/out.csv", *flags)
        walked_s = sum(np.ptp(t.time_s) for t in indoor_core.read_tracks(scratch / "out.csv"))
        print(
            f"{walked_s:.0f} s of walking {flags}: {taken_s:.1f} s,"
            f" {walked_s / taken_s:.0f}x real time, {peak_mb:.0f} MB"
        )


def streams(model: Path, walks: Path, count: int = 100, seconds: int = 10) -> None:
    """Streams that each get a second of sensors at a time, in turn, on one thread."""
    tracker = tracking.Tracker.load(model)
    recordings = [indoor_core.read_recording(p) for p in indoor_core.find_recordings(walks)]
    recordings = [walk for walk in recordings if np.ptp(walk.imu.time_s) > seconds]
    pieces = [
        [between(walk, s, s + 1 - 1e-4) for s in walk.imu.time_s[0] + np.arange(seconds)]
        for walk in recordings
    ]
    tracker.track(recordings[:1], online=True)  # Compiles.
    live, taken_s = [tracker.stream() for _ in range(count)], []
    for second in range(seconds):
        for number, stream in enumerate(live):
            piece, started_s = pieces[number % len(pieces)][second], time.perf_counter()
            stream.push(piece.imu, piece.scans)
            taken_s.append(time.perf_counter() - started_s)
    steady_ms = 1e3 * np.array(taken_s[4 * count :])
    print(
        f"{count} streams: a second of one costs {steady_ms.mean():.1f} ms (95%:"
        f" {np.percentile(steady_ms, 95):.1f}), so a thread holds {1e3 / steady_ms.mean():.0f}"
    )


def long(scratch: Path) -> None:
    """Ever longer parts of one simulated three-hour walk up and down three floors."""
    site, building, config = (
        simulated_site.DemoSite(),
        simulated_site.BUILDINGS[0],
        get_config("quick"),
    )
    for floor in simulated_site.FLOORS:
        (scratch / f"{floor}.geojson").write_text(json.dumps(simulated_site.floor_plan(floor)))
    survey = [site.walk(building, [1, 2, 3], 4, seed) for seed in range(3)]
    config.particles = tracking.default_config().particles
    trained = tracking.train_venue(survey, tracking.read_plans(scratch, survey), config)
    trained.tracker.save(scratch)
    walk = site.walk(building, [1, 2, 3, 2] * 36, 3, seed=9)
    for minutes in (1, 30, 180):
        part, path = between(walk, 0, 60 * minutes), scratch / f"{minutes}.csv"
        indoor_core.write_recording(part, path)
        _, cpu_s, peak_mb = command(path, f"--model={scratch}", f"--out={scratch}/out.csv")
        track = indoor_core.read_track(scratch / "out.csv")
        scores = indoor_core.evaluate_tracks(track, part.truth)
        print(
            f"{np.ptp(track.time_s) / 60:.0f} min: {cpu_s:.1f} CPU s, {peak_mb:.0f} MB, mean error"
            f" {scores['mean']:.2f} m, floor right {scores['floor_hit']:.1%} of the time"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("folder", "streams", "long"))
    parser.add_argument("paths", nargs="*", type=Path)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = [] if args.what == "streams" else [Path(temporary)]
        {"folder": folder, "streams": streams, "long": long}[args.what](*args.paths, *scratch)
