"""The rows of `track`: real venues, their walks spoilt in several ways, and a simulated site.

A row's baseline is the better of the plain method for its sensors and of the tracker with fewer
sensors. Walks are scored at their waypoints, a filter only from its first row on.
"""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

import indoor_core
from condition_rows import tracking_faults as faults
from condition_rows.row import Row
from configs.venue import get_config
from indoor_app.demo import simulated_site
from indoor_app.tracking import Layout, Tracker, read_plans, read_walks, train_venue
from indoor_app.tracking.baseline import Classical
from indoor_app.tracking.calibration import calibrate_sigma
from indoor_app.tracking.survey import labelled_scans, path_of
from indoor_app.tracking.walks import marks_of
from indoor_app.tracking.wifi_weights import fit_wifi_weights
from indoor_core import Recording, Track
from indoor_core.floors import storeys
from indoor_core.metrics.alignment import is_tracked
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.metrics.tracks import FLOOR_PENALTY_M
from indoor_core.model_folder import has_model
from indoor_core.notes import collect_notes
from indoor_core.simulators.five_g import Network, simulate_fixes
from odometry_jax import Odometer

ZERO2FOUR_FIXES = {  # The file, and the stated sigma.
    "1 m each second": ("Freq1_s_err1m", 1.0),
    "5 m each second": ("Freq1_s_err5m", 5.0),
    "3 m every 5 s": ("Freq5_s_err3", 3.0),
    "5 m every 10 s": ("Freq10_s_err5", 5.0),
    "1 m every 30 s": ("Freq30_s_err1", 1.0),
}
ZERO2FOUR_FLOORS = np.array(["EG"] * 3 + ["1OG"] * 3 + ["4OG"] * 4, object)  # At its waypoints.
OUTDOOR_WALKS_M = {  # The simulated building ends at x = 0 and at y = 43.
    "a street 20 m away": [(0, 63, 0), (36, 63, 0)],
    "a street 60 m away": [(0, 103, 0), (36, 103, 0)],
    "out through a wall and 80 m on": [(30, 35.5, 0), (0, 35.5, 0), (-80, 35.5, 0)],
}

Method = Callable[[Recording, bool], Track | None]  # Of a walk, and whether it is online.
Baseline = tuple[str, Method]


def _misses(
    track: Track, truth: Track, floors: Sequence[str | None]
) -> tuple[np.ndarray, np.ndarray]:
    """The horizontal error and the floor penalty at each row of the truth."""
    found, penalty_m = track.at(truth.time_s), np.zeros(len(truth))
    if len(floors) > 1 and found.floor is not None and truth.floor is not None:
        storey = np.vectorize(storeys(floors).get)
        penalty_m = FLOOR_PENALTY_M * np.abs(storey(found.floor) - storey(truth.floor))
    return np.hypot(*(found.xy_m - truth.xy_m).T), penalty_m


def measure(
    condition: str,
    tracker: Tracker,
    walks: Sequence[Recording],
    baseline: Baseline,
    subsets: Sequence[Sequence[Row]] = (),
    seeds: int = 1,
) -> list[Row]:
    """The smoothed row and the online row. Each of `subsets` is such a pair on the same walks."""
    rows, (name, method), floors = [], baseline, tracker.layout.floors
    for online, mode in ((False, "smoothed"), (True, "online")):
        with collect_notes():
            tracks = [
                track for seed in range(seeds) for track in tracker.track(walks, online, seed)
            ]
            plain = [method(walk, online) for walk in walks]
        columns, plain_m = [], []
        for track, other, walk in zip(tracks, plain * seeds, [*walks] * seeds, strict=True):
            truth = marks_of(walk)
            if not track:
                continue
            # A smoother holds its ends for the second or so before the sensors start.
            margin_s = 0.0 if online else 2.0
            near_s = truth.time_s.clip(track.time_s[0], track.time_s[-1])
            scored = is_tracked(track.time_s, near_s) & (np.abs(near_s - truth.time_s) <= margin_s)
            if truth := truth.take(scored):
                radius_m = radius_in_sigmas() * track.at(truth.time_s).sigma_m
                columns.append((*_misses(track, truth, floors), radius_m))
                plain_m += [] if other is None else [sum(_misses(other, truth, floors))]
        error_m, penalty_m, radius_m = np.hstack(columns)
        others = {pair[online].condition: pair[online].mean_error_m for pair in subsets}
        others[name] = np.concatenate(plain_m).mean()
        best = min(others, key=others.get)
        rows.append(Row(condition, mode, error_m, radius_m, best, others[best], penalty_m.mean()))
    return rows


def _held(track: Track | None, online: bool) -> Track | None:
    """Online, each fix stands until the next, since interpolation would look ahead."""
    if not (track and online):
        return track
    time_s = np.r_[track.time_s, track.time_s[1:] - 1e-3]
    order = np.argsort(time_s, kind="stable")
    return dataclasses.replace(track.take(order % len(track)), time_s=time_s[order])


def _raw_fixes(walk: Recording, online: bool) -> Track | None:
    """Without those of (0, 0), which anyone would drop."""
    return _held(walk.fixes.take(walk.fixes.xy_m.any(axis=1)), online)


RAW_FIXES: Baseline = "the fixes", _raw_fixes


def _baselines(tracker: Tracker, survey: Sequence[Recording]) -> tuple[Baseline, Baseline]:
    """For WiFi alone, and for WiFi with an IMU."""
    classical = Classical.fit(survey, compass=tracker.settings.heading_unknown < 1)
    nearest = "13-NN", lambda walk, online: _held(classical.fixes(walk, online), online)
    return nearest, ("classical", classical.track)


def _venue(
    workdir: Path, walks: Sequence[Recording], plans: Mapping, config: ConfigDict
) -> tuple[Tracker, Tracker | None]:
    """The venue, and if it has plans, the same without them with its own factors on sigma."""
    if not has_model(workdir):
        trained = train_venue(walks, plans, config)
        if plans:
            layout = trained.tracker.layout.without_plan()
            unplanned = dataclasses.replace(trained.holdout_tracker, layout=layout)
            scales = calibrate_sigma(unplanned, trained.held_out).sigma_scales
            unplanned = dataclasses.replace(trained.tracker, layout=layout, sigma_scales=scales)
            unplanned.save(workdir / "without_plans")
        trained.tracker.save(workdir)
    bare = workdir / "without_plans"
    return Tracker.load(workdir), Tracker.load(bare) if has_model(bare) else None


def _sets_of_sensors(
    name: str,
    trackers: tuple[Tracker, Tracker | None],
    walks: Sequence[Recording],
    baselines: tuple[Baseline, Baseline],
) -> dict[str, list[Row]]:
    """WiFi, with and without IMU and plan, each against its subsets."""
    (tracker, unplanned), (nearest, classical) = trackers, baselines
    bare, scans = unplanned or tracker, list(map(faults.without_imu, walks))
    rows = {"WiFi": measure(f"{name}, WiFi", bare, scans, nearest)}
    rows["IMU"] = measure(f"{name}, WiFi + IMU", bare, walks, classical, [rows["WiFi"]])
    if unplanned:
        rows["plan"] = measure(f"{name}, WiFi + plan", tracker, scans, nearest, [rows["WiFi"]])
        subsets = list(rows.values())
        rows["all"] = measure(f"{name}, WiFi + IMU + plan", tracker, walks, classical, subsets)
    return rows


def _faulty_odometry(
    name: str, tracker: Tracker, walks: Sequence[Recording], classical: Baseline, wifi: list[Row]
) -> Iterator[Row]:
    spoilers = {
        "on a trolley": faults.on_a_trolley,
        "a third on a smooth trolley": lambda walk: faults.on_a_trolley(walk, 0.02, whole=False),
        "a third with the heading misread": faults.with_misread_heading,
    }
    for fault, spoil in spoilers.items():
        yield from measure(f"{name}, {fault}", tracker, list(map(spoil, walks)), classical, [wifi])


def _faulty_fixes(name: str, tracker: Tracker, walks: Sequence[Recording]) -> Iterator[Row]:
    """Fixes are simulated along the odometry bent through the waypoints, and scored against it."""
    rng, network, given = np.random.default_rng(0), Network(error_m=1.0, rate_hz=1.0), []
    for walk in walks:
        path = walk.truth or path_of(walk, tracker.odometer.track(walk))
        truth = path.at(np.arange(path.time_s[0], path.time_s[-1], 0.7))
        fixes = simulate_fixes(path, network, rng)
        given.append(dataclasses.replace(walk, waypoints=truth, fixes=fixes))
    alone = [dataclasses.replace(walk, imu=None, scans=()) for walk in given]
    yield from (fixes_alone := measure(f"{name}, simulated fixes", tracker, alone, RAW_FIXES))
    name = f"{name}, WiFi + IMU + simulated fixes"
    yield from measure(name, tracker, given, RAW_FIXES, [fixes_alone])
    spoilers = {
        "15 s of zeros": faults.with_zeros,
        "a tenth wild": faults.with_wild_fixes,
        "8 s of bias": faults.with_bias,
    }
    for fault, spoil in spoilers.items():
        spoilt = [dataclasses.replace(walk, fixes=spoil(walk.fixes)) for walk in given]
        yield from measure(f"{name}, {fault}", tracker, spoilt, RAW_FIXES)


def _real_venue(data: Path, name: str, workdir: Path) -> Iterator[Row]:
    survey, walks = (read_walks(data / name / part) for part in ("train", "test"))
    plans = read_plans(data / name / "train", survey)
    trackers = _venue(workdir / name, survey, plans, get_config())
    baselines = _baselines(tracker := trackers[0], survey)
    sets = _sets_of_sensors(name, trackers, walks, baselines)
    yield from (row for pair in sets.values() for row in pair)
    if name != "ipin23":  # Its walks are long enough to spoil a part of each.
        return
    yield from _faulty_odometry(name, tracker, walks, baselines[1], sets["WiFi"])
    faint = list(map(faults.on_a_faint_phone, walks))
    yield from measure(f"{name}, a phone 10 dB fainter", tracker, faint, baselines[1])
    yield from _faulty_fixes(name, tracker, walks[::3])
    survey, walks = (
        [faults.with_beacons_as_wifi(walk, data / name / part) for walk in each]
        for part, each in (("train", survey), ("test", walks))
    )
    config = get_config()
    config.odometry.update(init_from=str(workdir / name), steps=0)
    tracker, _ = _venue(workdir / "ipin23_beacons", survey, {}, config)
    yield from measure(
        f"{name}, beacons as WiFi + IMU", tracker, walks, _baselines(tracker, survey)[1]
    )


def _zero2four(folder: Path) -> Iterator[Row]:
    """A real walk up stairs and a lift, with plans, no survey, and fixes that name no floor."""
    walk = indoor_core.read_recording(folder / "SensorLog" / "Zero2fourExperiment")
    # The truth has no floors, so it is scored where the waypoints on either side share one.
    after = np.searchsorted(walk.waypoints.time_s, walk.truth.time_s).clip(1, 9)
    floor = ZERO2FOUR_FLOORS[after]
    truth = dataclasses.replace(walk.truth, floor=floor).take(floor == ZERO2FOUR_FLOORS[after - 1])
    tracker = Tracker(Layout.of(read_plans(folder)), Odometer.load())
    for rate, (stem, sigma_m) in ZERO2FOUR_FIXES.items():
        fixes = indoor_core.read_track(folder / f"SimulationResult/Zero2fourExperiment/{stem}.csv")
        fixes = dataclasses.replace(fixes, sigma_m=np.full(len(fixes), sigma_m))
        given = dataclasses.replace(walk, waypoints=truth, fixes=fixes)
        condition = f"Zero2four, simulated fixes of {rate}, five seeds"
        smoothed, online = measure(condition, tracker, [given], RAW_FIXES, seeds=5)
        # Only the climb tells the first floor, so a filter cannot know it, and nor do the fixes.
        yield smoothed
        yield online._replace(condition=f"{condition}, floors not scored", floor_penalty_m=0.0)


def _simulated(workdir: Path, quick: bool) -> Iterator[Row]:
    site, north, name = simulated_site.DemoSite(), simulated_site.BUILDINGS[0], "simulated site"
    survey = [
        site.walk(north, floors, 3, seed) for seed, floors in enumerate([[1, 2, 3], [3, 2, 1]])
    ]
    workdir.mkdir(exist_ok=True)
    if not has_model(workdir):
        for floor in simulated_site.FLOORS:
            (workdir / f"{floor}.geojson").write_text(json.dumps(simulated_site.floor_plan(floor)))
        config = get_config("quick")
        config.wifi.steps = 40
        train_venue(survey, read_plans(workdir, survey), config).tracker.save(workdir)
    # So small a survey spares too few waypoints to calibrate on, so other walks do that.
    others = _each_half_second(site.walk(north, [2, 3], 2, seed) for seed in (20, 21, 22))
    tracker, scans = Tracker.load(workdir), [labelled_scans(w, marks_of(w)) for w in others]
    wifi = fit_wifi_weights(tracker.wifi, tracker.layout, scans, tune=True)
    tracker = calibrate_sigma(dataclasses.replace(tracker, wifi=wifi), others)
    nearest, classical = _baselines(tracker, survey)
    walks = _each_half_second(
        site.walk(north, [2, 3], 2, n) for n in range(10, 13 if quick else 18)
    )
    unsensed = list(map(faults.without_imu, walks))
    yield from (alone := measure(f"{name}, WiFi + plan", tracker, unsensed, nearest))
    yield from measure(f"{name}, WiFi + IMU + plan", tracker, walks, classical, [alone])
    riding = list(map(faults.on_a_trolley, walks))
    yield from measure(f"{name}, on a trolley", tracker, riding, classical, [alone])
    for where, corners_m in OUTDOOR_WALKS_M.items():
        rng, corners_m = np.random.default_rng(0), np.array(corners_m, float)
        seeds = range(2 if quick else 8)
        outside = _each_half_second(site.walk_along(corners_m, rng, seed) for seed in seeds)
        yield from measure(f"{name}, {where}", tracker, outside, classical)


def _each_half_second(walks: Iterable[Recording]) -> list[Recording]:
    return [
        dataclasses.replace(walk, waypoints=walk.truth.at(np.arange(0, walk.truth.time_s[-1], 0.5)))
        for walk in walks
    ]


def rows(quick: bool, workdir: Path) -> Iterator[Row]:
    """Trains each venue in `workdir`, unless it is there already."""
    yield from _simulated(workdir / "simulated", quick)
    if not quick:
        data = Path(os.environ["HYTRA_DATA"])
        yield from _zero2four(data / "l5in_ipin21")
        for name in ("ipin23", "ilc_site2", "ilc_beacons"):
            yield from _real_venue(data, name, workdir)
