"""Pairing an estimate with its truth: by name, in time and, if asked, in space."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex, rotation
from indoor_core.track import Track

HOLD_S = 0.5  # How long an estimate stands before its first row and after its last.
_LONG_GAP_INTERVALS = 5
_SHORT_GAP_S = 1.0  # A walker goes straight for this long, however fast the track's rate.
_SAME_TIME_S = 1e-3  # Files round their stamps.
_SAME_RATE = 1.1
# How many of a track's coordinates each alignment can make right, whatever the estimate.
ALIGNMENTS = {"none": 0, "start": 2, "rigid": 3, "similarity": 4}


class Alignment(NamedTuple):
    """The map `scale * rotation @ xy + shift_m`. It never mirrors."""

    rotation: Float64[np.ndarray, "2 2"]
    scale: float
    shift_m: Float64[np.ndarray, "2"]

    @property
    def angle_deg(self) -> float:
        """The rotation, anticlockwise."""
        return float(np.degrees(np.arctan2(self.rotation[1, 0], self.rotation[0, 0])))

    def apply(self, track: Track) -> Track:
        """The track in the truth's frame, with its stated uncertainty scaled to match."""
        return dataclasses.replace(
            track,
            xy_m=self.scale * track.xy_m @ self.rotation.T + self.shift_m,
            sigma_m=None if track.sigma_m is None else self.scale * track.sigma_m,
            radius_m=None if track.radius_m is None else self.scale * track.radius_m,
        )


def fit_alignment(
    estimate_m: Float64[np.ndarray, "time 2"], truth_m: Float64[np.ndarray, "time 2"], kind: str
) -> Alignment:
    """Joins the first points (`start`), or fits by least squares (`rigid`, `similarity`).

    With the centred points as complex numbers, e estimated and t true, sum |s exp(i a) e - t|^2 is
    least at the angle a = arg(sum conj(e) t) and the scale s = |sum conj(e) t| / sum |e|^2. This is
    Umeyama's (1991) solution in two dimensions.
    """
    if kind not in ALIGNMENTS:
        raise InputError(f"There is no alignment {kind!r}. Choose from {', '.join(ALIGNMENTS)}.")
    if kind in ("none", "start"):
        shift_m = truth_m[0] - estimate_m[0] if kind == "start" else np.zeros(2)
        return Alignment(np.eye(2), 1.0, shift_m)
    source, target = (as_complex(xy - xy.mean(axis=0)) for xy in (estimate_m, truth_m))
    product = np.vdot(source, target)
    scale = 1.0
    if kind == "similarity":
        if min(np.abs(source).max(), np.abs(target).max()) < 1e-6:
            raise InputError("A scale cannot be fitted to a track that never moves. Align rigidly.")
        scale = float(abs(product) / np.vdot(source, source).real)
    turn = rotation(float(np.angle(product)))
    shift_m = truth_m.mean(axis=0) - scale * turn @ estimate_m.mean(axis=0)
    return Alignment(turn, scale, shift_m)


def usual_interval_s(time_s: Float64[np.ndarray, " time"]) -> float:
    """The median time between a track's rows; infinite if it has one row."""
    if len(time_s) < 2:
        return np.inf
    middle = (len(time_s) - 2) // 2  # The lower of two, so that one gap is never the usual.
    return float(np.partition(np.diff(time_s), middle)[middle])


def is_tracked(
    track_s: Float64[np.ndarray, " time"], time_s: Float64[np.ndarray, " new"]
) -> Bool[np.ndarray, " new"]:
    """Which times a track with rows at `track_s` speaks for: its rows, and short gaps between them.

    A gap is long if it lasts over five of the track's usual intervals, and over a second.
    """
    longest_s = max(_LONG_GAP_INTERVALS * usual_interval_s(track_s), _SHORT_GAP_S)
    before_s, after_s = _times_to_rows(track_s, time_s)
    gap_s = before_s + after_s
    is_bridged = np.isfinite(gap_s) & (gap_s <= longest_s + _SAME_TIME_S)
    return is_bridged | (np.minimum(before_s, after_s) <= _SAME_TIME_S)


def _times_to_rows(
    track_s: Float64[np.ndarray, " time"], time_s: Float64[np.ndarray, " new"]
) -> tuple[Float64[np.ndarray, " new"], Float64[np.ndarray, " new"]]:
    """The time since the row before, and until the row after; infinite where there is none."""
    padded_s = np.concatenate([[-np.inf], track_s, [np.inf]])
    after = np.searchsorted(padded_s, time_s)
    return time_s - padded_s[after - 1], padded_s[after] - time_s


def match_times(estimate: Track, truth: Track) -> tuple[Track, Track]:
    """Both tracks at the sparser one's times, wherever the denser one `is_tracked`.

    Only the denser track is interpolated: between the rows of a sparse estimate lie positions that
    nobody estimated, with the noise averaged away. So at equal rates the estimate's times are used.
    An estimate's ends are held for HOLD_S, since a recording begins just after its first waypoint.

    Returns:
        The estimate, in the truth's projection, and the truth, row for row. They may be empty.
    """
    estimate_s, truth_s = estimate.time_s, truth.time_s
    if usual_interval_s(truth_s) >= _SAME_RATE * usual_interval_s(estimate_s):
        outside_s = np.maximum(estimate_s[0] - truth_s, truth_s - estimate_s[-1])
        is_held = (outside_s > 0) & (outside_s <= HOLD_S)
        time_s = truth_s[is_tracked(estimate_s, truth_s) | is_held]
    else:
        time_s = estimate_s[is_tracked(truth_s, estimate_s)]
    return estimate.at(time_s).in_crs(truth.crs), truth.at(time_s)


def is_scored(truth: Track, matched_s: Float64[np.ndarray, " pair"]) -> Bool[np.ndarray, " time"]:
    """Which rows of a truth the pairs from `match_times` stand for.

    A pair stands for the nearest row, and for all within HOLD_S. So an estimate with a row a second
    accounts for all of a truth, however dense that is.
    """
    scored = np.minimum(*_times_to_rows(matched_s, truth.time_s)) <= HOLD_S + _SAME_TIME_S
    halfway_s = (truth.time_s[:-1] + truth.time_s[1:]) / 2
    scored[np.searchsorted(halfway_s, matched_s + _SAME_TIME_S)] = True
    return scored


def pair_by_name(
    tracks: Sequence[Track], others: Sequence[Track], roles: tuple[str, str]
) -> list[tuple[Track, Track]]:
    """Each track with the other of its name. One track and one other pair whatever their names."""
    if len(tracks) == len(others) == 1:
        return [(tracks[0], others[0])]
    named = {other.name: other for other in others}
    pairs = [(track, named[track.name]) for track in tracks if track.name in named]
    if not pairs:
        ours, theirs = (", ".join(t.name or "unnamed" for t in ts[:3]) for ts in (tracks, others))
        raise InputError(
            f"The {roles[0]} ({ours}) and the {roles[1]} ({theirs}) share no trajectory. "
            "Give both the same names in a `trajectory` column."
        )
    return pairs
