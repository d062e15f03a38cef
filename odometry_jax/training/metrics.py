"""Scoring odometry against labels, in the same way for every method."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from indoor_core.errors import InputError
from indoor_core.geometry.plane import rotation
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.metrics.tracks import evaluate_tracks
from indoor_core.track import Track
from odometry_jax.labels.displacements import (
    MOVE_S,
    DisplacementPairs,
    is_sparse,
    paired_moves,
    pooled,
    within,
)
from odometry_jax.labels.headings import best_turn


class Comparison(NamedTuple):
    """Odometry that starts at its first label, those labels, and the moves between them."""

    track: Track
    labels: Track
    moves: DisplacementPairs


def compare(odometry: Track, labels: Track, fit_heading: bool) -> Comparison | None:
    """Lays odometry over its labels, or gives None if fewer than two fall within it.

    Args:
        odometry: A track with the covariance of each step.
        labels: As `labels_of` returns them.
        fit_heading: Turn the whole track by the one angle that suits its moves best. That is needed
            unless the phone's world and the labels' are known to agree. No scale is ever fitted.
    """
    labels = within(labels, odometry.time_s[0], odometry.time_s[-1])
    if len(labels) < 2:
        return None
    angle_rad = np.angle(best_turn(paired_moves(odometry, labels))) if fit_heading else 0.0
    turn = rotation(float(angle_rad))
    moved_m = odometry.xy_m - odometry.at(labels.time_s[:1]).xy_m
    track = dataclasses.replace(
        odometry,
        xy_m=labels.xy_m[0] + moved_m @ turn.T,
        step_cov_m2=turn @ odometry.step_cov_m2 @ turn.T,
    )
    return Comparison(track, labels, paired_moves(track, labels))


def summarise(comparisons: Sequence[Comparison]) -> dict[str, Any]:
    """Errors in metres, pooled and ready for JSON; docs/odometry.md defines them."""
    if not comparisons:
        raise InputError("No test recording has two labels within its IMU's times.")
    tracks = [dataclasses.replace(c.track, name=str(i)) for i, c in enumerate(comparisons)]
    truths = [dataclasses.replace(c.labels, name=str(i)) for i, c in enumerate(comparisons)]
    scores = evaluate_tracks(tracks, truths, window_s=MOVE_S)
    moves = pooled([comparison.moves for comparison in comparisons])
    summary = {key: scores[key] for key in ("ate", "rte", "ronin_ate", "ronin_rte", "share_scored")}
    if legs := [c.moves for c in comparisons if is_sparse(c.labels)]:
        drift_m = [np.abs(np.cumsum(leg.estimate_m - leg.label_m)) for leg in legs]
        summary["leg"] = float(pooled(legs).error_m.mean())
        summary["dead_reckoned"] = float(np.concatenate(drift_m).mean())
    if moves.estimate_cov_m2.any():
        summary["coverage95"] = float(np.mean(moves.squared_distances() <= radius_in_sigmas() ** 2))
    return summary | {"recordings": len(comparisons)}
