"""Exports of the Sensor Logger app: a zip or folder with a table a sensor, in Unix nanoseconds."""

from pathlib import Path

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings import attitude
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import read_scans
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.tables import Table
from indoor_core.notes import note
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording

_MOTION = ("gyroscope", "accelerometer", "totalacceleration", "accelerometeruncalibrated")
TURN_S = 0.2  # The orientation has the gyroscope's rate and no lag, so short turns can be judged.


def is_unaltered(wxyz: attitude.Attitudes, imu: Imu) -> bool:
    """Whether an orientation fits the IMU. Some versions alter it when they standardise iOS."""
    return attitude.follows_gyroscope(wxyz, imu, TURN_S) and attitude.points_up(wxyz, imu.acc_mps2)


def note_altered(name: object) -> None:
    """Says that the orientation is set aside."""
    note(
        f"{name}: the orientation does not fit gravity and the gyroscope, so it is not used and"
        " north is unknown. Switch off Standardise Units & Frames in the app."
    )


def locate(candidate: Candidate) -> Path | None:
    """The zip or folder, if its tables are the app's."""
    if (bundle := candidate.bundle) is None:
        return None
    headers = (bundle.header(stem) for stem in (*_MOTION, "wifi"))
    found = any(header is not None and _is_export(header, bundle) for header in headers)
    return candidate.path if found else None


def _is_export(header: Table, bundle: Bundle) -> bool:
    """Early versions have no `seconds_elapsed`, but the metadata and the odd order of axes."""
    if header.find("seconds_elapsed") or header.columns == ["time", "z", "y", "x"]:
        return True
    return "metadata" in bundle and all(header.find(name) for name in ("time", "x", "y", "z"))


def read(path: Path, labels: bool) -> Recording:
    """Reads one export, in Unix seconds."""
    bundle = Bundle(path)
    metadata, wifi = _metadata(bundle), bundle.table("wifi")
    recording = Recording(
        path.stem,
        _imu(bundle, metadata) if not wifi or any(stem in bundle for stem in _MOTION) else None,
        read_scans(wifi) if wifi else (),
        make_pressure(path, _stream(bundle, "barometer", ("pressure",))),
        device=metadata.get("device name"),
    )
    bundle.note_unread()
    return recording


def _stream(
    bundle: Bundle, stem: str, axes: tuple[str, ...] = ("x", "y", "z")
) -> SensorSeries | None:
    table = bundle.table(stem)
    if table is None:
        return None
    stream = SensorSeries.of(table, table.require("time"), [table.require(axis) for axis in axes])
    return stream if len(stream.complete().time_s) else None


def _imu(bundle: Bundle, metadata: dict[str, str]) -> Imu:
    ios = metadata.get("platform", "").lower() == "ios"
    standardised = metadata.get("standardisation", "").lower() == "true"
    acc = _stream(bundle, "totalacceleration")
    if acc is None and "platform" not in metadata:
        raise InputError(
            f"{bundle.path} needs its Metadata.csv: iOS and Android differ in the sign of"
            " acceleration."
        )
    acc = acc or _acceleration(bundle, ios_conventions=ios and not standardised)
    gyro = _stream(bundle, "gyroscope") or _stream(bundle, "gyroscopeuncalibrated")
    mag = _stream(bundle, "magnetometer")
    turns = _stream(bundle, "orientation", ("qw", "qx", "qy", "qz"))
    if ios and turns:  # Standardising does not move north.
        turns = SensorSeries(turns.time_s, attitude.from_ios(turns.values))
    if standardised and turns:
        imu = make_imu(bundle.path, acc, gyro, mag)
        if not is_unaltered(quaternions.interpolate(imu.time_s, *turns.tidy()), imu):
            note_altered(bundle.path)
            return imu
    return make_imu(bundle.path, acc, gyro, mag, turns)


def _metadata(bundle: Bundle) -> dict[str, str]:
    table = bundle.table("metadata")
    return {
        key: value
        for key in ("platform", "standardisation", "device name")
        if table and (column := table.find(key)) and (value := table.labels(column)[0])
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
    linear = linear.where(gravity.covers(linear.time_s, attitude.MAX_BRIDGED_S))
    return SensorSeries(linear.time_s, linear.values + gravity.at(linear.time_s))
