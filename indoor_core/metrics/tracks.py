"""How far an estimate is from the truth, in plain NumPy."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool, Float, Float64, Shaped

from indoor_core.errors import InputError
from indoor_core.floors import storeys
from indoor_core.labels import label_key
from indoor_core.metrics.alignment import (
    ALIGNMENTS,
    fit_alignment,
    is_scored,
    is_tracked,
    match_times,
    pair_by_name,
)
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.notes import note
from indoor_core.track import Track, interpolate

if TYPE_CHECKING:
    from indoor_core.plans.floor_plan import FloorPlan

FLOOR_PENALTY_M = 15.0
RTE_WINDOW_S = 60.0
Plans: TypeAlias = "FloorPlan | Mapping[str, FloorPlan]"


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
    """|d(t + window) - d(t)| from each row, where the offset d is estimate minus truth.

    This is the relative trajectory error of RoNIN (Herath, Yan and Furukawa 2020). A window that
    ends past the last row, or in a long gap, is left out.
    """
    whole = is_tracked(time_s, time_s + window_s)
    later_m = interpolate(time_s[whole] + window_s, time_s, offset_m)
    return np.hypot(*(later_m - offset_m[whole]).T)


def floor_errors(
    estimate: Shaped[np.ndarray, " row"],
    truth: Shaped[np.ndarray, " row"],
    storey: Mapping[Any, float],
) -> Float64[np.ndarray, " row"]:
    """Storeys between two columns of labels, by their building's `storeys`.

    NaN where the truth has no label. An estimate without one is a floor off.
    """
    estimated, true = (
        np.array([storey.get(label, np.nan) for label in labels.tolist()], float)
        for labels in (estimate, truth)
    )
    return np.where(np.isnan(estimated) & ~np.isnan(true), 1.0, np.abs(estimated - true))


def _floor_labels(tracks: Sequence[Track]) -> set[Any]:
    labels = set().union(*(track.floor.tolist() for track in tracks if track.floor is not None))
    return {label for label in labels if label_key(label) is not None}


def _building_storeys(estimates: Sequence[Track], truths: Sequence[Track]) -> dict[Any, float]:
    estimated, true = _floor_labels(estimates), _floor_labels(truths)
    storey = storeys(estimated | true)
    if estimated and true and set(map(label_key, estimated)).isdisjoint(map(label_key, true)):
        ours, theirs = (min(labels, key=storey.__getitem__) for labels in (estimated, true))
        note(
            f"No floor of the estimate, such as {ours}, is a floor of the truth, such as {theirs}."
            " If they mean the same floors, spell them alike."
        )
    return storey


def _same_polygon(estimate: Track, truth: Track, plans: Plans) -> Float64[np.ndarray, " row"]:
    """1 where both are in one polygon, 0 where not, and NaN where the truth is in none."""
    if isinstance(plans, Mapping):
        labels = [None] * len(truth) if truth.floor is None else truth.floor.tolist()
        keys = {label: label_key(label) for label in set(labels)}
        floor = np.array([keys[label] for label in labels], object)
        rows_of_plans = [(floor == label_key(label), plan) for label, plan in plans.items()]
    else:
        rows_of_plans = [(np.ones(len(truth), bool), plans)]
    same = np.full(len(truth), np.nan)
    for rows, plan in rows_of_plans:
        room = plan.polygon_at(truth.xy_m[rows])
        same[rows] = np.where(room >= 0, plan.polygon_at(estimate.xy_m[rows]) == room, np.nan)
    return same


class _Measures(NamedTuple):
    """What the scores are pooled from. NaN marks a pair that a measure does not apply to."""

    error_m: Float64[np.ndarray, " pair"]
    relative_m: Float64[np.ndarray, " window"]
    ronin_ate_rte_m: Float64[np.ndarray, "trajectory 2"]
    floors_off: Float64[np.ndarray, " pair"]
    radius_m: Float64[np.ndarray, " pair"]
    same_polygon: Float64[np.ndarray, " pair"]
    is_scored: Bool[np.ndarray, " truth_row"]


def _measure(
    estimate: Track,
    truth: Track,
    whole_truth: Track,
    window_s: float,
    storey: Mapping[Any, float],
    plan: "Plans | None",
) -> _Measures:
    offset_m = estimate.xy_m - truth.xy_m
    error_m = np.hypot(*offset_m.T)
    relative_m = relative_errors(truth.time_s, offset_m, window_s)
    ronin_rte_m = rms(relative_m) if len(relative_m) else np.nan
    if not len(relative_m) and len(truth) > 1:  # RoNIN stretches a short track's end drift.
        ronin_rte_m = np.hypot(*(offset_m[-1] - offset_m[0])) * window_s / np.ptp(truth.time_s)
    floors_off = radius_m = same_polygon = np.full(len(truth), np.nan)
    if estimate.floor is not None and truth.floor is not None:
        floors_off = floor_errors(estimate.floor, truth.floor, storey)
    if estimate.radius_m is not None:
        radius_m = estimate.radius_m
    elif estimate.sigma_m is not None:
        radius_m = radius_in_sigmas() * estimate.sigma_m
    if plan is not None:
        same_polygon = _same_polygon(estimate, truth, plan)
        same_polygon[(same_polygon == 1) & (floors_off > 0)] = 0
    ronin_m = np.array([[rms(error_m), ronin_rte_m]]) / np.sqrt(2)
    scored = is_scored(whole_truth, truth.time_s)
    return _Measures(error_m, relative_m, ronin_m, floors_off, radius_m, same_polygon, scored)


def _summarise(rows: _Measures, total: int) -> dict[str, Any]:
    ronin_ate_m, ronin_rte_m = (column[~np.isnan(column)] for column in rows.ronin_ate_rte_m.T)
    scores: dict[str, Any] = {
        "matched": len(rows.error_m),
        "total": total,
        "share_scored": int(rows.is_scored.sum()) / total,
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
    plan: "Plans | None" = None,
    cdf: bool = False,
    per_trajectory: bool = False,
) -> dict[str, Any]:
    """Scores the pairs that `match_times` finds, pooled over all trajectories.

    Args:
        estimates: One track, or several with names.
        truths: The same; docs/evaluation.md says how they pair, and defines each key.
        window_s: The span of the relative error.
        align: "none", or "start", "rigid" or "similarity" to move each estimate onto its truth.
        plan: Adds the share of points that are in the truth's polygon. One plan for all floors,
            or a plan for each floor's label.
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
        note(f"{len(estimates) - len(pairs)} estimated trajectories have no truth.")
    storey = _building_storeys(estimates, truths)
    measured, each = [], {}
    for estimate, whole_truth in pairs:
        estimate, truth = match_times(estimate, whole_truth)
        if not len(truth):
            continue
        alignment = fit_alignment(estimate.xy_m, truth.xy_m, align)
        if ALIGNMENTS[align] >= len(truth):  # Half of the coordinates, or more.
            note(
                f"{truth.name or 'The truth'}: with so few pairs, {len(truth)}, the alignment takes"
                " away much of any error. Score without it."
            )
        estimate = alignment.apply(estimate)
        measured.append(_measure(estimate, truth, whole_truth, window_s, storey, plan))
        if per_trajectory:
            each[estimate.name or truth.name or ""] = _summarise(measured[-1], len(whole_truth))
    if not measured:
        ours, theirs = (f"{t.time_s[0]:.15g} to {t.time_s[-1]:.15g} s" for t in pairs[0])
        raise InputError(
            f"The estimate ({ours}) and the truth ({theirs}) have no time in common, outside"
            " their long gaps. Put both on one clock."
        )
    pooled = _Measures(*map(np.concatenate, zip(*measured, strict=True)))
    scores = _summarise(pooled, sum(map(len, truths))) | {"trajectories": len(measured)}
    if "coverage95" in scores and (unstated := np.isnan(pooled.radius_m)).any():
        note(f"coverage95 leaves out the {unstated.mean():.1%} of pairs that state no uncertainty.")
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
