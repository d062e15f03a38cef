"""Fitting how much a scan counts, on walks that the WiFi models have not seen.

The radio map's power and a scan's novelty only ever rise above their defaults. Where single scans
call for less, it is for an error that a whole corridor shares. Weaker scans do not remove that
error, and match the walk's shape worse, so it is left to the calibration of sigma.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float64, Int

from hytra_jax.data.survey import Survey
from hytra_jax.radio_map.phone_offset import PhoneOffset
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.survey import as_track
from indoor_app.tracking.wifi import ScanScores, Wifi, WifiWeights, pool

_MOST_SCANS, _MOST_POOLED_SCANS = 1000, 256
_BLOCK_S = 30.0  # Errors are taken to be independent from one such block to the next.
_PRIOR_SCANS = 20.0  # The defaults count as much as this many scans.


class _HeldOutScans(NamedTuple):
    """Scans in the order of their walks, with where the walker was and which way they faced."""

    scores: list[ScanScores]
    walk: Int[np.ndarray, " scan"]
    time_s: Float64[np.ndarray, " scan"]
    xy_m: Float64[np.ndarray, "scan 2"]
    floor: Int[np.ndarray, " scan"]
    ahead: Float64[np.ndarray, "scan 2"]


def fit_wifi_weights(wifi: Wifi, layout: Layout, walks: Sequence[Survey], tune: bool) -> Wifi:
    """The same models with the weights that suit held-out walks.

    Args:
        wifi: Fitted without `walks`.
        layout: Its plans are the prior.
        walks: The labelled scans of each, in time order.
        tune: Without it, only `lead_m` is fitted.
    """
    scans = _score(wifi, layout, walks)
    if not scans.scores:
        return wifi
    if tune:
        wifi = dataclasses.replace(wifi, weights=_fit_pool(wifi, layout, scans))
    error_m, spread_m = _errors_m(wifi, layout, scans)
    along_m = (error_m * scans.ahead).sum(axis=1).clip(-10, 10)
    weights = wifi.weights._replace(lead_m=float(along_m.sum() / (len(along_m) + 100)))
    if tune:
        weights = _fit_memory(weights, scans, error_m / spread_m[:, None])
    return dataclasses.replace(wifi, weights=weights)


def _score(wifi: Wifi, layout: Layout, walks: Sequence[Survey]) -> _HeldOutScans:
    scores, rows = list[ScanScores](), [np.zeros((0, 7))]
    for number in np.random.default_rng(0).permutation(len(walks)):
        if len(scores) >= _MOST_SCANS:
            break
        survey, phone = walks[number], PhoneOffset(wifi.radio_map)
        rows_of_one = np.arange(len(survey))[:, None]
        each = [wifi.scores(survey.scans.take(row), phone) for row in rows_of_one]
        scores += filter(None, each)
        path, ahead = as_track(survey), survey.labels[["ahead_x", "ahead_y"]]
        place = layout.inside_m(path)[:, :2], layout.floor_index(path.floor, len(path))
        labels = np.column_stack([np.full(len(path), number), path.time_s, *place, ahead])
        rows.append(labels[[scored is not None for scored in each]])
    table = np.concatenate(rows)
    walk, floor = table[:, [0, 4]].astype(int).T
    return _HeldOutScans(scores, walk, table[:, 1], table[:, 2:4], floor, table[:, 5:])


def _fit_pool(wifi: Wifi, layout: Layout, scans: _HeldOutScans) -> WifiWeights:
    """Maximises the mean log-posterior of the true cell, a proper score, with a weak prior."""
    from scipy.optimize import minimize  # Only training needs it.

    rows = np.unique(np.linspace(0, len(scans.scores) - 1, _MOST_POOLED_SCANS, dtype=int))
    scores = jax.tree.map(lambda *each: np.stack(each), *(scans.scores[row] for row in rows))
    square = (scans.xy_m[rows] / layout.lattice.cell_m).astype(int)
    true_cell = layout.lattice.number[scans.floor[rows], *square.T]
    floors, default = len(wifi.locator.site.floors), wifi.weights
    cells, log_prior = wifi.cells, layout.walk_map.log_prior

    def weights_of(free: Float[Array | np.ndarray, " 4"]) -> WifiWeights:
        """0 gives the defaults, and 1 is a large change."""
        factor = jnp.exp(free)
        changed: dict[str, Any] = {
            "radio_map": default.radio_map * factor[0],
            "locator": default.locator * factor[1],
            "locator_floor": default.locator_floor * factor[2],
            "unsurveyed": default.unsurveyed + 4 * free[3],
        }
        return default._replace(**changed)

    @jax.jit
    @jax.value_and_grad
    def loss(free: Float[Array, " 4"], scores: ScanScores) -> Float[Array, ""]:
        def surprise(one: tuple[ScanScores, Int[Array, ""]]) -> Float[Array, ""]:
            log_p = pool(one[0], cells, weights_of(free), floors) + log_prior
            return jax.nn.logsumexp(log_p) - log_p[one[1]]

        total = jax.lax.map(jax.checkpoint(surprise), (scores, true_cell)).sum()
        return (total + _PRIOR_SCANS * (free**2).sum() / 2) / len(rows)

    scores = jax.device_put(scores)
    bounds = [(0, None), (None, None), (None, None), (0, None)]
    best = minimize(
        lambda free: jax.device_get(loss(free, scores)),
        np.zeros(4),
        jac=True,
        bounds=bounds,
        tol=1e-3,
    )
    return WifiWeights(*map(float, weights_of(best.x)))


def _errors_m(
    wifi: Wifi, layout: Layout, scans: _HeldOutScans
) -> tuple[Float64[np.ndarray, "scan 2"], Float64[np.ndarray, " scan"]]:
    """The error of each scan's posterior mean on its true floor, and the spread about the truth."""
    lattice, log_prior = layout.lattice, np.asarray(layout.walk_map.log_prior)
    errors_m, spreads_m = [], []
    for scores, xy_m, floor in zip(scans.scores, scans.xy_m, scans.floor, strict=True):
        cells = slice(*np.searchsorted(lattice.floor, floor + np.arange(2)))
        log_p = (np.asarray(wifi.log_likelihood(scores)) + log_prior)[cells]
        chance, apart_m = np.exp(log_p - log_p.max()), lattice.xy_m[cells] - xy_m
        errors_m.append(chance @ apart_m / chance.sum())
        spreads_m.append(np.sqrt(chance @ (apart_m**2).sum(axis=1) / chance.sum()))
    return np.array(errors_m), np.array(spreads_m)


def _fit_memory(
    weights: WifiWeights, scans: _HeldOutScans, error: Float64[np.ndarray, "scan 2"]
) -> WifiWeights:
    """Scales the memory until a typical scan's novelty is its share of an independent one.

    That share is sum |e|^2 / sum over blocks |sum e|^2: the method of batch means for the effective
    sample size (Geyer 1992).
    """
    block = np.unique(np.c_[scans.walk, scans.time_s // _BLOCK_S], axis=0, return_inverse=True)[1]
    sums = np.array([np.bincount(block, axis) for axis in error.T])
    follows = np.diff(block) == 0
    if follows.sum() < _PRIOR_SCANS:
        return weights
    share = min((error**2).sum() / (sums**2).sum(), 0.9)
    moved_m = np.hypot(*np.diff(scans.xy_m, axis=0).T)[follows].mean()
    waited_s = np.abs(np.diff(scans.time_s))[follows].mean()
    factor = float(np.log1p(-weights.novelty(moved_m, waited_s)) / np.log1p(-share))
    factor = min(factor, 1.0)
    return weights._replace(memory_m=factor * weights.memory_m, memory_s=factor * weights.memory_s)
