"""Simulated 5G fixes and odometry, fused over a grid of settings or over named set-ups."""

import copy
import dataclasses
import itertools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float64
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

import fusion
from indoor_core.errors import InputError
from indoor_core.files import content_sha256, write_json
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.metrics.tracks import error_cdf, error_statistics
from indoor_core.notes import collect_notes
from indoor_core.simulators.five_g import Measurements, Network, simulate_measurements
from indoor_core.simulators.five_g_setups import read_setups
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths
from indoor_core.track import Track, interpolate
from indoor_core.training import cluster
from indoor_core.training.runs import open_run

Paths = Float64[np.ndarray, "walk time 2"]
_log = logging.getLogger(__name__)
_MAX_ROWS = 50_000_000


class _Walks(NamedTuple):
    """What every setting shares. `rng` is copied, so they share the fixes' draws too."""

    time_s: Float64[np.ndarray, " time"]
    truth_m: Paths
    odometry_m: Paths
    turned_m: Paths
    rng: np.random.Generator


def default_config() -> ConfigDict:
    """27 settings of 40 walks each."""
    return ConfigDict(
        {
            "experiment": "fusion_5g",
            "seed": 0,
            "errors_m": (1.0, 3.0, 5.0),
            "rates_hz": (0.2, 1.0, 5.0),
            "users": (1, 100, 600),
            "setups": placeholder(str),  # A table of named set-ups, in place of that grid.
            "seeds": 40,  # Walks for each setting.
            "smoother": True,
            "duration_s": 120.0,
            "network": {
                "capacity_hz": 500.0,
                "spells": (0, 2),
                "spell_length_s": (2.0, 10.0),
                "spell_error_m": (5.0, 15.0),
                "hide_spells": True,
            },
            "odometry": {
                "drift_m_per_sqrt_s": 0.3,
                "turn_rad_per_sqrt_s": 0.01,
                "scale_sigma": 0.05,
            },
            "odometry_rate_hz": 10.0,
            "paper": {"process_sigma": 0.1, "observation_sigma": 1.0},
        }
    )


def _latest(fixes: Measurements, time_s: np.ndarray) -> np.ndarray:
    """The newest fix that has arrived at each time; the first stands in until it does."""
    return np.maximum(np.searchsorted(fixes.received_s, time_s + 0.01, side="right") - 1, 0)


def _paper_filter(
    fixes: Measurements,
    time_s: np.ndarray,
    odometry_m: Paths,
    start_m: Float64[np.ndarray, "walk 1 2"],
    config: ConfigDict,
) -> Paths:
    """It steps once a fix, from the true start; odometry carries its estimate to the present."""
    at_fixes_m = interpolate(fixes.time_s, time_s, odometry_m)
    steps_m = np.diff(at_fixes_m, axis=1, prepend=np.nan)
    start = np.concatenate([start_m[:, 0], np.nan_to_num(steps_m[:, :2][:, -1])], axis=1)
    observations = np.concatenate([fixes.xy_m, steps_m], axis=2)
    mean = fusion.l5in_filter(observations, **config.paper, initial_mean=start).mean
    return (np.asarray(mean)[..., :2] - at_fixes_m)[:, _latest(fixes, time_s)] + odometry_m


def _simulate_walks(config: ConfigDict) -> _Walks:
    time_s = np.arange(0, config.duration_s, 1 / config.odometry_rate_hz)
    rng = np.random.default_rng(config.seed)
    truth_m = simulate_paths(time_s, config.seeds, rng)
    odometry_m = simulate_odometry(time_s, truth_m, rng, **config.odometry)
    turned_m = rotate(odometry_m, rng.uniform(0, 2 * np.pi, (config.seeds, 1)))
    return _Walks(time_s, truth_m, odometry_m, turned_m, rng)


def _compare(
    network: Network, walks: _Walks, config: ConfigDict, smoothed: list[fusion.Fused] | None
) -> tuple[dict[str, Any], list[fusion.Fused] | None]:
    """One setting, with each method's scores."""
    time_s, truth_m, odometry_m, turned_m, rng = walks
    fixes = simulate_measurements(time_s, truth_m, network, copy.deepcopy(rng))
    pairs = [
        (Track(fixes.time_s, xy_m, sigma_m, received_s=fixes.received_s), Track(time_s, steps_m))
        for xy_m, sigma_m, steps_m in zip(fixes.xy_m, fixes.sigma_m, turned_m, strict=True)
    ]
    with collect_notes():  # Each simulated spell would be noted.
        fused = {"default filter": fusion.fuse_all(pairs, online=True, clock_offset_s=0.0)}
        if config.smoother:
            fused["smoother"] = smoothed or fusion.fuse_all(pairs, clock_offset_s=0.0)
    estimates_m = {
        "raw fixes": fixes.xy_m[:, _latest(fixes, time_s)],
        "odometry alone": truth_m[:, :1] + odometry_m,
        "paper's filter": _paper_filter(fixes, time_s, odometry_m, truth_m[:, :1], config),
    }
    sigmas_m = {}
    for method, results in fused.items():
        tracks = [result.track.at(time_s) for result in results]
        estimates_m[method] = np.stack([track.xy_m for track in tracks])
        sigmas_m[method] = np.array([track.sigma_m for track in tracks])
    methods: dict[str, Any] = {}
    for method, xy_m in estimates_m.items():
        error_m = np.linalg.norm(xy_m - truth_m, axis=-1)
        methods[method] = {**error_statistics(error_m), "cdf": error_cdf(error_m)[0].tolist()}
        if method in sigmas_m:
            inside = error_m <= radius_in_sigmas() * sigmas_m[method]
            methods[method]["coverage95"] = float(inside.mean())
    setting = {name: getattr(network, name) for name in ("error_m", "rate_hz", "users")}
    setting["longest_delay_s"] = float(fixes.received_s[-1] - fixes.time_s[-1])
    return setting | {"methods": methods}, fused.get("smoother")


def _networks(config: ConfigDict) -> dict[str, Network]:
    if config.setups is not None:
        if not config.setups:
            raise InputError("Name the table of set-ups: --config.setups=FILE.")
        return read_setups(config.setups, Network(**config.network))
    axes = (np.atleast_1d(config[name]).tolist() for name in ("errors_m", "rates_hz", "users"))
    if not (grid := list(itertools.product(*axes))):
        raise InputError("errors_m, rates_hz and users each need at least one value.")
    return {"{:g} m, {:g} Hz, users: {}".format(*p): Network(*p, **config.network) for p in grid}


def run(config: ConfigDict, workdir: Path | None) -> dict[str, Any]:
    """Writes metrics.json and report.html, and returns the metrics."""
    for name in ("seeds", "duration_s", "odometry_rate_hz"):
        if not 0 < config[name] < np.inf:
            raise InputError(f"{name} is {config[name]}. It must be above 0.")
    if config.seeds * config.duration_s * config.odometry_rate_hz > _MAX_ROWS:
        raise InputError(f"The walks have over {_MAX_ROWS:,} rows. Lower seeds or duration_s.")
    networks = _networks(config)
    digest = content_sha256(config.setups) if config.setups else ""
    with open_run(workdir, config, digest) as workdir:
        return cluster.on_first(lambda: _compare_all(networks, config, workdir)) or {}


def _compare_all(networks: dict[str, Network], config: ConfigDict, workdir: Path) -> dict[str, Any]:
    from indoor_app.reports.fusion_5g import write_comparison, write_report

    walks, settings = _simulate_walks(config), []
    for _, loads in itertools.groupby(
        networks, lambda name: dataclasses.replace(networks[name], users=1)
    ):
        smoothed = None  # Delay does not reach the smoother, so one run serves every load.
        for name in loads:
            setting, smoothed = _compare(networks[name], walks, config, smoothed)
            settings.append({"name": name, **setting})
            scores = (f"{method} {s['ate']:.2f}" for method, s in setting["methods"].items())
            _log.info("%s. RMSE: %s", name, ", ".join(scores))
    metrics = {"trajectories": len(settings) * config.seeds, "settings": settings}
    write_json(workdir / "metrics.json", metrics)
    if config.setups:
        print(write_comparison(workdir, metrics, config.duration_s))
    else:
        write_report(workdir / "report.html", metrics)
    _log.info("The report is %s.", workdir / "report.html")
    return metrics
