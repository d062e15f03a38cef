"""The classical baseline: count steps, and go one step length along the phone's forward axis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Complex
from scipy import ndimage, signal

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_xy
from indoor_core.recording import Recording
from indoor_core.track import Track
from odometry_jax.imu.features import ACC, Features, Segment, rotation_of, segments_of
from odometry_jax.labels.displacements import labels_of, paired_moves

_RATE_HZ, _STRIDE = 50, 5
_SMOOTHING_S = 0.06  # A Gaussian that halves 3 Hz.
_MIN_PEAKS_MPS2 = (0.4, 0.8, 1.2, 1.6)
_STEP_S = (0.3, 0.8)  # The shortest and the longest.
_SPREAD_M2PS = 0.25


class Stride(NamedTuple):
    """All that step counting learns."""

    length_m: float = 0.7
    heading_offset_rad: float = 0.0
    min_peak_mps2: float = _MIN_PEAKS_MPS2[0]  # A smaller bounce is not a step.


def _forward(features: Features) -> Complex[np.ndarray, " time"]:
    """The way the phone's top or back faces, level, as a unit complex number."""
    rotation = rotation_of(features)
    x, _, z = (rotation[:, 0] + 1j * rotation[:, 1]).T
    forward = 1j * x - rotation[:, 2, 0] ** 2 * z  # The second term serves a phone on its side.
    return np.exp(1j * np.angle(forward))


def _steps_per_row(features: Features, min_peak_mps2: float) -> np.ndarray:
    """Each step, shared among the rows since the one before."""
    lift_mps2 = ndimage.gaussian_filter1d(features[:, ACC][:, 2], _SMOOTHING_S * _RATE_HZ)
    shortest, longest = (round(limit_s * _RATE_HZ) for limit_s in _STEP_S)
    peaks, _ = signal.find_peaks(lift_mps2, min_peak_mps2, distance=shortest)
    rows = np.minimum(np.diff(peaks, prepend=-1), longest)
    change = np.zeros(len(features) + 1)
    change[peaks + 1 - rows] += 1 / rows
    change[peaks + 1] -= 1 / rows
    return np.cumsum(change[:-1])


def _walk(segments: Sequence[Segment], stride: Stride, name: str | None = None) -> Track:
    times_s, moves = [], []
    for start_s, features in segments:
        steps = _steps_per_row(features, stride.min_peak_mps2) * _forward(features)
        walked = np.r_[0, np.cumsum(steps)][::_STRIDE]
        times_s.append(start_s + np.arange(len(walked)) * _STRIDE / _RATE_HZ)
        moves.append(np.diff(walked, prepend=0))
    time_s = np.concatenate(times_s)
    one_step = stride.length_m * np.exp(1j * stride.heading_offset_rad)
    place = np.cumsum(np.concatenate(moves)) * one_step
    cov_m2 = _SPREAD_M2PS * np.diff(time_s, prepend=time_s[0])[:, None, None] * np.eye(2)
    return Track(time_s, as_xy(place), step_cov_m2=cov_m2, name=name)


def count_steps(
    recording: Recording, stride: Stride | None = None, attitude: str = "auto"
) -> Track:
    """The walk from (0, 0), ten rows a second, with a fixed drift of 0.5 m per root second."""
    if not (segments := segments_of(recording, _RATE_HZ, attitude)):
        raise InputError(f"{recording.name} is too short to count steps in.")
    return _walk(segments, stride or Stride(), recording.name)


def fit_stride(
    recordings: Sequence[Recording],
    labels: str = "auto",
    shared_heading: bool = True,
    attitude: str = "auto",
) -> Stride:
    """The stride that best explains the labelled moves, by least squares.

    Args:
        recordings: Walks with labels.
        labels: Which labels to use; see `labels_of`.
        shared_heading: Whether one offset suits all the walks. If not, each is turned to its own
            labels, and only the length is fitted.
        attitude: As for `count_steps`.
    """

    def fit(min_peak_mps2: float) -> tuple[float, Stride]:
        unit = Stride(1.0, 0.0, min_peak_mps2)
        pairs = [paired_moves(_walk(parts, unit), known) for parts, known in walks]
        products = np.array([np.vdot(moves.estimate_m, moves.label_m) for moves in pairs])
        power = sum(np.vdot(moves.estimate_m, moves.estimate_m).real for moves in pairs)
        gain = (products if shared_heading else np.abs(products)).sum() / (power or np.inf)
        explained = abs(gain) ** 2 * power
        return explained, Stride(float(abs(gain)), float(np.angle(gain)), min_peak_mps2)

    walks = [(segments_of(r, _RATE_HZ, attitude), labels_of(r, labels)) for r in recordings]
    walks = [(parts, known) for parts, known in walks if parts]
    explained, stride = max(map(fit, _MIN_PEAKS_MPS2), key=lambda result: result[0])
    if not explained:
        raise InputError("No steps were found between the labels. Check that they share a clock.")
    return stride
