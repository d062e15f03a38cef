"""Ground truth from a walk's dead reckoning, bent so that it passes through surveyed waypoints.

Positions are complex numbers, so one complex gain turns and scales a leg between two waypoints.
L5IN+ takes each leg's gain from that leg's two ends alone, which fails when they are close
together, as on a loop. Here the gain drifts slowly, so a leg that says little about it borrows from
its neighbours; what the gain leaves unexplained is spread along the leg by distance walked.
"""

import dataclasses
import itertools
import logging
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float64
from scipy.linalg import solve_banded

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.track import Track

_NOISE_M2_PER_M = 0.05  # Of dead reckoning, for each metre walked.
_IDLE_M_PER_S = 0.002  # Counted as walked, so that even a standing phone can be moved.
_GAP_M_PER_S = 20.0  # Counted as walked in a gap, which then takes most of a leg's correction.
_WAYPOINT_M2 = 0.05
_DRIFT_PER_S = 1e-3  # Variance of the gain.
_SCALE_VARIANCE = 0.2**2
_LARGEST_SCALE = 4.0
_FASTEST_MPS = 10.0
_MIRROR_MISS_M, _MIRROR_RATIO, _MIRROR_LEGS = 2.0, 4.0, 4
_OVERHANG_S = 2.0  # A waypoint is often marked just before the sensors start.
_SEARCH_STEP_M = 0.2
_BEAM = 200
_log = logging.getLogger(__name__)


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
        check_frame: Refuse waypoints that are too far apart to walk, or clearly mirrored.

    Returns:
        A row at each of the odometry's times and at each waypoint's, in the waypoints' frame.
    """
    waypoints = _within(time_waypoints(odometry, waypoints), odometry)
    inside = (odometry.time_s > waypoints.time_s[0]) & (odometry.time_s < waypoints.time_s[-1])
    # A row that differs from a waypoint's time only by rounding would show as a repeat.
    apart = ~np.isin(odometry.time_s.round(4), waypoints.time_s.round(4))
    whole = _DeadReckoning.of(odometry)
    walk = whole.at(np.union1d(odometry.time_s[inside & apart], waypoints.time_s))
    marks, surveyed_m = whole.at(waypoints.time_s), as_complex(waypoints.xy_m)
    if check_frame:
        _check_frame(marks, surveyed_m)
    gain = _leg_gains(marks, surveyed_m)
    misfit_m = np.diff(surveyed_m) - gain * np.diff(marks.place_m)
    _log.info(
        "Dead reckoning was scaled by %.2f, and then missed a waypoint by at most %.1f m.",
        np.median(np.abs(gain)),
        np.abs(misfit_m).max(),
    )
    leg = np.searchsorted(marks.time_s[1:-1], walk.time_s, side="right")
    share = (walk.walked_m - marks.walked_m[leg]) / np.diff(marks.walked_m)[leg]
    place_m = surveyed_m[leg] + gain[leg] * (walk.place_m - marks.place_m[leg])
    place_m += share * misfit_m[leg]
    xy_m = as_xy(place_m)
    return Track(walk.time_s, xy_m, floor=waypoints.at(walk.time_s).floor, crs=waypoints.crs)


def _within(waypoints: Track, odometry: Track) -> Track:
    start_s, end_s = odometry.time_s[[0, -1]]
    time_s = waypoints.time_s
    kept = waypoints.take((time_s >= start_s - _OVERHANG_S) & (time_s <= end_s + _OVERHANG_S))
    if len(kept) < 2:
        raise InputError(
            f"The waypoints run from {time_s[0]:.3f} to {time_s[-1]:.3f} s, but the recording from"
            f" {start_s:.3f} to {end_s:.3f} s. Put them on its clock, or leave their times out."
        )
    if len(kept) < len(waypoints):
        _log.info("Left out %d waypoints outside the recording.", len(waypoints) - len(kept))
    return kept


def _check_frame(marks: _DeadReckoning, surveyed_m: Complex[np.ndarray, " mark"]) -> None:
    """Any walk can be bent through waypoints in pixels or centimetres, but it is no truth."""
    reckoned_m, true_m = np.diff(marks.place_m), np.diff(surveyed_m)
    length_m, duration_s = np.abs(true_m).sum(), np.ptp(marks.time_s)
    if length_m > _FASTEST_MPS * duration_s:
        raise InputError(
            f"The waypoints lie {length_m:.0f} m along a path, too far to walk in"
            f" {duration_s:.1f} s. Give them in metres, and check that they are this walk's."
        )
    # How far off each corner would take the walker, with the map as it is and mirrored.
    span_m = np.minimum(np.abs(reckoned_m), np.abs(true_m))
    turns = np.exp(1j * np.angle(np.stack([true_m, true_m.conj()]) * reckoned_m.conj()))
    miss_m, mirrored_m = np.abs(np.diff(turns)) * np.minimum(span_m[1:], span_m[:-1])
    if len(true_m) >= _MIRROR_LEGS and miss_m.mean() > max(
        _MIRROR_MISS_M, _MIRROR_RATIO * mirrored_m.mean()
    ):
        raise InputError(
            "The waypoints are a mirror image of the walk. Negate y if it counts down a"
            " picture, swap x and y if north is first, or negate acceleration from iOS."
        )


def _leg_gains(
    marks: _DeadReckoning, surveyed_m: Complex[np.ndarray, " mark"]
) -> Complex[np.ndarray, " leg"]:
    """Smooths each leg's turn and log scale as random walks, weighing legs by what they show."""
    reckoned_m, true_m = np.diff(marks.place_m), np.diff(surveyed_m)
    span_m = np.minimum(np.abs(reckoned_m), np.abs(true_m))
    weight = span_m**2 / (_NOISE_M2_PER_M * np.diff(marks.walked_m) + _WAYPOINT_M2)
    ratio = np.divide(true_m, reckoned_m, out=np.ones_like(true_m), where=span_m > 0)
    if weight.sum() < 1:
        _log.info("The walk moves too little between waypoints to fix the heading.")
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
            grid = _search_grid(walk, time_s[first], time_s[last], legs=last - first)
            chosen = _match(grid, surveyed_m[first : last + 1])
            time_s[first + 1 : last] = grid.time_s[chosen[1:-1]]
    return dataclasses.replace(waypoints, time_s=time_s)


def _search_grid(walk: _DeadReckoning, start_s: float, end_s: float, legs: int) -> _DeadReckoning:
    """The moments at which a waypoint may lie, evenly spaced by distance walked."""
    part = walk.at(
        np.r_[start_s, walk.time_s[(walk.time_s > start_s) & (walk.time_s < end_s)], end_s]
    )
    count = int(np.clip(np.ptp(part.walked_m) / _SEARCH_STEP_M, 4 * legs, 200 * legs))
    walked_m = np.linspace(part.walked_m[0], part.walked_m[-1], count)
    return walk.at(np.interp(walked_m, part.walked_m, part.time_s))


def _match(grid: _DeadReckoning, surveyed_m: Complex[np.ndarray, " mark"]) -> np.ndarray:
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
