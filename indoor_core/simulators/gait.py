"""A walker with a phone: a timed path in; IMU, attitude, barometer and truth out.

The body is an inverted pendulum that bounces once a step and sways once a stride. The phone hangs
from it on a limb that swings. The sensors are derivatives of that one pose, so they agree with
each other, but they are far more regular than a real walk.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float64
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from indoor_core.errors import InputError
from indoor_core.recording import GRAVITY_MPS2, Imu, Pressure, Recording
from indoor_core.track import Track, interpolate

_FIELD_ENU_UT = (0.0, 22.0, -42.0)
_SEA_LEVEL_HPA = 1013.25
_SCALE_HEIGHT_M = 8434.0
_BAROMETER_HZ = 5.0
_USUAL_SPEED_MPS = 1.3
_STAIR_TREAD_M = 0.3
_STAIR_SLOPE = 0.5
_CORNER_S = 0.35  # Corners, starts and stops are rounded over about this long.


class _Placement(NamedTuple):
    limb_m: float  # From the joint down to the phone.
    swing_deg: tuple[float, float, float]  # Pitch, roll and yaw at the usual speed.
    pitch_deg: float  # The phone on the limb: 0 is face up and top forward, 90 is upright.
    mount_spread_deg: tuple[float, float, float]  # Between walkers, as pitch, roll and yaw.
    bounce: float  # The share of the body's bounce that reaches the phone.


PLACEMENTS = {
    "hand": _Placement(0.0, (2.0, 2.5, 2.5), 15.0, (10.0, 3.0, 2.0), 0.9),
    "swinging": _Placement(0.6, (20.0, 4.0, 8.0), -30.0, (25.0, 90.0, 15.0), 1.0),
    "pocket": _Placement(0.17, (19.0, 5.0, 8.0), -90.0, (12.0, 20.0, 120.0), 1.2),
    "bag": _Placement(0.3, (3.0, 3.0, 6.0), 90.0, (40.0, 90.0, 120.0), 1.0),
}


@dataclass(frozen=True)
class SensorErrors:
    """Standard deviations. A bias is drawn once a walk, noise once a sample."""

    acc_noise_mps2: float = 0.03
    acc_bias_mps2: float = 0.05
    gyro_noise_radps: float = 0.003
    gyro_bias_radps: float = 0.0005
    mag_noise_ut: float = 0.5
    heading_error_deg: float = 4.0  # Of the compass and the phone's attitude; it wanders slowly.
    pressure_noise_hpa: float = 0.02
    pressure_drift_hpa: float = 0.05


PERFECT_SENSORS = SensorErrors(0, 0, 0, 0, 0, 0, 0, 0)


def random_path(
    duration_s: float, *, seed: int = 0, stairs: bool = False
) -> tuple[Track, Float64[np.ndarray, " time"]]:
    """A wander from (0, 0) with turns, changes of pace and stops, and its heights in metres."""
    rng = np.random.default_rng(seed)
    pace_mps, heading = rng.uniform(0.7, 1.6), rng.uniform(-np.pi, np.pi)
    rows = [np.zeros(4)]  # Time, x, y, height.
    while rows[-1][0] < duration_s:
        leg_s, speed_mps, slope = rng.uniform(1.5, 8.0), pace_mps * rng.uniform(0.8, 1.15), 0.0
        kind = rng.random()
        if kind < 0.12:
            speed_mps = 0.0
        elif stairs and kind < 0.3:
            speed_mps, slope = 0.5, rng.choice([-_STAIR_SLOPE, _STAIR_SLOPE])
        heading += rng.choice([0.0, np.pi / 2, -np.pi / 2]) + rng.normal(0, 0.4)
        direction = np.array([np.cos(heading), np.sin(heading), slope])
        rows.append(rows[-1] + leg_s * np.r_[1.0, speed_mps * direction])
    corners = np.array(rows)
    time_s = np.r_[corners[corners[:, 0] < duration_s, 0], duration_s]
    xyz_m = interpolate(time_s, corners[:, 0], corners[:, 1:])
    return Track(time_s, xyz_m[:, :2], name=f"walk{seed}"), xyz_m[:, 2]


def simulate_walk(
    path: Track,
    height_m: Float64[np.ndarray, " time"] | None = None,
    *,
    placement: str = "hand",
    errors: SensorErrors | None = None,
    rate_hz: float = 50.0,
    seed: int = 0,
) -> Recording:
    """What a phone senses along `path`.

    Args:
        path: Corners and their times, x east and y north. A repeated position is a stop.
        height_m: The height at each corner. A slope is climbed as stairs; a rise on the spot is a
            lift.
        placement: One of `PLACEMENTS`.
        errors: The sensors' faults; by default those of an ordinary phone.
        rate_hz: The IMU's sample rate.
        seed: Draws the walker's build, the way the phone sits, and the errors.

    Returns:
        A recording whose truth is the path with its corners rounded, at the IMU's times.
    """
    if placement not in PLACEMENTS:
        raise InputError(f"No placement is called {placement!r}; use {', '.join(PLACEMENTS)}.")
    if len(path) < 2 or np.any(np.diff(path.time_s) <= 0) or np.ptp(path.time_s) * rate_hz < 3:
        raise InputError("A path needs increasing times that span at least three samples.")
    rng = np.random.default_rng(seed)
    errors = errors or SensorErrors()
    corner_s = path.time_s - path.time_s[0]
    elapsed_s = np.arange(int(corner_s[-1] * rate_hz + 1e-6) + 1) / rate_hz
    corners_m = np.c_[
        path.xy_m - path.xy_m[0], np.zeros(len(path)) if height_m is None else height_m
    ]
    body_m = _round_corners(interpolate(elapsed_s, corner_s, corners_m), rate_hz)
    phone_m, attitude = _phone_pose(body_m, PLACEMENTS[placement], rate_hz, rng)
    time_s = path.time_s[0] + elapsed_s
    name = path.name or "walk"
    return Recording(
        name=name,
        imu=_sense_motion(time_s, phone_m, attitude, errors, rate_hz, rng),
        pressure=_sense_pressure(time_s, body_m[:, 2], errors, rng),
        truth=Track(
            time_s,
            body_m[:, :2] + path.xy_m[0],
            floor=path.at(time_s).floor,
            name=name,
        ),
        truth_attitude_wxyz=attitude.as_quat(scalar_first=True),
    )


def _round_corners(
    position_m: Float64[np.ndarray, "time 3"], rate_hz: float
) -> Float64[np.ndarray, "time 3"]:
    # Smoothing the moves, not the places, lets a walk begin at full speed.
    moves_m = gaussian_filter1d(np.diff(position_m, axis=0), _CORNER_S * rate_hz, axis=0)
    return position_m[0] + np.r_[np.zeros((1, 3)), np.cumsum(moves_m, axis=0)]


def _smooth_noise(
    rng: np.random.Generator, samples: int, period: float, columns: int = 1
) -> Float64[np.ndarray, "time column"]:
    """Smooth noise of about unit variance that changes over `period` samples."""
    phase = rng.uniform(0, 2 * np.pi, (6, columns))
    pace = rng.uniform(0.2, 1.8, (6, columns)) / period
    return np.sin(phase + pace * np.arange(samples)[:, None, None]).sum(axis=1) / np.sqrt(3)


def _facing_rad(
    velocity_mps: Float64[np.ndarray, "time 3"], rate_hz: float
) -> Float64[np.ndarray, " time"]:
    """Where the body faces, anticlockwise from north. In a stop it turns towards the next leg."""
    moving = np.flatnonzero(np.hypot(velocity_mps[:, 0], velocity_mps[:, 1]) > 0.1)
    if not len(moving):
        return np.zeros(len(velocity_mps))
    course = np.unwrap(np.arctan2(-velocity_mps[moving, 0], velocity_mps[moving, 1]))
    return gaussian_filter1d(np.interp(np.arange(len(velocity_mps)), moving, course), 0.2 * rate_hz)


def _phone_pose(
    body_m: Float64[np.ndarray, "time 3"],
    placement: _Placement,
    rate_hz: float,
    rng: np.random.Generator,
) -> tuple[Float64[np.ndarray, "time 3"], Rotation]:
    """The phone's position and attitude. The body's axes are right, forward and up."""
    samples = len(body_m)
    velocity_mps = np.gradient(body_m, 1 / rate_hz, axis=0)
    speed_mps = np.hypot(velocity_mps[:, 0], velocity_mps[:, 1])
    on_stairs = np.tanh(2 * np.abs(velocity_mps[:, 2]) / (speed_mps + 0.05) / _STAIR_SLOPE) ** 2
    # People speed up by lengthening and quickening their steps in equal measure.
    level_step_m = rng.normal(0.67, 0.03) * np.sqrt(speed_mps / _USUAL_SPEED_MPS + 1e-4)
    step_m = level_step_m + on_stairs * (_STAIR_TREAD_M - level_step_m)
    cadence_hz = speed_mps / step_m * (1 + 0.03 * _smooth_noise(rng, samples, rate_hz)[:, 0])
    stride_rad = rng.uniform(0, 2 * np.pi) + np.pi * np.cumsum(cadence_hz) / rate_hz
    intensity = np.tanh(speed_mps / 0.3) ** 2 * (level_step_m / 0.67 + 0.6 * on_stairs)

    def wave(per_stride: int, phase_rad: float = 0.0, spread_rad: float = 0.25) -> np.ndarray:
        size = rng.lognormal(0, 0.2) * (1 + 0.08 * _smooth_noise(rng, samples, 0.5 * rate_hz)[:, 0])
        return size * np.sin(per_stride * stride_rad + rng.normal(phase_rad, spread_rad))

    def harmonic(per_stride: int) -> np.ndarray:
        return rng.uniform(0, 1.2) / per_stride**2 * wave(per_stride, spread_rad=np.pi)

    # The body is fastest where it is lowest, as the heel strikes.
    sway_m = intensity[:, None] * np.stack(
        [
            0.018 * (wave(1, spread_rad=np.pi) + harmonic(3)),
            0.009 * intensity * (wave(2, -0.3) + 2 * harmonic(4) + harmonic(3)),
            0.028
            * intensity
            * placement.bounce
            * (wave(2, -np.pi / 2) + harmonic(4) + harmonic(6)),
        ],
        axis=-1,
    )
    side = rng.choice([0, np.pi])
    swing = np.stack([wave(1, side + lag) + harmonic(2) + harmonic(3) for lag in (1.2, 0, 1.2)], -1)
    swing_deg = intensity[:, None] * swing * placement.swing_deg * [1, *rng.choice([-1, 1], 2)]
    fidget_deg = 1.5 * _smooth_noise(rng, samples, 3 * rate_hz, 3)
    limb = Rotation.from_euler("xyz", swing_deg + fidget_deg, degrees=True)
    mount_deg = rng.normal([placement.pitch_deg, 0, 0], placement.mount_spread_deg)
    facing = Rotation.from_euler("z", _facing_rad(velocity_mps, rate_hz)[:, None])
    phone_m = body_m + facing.apply(sway_m + limb.apply([0, 0, -placement.limb_m]))
    return phone_m, facing * limb * Rotation.from_euler("xyz", mount_deg, degrees=True)


def _sense_motion(
    time_s: Float64[np.ndarray, " time"],
    phone_m: Float64[np.ndarray, "time 3"],
    attitude: Rotation,
    errors: SensorErrors,
    rate_hz: float,
    rng: np.random.Generator,
) -> Imu:
    """With the attitude R and the position p: acc = R' (p'' + g), gyro = log(R' dR) / dt."""

    def with_errors(vectors: np.ndarray, noise: float, bias: float = 0.0) -> np.ndarray:
        return vectors + rng.normal(0, bias, 3) + rng.normal(0, noise, vectors.shape)

    def with_ends(inner: np.ndarray) -> np.ndarray:
        return np.pad(inner, ((1, 1), (0, 0)), mode="edge")

    force_mps2 = with_ends(np.diff(phone_m, 2, axis=0)) * rate_hz**2 + [0, 0, GRAVITY_MPS2]
    acc_mps2 = attitude.apply(force_mps2, inverse=True)
    gyro_radps = with_ends((attitude[:-2].inv() * attitude[2:]).as_rotvec()) * rate_hz / 2
    misled_deg = errors.heading_error_deg * _smooth_noise(rng, len(time_s), 15 * rate_hz)
    believed = Rotation.from_euler("z", misled_deg, degrees=True) * attitude
    return Imu(
        time_s=time_s,
        acc_mps2=with_errors(acc_mps2, errors.acc_noise_mps2, errors.acc_bias_mps2),
        gyro_radps=with_errors(gyro_radps, errors.gyro_noise_radps, errors.gyro_bias_radps),
        mag_ut=with_errors(believed.apply(_FIELD_ENU_UT, inverse=True), errors.mag_noise_ut),
        attitude_wxyz=believed.as_quat(scalar_first=True),
    )


def _sense_pressure(
    time_s: Float64[np.ndarray, " time"],
    height_m: Float64[np.ndarray, " time"],
    errors: SensorErrors,
    rng: np.random.Generator,
) -> Pressure:
    read_s = np.arange(time_s[0], time_s[-1], 1 / _BAROMETER_HZ)
    pressure_hpa = _SEA_LEVEL_HPA * np.exp(-np.interp(read_s, time_s, height_m) / _SCALE_HEIGHT_M)
    pressure_hpa += (
        errors.pressure_drift_hpa * _smooth_noise(rng, len(read_s), 120 * _BAROMETER_HZ)[:, 0]
    )
    return Pressure(read_s, rng.normal(pressure_hpa, errors.pressure_noise_hpa))
