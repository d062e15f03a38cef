"""What the odometry says about the motion between any two times."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex128, Float64

from indoor_core.geometry.plane import as_complex
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.track import Track

# Rows further apart than this leave a gap in which the odometry saw nothing.
_LONGEST_STEP_S = 5.0
_STRAIGHT_S = 2.0
Times = Float64[np.ndarray, "*leg"]
Fixes = Float64[np.ndarray, "fix 3"]
BEND_QUANTILE = 0.6


class Leg(NamedTuple):
    """Motion from one time to another. Points of the plane are complex numbers.

    Attributes:
        duration_s: Never negative, even for a leg that runs back in time.
        move: The odometry's displacement; without odometry, the time that passes.
        lever: The end, as seen from the leg's mean position: what a turn on the way acts on.
        scatter: The mean squared distance from that mean position.
        drift: The clock of the position's random walk: seconds, or the steps' stated variance.
        blind_s: The part of the time that the odometry does not cover.
    """

    duration_s: Times
    move: Complex128[np.ndarray, "*leg"]
    lever: Complex128[np.ndarray, "*leg"]
    scatter: Times
    drift: Times
    blind_s: Times


def _straight(duration_s: Times, move: np.ndarray, drift: Times, blind_s: Times) -> Leg:
    return Leg(duration_s, move, move / 2, np.abs(move) ** 2 / 12, drift, blind_s)


def _integrals(start: np.ndarray, end: np.ndarray, duration_s: Times) -> tuple[np.ndarray, ...]:
    """The time integrals of position, and of its squared length, along a straight step."""
    middle = (start + end) / 2
    return middle * duration_s, (np.abs(middle) ** 2 + np.abs(end - start) ** 2 / 12) * duration_s


class Path:
    """Running sums over odometry, which give any leg in constant time. It may stay empty."""

    _ROW = np.dtype(
        [(name, float) for name in ("drift", "blind_s", "squares")]
        + [(name, complex) for name in ("place", "places")]
    )

    def __init__(self, odometry: Track | None = None, *, stated: bool = False) -> None:
        """With `stated`, the steps' own covariances drive the drift instead of the clock."""
        self._stated, self._count, self._origin = stated, 0, 0j
        self._time_s, self._rows = np.zeros(1), np.zeros(1, self._ROW)
        if odometry is not None:
            self.extend(odometry)

    @property
    def time_s(self) -> Float64[np.ndarray, " row"]:
        """The times of the odometry so far."""
        return self._time_s[: self._count]

    def extend(self, odometry: Track) -> None:
        """Appends rows that are later than all before."""
        if not self._count:
            self._origin = complex(as_complex(odometry.xy_m[0]))
            self._time_s[0] = odometry.time_s[0]
        latest = max(self._count - 1, 0)
        last, rows = self._rows[latest], np.empty(len(odometry), self._ROW)
        rows["place"] = as_complex(odometry.xy_m) - self._origin
        duration_s = np.diff(odometry.time_s, prepend=self._time_s[latest])
        drift = duration_s
        if self._stated and odometry.step_cov_m2 is not None:
            drift = np.nan_to_num(np.trace(odometry.step_cov_m2, axis1=1, axis2=2)) / 2
        places, squares = _integrals(
            np.append(last["place"], rows["place"][:-1]), rows["place"], duration_s
        )
        blind_s = np.maximum(duration_s - _LONGEST_STEP_S, 0)
        steps = {"drift": drift, "blind_s": blind_s, "places": places, "squares": squares}
        for name, step in steps.items():
            rows[name] = np.cumsum(np.append(last[name], step))[1:]
        end = self._count + len(rows)
        if end > len(self._rows):
            more = max(end, 2 * self._count) - len(self._rows)
            self._time_s = np.append(self._time_s, np.zeros(more))
            self._rows = np.append(self._rows, np.zeros(more, self._ROW))
        self._time_s[self._count : end], self._rows[self._count : end] = odometry.time_s, rows
        self._count = end

    def _sums(self, time_s: Times) -> tuple[np.ndarray, ...]:
        known_s = np.clip(time_s, self.time_s[0], self.time_s[-1])
        before = np.searchsorted(self.time_s, known_s, side="right") - 1
        after = np.minimum(before + 1, self._count - 1)
        since_s, beyond_s = known_s - self._time_s[before], time_s - known_s
        share = since_s / np.maximum(self._time_s[after] - self._time_s[before], 1e-12)
        start, end = self._rows[before], self._rows[after]
        place, drift, blind_s = (
            start[name] + share * (end[name] - start[name])
            for name in ("place", "drift", "blind_s")
        )
        places, squares = _integrals(start["place"], place, since_s)
        places += start["places"] + place * beyond_s
        squares += start["squares"] + np.abs(place) ** 2 * beyond_s
        return place, drift, blind_s + beyond_s, places, squares

    def legs(self, start_s: Times, end_s: Times) -> Leg:
        """The leg between each pair of times."""
        signed_s = end_s - start_s
        duration_s = np.abs(signed_s)
        if not self._count:
            return _straight(duration_s, signed_s + 0j, duration_s, np.zeros_like(duration_s))
        start, end = self._sums(start_s), self._sums(end_s)
        move, drift, blind_s, places, squares = (b - a for a, b in zip(start, end, strict=True))
        leg = _straight(duration_s, move, np.abs(drift), np.abs(blind_s))
        # A short leg is all but straight, and its difference of two sums would be mostly rounding.
        bent = duration_s > _STRAIGHT_S
        mean = places[bent] / signed_s[bent]
        leg.lever[bent] = end[0][bent] - mean
        leg.scatter[bent] = np.maximum(squares[bent] / signed_s[bent] - np.abs(mean) ** 2, 0)
        return leg


def second_of(time_s: Times) -> Times:
    """The whole second that each time is in. One that is a rounding error early counts as in it."""
    return np.floor(time_s + 1e-3)


def bend(path: Path, first: Fixes, second: Fixes, third: Fixes) -> np.ndarray:
    """How far three fixes are from the odometry's shape, or else from a steady course.

    That needs no heading and no scale. Also gives the variance that a drift of 1 adds to it.
    """
    time_s = np.array([first[:, 0], second[:, 0], third[:, 0]])
    legs = path.legs(time_s[:-1], time_s[1:])
    hops = np.diff(as_complex(np.array([first, second, third])[..., 1:]), axis=0)
    moves = legs.move + 1e-9  # At rest, any line will do.
    weights = moves[::-1] / np.linalg.norm([*moves, moves.sum(axis=0)], axis=0)
    bend_m = np.abs(weights[0] * hops[0] - weights[1] * hops[1]) / radius_in_sigmas(BEND_QUANTILE)
    drift = (np.abs(weights) ** 2 * legs.drift).sum(axis=0)
    return np.where(legs.duration_s.all(axis=0), [bend_m, drift], np.nan)
