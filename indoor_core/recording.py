"""What a phone sensed during one walk."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64

from indoor_core.track import Track

GRAVITY_MPS2 = 9.80665


@dataclass(frozen=True, eq=False)
class Imu:
    """Inertial samples on one increasing clock, at the file's own rate, gaps included.

    Vectors are in the phone's frame. Acceleration includes gravity with the Android sign: a phone
    lying face up reads z = +9.81. The attitude turns the phone's frame into a world with z up,
    which is east-north-up if the phone knew north.
    """

    time_s: Float64[np.ndarray, " time"]
    acc_mps2: Float64[np.ndarray, "time 3"]
    gyro_radps: Float64[np.ndarray, "time 3"]
    mag_ut: Float64[np.ndarray, "time 3"] | None = None
    attitude_wxyz: Float64[np.ndarray, "time 4"] | None = None


@dataclass(frozen=True)
class Scan:
    """One WiFi report. Phones repeat old readings, so each may carry the time it was last seen."""

    time_s: float
    rss_dbm: Mapping[str, float]
    last_seen_s: Mapping[str, float] | None = None


@dataclass(frozen=True, eq=False)
class Pressure:
    """Barometer readings."""

    time_s: Float64[np.ndarray, " time"]
    pressure_hpa: Float64[np.ndarray, " time"]


@dataclass(frozen=True, eq=False)
class Recording:
    """Everything that one file holds, on one clock; what it lacks is None or empty.

    Attributes:
        name: The stem of the file or folder.
        imu: Motion sensors.
        scans: WiFi reports in time order.
        pressure: Barometer readings.
        waypoints: Places that the surveyor marked in passing.
        fixes: Absolute positions, such as those from 5G.
        truth: The path from a tracking system.
        truth_attitude_wxyz: The phone's attitude in the truth's frame, at the IMU's times.
        device: The phone's model, where the file names it.
    """

    name: str
    imu: Imu | None = None
    scans: tuple[Scan, ...] = ()
    pressure: Pressure | None = None
    waypoints: Track | None = None
    fixes: Track | None = None
    truth: Track | None = None
    truth_attitude_wxyz: Float64[np.ndarray, "time 4"] | None = None
    device: str | None = None
