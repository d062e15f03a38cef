"""Finding the turn between a phone's world and the map that its labels are in.

A phone's world may be north-referenced, or new in each recording, and it may drift. A network can
learn only once that turn is taken out.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex, Float32, Float64
from scipy.ndimage import gaussian_filter1d, median_filter

from indoor_core.geometry.plane import as_complex
from indoor_core.recording import Recording
from indoor_core.track import Track
from odometry_jax.imu import attitude
from odometry_jax.imu.features import ACC, GYRO, ROTATION, Features, imu_of, rotation_of
from odometry_jax.labels.displacements import DisplacementPairs

_GLITCH_S = 2.0
_TURNING_BAND_S = (0.3, 1.5)  # Slower than steps, and faster than the error in tilt.
_DRIFT_S = 25.0
_MIN_AGREEMENT = 0.85
_MIN_WALKS_TO_AGREE = 3


def steered_by_truth(recording: Recording) -> Recording:
    """The recording with the tracker's heading in its attitude.

    The tilt stays the phone's own, since a tracker's markers sit a few degrees askew.
    """
    imu, wxyz = imu_of(recording), recording.truth_attitude_wxyz
    if wxyz is None:
        return recording
    if imu.attitude_wxyz is not None:
        turn = np.nan_to_num(np.exp(1j * attitude.heading_between(imu.attitude_wxyz, wxyz)))
        # A median keeps the jumps of the phone's compass, and drops the tracker's brief flips.
        size = round(_GLITCH_S / np.median(np.diff(imu.time_s))) | 1
        cos, sin = (median_filter(part, size) for part in (turn.real, turn.imag))
        wxyz = attitude.turn_heading(imu.attitude_wxyz, np.arctan2(sin, cos))
    return dataclasses.replace(recording, imu=dataclasses.replace(imu, attitude_wxyz=wxyz))


def heading_from_truth(
    features: Features, start_s: float, rate_hz: int, truth: Track
) -> Float64[np.ndarray, " time"]:
    """The slowly drifting turn under which the sensed acceleration best matches the path's."""
    every = max(1, rate_hz // 10)

    def band(values: np.ndarray) -> np.ndarray:
        fast, slow = (gaussian_filter1d(values, span_s * rate_hz) for span_s in _TURNING_BAND_S)
        return (fast - slow)[::every]

    rows = np.arange(len(features))
    place = as_complex(truth.at(start_s + (rows + 0.5) / rate_hz).xy_m)
    product = band(np.gradient(np.gradient(place))) * np.conj(band(as_complex(features[:, :2])))
    angle_rad = np.unwrap(np.angle(gaussian_filter1d(product, _DRIFT_S * rate_hz / every)))
    return np.interp(rows, rows[::every], angle_rad)


def best_turn(moves: DisplacementPairs) -> complex:
    """Its angle takes the estimate onto the labels, and its size is the weight of the evidence."""
    return complex(np.vdot(moves.estimate_m, moves.label_m))


def common_heading_rad(turns: Sequence[complex]) -> float | None:
    """The turn that several walks share, or None if they differ or are too few to tell."""
    total, weight = np.sum(turns), np.abs(turns).sum()
    if np.count_nonzero(turns) < _MIN_WALKS_TO_AGREE or abs(total) < _MIN_AGREEMENT * weight:
        return None
    return float(np.angle(total))


def turned(
    features: Float32[np.ndarray, "*rows 15"], angle_rad: Float64[np.ndarray, "*#rows"] | float
) -> Float32[np.ndarray, "*rows 15"]:
    """The features of the same walk in a world that is turned anticlockwise."""
    turn: Complex[np.ndarray, "..."] = np.exp(1j * np.asarray(angle_rad)).astype(np.complex64)
    east = [ACC.start, GYRO.start, *range(ROTATION.start, ROTATION.start + 3)]
    north = [ACC.start + 1, GYRO.start + 1, *range(ROTATION.start + 3, ROTATION.start + 6)]
    level = (features[..., east] + 1j * features[..., north]) * turn[..., None]
    result = features.copy()
    result[..., east], result[..., north] = level.real, level.imag
    return result


def is_held_flat(features: Features) -> bool:
    """Whether the screen mostly faces up, so that the phone's top shows the way."""
    return bool(np.median(rotation_of(features)[:, 2, 2]) > np.sqrt(0.5))
