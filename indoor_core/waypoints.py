"""Waypoints that remember their lines in a file, and the screening of those that cannot be true."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Int

from indoor_core.errors import InputError
from indoor_core.notes import listed, note
from indoor_core.recording import Recording
from indoor_core.track import Track

OVERHANG_S = 2.0  # A waypoint is often marked just before the sensors start.
_FASTEST_MPS = 7.0  # A sprint. Only level distance counts, so a lift is as good as standing.
_SLACK_M = 2.0  # How far off two sound waypoints may be between them.
_DROP_COST = 0.3  # As much as a leg at 5 m/s costs a walker.
_LONGEST_BAD_RUN = 100

Rows = Int[np.ndarray, " _row"]


@dataclass(frozen=True, eq=False, kw_only=True)
class FileWaypoints(Track):
    """Waypoints as a reader found them, so that messages can point to one.

    Attributes:
        file: What messages call the file.
        line: Each waypoint's line in it, from 1.
    """

    file: str
    line: Int[np.ndarray, " time"]


def cite_waypoints(waypoints: Track, rows: Rows) -> str:
    """Where these rows stand, as `walk.csv, lines 4, 9`; without a file, their numbers."""
    if isinstance(waypoints, FileWaypoints):
        source, noun, numbers = waypoints.file, "line", waypoints.line[rows]
    else:
        source, noun, numbers = waypoints.name or "The walk", "waypoint", rows + 1
    noun = noun if len(rows) == 1 else f"{noun}s"
    return f"{source}, {noun} {listed(np.sort(numbers))}"


def with_possible_waypoints(recording: Recording) -> Recording:
    """The recording without its impossible waypoints; see `possible_waypoints`."""
    if not (given := recording.waypoints):
        return recording
    named = dataclasses.replace(given, name=recording.name)
    kept = possible_waypoints(named, *_sensed_span_s(recording))
    if len(kept) == len(given):
        return recording
    return dataclasses.replace(recording, waypoints=kept)


def possible_waypoints(waypoints: Track, start_s: float, end_s: float) -> Track:
    """Leaves out, with a note, the waypoints that nobody could have passed at their times.

    Those are the ones outside the recording, and the few others without which every leg can
    be run. Waypoints without a time stay. So do all, if none is within the recording: they are on
    another clock, which is for the caller to refuse.

    Args:
        waypoints: In the order walked.
        start_s: When the recording starts.
        end_s: When it ends.

    Raises:
        InputError: If there is no sound majority, as when the unit is wrong.
    """
    timed = np.flatnonzero(np.isfinite(waypoints.time_s))
    time_s = waypoints.time_s[timed]
    inside = timed[(time_s >= start_s - OVERHANG_S) & (time_s <= end_s + OVERHANG_S)]
    if not len(inside):
        return waypoints
    if len(outside := np.setdiff1d(timed, inside)):
        note(
            f"{cite_waypoints(waypoints, outside)}: left out, as the time is outside the recording."
        )
    kept = _sound_rows(waypoints, inside)
    if len(impossible := np.setdiff1d(inside, kept)):
        note(
            f"{cite_waypoints(waypoints, impossible)}: left out, as nobody could be there at that"
            " time, given the waypoints before and after. Check the position and the time."
        )
    return waypoints.take(np.setdiff1d(np.arange(len(waypoints)), np.r_[outside, impossible]))


def _sensed_span_s(recording: Recording) -> tuple[float, float]:
    """From the first reading to the last. A slow sensor was on for a while beyond its own."""
    parts = (recording.imu, recording.pressure, recording.fixes)
    clocks_s = [part.time_s for part in parts if part is not None]
    clocks_s.append(np.array([scan.time_s for scan in recording.scans]))
    edges_s = []
    for time_s in clocks_s:
        if len(time_s) > 1:
            margin_s = 2 * np.median(np.diff(time_s))
            edges_s += [time_s[0] - margin_s, time_s[-1] + margin_s]
    return min(edges_s, default=-np.inf), max(edges_s, default=np.inf)


def _sound_rows(waypoints: Track, rows: Rows) -> Rows:
    """Those of `rows` that make the likeliest walk."""
    time_s, xy_m = waypoints.time_s, waypoints.xy_m
    if isinstance(waypoints, FileWaypoints):
        # A mistyped time sorts its waypoint into a detour, which the order of the lines lacks.
        # If many lines are out of order, though, they were never meant as the order walked.
        by_line = rows[np.argsort(waypoints.line[rows])]
        if _legs_m(xy_m[by_line]).sum() < _legs_m(xy_m[rows]).sum():
            kept = by_line[_likeliest_chain(time_s[by_line], xy_m[by_line])]
            if len(kept) >= 0.75 * len(rows):
                return kept
    kept = rows[_likeliest_chain(time_s[rows], xy_m[rows])]
    possible = _is_possible(_legs_m(xy_m[rows]), np.diff(time_s[rows]))
    # One wrong waypoint spoils two legs, so it takes three to show that every leg is too long.
    if 2 * len(kept) <= len(rows) or (len(possible) > 2 and not possible.any()):
        first = np.argmin(possible)
        leg = rows[first : first + 2]
        raise InputError(
            f"{_legs_m(xy_m[leg])[0]:.0f} m is too far to walk in {np.diff(time_s[leg])[0]:.1f} s"
            f" ({cite_waypoints(waypoints, leg)}), and too few of the waypoints agree to tell"
            " which are wrong. Give them in metres, and check that they are this walk's."
        )
    return kept


def _legs_m(xy_m: Float64[np.ndarray, "mark 2"]) -> Float64[np.ndarray, " leg"]:
    return np.linalg.norm(np.diff(xy_m, axis=0), axis=1)


def _is_possible(distance_m: np.ndarray, duration_s: np.ndarray) -> np.ndarray:
    return (duration_s > 0) & (distance_m <= _SLACK_M + _FASTEST_MPS * duration_s)


def _likeliest_chain(
    time_s: Float64[np.ndarray, " mark"], xy_m: Float64[np.ndarray, "mark 2"]
) -> Rows:
    """The subsequence with only possible legs that costs least, by dynamic programming.

    Each waypoint left out has a fixed cost. A leg of d metres in t seconds costs
    ((d - v t) / reach)^2, where v is the walk's median speed and reach is a sprint's length in t.
    So of two waypoints that contradict each other, the one that suits the walker's pace stays.
    A waypoint that is left out may be wrong in its time alone, so d may also lead through it.
    """
    count, legs_m, legs_s = len(time_s), _legs_m(xy_m), np.diff(time_s)
    possible = _is_possible(legs_m, legs_s)
    if possible.all():
        return np.arange(count)
    usual_mps = np.median(legs_m[possible] / legs_s[possible]) if possible.any() else 0.0
    along_m = np.r_[0, np.cumsum(legs_m)]
    # Of the best chain that ends at each waypoint; at first, the one that also starts there.
    cost = _DROP_COST * np.arange(count)
    previous = np.full(count, -1)
    for end in range(1, count):
        starts = np.arange(max(end - _LONGEST_BAD_RUN - 1, 0), end)
        distance_m = np.linalg.norm(xy_m[end] - xy_m[starts], axis=1)
        duration_s = time_s[end] - time_s[starts]
        reach_m = _SLACK_M + _FASTEST_MPS * np.abs(duration_s)
        skipped = end - starts - 1
        ways_m = np.stack([distance_m, along_m[end] - along_m[starts]])
        misfit_m = np.abs(ways_m - usual_mps * duration_s).min(axis=0)
        total = cost[starts] + _DROP_COST * skipped + (misfit_m / reach_m) ** 2
        total[~_is_possible(distance_m, duration_s)] = np.inf
        if total.min() < cost[end]:
            cost[end], previous[end] = total.min(), starts[total.argmin()]
    chain = [np.argmin(cost + _DROP_COST * np.arange(count)[::-1])]
    while previous[chain[-1]] >= 0:
        chain.append(previous[chain[-1]])
    return np.array(chain[::-1])
