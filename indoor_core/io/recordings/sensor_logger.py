"""Exports of the Sensor Logger app: a zip or folder with one CSV a sensor, in Unix nanoseconds."""

import dataclasses
from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import read_scans
from indoor_core.io.recordings.streams import (
    MAX_BRIDGED_S,
    SensorSeries,
    follows_gyroscope,
    make_imu,
    make_pressure,
    points_up,
)
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording

_MOTION = ("gyroscope", "accelerometer", "totalacceleration", "accelerometeruncalibrated")


def locate(candidate: Candidate) -> Path | None:
    """The zip or folder, if its tables have the app's two time columns."""
    if (bundle := candidate.bundle) is None:
        return None
    headers = (bundle.header(stem) for stem in (*_MOTION, "wifi"))
    found = any(header is not None and header.find("seconds_elapsed") for header in headers)
    return candidate.path if found else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one export, in Unix seconds."""
    bundle = Bundle(path)
    wifi = bundle.table("wifi")
    return Recording(
        path.stem,
        _imu(bundle) if not wifi or any(stem in bundle for stem in _MOTION) else None,
        read_scans(wifi) if wifi else (),
        make_pressure(path, _stream(bundle, "barometer", ("pressure",))),
    )


def _stream(
    bundle: Bundle, stem: str, axes: tuple[str, ...] = ("x", "y", "z")
) -> SensorSeries | None:
    table = bundle.table(stem)
    if table is None:
        return None
    stream = SensorSeries.of(table, table.require("time"), [table.require(axis) for axis in axes])
    return stream if len(stream.complete().time_s) else None


def _imu(bundle: Bundle) -> Imu:
    metadata = _metadata(bundle)
    ios, standardised = metadata.get("platform") == "ios", metadata.get("standardisation") == "true"
    acc = _stream(bundle, "totalacceleration")
    if acc is None and "platform" not in metadata:
        raise InputError(
            f"{bundle.path} needs its Metadata.csv: iOS and Android differ in the sign of"
            " acceleration."
        )
    acc = acc or _acceleration(bundle, ios_conventions=ios and not standardised)
    gyro = _stream(bundle, "gyroscope") or _stream(bundle, "gyroscopeuncalibrated")
    attitude = _stream(bundle, "orientation", ("qw", "qx", "qy", "qz"))
    mag = _stream(bundle, "magnetometer")
    if not (standardised and attitude):
        return make_imu(bundle.path, acc, gyro, mag, attitude)
    # Some versions alter the quaternion when they standardise; it is used only if it is sound.
    imu = make_imu(bundle.path, acc, gyro, mag)
    wxyz = quaternions.interpolate(imu.time_s, *attitude.tidy())
    sound = points_up(wxyz, imu.acc_mps2) and follows_gyroscope(wxyz, imu.time_s, imu.gyro_radps)
    return dataclasses.replace(imu, attitude_wxyz=wxyz) if sound else imu


def _metadata(bundle: Bundle) -> dict[str, str]:
    table = bundle.table("metadata")
    return {
        key: str(table.labels(column)[0]).lower()
        for key in ("platform", "standardisation")
        if table and (column := table.find(key))
    }


def _acceleration(bundle: Bundle, ios_conventions: bool) -> SensorSeries | None:
    if ios_conventions:
        if total := _with_gravity(bundle):
            return total.scaled(-1.0)
        if in_g := _stream(bundle, "accelerometeruncalibrated"):
            return in_g.scaled(-GRAVITY_MPS2)
    elif total := _stream(bundle, "accelerometeruncalibrated") or _with_gravity(bundle):
        return total
    if "accelerometer" in bundle:
        raise InputError(
            f"{bundle.path}: gravity is missing, since Accelerometer.csv leaves it out. Switch on"
            " Gravity or uncalibrated sensors in the app."
        )
    return None


def _with_gravity(bundle: Bundle) -> SensorSeries | None:
    linear, gravity = _stream(bundle, "accelerometer"), _stream(bundle, "gravity")
    if linear is None or gravity is None:
        return None
    gravity = gravity.tidy()
    keep = gravity.covers(linear.time_s, MAX_BRIDGED_S)
    return SensorSeries(linear.time_s[keep], linear.values[keep] + gravity.at(linear.time_s[keep]))
