"""Pairing an estimate with its truth: by name, in time and, if asked, in space."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex, rotation
from indoor_core.track import Track

HOLD_S = 0.5
ALIGNMENTS = ("none", "start", "rigid", "similarity")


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
    """Joins the first points (`start`), or fits by least squares (`rigid`, `similarity`)."""
    if kind not in ALIGNMENTS:
        raise InputError(f"There is no alignment {kind!r}. Choose from {', '.join(ALIGNMENTS)}.")
    if kind in ("none", "start"):
        return Alignment(np.eye(2), 1.0, (truth_m[0] - estimate_m[0]) * (kind == "start"))
    # As complex numbers, rotation and scale are one regression coefficient (Umeyama 1991, in 2-D).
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


def match_times(estimate: Track, truth: Track) -> tuple[Track, Track]:
    """Both tracks at those of the truth's times that the estimate spans, give or take HOLD_S."""
    start_s, end_s = estimate.time_s[0] - HOLD_S, estimate.time_s[-1] + HOLD_S
    truth = truth.take((truth.time_s >= start_s) & (truth.time_s <= end_s))
    return estimate.at(truth.time_s).in_crs(truth.crs), truth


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
