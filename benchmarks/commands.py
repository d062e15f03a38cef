"""Times each command and Python entry on a small, a usual and a ten times larger input.

    python benchmarks/commands.py [--demo=DIR] [--only=WORD] [--cpu]

DIR is the workdir of `hytra demo`; without it, small models are trained first. All inputs are
simulated. Commands include their start-up, and run once beforehand on the small input to warm the
compilation cache. A larger input may compile anew, as `train` does. Python
entries leave out imports, loading and compilation, but not their memory.

To add a row, put a line in COMMANDS or ENTRIES, and any new input in `write_inputs`.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import functools
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from runs import markdown, measure, peak_mb

import fusion
import hytra_jax
import indoor_core
import odometry_jax
from indoor_app import tracking
from indoor_app.demo import simulated_site
from indoor_core import Track, read_recording, read_tracks
from indoor_core.files import cache_dir
from indoor_core.simulators.five_g import Network, simulate_fixes
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths

SIZES = ("small", "usual", "ten times")
# What each kind of input counts, and how many of them it has at each size.
INPUTS = {
    "none": ("", (0,)),
    "scans": ("scans", (110, 2_200, 22_000)),
    "walk": ("minutes walked", (1, 4, 40)),
    "track": ("minutes at 10 Hz", (1, 60, 600)),
    "batch": ("two-minute walks", (2, 20, 200)),
}
BRIEF = "--config=configs/hytra_hf.py --config.steps=20 --config.data.path=scans.csv"
# A row's name, its kind of input, and its flags. It runs in the folder of one size's inputs.
COMMANDS = [
    ("--help", "none", "--help"),
    ("a flag error", "none", "fuse --wrong"),
    ("train, 20 steps", "scans", f"{BRIEF} --workdir={{new}}"),
    ("locate", "scans", "locate scans.csv --model={demo}/wifi"),
    ("evaluate --model", "scans", "evaluate scans.csv --model={demo}/wifi"),
    ("odometry", "walk", "odometry walk.csv"),
    ("truth", "walk", "truth walk.csv"),
    ("track", "walk", "track walk.csv --model={demo}/venue"),
    ("simulate", "track", "simulate track_truth.csv"),
    ("evaluate", "track", "evaluate track_fixes.csv track_truth.csv"),
    ("fuse", "track", "fuse --fixes=track_fixes.csv --odometry=track_odometry.csv"),
    (
        "fuse --online",
        "track",
        "fuse --online --fixes=track_fixes.csv --odometry=track_odometry.csv",
    ),
    ("fuse", "batch", "fuse --fixes=batch_fixes.csv --odometry=batch_odometry.csv"),
    ("route", "none", "route --plans={demo}/site/walks --from=N101 --to=N308"),
    ("export", "none", "export --model={demo}/wifi --out={new}/model.onnx"),
    ("sweep, two such trainings", "scans", "sweep --config=../sweep.py --workdir={new}"),
]
SWEEP = f"""
from indoor_app.sweeps import Sweep
def get_config():
    return Sweep("configs/hytra_hf.py", "mean_error", seeds=(0, 1), overrides={BRIEF.split()[1:]})
"""


def _pairs(kind: str) -> list[tuple[Track, Track]]:
    return list(zip(*(read_tracks(f"{kind}_{n}.csv") for n in ("fixes", "odometry")), strict=True))


def _observations() -> np.ndarray:
    return np.stack([np.c_[f.xy_m, np.gradient(f.xy_m, axis=0)] for f, _ in _pairs("batch")])


def _step_by_step(fixes: Track) -> None:
    fuser = fusion.OnlineFuser()
    for time_s, xy_m in zip(fixes.time_s, fixes.xy_m, strict=True):
        fuser.add_fix(time_s, xy_m)
        fuser.estimate()


@functools.cache
def _loaded(kind: Any, *workdir: Path) -> Any:
    return kind.load(*workdir)


# A row's name, its kind of input, and what gives a function and its arguments for a demo folder.
ENTRIES: list[tuple[str, str, Callable[[Path], tuple[Any, ...]]]] = [
    ("read_survey", "scans", lambda _: (hytra_jax.read_survey, "scans.csv")),
    ("read_recording", "walk", lambda _: (read_recording, "walk.csv")),
    ("read_tracks", "batch", lambda _: (read_tracks, "batch_truth.csv")),
    (
        "Locator.locate",
        "scans",
        lambda demo: (
            _loaded(hytra_jax.Locator, demo / "wifi").locate,
            hytra_jax.read_survey("scans.csv"),
        ),
    ),
    (
        "Odometer.track",
        "walk",
        lambda _: (_loaded(odometry_jax.Odometer).track, read_recording("walk.csv")),
    ),
    (
        "Tracker.track",
        "walk",
        lambda demo: (
            _loaded(tracking.Tracker, demo / "venue").track,
            [read_recording("walk.csv", labels=False)],
        ),
    ),
    ("fuse", "track", lambda _: (fusion.fuse, *_pairs("track")[0])),
    ("fuse_all", "batch", lambda _: (fusion.fuse_all, _pairs("batch"))),
    ("OnlineFuser", "walk", lambda _: (_step_by_step, read_tracks("live_fixes.csv")[0])),
    ("l5in_filter", "batch", lambda _: (fusion.l5in_filter, _observations())),
    (
        "evaluate_tracks",
        "batch",
        lambda _: (
            indoor_core.evaluate_tracks,
            read_tracks("batch_fixes.csv"),
            read_tracks("batch_truth.csv"),
        ),
    ),
]


def _write_tracks(kind: str, count: int, minutes: int) -> None:
    rng, time_s = np.random.default_rng(0), 1.7e9 + np.arange(600 * minutes) / 10
    paths_m = simulate_paths(time_s, count, rng)
    truth = [Track(time_s, xy_m, name=f"walk{k}") for k, xy_m in enumerate(paths_m)]
    drifted_m = rotate(simulate_odometry(time_s, paths_m, rng), 1.0)
    odometry = [dataclasses.replace(t, xy_m=xy_m) for t, xy_m in zip(truth, drifted_m, strict=True)]
    fixes = [simulate_fixes(track, Network(), rng) for track in truth]
    for name, tracks in (("truth", truth), ("odometry", odometry), ("fixes", fixes)):
        indoor_core.write_tracks(tracks, f"{kind}_{name}.csv")


def walk_of(minutes: int) -> indoor_core.Recording:
    """A walk through the demo's rooms, cut to length."""
    floors = [(1, 2, 3, 2)[k % 4] for k in range(minutes + 1)]
    walk = simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], floors, 3, seed=777)
    end_s = 60.0 * minutes
    rows = slice(np.searchsorted(walk.imu.time_s, end_s))
    imu = indoor_core.Imu(*(v if v is None else v[rows] for v in vars(walk.imu).values()))
    scans = tuple(scan for scan in walk.scans if scan.time_s < end_s)
    marks = walk.waypoints.take(walk.waypoints.time_s < end_s)
    return indoor_core.Recording("walk", imu, scans, walk.pressure, marks)


def write_inputs(size: int) -> None:
    """Fills the current folder with every kind of input at one size."""
    count = {kind: counts[size] for kind, (unit, counts) in INPUTS.items() if unit}
    phones = min(count["scans"] // 55, 10)  # A phone takes 55 scans on each round of the rooms.
    survey = simulated_site.DemoSite().survey(phones, count["scans"] // 55 // phones, seed=777)
    indoor_core.write_table(survey, "scans.csv")
    indoor_core.write_recording(walk := walk_of(count["walk"]), "walk.csv")
    indoor_core.write_tracks(simulate_fixes(walk.waypoints, Network()), "live_fixes.csv")
    _write_tracks("track", 1, count["track"])
    _write_tracks("batch", count["batch"], 2)


def train_models(demo: Path) -> None:
    """Small models, laid out as `hytra demo` leaves its own."""
    from indoor_app.demo.pipeline import write_site

    write_site(demo / "site", seed=0)
    for name, config, data in (
        ("wifi", "hytra_hf", "survey.csv"),
        ("venue", "venue:quick", "walks"),
    ):
        flags = [f"--config={config}", f"--config.data.path={demo / 'site' / data}"]
        steps = "--config.steps=100" if name == "wifi" else "--config.wifi.steps=100"
        measure(*flags, steps, f"--workdir={demo / name}", quiet=True)


def _time_command(row: int, demo: Path, folders: list[Path]) -> list[dict[str, float]]:
    name, _, flags = COMMANDS[row]
    costs = []
    for folder in (folders[0], *folders):
        with contextlib.chdir(folder), tempfile.TemporaryDirectory() as new:
            line = [flag.format(demo=demo, new=new) for flag in flags.split()]
            costs.append(measure(*line, quiet=True, fails="error" in name))
    return costs[1:]


def _time_entry(row: int, demo: Path, folders: list[Path]) -> list[dict[str, float]]:
    """Sizes rise, so the process's peak is that of the latest."""
    costs = []
    for folder in folders:
        os.chdir(folder)
        function, *arguments = ENTRIES[row][2](demo)
        for _ in range(2):  # A new size may compile; a long call hides that.
            wall_s, cpu_s = time.perf_counter(), time.process_time()
            function(*arguments)
            wall_s, cpu_s = time.perf_counter() - wall_s, time.process_time() - cpu_s
            if folder == folders[-1] and wall_s > 1:
                break
        costs.append({"wall_s": wall_s, "cpu_s": cpu_s, "peak_gb": peak_mb() / 1e3})
    return costs


def _in_new_process(*arguments: Any) -> list[dict[str, float]]:
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_time_entry, *arguments).result()


def main() -> None:
    """Prints one table for the commands and one for the Python entries."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--demo", type=Path, metavar="DIR", help="the workdir of `hytra demo`")
    parser.add_argument("--only", default="", metavar="WORD", help="the rows with this in the name")
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    args = parser.parse_args()
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache_dir() / "compiled"))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HYTRA_CACHE"] = scratch  # So that `train` reads its survey afresh.
        demo, folders = (args.demo or Path(scratch)).resolve(), [Path(scratch, s) for s in SIZES]
        if args.demo is None:
            train_models(demo)
        Path(scratch, "sweep.py").write_text(SWEEP)
        for size, folder in enumerate(folders):
            folder.mkdir()
            with contextlib.chdir(folder):
                write_inputs(size)
        tables = ("command", COMMANDS, _time_command), ("Python", ENTRIES, _in_new_process)
        for title, rows, timer in tables:
            table = []
            for row, (name, kind, _) in enumerate(rows):
                if args.only not in name:
                    continue
                unit, counts = INPUTS[kind]
                seconds = "cpu_s" if args.cpu else "wall_s"
                cells = [
                    f"{cost[seconds]:.3g} s, {1e3 * cost['peak_gb']:.0f} MB"
                    for cost in timer(row, demo, folders[: len(counts)])
                ]
                sizes = " / ".join(f"{count:,}" for count in counts) + f" {unit}" if unit else ""
                table.append({title: name, "input": sizes, **dict(zip(SIZES, cells, strict=False))})
                print(name, *cells, sep="   ", file=sys.stderr)
            if table:
                print(markdown(table), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
