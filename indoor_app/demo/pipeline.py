"""The demo: writes a simulated site as a user's files, then does with them what a user would."""

import logging
from pathlib import Path

import pandas as pd
from ml_collections import ConfigDict

import indoor_core
from hytra_jax import Locator, read_survey
from indoor_app.config_files import load_config
from indoor_app.demo import simulated_site
from indoor_app.experiments import venue, wifi
from indoor_app.reports.page import Section, write_page
from indoor_app.reports.plan_figures import tracks_figure
from indoor_app.reports.venue import explain_methods
from indoor_app.tracking import Tracker
from indoor_app.tracking.walks import marks_of
from indoor_core.errors import InputError
from indoor_core.files import read_json, staged, write_json
from indoor_core.training.runs import open_run

_log = logging.getLogger(__name__)
_WIFI_STEPS = 600
_SURVEY_WALKS_A_BUILDING = 3


def write_site(folder: Path, seed: int) -> None:
    """A survey table and new scans; survey walks with plans, and new walks."""
    site = simulated_site.DemoSite(seed)
    indoor_core.write_table(site.survey(6, 4, seed=2 * seed), folder / "survey.csv")
    new_scans = site.survey(2, 2, seed=2 * seed + 1)
    indoor_core.write_table(new_scans, folder / "test.csv")
    indoor_core.write_table(new_scans[site.access_points], folder / "scans.csv")
    for floor in simulated_site.FLOORS:
        write_json(folder / "walks" / f"floor_{floor}.geojson", simulated_site.floor_plan(floor))
    seeds = iter(range(100 * seed, 100 * seed + 100))
    for building in simulated_site.BUILDINGS:
        floors, name = list(range(1, building.floors + 1)), building.name.lower()
        for number in range(_SURVEY_WALKS_A_BUILDING):
            walk = site.walk(building, floors, 4, next(seeds))
            indoor_core.write_recording(walk, folder / "walks" / f"{name}_{number}.csv")
        walk = site.walk(building, [2, 1], 2, next(seeds))
        indoor_core.write_recording(walk, folder / "new_walks" / f"{name}.csv")


def _config(name: str, train: Path, test: Path, seed: int) -> ConfigDict:
    config = load_config(name)
    config.seed, config.data.path, config.data.test_path = seed, str(train), str(test)
    return config


def run(workdir: Path | None, seed: int = 0) -> Path:
    """Runs or resumes the demo and returns its folder."""
    if seed < 0:
        raise InputError(f"--seed must be 0 or more, not {seed}.")
    with open_run(workdir, ConfigDict({"experiment": "demo", "seed": seed})) as workdir:
        site = workdir.resolve() / "site"
        if not site.exists():
            with staged(site) as folder:
                write_site(folder, seed)

        _log.info("1 of 2: a WiFi locator from a simulated survey table.")
        config = _config("hytra_hf", site / "survey.csv", site / "test.csv", seed)
        config.steps, config.optimizer.reports = _WIFI_STEPS, 8
        wifi.run(config, workdir / "wifi", "a simulated site")
        fixes = Locator.load(workdir / "wifi").locate(read_survey(site / "scans.csv"))
        indoor_core.write_table(fixes, workdir / "fixes.csv")

        _log.info("\n2 of 2: a tracker from simulated walks and floor plans.")
        config = _config("venue:quick", site / "walks", site / "new_walks", seed)
        venue.run(config, workdir / "venue")
        tracker = Tracker.load(workdir / "venue")
        paths = indoor_core.find_recordings(site / "new_walks")
        tracks = tracker.track([indoor_core.read_recording(path, labels=False) for path in paths])
        indoor_core.write_tracks(tracks, workdir / "tracks.csv")

        waypoints = [marks_of(indoor_core.read_recording(path)) for path in paths]
        picture = tracks_figure(tracker.layout, tracks, waypoints)
        sections = [
            Section("Tracks of two new walks, from an unknown start", [picture]),
            *_scores(workdir),
            Section("Fixes of new scans", [fixes.iloc[:: len(fixes) // 8]]),
        ]
        write_page(workdir / "report.html", "hytra-jax on a simulated site", sections)
    _log.info(
        "\nOpen %s. The site's files are examples of what to bring; try\n"
        "  hytra locate %s --model=%s\n  hytra track %s --model=%s",
        workdir / "report.html",
        *(workdir / name for name in ("site/scans.csv", "wifi", "site/new_walks", "venue")),
    )
    return workdir


def _scores(workdir: Path) -> list[Section]:
    scans, walks = (read_json(workdir / name / "metrics.json") for name in ("wifi", "venue"))
    by_scan = [
        {"method": name, "room %": 100 * row["room_accuracy"], "mean error (m)": row["mean_error"]}
        for name, row in (("HyTra-HF", scans), ("k-NN", scans["knn"]))
    ]
    by_walk = [{"method": k, "mean error (m)": row["mean"]} for k, row in walks["methods"].items()]
    tracking = f"Simulated; see venue/report.html. {explain_methods(walks['methods'])}"
    return [
        Section("Tracking", [tracking, pd.DataFrame(by_walk)]),
        Section("Single scans", ["Simulated; see wifi/report.html.", pd.DataFrame(by_scan)]),
    ]
