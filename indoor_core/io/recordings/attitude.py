"""Checks a phone's own attitude against its sensors, and brings iOS's into the common frame."""

import numpy as np
from jaxtyping import Bool, Float64

from indoor_core.geometry import quaternions
from indoor_core.recording import GRAVITY_MPS2, Imu

MAX_BRIDGED_S = 0.25  # No motion is made up across a longer silence.
MIN_TURNS = 3
_CLEAR_TURN_RADPS = 0.25  # Well above a gyroscope's bias.

Attitudes = Float64[np.ndarray, "time 4"]


def from_ios(wxyz: Attitudes) -> Attitudes:
    """East-north-up, from Core Motion's world of north, west and up."""
    return quaternions.multiply(quaternions.about_axis(2, np.pi / 2), wxyz)


def has_north_along_x(wxyz: Attitudes, mag_ut: Float64[np.ndarray, "time 3"]) -> bool:
    """Whether the attitude turns the mean magnetic field nearer to +x, as iOS's does, than +y."""
    field_x_ut, field_y_ut, _ = quaternions.rotate(wxyz, mag_ut).mean(axis=0)
    return bool(field_x_ut > abs(field_y_ut))


def points_up(wxyz: Attitudes, acc_mps2: Float64[np.ndarray, "time 3"]) -> bool:
    """Whether the attitude turns the mean acceleration to within 45 degrees of the vertical."""
    return bool(quaternions.rotate(wxyz, acc_mps2)[:, 2].mean() > GRAVITY_MPS2 * np.sqrt(0.5))


def follows_gyroscope(wxyz: Attitudes, imu: Imu, turn_s: float = 2.0) -> bool:
    """Whether the attitude makes most of the gyroscope's clear turns, if there are a few.

    One that is frozen or inverted still points up while the phone is held flat. Long turns forgive
    an attitude that lags; short ones tell sooner, from the sway of a few steps.
    """
    followed = turns_followed(wxyz, imu, turn_s)
    return len(followed) < MIN_TURNS or bool(followed.mean() >= 0.5)


def turns_followed(wxyz: Attitudes, imu: Imu, turn_s: float) -> Bool[np.ndarray, " turn"]:
    """For each span of `turn_s` in which the gyroscope clearly turns, whether the attitude does."""
    time_s, gyro_radps = imu.time_s, imu.gyro_radps
    step_s = np.diff(time_s)[:, None]
    spans = np.flatnonzero(np.diff((time_s[:-1] - time_s[0]) // turn_s, prepend=-1))
    stated_rad = 2 * quaternions.multiply(quaternions.conjugate(wxyz[:-1]), wxyz[1:])[:, 1:]
    stated_rad, sensed_rad = (
        np.add.reduceat(turn_rad * (step_s <= MAX_BRIDGED_S), spans)
        for turn_rad in (stated_rad, gyro_radps[1:] * step_s)
    )
    square = (sensed_rad**2).sum(axis=1)
    clear = square > (_CLEAR_TURN_RADPS * turn_s) ** 2
    return ((stated_rad * sensed_rad).sum(axis=1) > square / 4)[clear]
