"""The whole locator as one graph: screening, network, neighbours' votes and calibration."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hytra_jax.data.scans import DOUBTFUL_DBM, SILENT_DBM, Scans, is_faint, is_heard
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.inference.out_of_distribution import LOUDEST_READINGS, Heard
from hytra_jax.locator import Locator
from indoor_app.export import graphs
from indoor_core.errors import InputError

OTHER_SLOTS = 512  # For access points that the survey never heard.
_PROBES = 100
_TOLERANCE_M, _TOLERANCE = 0.02, 0.002
# Rounding can tip a near tie between neighbours, or between floors.
_TIED_SHARE = 0.03


def _fix(locator: Any, rss_dbm: Float[Array, " slot"]) -> dict[str, Any]:
    doubtful, count = rss_dbm == DOUBTFUL_DBM, len(locator.site.access_points)
    listed = is_heard(rss_dbm) | (doubtful & (doubtful.sum() <= is_faint(rss_dbm).sum()))
    known_dbm = jnp.where(listed, rss_dbm, SILENT_DBM)[:count]
    padded_dbm = jnp.pad(known_dbm, (0, LOUDEST_READINGS), constant_values=SILENT_DBM)
    loudest_dbm = jax.lax.top_k(padded_dbm, LOUDEST_READINGS)[0]
    heard = Heard(loudest_dbm[None], listed[:count].sum()[None], listed.sum()[None])
    estimate = locator.estimator.traced_estimate(known_dbm)
    ok, sigma_m, radius_m, confidence = locator.uncertainty(estimate, heard)
    return {
        "floor": jnp.where(ok, estimate.floor, -1)[0],
        "room": jnp.where(ok, estimate.room, -1)[0],
        "xy_m": jnp.where(ok, estimate.xy_m[0], jnp.nan),
        "sigma_m": sigma_m[0],
        "radius_m": radius_m[0],
        "confidence": confidence[0],
    }


def _probes(locator: Locator) -> Float[np.ndarray, "probe slot"]:
    """Kept scans with noise, or else random ones. Some hear other radios, and the first none."""
    rng, count = np.random.default_rng(0), len(locator.site.access_points)
    probes = np.zeros((_PROBES, count + OTHER_SLOTS), np.float32)
    kept = None if locator.replay_buffer is None else locator.replay_buffer.scans
    for probe in probes[1:]:
        if kept is None:
            heard = rng.permutation(count)[: rng.integers(1, 30)]
            probe[heard] = rng.integers(-100, -40, len(heard))
        else:
            scan = kept.take(rng.integers(len(kept), size=1))
            noisy_dbm = scan.rss_dbm + rng.normal(0, 3, len(scan.rss_dbm))
            probe[scan.access_point] = noisy_dbm.clip(max=-1)
        if rng.random() < 0.3:
            probe[:count] *= rng.random(count) < rng.random()
            probe[count : count + 20] = rng.integers(-100, -40, 20)
    return probes


def _check(locator: Locator, run: graphs.Runner) -> str:
    site, probes = locator.site, _probes(locator)
    names = [*site.access_points, *(f"\0{n}" for n in range(OTHER_SLOTS))]
    scan, slot = np.nonzero(probes)
    scans = Scans.from_readings(len(probes), names, scan, slot, probes[scan, slot])
    want = locator.locate(scans).reindex(columns=["x", "y", "sigma", "radius", "confidence"])
    fixes = [run(rss_dbm=probe) for probe in probes]
    got = {name: np.array([fix[name] for fix in fixes]) for name in fixes[0]}
    ok = want["confidence"].notna().to_numpy()
    if ((got["floor"] >= 0) != ok).any():
        raise graphs.mismatch("locator", "it calls other scans unknown")
    estimate = locator.estimator.estimate(locator.known(scans))
    numbers = np.c_[got["xy_m"] + site.origin_m, got["sigma_m"], got["radius_m"], got["confidence"]]
    tolerance = np.array([*[_TOLERANCE_M] * 4, _TOLERANCE])
    same = np.isclose(numbers, want, rtol=0, atol=tolerance, equal_nan=True).all(axis=1)
    same &= ~ok | ((got["floor"] == estimate.floor) & (got["room"] == estimate.room))
    finding = f"{same.sum()} of {len(same)} scans get the same fix, to {_TOLERANCE_M} m"
    if same[ok].sum() < (1 - _TIED_SHARE) * ok.sum():
        raise graphs.mismatch("locator", f"only {finding}")
    return finding


def export_locator(locator: Locator) -> graphs.Exported:
    """A model from one scan to one fix, checked against `Locator.locate`."""
    if not isinstance(locator.estimator, NetworkEstimator):
        raise InputError(
            f"Only networks are exported, and this locator is {locator.config.method}."
        )
    site = locator.site
    slots = len(site.access_points) + OTHER_SLOTS
    description = {
        "format_version": graphs.FORMAT_VERSION,
        "kind": "locator",
        "access_points": site.access_points,
        "slots": slots,
        "floors": site.floors,
        "rooms": [name for _, name in site.rooms],
        "origin_m": site.origin_m.tolist(),
        "crs": site.crs,
    }
    content = graphs.convert(functools.partial(_fix, locator), {"rss_dbm": (slots,)}, description)
    return graphs.Exported(content, description, _check(locator, graphs.runner(content)))
