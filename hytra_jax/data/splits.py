"""Choosing the scans that a locator is calibrated on.

A random tenth repeats the training scans' phones and places, so it flatters every model.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from scipy.spatial import KDTree

from hytra_jax.data.site import Targets, apart_by_floor
from hytra_jax.data.survey import Survey
from indoor_core.io.scan_rows import number_groups

_LEAST_KEPT = 0.5
_COVERED_CELLS = 3.0


class Holdout(NamedTuple):
    """Which scans are held out, and what sets them apart, such as "phones"."""

    held: Bool[np.ndarray, " scan"]
    kind: str


def _number(*columns: np.ndarray) -> Int[np.ndarray, " scan"]:
    return number_groups(pd.DataFrame(dict(enumerate(columns))))


def _whole_groups(
    group: Int[np.ndarray, " scan"], stratum: Int[np.ndarray, " scan"], share: float, seed: int
) -> Bool[np.ndarray, " scan"]:
    """Holds out random groups, up to about `share`, while every stratum keeps most of its scans."""
    spare = np.bincount(stratum) * (1 - _LEAST_KEPT)
    members = pd.Series(stratum).groupby(group).indices
    held, count = np.zeros(len(group), bool), 0
    for choice in np.random.default_rng(seed).permutation(len(members)):
        rows = members[choice]
        strata, cost = np.unique(stratum[rows], return_counts=True)
        if count + len(rows) <= 1.5 * share * len(group) and (cost <= spare[strata]).all():
            spare[strata] -= cost
            held[rows], count = True, count + len(rows)
        if count >= share * len(group):
            break
    return held


def comparable(holdout: Holdout, targets: Targets, cell_m: float) -> Bool[np.ndarray, " scan"]:
    """The held-out scans that say how the final model will do.

    Where a held-out phone alone surveyed, the first fit is lost but the final one will not be.
    """
    placed = ~np.isnan(targets.xy_m[:, 0])
    if holdout.kind not in ("phones", "users"):
        return holdout.held
    points, scored = apart_by_floor(targets.xy_m, targets.floor), holdout.held.copy()
    distance_m = KDTree(points[placed & ~holdout.held]).query(points[placed & holdout.held])[0]
    scored[placed & holdout.held] = distance_m < _COVERED_CELLS * cell_m
    return scored if scored.sum() >= holdout.held.sum() / 4 else holdout.held


def random_holdout(targets: Targets, share: float, seed: int) -> Holdout:
    """The paper's split: a random share of each floor's scans."""
    by_floor = pd.Series(np.random.default_rng(seed).random(len(targets.floor))).groupby(
        targets.floor
    )
    return Holdout((by_floor.rank(pct=True) <= share).to_numpy(), "random scans")


def choose_holdout(survey: Survey, targets: Targets, share: float, seed: int) -> Holdout:
    """Holds out phones, else users, else places, else the last scans of each room or floor."""
    stratum = _number(targets.floor, targets.room)
    candidates = [
        # Rooms that one phone alone surveyed would otherwise rule every phone out.
        (kind, _number(survey.keys(column)), targets.floor if survey.has("x") else stratum)
        for kind, column in (("phones", "device"), ("users", "user"))
    ]
    candidates.append(("places", _number(targets.floor, *targets.xy_m.T), stratum))
    for kind, group, strata in candidates:
        held = _whole_groups(group, strata, share, seed)
        if held.mean() >= share / 2:
            return Holdout(held, kind)
    time_s = survey.labels.reindex(columns=["time"])["time"].astype(float).fillna(0)
    by_stratum = time_s.groupby(stratum)
    size = by_stratum.transform("size")
    kept = np.ceil(size * (1 - share)).clip(upper=size - 1).clip(1)  # Even two scans give one.
    late = by_stratum.rank(method="first") > kept
    return Holdout(late.to_numpy(), "times" if survey.has("time") else "rows")
