"""The classical baseline: count steps, and go one step length along the phone's forward axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy import ndimage, signal

from indoor_core.errors import InputError
from indoor_core.recording import Recording
from indoor_core.track import Track
from odometry_jax.features import ACC, Features, rotation_of, stretches_of
from odometry_jax.labels import labels_of, paired_moves

_RATE_HZ, _STRIDE = 50, 5
_SMOOTHING_S = 0.06  # A Gaussian that halves 3 Hz.
_MIN_PEAK_MPS2 = 0.4
_STEP_S = (0.3, 0.8)  # The shortest and the longest.
_SPREAD_M2PS = 0.25


class Stride(NamedTuple):
    """All that step counting learns."""

    length_m: float = 0.7
    heading_offset_rad: float = 0.0


def _forward(features: Features) -> Complex[np.ndarray, " time"]:
    """The way the phone's top or back faces, level, as a unit complex number."""
    rotation = rotation_of(features)
    x, _, z = (rotation[:, 0] + 1j * rotation[:, 1]).T
    forward = 1j * x - rotation[:, 2, 0] ** 2 * z  # The second term serves a phone on its side.
    return np.exp(1j * np.angle(forward))


def _steps_per_row(features: Features) -> np.ndarray:
    """Each step, shared among the rows since the one before."""
    lift_mps2 = ndimage.gaussian_filter1d(features[:, ACC][:, 2], _SMOOTHING_S * _RATE_HZ)
    shortest, longest = (round(limit_s * _RATE_HZ) for limit_s in _STEP_S)
    peaks, _ = signal.find_peaks(lift_mps2, _MIN_PEAK_MPS2, distance=shortest)
    rows = np.minimum(np.diff(peaks, prepend=-1), longest)
    change = np.zeros(len(features) + 1)
    change[peaks + 1 - rows] += 1 / rows
    change[peaks + 1] -= 1 / rows
    return np.cumsum(change[:-1])


def count_steps(
    recording: Recording, stride: Stride | None = None, attitude: str = "auto"
) -> Track:
    """The walk from (0, 0), ten rows a second, with a fixed drift of 0.5 m per root second."""
    stride = stride or Stride()
    times_s, moves = [], []
    for start_s, features in stretches_of(recording, _RATE_HZ, attitude):
        walked = np.r_[0, np.cumsum(_steps_per_row(features) * _forward(features))][::_STRIDE]
        times_s.append(start_s + np.arange(len(walked)) * _STRIDE / _RATE_HZ)
        moves.append(np.diff(walked, prepend=0))
    if not moves:
        raise InputError(f"{recording.name} is too short to count steps in.")
    time_s = np.concatenate(times_s)
    place = (
        np.cumsum(np.concatenate(moves)) * stride.length_m * np.exp(1j * stride.heading_offset_rad)
    )
    cov_m2 = _SPREAD_M2PS * np.diff(time_s, prepend=time_s[0])[:, None, None] * np.eye(2)
    return Track(time_s, np.c_[place.real, place.imag], step_cov_m2=cov_m2, name=recording.name)


def fit_stride(
    recordings: Sequence[Recording],
    labels: str = "auto",
    shared_heading: bool = True,
    attitude: str = "auto",
) -> Stride:
    """The step length and heading offset that best explain the labelled moves, by least squares.

    Args:
        recordings: Walks with labels.
        labels: Which labels to use; see `labels_of`.
        shared_heading: Whether one offset suits all the walks. If not, each is turned to its own
            labels, and only the length is fitted.
        attitude: As for `count_steps`.
    """
    pairs = [
        paired_moves(count_steps(r, Stride(1.0), attitude), labels_of(r, labels))
        for r in recordings
    ]
    products = np.array([np.vdot(moves.estimate_m, moves.label_m) for moves in pairs])
    power = sum(np.vdot(moves.estimate_m, moves.estimate_m).real for moves in pairs)
    if not power:
        raise InputError("No steps were found between the labels. Check that they share a clock.")
    gain = (products if shared_heading else np.abs(products)).sum() / power
    return Stride(float(np.abs(gain)), float(np.angle(gain)))
