"""Recordings made ready for training: gap-free features, turned into the frame of their labels."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from indoor_core.errors import InputError
from indoor_core.recording import Recording
from odometry_jax.imu.features import Features, segments_of
from odometry_jax.labels import headings
from odometry_jax.labels.displacements import labels_of, paired_moves, thinned, within
from odometry_jax.models.step_counter import count_steps
from odometry_jax.odometer import Odometer

_MIN_SEGMENT_S = 2.0
_LABEL_INTERVAL_S = 0.1
_ODD_RAD = np.pi / 4


class LabelledWalk(NamedTuple):
    """Features without a gap, and labels whose times count from the first row."""

    features: Features
    label_s: Float64[np.ndarray, " labels"]
    label_xy_m: Float64[np.ndarray, "labels 2"]
    label_sigma_m: Float64[np.ndarray, " labels"]
    weight: float


class PreparedWalks(NamedTuple):
    """Walks, and the recordings among them, if any, whose phones all shared one world."""

    walks: list[LabelledWalk]
    sharing: list[Recording]


def prepare_walks(
    recordings: Sequence[Recording],
    weights: Sequence[float],
    rate_hz: int,
    attitude: str,
    kind: str,
) -> PreparedWalks:
    """Finds each recording's heading in the surest way that it allows.

    That is from a tracker's attitude, else from a tracked path's accelerations, else by comparing
    rough odometry with the labels. Walks of the last sort get one heading if they agree on it.
    """
    shipped = functools.cache(Odometer.load)
    parts, turns = [], {}
    for index, recording in enumerate(recordings):
        steered = attitude == "auto" and recording.truth_attitude_wxyz is not None
        source = headings.steered_by_truth(recording) if steered else recording
        segments = segments_of(source, rate_hz, attitude)
        segments = [s for s in segments if len(s.features) >= _MIN_SEGMENT_S * rate_hz]
        if segments and not steered and recording.truth is not None:
            truth = recording.truth.tidy()
            for start_s, rows in segments:
                rows[:] = headings.turned(
                    rows, headings.heading_from_truth(rows, start_s, rate_hz, truth)
                )
        elif segments and not steered:
            if headings.is_held_flat(np.concatenate([s.features for s in segments])):
                rough = count_steps(recording, attitude=attitude)
            else:
                rough = shipped().with_attitude(attitude).track(recording)
            turns[index] = headings.best_turn(paired_moves(rough, labels_of(recording, kind)))
        parts.append(segments)

    common_rad = headings.common_heading_rad(list(turns.values()))
    common_rad, sharing = (0.0, set()) if common_rad is None else (common_rad, set(turns))
    # A walk that is far off the others had a misled compass, or is on a map of its own.
    sharing -= {i for i in sharing if abs(np.angle(turns[i] / np.exp(1j * common_rad))) > _ODD_RAD}
    walks = []
    for index, (recording, segments) in enumerate(zip(recordings, parts, strict=True)):
        every_label = thinned(labels_of(recording, kind), _LABEL_INTERVAL_S)
        for start_s, features in segments:
            if index in turns:
                own_rad = float(np.angle(turns[index]))
                features = headings.turned(features, common_rad if index in sharing else own_rad)
            duration_s = len(features) / rate_hz
            labels = within(every_label, start_s, start_s + duration_s)
            label_s = np.clip(labels.time_s - start_s, 0, duration_s)
            if len(labels) > 1 and label_s[-1] > label_s[0]:
                assert labels.sigma_m is not None
                walks.append(
                    LabelledWalk(features, label_s, labels.xy_m, labels.sigma_m, weights[index])
                )
    if not walks:
        raise InputError(
            "No two labels fall within one unbroken segment of IMU samples. "
            "Check that labels and sensors share a clock."
        )
    return PreparedWalks(walks, [recordings[index] for index in sorted(sharing)])
