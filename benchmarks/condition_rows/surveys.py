"""Rows for `locate`: public surveys on their own test sets, scans from outside, and a typing slip.

Errors are horizontal, over the scans that got a place. A row's name counts those that did not.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from condition_rows.row import Row
from hytra_jax import Locator, Scans, Survey, default_config, read_survey, train_locator
from hytra_jax.data.site import Site
from hytra_jax.datasets import SurveySplits, load_data
from hytra_jax.training.fit import Fitter
from indoor_app.demo.simulated_site import BUILDINGS, DemoSite
from indoor_core.files import find_public_data
from indoor_core.simulators.radio import Phone

_STREET_M = 45.0
_QUICK = {
    "steps": 700,
    "batch_size": 64,
    "model.width": 16,
    "model.feed_forward_width": 16,
    "model.summary_width": 32,
    "model.head_width": 64,
    "model.max_tokens": 6,
    "model.dropout": 0.1,
    "model.rooms": False,
    "optimizer.learning_rate": 0.01,
    "optimizer.reports": 1,
}


def _files(train: str, test: str) -> dict[str, str]:
    paths = {"path": find_public_data(train), "test_path": find_public_data(test)}
    if None in paths.values():
        raise SystemExit(f"{train} or {test} is not in $HYTRA_DATA.")
    return {key: str(path) for key, path in paths.items()}


def public_surveys() -> dict[str, dict[str, str]]:
    """The `config.data` of each survey, other than UJIIndoorLoc, that has its own test set."""
    sources = {"Tampere 2017": {"name": "tampere2017"}}
    for name in ("dsi1", "lib1", "tut1", "tut6"):
        sources[name] = _files(f"surveys/{name}_train.csv", f"surveys/{name}_test.csv")
    sources["SODIndoorLoc"] = _files(
        "samples/sod/Training_CETC331.csv", "samples/sod/Testing_CETC331.csv"
    )
    return sources


def load(source: dict[str, str]) -> SurveySplits:
    """The data that these settings of `config.data` name."""
    config = default_config().data
    config.update(source)
    return load_data(config)


def best_neighbours(train: Survey, test: Survey) -> tuple[Locator, float]:
    """k-NN with the k that is best on the test set itself, and its mean error on every scan."""
    config = default_config()
    config.model.method = "knn"
    site = Site.of(train, config.model)
    fitter, truth_m = Fitter(site, config), site.targets(test).xy_m

    def mean_error_m(locator: Locator) -> float:
        estimate = locator.estimator.estimate(locator.known(test))
        return float(np.linalg.norm(estimate.xy_m - truth_m, axis=1).mean())

    usable = train.take(np.flatnonzero(~np.isnan(train.xy_m[:, 0]) & (train.scans.counts > 0)))
    locators = [fitter.neighbours(usable, k) for k in (1, 3, 13)]
    errors_m = list(map(mean_error_m, locators))
    return locators[np.argmin(errors_m)], min(errors_m)


def _row(condition: str, locator: Locator, train: Survey, test: Survey) -> Row:
    fixes = locator.locate(test)
    located = np.flatnonzero(fixes["status"] == "ok")
    if len(located) < len(test):
        condition += f" ({len(test) - len(located)} of {len(test):,} unknown)"
    fixes, test = fixes.iloc[located], test.take(located)
    error_m = np.linalg.norm(fixes[["x", "y"]] - test.xy_m, axis=1)
    baseline, baseline_error_m = best_neighbours(train, test)
    name = f"{baseline.config.neighbours}-NN"
    return Row(condition, "one scan", error_m, fixes["radius"].to_numpy(), name, baseline_error_m)


def _mistyped(table: pd.DataFrame, path: Path) -> Survey:
    """The survey as read from a file with one wild x, and one y that lost its decimal point."""
    table = table.copy()
    table.loc[8, "x"] = 100_000
    table.loc[table["y"].abs().idxmax(), "y"] *= 100
    table.to_csv(path, index=False)
    return read_survey(path)


def _street(site: DemoSite, phones: int = 8, scans_a_phone: int = 20) -> Survey:
    """Scans along a street that runs `_STREET_M` north of the simulated site."""
    rng = np.random.default_rng(0)
    north_m = max(building.walls_m()[..., 1].max() for building in BUILDINGS)
    x_m = rng.uniform(0, 40, (phones, scans_a_phone))
    xyz_m = np.stack(np.broadcast_arrays(x_m, north_m + _STREET_M, 1.2), axis=-1)
    rss_dbm = np.vstack([site.radio.scan_dbm(at_m, Phone.random(rng), rng) for at_m in xyz_m])
    scans = Scans.from_dicts(dict(zip(site.access_points, row, strict=True)) for row in rss_dbm)
    return Survey(scans, pd.DataFrame(xyz_m.reshape(-1, 3)[:, :2], columns=["x", "y"]))


def _simulated_rows(config: ConfigDict, workdir: Path) -> Iterator[Row]:
    site = DemoSite()
    workdir.mkdir(exist_ok=True)
    train = _mistyped(site.survey(phones=6, scans_a_room=3, seed=0), workdir / "train.csv")
    site.survey(phones=8, scans_a_room=1, seed=1).to_csv(workdir / "test.csv", index=False)
    locator = train_locator(train, config, workdir).locator
    test = read_survey(workdir / "test.csv")
    yield _row("simulated survey with two mistyped coordinates, new phones", locator, train, test)
    yield _row(f"simulated scans {_STREET_M:.0f} m outside", locator, train, _street(site))


def rows(quick: bool, workdir: Path) -> Iterator[Row]:
    """Trains the default locator on each survey. `quick` trains a small one on a simulated site."""
    config = default_config()
    if quick:
        config.update_from_flattened_dict(_QUICK)
        yield from _simulated_rows(config, workdir / "quick")
        return
    sources = {**public_surveys(), "UJIIndoorLoc": {"name": "ujiindoorloc"}}
    for name, source in sources.items():
        data = load(source)
        locator = train_locator(data.train, config, workdir / name.split()[0]).locator
        yield _row(name, locator, data.train, data.test)
    train = _mistyped(pd.read_csv(sources["dsi1"]["path"]), workdir / "mistyped.csv")
    locator = train_locator(train, config, workdir / "mistyped").locator
    yield _row("dsi1 with two mistyped coordinates", locator, train, load(sources["dsi1"]).test)
    yield from _simulated_rows(config, workdir / "simulated")
