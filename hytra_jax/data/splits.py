"""Choosing the scans that a locator is calibrated on.

A random tenth repeats the training scans' phones and places, so it flatters every model. A locator
in use meets other phones at other places, and the holdout is made of those.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int
from ml_collections import ConfigDict
from scipy.spatial import KDTree

from hytra_jax.data.site import Site, Targets, apart_by_floor
from hytra_jax.data.survey import Survey
from indoor_core.io.scan_rows import number_groups

# Scans a step apart were taken seconds apart and share their shadowing, so they leave together.
_AREA_M = 4.0
_LEAST_KEPT = 0.5
_COVERED_CELLS = 3.0


class Holdout(NamedTuple):
    """The scans that the first fit leaves out.

    Attributes:
        held: Which they are.
        kind: What sets them apart, such as "phones and areas".
        new_phone: Those of them whose phone or user the first fit never meets, if any.
        scored: Those of them that calibrate and are scored; by default all.
    """

    held: Bool[np.ndarray, " scan"]
    kind: str
    new_phone: Bool[np.ndarray, " scan"] | None = None
    scored: Bool[np.ndarray, " scan"] | None = None

    def take(self, rows: Int[np.ndarray, " row"]) -> "Holdout":
        """The holdout of a survey that has only these scans."""
        masks = (None if mask is None else mask[rows] for mask in (self.new_phone, self.scored))
        return Holdout(self.held[rows], self.kind, *masks)


def _number(*columns: np.ndarray) -> Int[np.ndarray, " scan"]:
    return number_groups(pd.DataFrame(dict(enumerate(columns))))


def _whole_groups(
    group: Int[np.ndarray, " scan"], stratum: Int[np.ndarray, " scan"], share: float, seed: int
) -> Bool[np.ndarray, " scan"]:
    """Holds out random groups, up to about `share`, while every stratum keeps most of its scans."""
    spare = np.bincount(stratum) * (1 - _LEAST_KEPT)
    members = pd.Series(stratum).groupby(group).indices
    held, count = np.zeros(len(group), bool), 0
    for choice in np.random.default_rng(seed).permutation(sorted(members)):
        rows = members[choice]
        strata, cost = np.unique(stratum[rows], return_counts=True)
        if count + len(rows) <= 1.5 * share * len(group) and (cost <= spare[strata]).all():
            spare[strata] -= cost
            held[rows], count = True, count + len(rows)
        if count >= share * len(group):
            break
    return held


def _near_the_rest(
    held: Bool[np.ndarray, " scan"], targets: Targets, cell_m: float
) -> Bool[np.ndarray, " scan"]:
    """The held-out scans that say how the final model will do.

    Where a whole wing is held out, the first fit is lost but the final one will not be.
    """
    placed = ~np.isnan(targets.xy_m[:, 0])
    points, near = apart_by_floor(targets.xy_m, targets.floor), held.copy()
    distance_m = KDTree(points[placed & ~held]).query(points[placed & held])[0]
    near[placed & held] = distance_m < _COVERED_CELLS * cell_m
    return near if near.sum() >= held.sum() / 4 else held


def random_holdout(targets: Targets, share: float, seed: int) -> Holdout:
    """The paper's split: a random share of each floor's scans."""
    by_floor = pd.Series(np.random.default_rng(seed).random(len(targets.floor))).groupby(
        targets.floor
    )
    return Holdout((by_floor.rank(pct=True) <= share).to_numpy(), "random scans")


def _separate_areas(targets: Targets, seed: int) -> Int[np.ndarray, " scan"]:
    """Numbers one square in four, of which no two touch, so that holes cannot merge.

    All other scans get -1, a group too large to be held out.
    """
    column, row = targets.xy_m.T // _AREA_M
    is_candidate = (column + 2 * row + targets.floor + seed) % 4 == 0
    return np.where(is_candidate, _number(targets.floor, column, row), -1)


def _first_possible(
    groupings: dict[str, Int[np.ndarray, " scan"]],
    stratum: Int[np.ndarray, " scan"],
    share: float,
    seed: int,
) -> Holdout | None:
    """Whole groups of the first kind that can give half of `share` or more."""
    for kind, group in groupings.items():
        held = _whole_groups(group, stratum, share, seed)
        if held.mean() >= share / 2:
            return Holdout(held, kind)
    return None


def _latest(survey: Survey, stratum: Int[np.ndarray, " scan"], share: float) -> Holdout:
    time_s = survey.labels.reindex(columns=["time"])["time"].astype(float).fillna(0)
    by_stratum = time_s.groupby(stratum)
    size = by_stratum.transform("size")
    kept = np.ceil(size * (1 - share)).clip(upper=size - 1).clip(1)  # Even two scans give one.
    late = by_stratum.rank(method="first") > kept
    return Holdout(late.to_numpy(), "times" if survey.has("time") else "rows")


def choose_holdout(survey: Survey, site: Site, config: ConfigDict, seed: int) -> Holdout:
    """Holds out phones, or users, and areas; failing both, the last scans of each room or floor.

    Args:
        survey: The labelled scans.
        site: Made from them.
        config: The `holdout` section. Without `refit` the first fit is the model, which must have
            no holes, so it loses phones or single places, but no areas.
        seed: Picks the groups.
    """
    targets, share = site.targets(survey), config.share
    if config.random:
        return random_holdout(targets, share, seed)
    room = _number(targets.floor, targets.room)
    people = {"phones": _number(survey.keys("device")), "users": _number(survey.keys("user"))}
    places = {"places": _number(targets.floor, *targets.xy_m.T)}
    if config.refit:
        places = {"areas": _separate_areas(targets, seed), **places}

    # Rooms that one phone alone surveyed would otherwise rule every phone out.
    by_phone = _first_possible(people, targets.floor if survey.has("x") else room, share, seed)
    if by_phone is None:
        holdout = _first_possible(places, room, share, seed) or _latest(survey, room, share)
    else:
        held, kind, others = by_phone.held.copy(), by_phone.kind, ~by_phone.held
        places = {name: group[others] for name, group in places.items()}
        if config.refit and (by_place := _first_possible(places, room[others], share / 2, seed)):
            held[others], kind = by_place.held, f"{kind} and {by_place.kind}"
        holdout = Holdout(held, kind, new_phone=by_phone.held)
    return holdout._replace(scored=_near_the_rest(holdout.held, targets, site.cell_m))
