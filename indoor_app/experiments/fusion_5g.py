"""Simulated 5G fixes and odometry, fused over a grid of error, rate and users."""

import itertools
import logging
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float64
from ml_collections import ConfigDict

import fusion
from indoor_core import cluster
from indoor_core.errors import InputError
from indoor_core.files import write_json
from indoor_core.metrics import error_cdf, error_statistics, radius_in_sigmas
from indoor_core.runs import open_run
from indoor_core.simulators.five_g import Measurements, Network, simulate_measurements
from indoor_core.simulators.paths import rotate, simulate_odometry, simulate_paths
from indoor_core.track import Track, interpolate

Paths = Float64[np.ndarray, "walk time 2"]
_log = logging.getLogger(__name__)


def default_config() -> ConfigDict:
    """27 settings of 40 walks each."""
    return ConfigDict(
        {
            "experiment": "fusion_5g",
            "seed": 0,
            "errors_m": (1.0, 3.0, 5.0),
            "rates_hz": (0.2, 1.0, 5.0),
            "users": (1, 100, 600),
            "seeds": 40,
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
    fixes: Measurements, time_s: np.ndarray, odometry_m: Paths, start_m: Paths, config: ConfigDict
) -> Paths:
    """It steps once a fix, from the true start; odometry carries its estimate to the present."""
    at_fixes_m = interpolate(fixes.time_s, time_s, odometry_m)
    steps_m = np.diff(at_fixes_m, axis=1, prepend=np.nan)
    start = np.concatenate([start_m[:, 0], np.nan_to_num(steps_m[:, :2][:, -1])], axis=1)
    observations = np.concatenate([fixes.xy_m, steps_m], axis=2)
    mean = fusion.l5in_filter(observations, **config.paper, initial_mean=start).mean
    return (np.asarray(mean)[..., :2] - at_fixes_m)[:, _latest(fixes, time_s)] + odometry_m


def _compare(
    network: Network, time_s: np.ndarray, config: ConfigDict, smoothed: list[fusion.Fused] | None
) -> tuple[dict[str, Any], list[fusion.Fused]]:
    """Each method's scores in one setting. Every setting sees the same walks and the same draws."""
    rng = np.random.default_rng(config.seed)
    truth_m = simulate_paths(time_s, config.seeds, rng)
    odometry_m = simulate_odometry(time_s, truth_m, rng, **config.odometry)
    turned_m = rotate(odometry_m, rng.uniform(0, 2 * np.pi, (config.seeds, 1)))
    fixes = simulate_measurements(time_s, truth_m, network, rng)
    pairs = [
        (Track(fixes.time_s, xy_m, sigma_m, received_s=fixes.received_s), Track(time_s, steps_m))
        for xy_m, sigma_m, steps_m in zip(fixes.xy_m, fixes.sigma_m, turned_m, strict=True)
    ]
    smoothed = smoothed or fusion.fuse_all(pairs, clock_offset_s=0.0)
    estimates_m = {
        "raw fixes": fixes.xy_m[:, _latest(fixes, time_s)],
        "odometry alone": truth_m[:, :1] + odometry_m,
        "paper's filter": _paper_filter(fixes, time_s, odometry_m, truth_m[:, :1], config),
    }
    sigmas_m = {}
    online = fusion.fuse_all(pairs, online=True)
    for method, results in (("default filter", online), ("smoother", smoothed)):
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
    return methods, smoothed


def run(config: ConfigDict, workdir: Path | None) -> dict[str, Any]:
    """Writes metrics.json and report.html, and returns the metrics."""
    from indoor_app.reports.fusion_5g import write_report

    for name in ("seeds", "duration_s", "odometry_rate_hz"):
        if not 0 < config[name] < np.inf:
            raise InputError(f"{name} is {config[name]}. It must be above 0.")
    axes = (np.atleast_1d(config[name]).tolist() for name in ("errors_m", "rates_hz", "users"))
    networks = [Network(*setting, **config.network) for setting in itertools.product(*axes)]
    if not networks:
        raise InputError("errors_m, rates_hz and users each need at least one value.")
    time_s = np.arange(0, config.duration_s, 1 / config.odometry_rate_hz)
    with open_run(workdir, config) as workdir:
        if not cluster.is_first():
            return {}
        settings = []
        for (error_m, rate_hz), loads in itertools.groupby(
            networks, lambda network: (network.error_m, network.rate_hz)
        ):
            smoothed = None  # Delay does not reach the smoother, so one run serves every load.
            for network in loads:
                methods, smoothed = _compare(network, time_s, config, smoothed)
                setting = {"error_m": error_m, "rate_hz": rate_hz, "users": network.users}
                settings.append({**setting, "methods": methods})
                scores = ", ".join(f"{name} {s['ate']:.2f}" for name, s in methods.items())
                _log.info("%g m, %g Hz, %d users. RMSE: %s", *setting.values(), scores)
        metrics = {"trajectories": len(settings) * config.seeds, "settings": settings}
        write_json(workdir / "metrics.json", metrics)
        write_report(workdir / "report.html", metrics)
    _log.info("The report is %s.", workdir / "report.html")
    return metrics
