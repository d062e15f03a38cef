"""The three kinds of label, all of them positions at known times, and the errors against them."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float64

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex
from indoor_core.metrics.alignment import HOLD_S
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.recording import Recording
from indoor_core.track import Track, interpolate
from indoor_core.waypoints import with_possible_waypoints

# Per axis, for labels that do not state their own; in order of preference.
LABEL_SIGMA_M = {"truth": 0.02, "waypoints": 0.3, "fixes": 1.0}
MOVE_S = 10.0
_SPARSE_S = 1.2


def label_kind(recording: Recording, kind: str = "auto") -> str | None:
    """`kind` if the recording has two or more such labels; for "auto", the best that it has."""
    if kind not in ("auto", *LABEL_SIGMA_M):
        raise InputError(f"Labels are auto, {', '.join(LABEL_SIGMA_M)}, not {kind!r}.")
    for name in LABEL_SIGMA_M if kind == "auto" else [kind]:
        track = getattr(recording, name)
        if track is not None and np.isfinite(track.time_s).sum() > 1:
            return name
    return None


def with_sound_labels(recording: Recording, kind: str = "auto") -> Recording:
    """The recording without its impossible waypoints, if waypoints are what labels it."""
    if label_kind(recording, kind) == "waypoints":
        return with_possible_waypoints(recording)
    return recording


def labels_of(recording: Recording, kind: str = "auto") -> Track:
    """The recording's "truth", "waypoints" or "fixes", each with its sigma."""
    name = label_kind(recording, kind)
    if name is None:
        wanted = "truth, waypoints or fixes" if kind == "auto" else kind
        raise InputError(f"{recording.name} has no timed {wanted}; two or more are needed.")
    labels = getattr(recording, name).tidy(simultaneous=True)
    stated_m = np.full(len(labels), np.nan) if labels.sigma_m is None else labels.sigma_m
    sigma_m = np.where(stated_m > 0, stated_m, LABEL_SIGMA_M[name])
    return dataclasses.replace(labels, sigma_m=sigma_m, name=recording.name)


def within(labels: Track, start_s: float, end_s: float) -> Track:
    """The labels in a span, or so near that `evaluate` would count them."""
    return labels.take((labels.time_s >= start_s - HOLD_S) & (labels.time_s <= end_s + HOLD_S))


def thinned(labels: Track, interval_s: float) -> Track:
    """The first label in each interval."""
    slot = np.floor((labels.time_s - labels.time_s[:1]) / interval_s + 1e-4)
    return labels.take(np.diff(slot, prepend=-1) > 0)


def is_sparse(labels: Track) -> bool:
    """Whether the labels are far enough apart to be compared leg by leg."""
    return len(labels) < 2 or bool(np.median(np.diff(labels.time_s)) > _SPARSE_S)


class DisplacementPairs(NamedTuple):
    """Displacements between pairs of labels, as x + iy, with what each side says of its error."""

    estimate_m: Complex[np.ndarray, " moves"]
    label_m: Complex[np.ndarray, " moves"]
    estimate_cov_m2: Float64[np.ndarray, "moves 2 2"]
    label_variance_m2: Float64[np.ndarray, " moves"]

    @property
    def error_m(self) -> Float64[np.ndarray, " moves"]:
        return np.abs(self.estimate_m - self.label_m)

    def squared_distances(self) -> Float64[np.ndarray, " moves"]:
        """Mahalanobis: chi-squared with two degrees of freedom if the covariances are right."""
        cov_m2 = self.estimate_cov_m2 + self.label_variance_m2[:, None, None] * np.eye(2)
        error_m = (self.estimate_m - self.label_m)[:, None].view(float)
        return np.einsum("ni,nij,nj->n", error_m, np.linalg.inv(cov_m2), error_m)

    def needed_scales(self) -> Float64[np.ndarray, " moves"]:
        """For each move, the least factor s on the estimate's covariance C that covers its error e.

        With the labels' variance v and the 95% radius r, e' (s C + v I)^-1 e <= r^2 holds if and
        only if s C - (e e' / r^2 - v I) is positive semidefinite. So s is the largest eigenvalue
        of C^-1 (e e' / r^2 - v I), or 0 if the labels' own noise covers the error.
        """
        error_m = (self.estimate_m - self.label_m)[:, None].view(float) / radius_in_sigmas()
        excess_m2 = error_m[:, :, None] * error_m[:, None, :]
        excess_m2 -= self.label_variance_m2[:, None, None] * np.eye(2)
        ratio = np.linalg.pinv(self.estimate_cov_m2) @ excess_m2
        return np.linalg.eigvals(ratio).real.max(axis=1).clip(0)


def paired_moves(odometry: Track, labels: Track) -> DisplacementPairs:
    """Each leg between sparse labels; with dense ones, the `MOVE_S` that begin at each second."""
    labels = within(labels, odometry.time_s[0], odometry.time_s[-1])
    if is_sparse(labels):
        start = np.arange(len(labels) - 1)
        end = start + 1
    else:
        labels = thinned(labels, 1.0)
        span_s = min(MOVE_S, np.ptp(labels.time_s))
        end = np.searchsorted(labels.time_s, labels.time_s + span_s - 0.1)
        start = np.flatnonzero(end < len(labels))
        end = end[start]
    assert odometry.step_cov_m2 is not None and labels.sigma_m is not None
    summed = np.c_[odometry.xy_m, np.cumsum(odometry.step_cov_m2, axis=0).reshape(-1, 4)]
    summed = interpolate(labels.time_s, odometry.time_s, summed)
    moved = summed[end] - summed[start]
    return DisplacementPairs(
        as_complex(moved[:, :2]),
        as_complex(labels.xy_m[end] - labels.xy_m[start]),
        moved[:, 2:].reshape(-1, 2, 2),
        labels.sigma_m[start] ** 2 + labels.sigma_m[end] ** 2,
    )


def pooled(moves: list[DisplacementPairs]) -> DisplacementPairs:
    """Several recordings' moves as one."""
    none = DisplacementPairs(
        np.zeros(0, complex), np.zeros(0, complex), np.zeros((0, 2, 2)), np.zeros(0)
    )
    return DisplacementPairs(*map(np.concatenate, zip(none, *moves, strict=True)))
