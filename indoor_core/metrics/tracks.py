"""How far an estimate is from the truth, in plain NumPy."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from jaxtyping import Float, Float64, Shaped

from indoor_core.errors import InputError
from indoor_core.floors import floors_between
from indoor_core.metrics.alignment import HOLD_S, fit_alignment, match_times, pair_by_name
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.track import Track, interpolate

if TYPE_CHECKING:
    from indoor_core.plans.floor_plan import FloorPlan

FLOOR_PENALTY_M = 15.0
RTE_WINDOW_S = 60.0
_log = logging.getLogger(__name__)


def rms(values: Float[np.ndarray, "..."]) -> float:
    """The root mean square."""
    return float(np.sqrt(np.mean(np.square(values, dtype=float))))


def error_statistics(error_m: Float[np.ndarray, "..."]) -> dict[str, float]:
    """`ate` (the RMSE), `mean`, `median`, `p75`, `p90`, `p95` and `max` of error lengths."""
    percentiles = np.percentile(error_m, [50, 75, 90, 95, 100]).tolist()
    named = zip(("median", "p75", "p90", "p95", "max"), percentiles, strict=True)
    return {"ate": rms(error_m), "mean": float(np.mean(error_m)), **dict(named)}


def error_cdf(
    error_m: Float[np.ndarray, "..."], points: int = 101
) -> tuple[Float64[np.ndarray, " point"], Float64[np.ndarray, " point"]]:
    """The empirical distribution: errors, and the evenly spaced shares that are within them."""
    share = np.linspace(0, 1, points)
    return np.quantile(error_m, share, method="inverted_cdf"), share


def relative_errors(
    time_s: Float64[np.ndarray, " time"],
    offset_m: Float64[np.ndarray, "time 2"],
    window_s: float = RTE_WINDOW_S,
) -> Float64[np.ndarray, " window"]:
    """How much estimate minus truth changes over the window that starts at each row."""
    whole = time_s + window_s <= time_s[-1] + 1e-6  # Unix seconds are rounded to 2e-7.
    later_m = interpolate(time_s[whole] + window_s, time_s, offset_m)
    return np.hypot(*(later_m - offset_m[whole]).T)


def floor_errors(
    estimate: Shaped[np.ndarray, " row"], truth: Shaped[np.ndarray, " row"]
) -> Float64[np.ndarray, " row"]:
    """Storeys between two columns of labels. NaN where the truth has none."""
    pairs = list(zip(estimate.tolist(), truth.tolist(), strict=True))
    apart = {pair: np.nan if pair[1] is None else floors_between(*pair) for pair in set(pairs)}
    return np.array([apart[pair] for pair in pairs])


class _Rows(NamedTuple):
    """One trajectory's measures, row by row. NaN marks a row that a measure does not apply to."""

    error_m: np.ndarray
    relative_m: np.ndarray
    ronin_m: np.ndarray
    floors_off: np.ndarray
    radius_m: np.ndarray
    same_polygon: np.ndarray


def _measure(estimate: Track, truth: Track, window_s: float, plan: "FloorPlan | None") -> _Rows:
    offset_m = estimate.xy_m - truth.xy_m
    error_m = np.hypot(*offset_m.T)
    relative_m = relative_errors(truth.time_s, offset_m, window_s)
    ronin_rte_m = rms(relative_m) if len(relative_m) else np.nan
    if not len(relative_m) and len(truth) > 1:  # RoNIN stretches a short track's end drift.
        ronin_rte_m = np.hypot(*(offset_m[-1] - offset_m[0])) * window_s / np.ptp(truth.time_s)
    floors_off = radius_m = same_polygon = np.full(len(truth), np.nan)
    if estimate.floor is not None and truth.floor is not None:
        floors_off = floor_errors(estimate.floor, truth.floor)
    if estimate.radius_m is not None:
        radius_m = estimate.radius_m
    elif estimate.sigma_m is not None:
        radius_m = radius_in_sigmas() * estimate.sigma_m
    if plan is not None:
        room = plan.polygon_at(truth.xy_m)
        hit = (plan.polygon_at(estimate.xy_m) == room) & ~(floors_off > 0)
        same_polygon = np.where(room >= 0, hit, np.nan)
    ronin_m = np.array([[rms(error_m), ronin_rte_m]]) / np.sqrt(2)
    return _Rows(error_m, relative_m, ronin_m, floors_off, radius_m, same_polygon)


def _summarise(rows: _Rows, total: int) -> dict[str, Any]:
    ronin_ate_m, ronin_rte_m = (column[~np.isnan(column)] for column in rows.ronin_m.T)
    scores: dict[str, Any] = {
        "matched": len(rows.error_m),
        "total": total,
        **error_statistics(rows.error_m),
        "rte": rms(rows.relative_m) if len(rows.relative_m) else None,
        "ronin_ate": float(ronin_ate_m.mean()),
        "ronin_rte": float(ronin_rte_m.mean()) if len(ronin_rte_m) else None,
    }
    if (known := ~np.isnan(rows.floors_off)).any():
        scores["floor_hit"] = float(np.mean(rows.floors_off[known] == 0))
        scores["score"] = float(np.mean((rows.error_m + FLOOR_PENALTY_M * rows.floors_off)[known]))
    if (known := ~np.isnan(rows.radius_m)).any():
        scores["coverage95"] = float(np.mean((rows.error_m <= rows.radius_m)[known]))
        scores["radius95"] = float(np.median(rows.radius_m[known]))
    if (known := ~np.isnan(rows.same_polygon)).any():
        scores["point_in_polygon"] = float(np.mean(rows.same_polygon[known]))
    return scores


def evaluate_tracks(
    estimates: Track | Sequence[Track],
    truths: Track | Sequence[Track],
    *,
    window_s: float = RTE_WINDOW_S,
    align: str = "none",
    plan: "FloorPlan | None" = None,
    cdf: bool = False,
    per_trajectory: bool = False,
) -> dict[str, Any]:
    """Scores estimates at their truth's times, pooling the rows of all trajectories.

    Args:
        estimates: One track, or several with names.
        truths: The same; docs/evaluation.md says how they pair, and defines each key.
        window_s: The span of the relative error.
        align: "none", or "start", "rigid" or "similarity" to move each estimate onto its truth.
        plan: Adds the share of points that are in the truth's polygon.
        cdf: Adds the error at each percentile.
        per_trajectory: Adds each trajectory's own scores.

    Returns:
        A dictionary that is ready for JSON. Distances are Euclidean metres.
    """
    if not 0 < window_s < np.inf:
        raise InputError(f"The window is {window_s} s. It must be above 0.")
    estimates, truths = _tidy(estimates, "estimate"), _tidy(truths, "truth")
    pairs = pair_by_name(estimates, truths, ("estimate", "truth"))
    if len(pairs) < len(estimates):
        _log.info("%d estimated trajectories have no truth.", len(estimates) - len(pairs))
    measured, each = [], {}
    for estimate, whole_truth in pairs:
        estimate, truth = match_times(estimate, whole_truth)
        if not len(truth):
            continue
        alignment = fit_alignment(estimate.xy_m, truth.xy_m, align)
        measured.append(_measure(alignment.apply(estimate), truth, window_s, plan))
        if per_trajectory:
            each[estimate.name or truth.name or ""] = _summarise(measured[-1], len(whole_truth))
    if not measured:
        ours, theirs = (f"{t.time_s[0]:.15g} to {t.time_s[-1]:.15g} s" for t in pairs[0])
        raise InputError(
            f"No time of the truth ({theirs}) is within {HOLD_S} s of the estimate ({ours}). "
            "Put both on one clock."
        )
    pooled = _Rows(*map(np.concatenate, zip(*measured, strict=True)))
    scores = _summarise(pooled, sum(map(len, truths))) | {"trajectories": len(measured)}
    if plan is not None and "point_in_polygon" not in scores:
        raise InputError("No point of the truth is inside the plan. Put both in one frame.")
    if align != "none" and len(measured) == 1:
        scores["alignment"] = {
            "angle_deg": alignment.angle_deg,
            "scale": alignment.scale,
            "shift": alignment.shift_m.tolist(),
        }
    if cdf:
        error_m, share = error_cdf(pooled.error_m)
        scores["cdf"] = {"error": error_m.tolist(), "share": share.round(2).tolist()}
    if per_trajectory:
        scores["per_trajectory"] = each
    return scores


def _tidy(tracks: Track | Sequence[Track], role: str) -> list[Track]:
    try:
        tidy = [track.tidy() for track in ([tracks] if isinstance(tracks, Track) else tracks)]
    except InputError as error:
        raise InputError(f"In the {role}, {error}") from None
    if not any(map(len, tidy)):
        raise InputError(f"The {role} has no positions.")
    return [track for track in tidy if len(track)]
