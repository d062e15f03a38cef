"""Ground truth from a walk's dead reckoning, bent so that it passes through surveyed waypoints.

Positions are complex numbers, so one complex gain turns and scales a leg between two waypoints.
L5IN+ takes each leg's gain from that leg's two ends alone, which fails when they are close
together, as on a loop. Here the gain drifts slowly, so a leg that says little about it borrows from
its neighbours; what the gain leaves unexplained is spread along the leg by distance walked.

Between waypoints w[k] and w[k+1], with dead reckoning r and the share s of the leg walked so far:

    p(t) = w[k] + g[k] (r(t) - r[k]) + s(t) (w[k+1] - w[k] - g[k] (r[k+1] - r[k]))
"""

import dataclasses
import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float64, Int
from scipy.linalg import solve_banded

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.notes import note
from indoor_core.track import Track
from indoor_core.waypoints import OVERHANG_S, cite_waypoints, possible_waypoints

_NOISE_M2_PER_M = 0.05  # Of dead reckoning, for each metre walked.
_IDLE_M_PER_S = 0.002  # Counted as walked, so that even a standing phone can be moved.
_GAP_M_PER_S = 20.0  # Counted as walked in a gap, which then takes most of a leg's correction.
_WAYPOINT_M2 = 0.05
_DRIFT_PER_S = 1e-3  # Variance of the gain.
_SCALE_VARIANCE = 0.2**2
_LARGEST_SCALE = 4.0
_SHORT_WALK_M = 20.0  # So short a walk may go unsensed.
_SUSPECT_MISS_M = 20.0
_CORNER_M = 0.5  # A corner is missed by this much even where all is right.
_MIRROR_CORNERS, _MIRROR_EVIDENCE = 3, 2.0
_SEARCH_STEP_M = 0.2
_BEAM = 200


class _DeadReckoning(NamedTuple):
    """Dead reckoning, with the distance walked: an increasing measure of how far it may be off."""

    time_s: Float64[np.ndarray, " time"]
    place_m: Complex[np.ndarray, " time"]
    walked_m: Float64[np.ndarray, " time"]

    @classmethod
    def of(cls, odometry: Track) -> "_DeadReckoning":
        place_m, step_s = as_complex(odometry.xy_m), np.diff(odometry.time_s)
        gap = step_s > max(1.0, 5 * np.median(step_s))
        step_m = np.abs(np.diff(place_m)) + step_s * np.where(gap, _GAP_M_PER_S, _IDLE_M_PER_S)
        return cls(odometry.time_s, place_m, np.r_[0.0, np.cumsum(step_m)])

    def at(self, time_s: Float64[np.ndarray, " new"]) -> "_DeadReckoning":
        overhang_s = time_s - np.clip(time_s, self.time_s[0], self.time_s[-1])
        walked_m = np.interp(time_s, self.time_s, self.walked_m) + overhang_s * _IDLE_M_PER_S
        return _DeadReckoning(time_s, np.interp(time_s, self.time_s, self.place_m), walked_m)


def bend_through_waypoints(odometry: Track, waypoints: Track, check_frame: bool = False) -> Track:
    """The walk from the first waypoint to the last, passing exactly through each.

    Args:
        odometry: Dead reckoning in any origin and heading.
        waypoints: In the order walked. Times that are NaN are found by `time_waypoints`.
        check_frame: Leave out impossible waypoints, and refuse a wrong unit or a mirror image.
            Any walk can be bent through those, but the result is no truth.

    Returns:
        A row at each of the odometry's times and at each waypoint's, in the waypoints' frame.
    """
    if check_frame and len(odometry) > 1:
        # If just one is left, the times are on another clock, which `_within` explains.
        if len(possible := possible_waypoints(waypoints, *odometry.time_s[[0, -1]])) > 1:
            waypoints = possible
        if np.isnan(waypoints.time_s).any():
            _require_walkable(odometry, waypoints)
    waypoints = _within(time_waypoints(odometry, waypoints), odometry)
    if check_frame:
        require_unmirrored([(odometry, waypoints)])
    inside = (odometry.time_s > waypoints.time_s[0]) & (odometry.time_s < waypoints.time_s[-1])
    # A row that differs from a waypoint's time only by rounding would show as a repeat.
    apart = ~np.isin(odometry.time_s.round(4), waypoints.time_s.round(4))
    whole = _DeadReckoning.of(odometry)
    walk = whole.at(np.union1d(odometry.time_s[inside & apart], waypoints.time_s))
    marks, surveyed_m = whole.at(waypoints.time_s), as_complex(waypoints.xy_m)
    gain = _leg_gains(marks, surveyed_m)
    misfit_m = np.diff(surveyed_m) - gain * np.diff(marks.place_m)
    worst_m = np.abs(misfit_m).max()
    note(
        f"Dead reckoning was scaled by {np.median(np.abs(gain)):.2f}, and then missed a waypoint by"
        f" at most {worst_m:.1f} m."
    )
    if worst_m > _SUSPECT_MISS_M:
        ends = cite_waypoints(waypoints, np.abs(misfit_m).argmax() + np.arange(2))
        note(f"{ends}: the phone's motion does not fit this leg. Check both of its ends.")
    leg = np.searchsorted(marks.time_s[1:-1], walk.time_s, side="right")
    share = (walk.walked_m - marks.walked_m[leg]) / np.diff(marks.walked_m)[leg]
    place_m = surveyed_m[leg] + gain[leg] * (walk.place_m - marks.place_m[leg])
    place_m += share * misfit_m[leg]
    xy_m = as_xy(place_m)
    return Track(walk.time_s, xy_m, floor=waypoints.at(walk.time_s).floor, crs=waypoints.crs)


def _require_walkable(odometry: Track, waypoints: Track) -> None:
    """Waypoints without times have no speeds to judge, but their path cannot outgrow the walk."""
    legs_m = np.abs(np.diff(as_complex(waypoints.xy_m)))
    walked_m = _DeadReckoning.of(odometry).walked_m[-1]
    if legs_m.sum() > 2 * walked_m + _SHORT_WALK_M:
        longest = cite_waypoints(waypoints, legs_m.argmax() + np.arange(2))
        raise InputError(
            f"The waypoints lie {legs_m.sum():.0f} m along a path, too far for a walk of"
            f" {walked_m:.0f} m. Give them in metres, and check that they are this walk's. The"
            f" longest leg is {legs_m.max():.0f} m ({longest})."
        )


def _during(waypoints: Track, odometry: Track) -> Track:
    start_s, end_s = odometry.time_s[0] - OVERHANG_S, odometry.time_s[-1] + OVERHANG_S
    return waypoints.take((waypoints.time_s >= start_s) & (waypoints.time_s <= end_s))


def _within(waypoints: Track, odometry: Track) -> Track:
    kept = _during(waypoints, odometry)
    if len(kept) < 2:
        raise InputError(
            f"The waypoints run from {waypoints.time_s[0]:.3f} to {waypoints.time_s[-1]:.3f} s, but"
            f" the recording from {odometry.time_s[0]:.3f} to {odometry.time_s[-1]:.3f} s. Put them"
            " on its clock, or leave their times out."
        )
    if len(kept) < len(waypoints):
        note(f"Left out {len(waypoints) - len(kept)} waypoints outside the recording.")
    return kept


def require_unmirrored(walks: Iterable[tuple[Track, Track]]) -> None:
    """Refuses waypoints that turn left where the walker turned right.

    Each corner is compared alone, so neither the odometry's heading nor its drift matters. Over n
    corners, the evidence is sqrt(n) log(mean miss as given / mean miss in a mirror). So one short
    walk needs a large ratio, and a whole survey only a small one.

    Args:
        walks: Pairs of dead reckoning and timed waypoints, all on one map.
    """
    misses_m = np.hstack([np.zeros((2, 0)), *(_corner_misses_m(*walk) for walk in walks)])
    corners = misses_m.shape[1]
    if corners < _MIRROR_CORNERS:
        return
    given_m, mirrored_m = misses_m.mean(axis=1) + _CORNER_M
    if np.sqrt(corners) * np.log(given_m / mirrored_m) > _MIRROR_EVIDENCE:
        raise InputError(
            "The waypoints are a mirror image of the walking. Negate y if it counts down a picture,"
            " or swap x and y if north is first, in any plans too; or negate acceleration from iOS."
        )


def _corner_misses_m(odometry: Track, waypoints: Track) -> Float64[np.ndarray, "2 corner"]:
    """How far off each corner's turn takes the walker: on the map as it is, and mirrored."""
    waypoints = _during(waypoints, odometry)
    reckoned_m = np.diff(as_complex(odometry.at(waypoints.time_s).xy_m))
    true_m = np.diff(as_complex(waypoints.xy_m))
    span_m = np.minimum(np.abs(reckoned_m), np.abs(true_m))
    turns = np.exp(1j * np.angle(np.stack([true_m, true_m.conj()]) * reckoned_m.conj()))
    return np.abs(np.diff(turns)) * np.minimum(span_m[1:], span_m[:-1])


def _leg_gains(
    marks: _DeadReckoning, surveyed_m: Complex[np.ndarray, " mark"]
) -> Complex[np.ndarray, " leg"]:
    """Smooths each leg's turn and log scale as random walks, weighing legs by what they show.

    For each, x minimises sum weight (x - measured)^2 + sum dx^2 / (drift dt) + prior mean(x^2),
    which is a tridiagonal system. A leg's weight is its length squared over its variance.
    """
    reckoned_m, true_m = np.diff(marks.place_m), np.diff(surveyed_m)
    span_m = np.minimum(np.abs(reckoned_m), np.abs(true_m))
    weight = span_m**2 / (_NOISE_M2_PER_M * np.diff(marks.walked_m) + _WAYPOINT_M2)
    ratio = np.divide(true_m, reckoned_m, out=np.ones_like(true_m), where=span_m > 0)
    if weight.sum() < 1:
        note("The walk moves too little between waypoints to fix the heading.")
    link = 2 / (_DRIFT_PER_S * (marks.time_s[2:] - marks.time_s[:-2]))
    before, after = np.r_[0.0, link], np.r_[link, 0.0]

    def smooth(values: np.ndarray, prior_weight: float) -> np.ndarray:
        diagonal = weight + before + after + prior_weight / len(weight)
        return solve_banded((1, 1), np.stack([-before, diagonal, -after]), weight * values)

    turn = smooth(ratio / np.abs(ratio), prior_weight=1e-3)
    scale = np.exp(smooth(np.log(np.abs(ratio)), prior_weight=1 / _SCALE_VARIANCE))
    return np.clip(scale, 1 / _LARGEST_SCALE, _LARGEST_SCALE) * np.exp(1j * np.angle(turn))


def time_waypoints(odometry: Track, waypoints: Track) -> Track:
    """Fills in each NaN time with the moment at which the walk's shape best fits that waypoint.

    A first or last waypoint without a time is where the recording starts or ends.
    """
    if len(waypoints) < 2:
        raise InputError("A track needs at least two waypoints, such as the start and the end.")
    if len(odometry) < 2:
        raise InputError("The recording is too short to follow.")
    time_s = waypoints.time_s.copy()
    time_s[[0, -1]] = np.where(np.isnan(time_s[[0, -1]]), odometry.time_s[[0, -1]], time_s[[0, -1]])
    timed = np.flatnonzero(np.isfinite(time_s))
    if (backwards := np.diff(time_s[timed]) <= 0).any():
        raise InputError(
            f"Waypoint {timed[backwards.argmax() + 1] + 1} is not later than the one before it."
            " List the waypoints in the order walked, on the recording's clock."
        )
    walk, surveyed_m = _DeadReckoning.of(odometry), as_complex(waypoints.xy_m)
    for first, last in itertools.pairwise(timed.tolist()):
        if last - first > 1:
            grid = _candidate_times(walk, time_s[first], time_s[last], legs=last - first)
            chosen = _beam_search(grid, surveyed_m[first : last + 1])
            time_s[first + 1 : last] = grid.time_s[chosen[1:-1]]
    return dataclasses.replace(waypoints, time_s=time_s)


def _candidate_times(
    walk: _DeadReckoning, start_s: float, end_s: float, legs: int
) -> _DeadReckoning:
    """The moments at which a waypoint may lie, evenly spaced by distance walked."""
    part = walk.at(
        np.r_[start_s, walk.time_s[(walk.time_s > start_s) & (walk.time_s < end_s)], end_s]
    )
    count = int(np.clip(np.ptp(part.walked_m) / _SEARCH_STEP_M, 4 * legs, 200 * legs))
    walked_m = np.linspace(part.walked_m[0], part.walked_m[-1], count)
    return walk.at(np.interp(walked_m, part.walked_m, part.time_s))


def _beam_search(
    grid: _DeadReckoning, surveyed_m: Complex[np.ndarray, " mark"]
) -> Int[np.ndarray, " mark"]:
    """The row of each waypoint, by a beam search in which each path filters its own gain."""
    count, legs = len(grid.time_s), len(surveyed_m) - 1
    step_m = np.ptp(grid.walked_m) / (count - 1)
    rows, cost = np.zeros(1, int), np.zeros(1)
    gain, variance = np.ones(1, complex), np.full(1, _SCALE_VARIANCE)
    heading_known = False
    history = []
    for leg, true_m in enumerate(np.diff(surveyed_m)):
        reach = int((3 * abs(true_m) + 50) / step_m) + 3 * count // legs
        end = min(rows.max() + reach, count - legs + leg)  # Each later waypoint needs a row.
        to = np.arange(rows.min() + 1, end + 1) if leg < legs - 1 else np.array([count - 1])
        reckoned_m = grid.place_m[to] - grid.place_m[rows, None]
        walked_m = np.abs(grid.walked_m[to] - grid.walked_m[rows, None])
        prior = variance[:, None] + _DRIFT_PER_S * np.abs(grid.time_s[to] - grid.time_s[rows, None])
        guess = np.broadcast_to(gain[:, None], reckoned_m.shape)
        if not heading_known:
            guess = np.abs(guess) * np.exp(1j * np.angle(true_m * reckoned_m.conj()))
            heading_known = abs(true_m) > 2
        noise_m2 = _NOISE_M2_PER_M * walked_m + _WAYPOINT_M2 + step_m**2
        spread_m2 = prior * np.abs(reckoned_m) ** 2 + noise_m2
        miss_m = true_m - guess * reckoned_m
        # Heavy tails, so that one bad leg cannot drag the others off.
        total = (
            cost[:, None] + 4 * np.log1p(np.abs(miss_m) ** 2 / spread_m2 / 4) + np.log(spread_m2)
        )
        total[to <= rows[:, None]] = np.inf
        kept = np.argsort(total.min(axis=0))[:_BEAM]
        best = total.argmin(axis=0)[kept], kept
        gain = guess[best] + prior[best] * reckoned_m[best].conj() * miss_m[best] / spread_m2[best]
        variance = prior[best] * noise_m2[best] / spread_m2[best]
        rows, cost = to[kept], total[best]
        history.append((rows, best[0]))
    chosen, path = np.zeros(legs + 1, int), 0
    for leg in reversed(range(legs)):
        chosen[leg + 1], path = history[leg][0][path], history[leg][1][path]
    return chosen
