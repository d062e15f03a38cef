"""Sensor Logger's HTTP push: batches of separately stamped readings, joined into pieces."""

import collections
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from indoor_app.web.server.pieces import SensorChunk
from indoor_app.web.server.schemas import Many, Name
from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.streams import MAX_BRIDGED_S, SensorSeries, make_pressure, points_up
from indoor_core.io.scan_rows import group_readings
from indoor_core.recording import Imu, Scan

_XYZ = ("x", "y", "z")
_AXES = {
    "gyroscope": _XYZ,
    "totalacceleration": _XYZ,
    "accelerometer": _XYZ,
    "gravity": _XYZ,
    "orientation": ("qw", "qx", "qy", "qz"),
    "barometer": ("pressure",),
    "wifi": ("level",),
}
_LARGEST = 1e6
_SETTLING_S = 1.0  # By then every sensor that is switched on has reported.
_KEPT_S, _KEPT_ROWS = 3.0, 3000  # Of readings that wait for those of a slower sensor.


class PushedReading(BaseModel):
    """Its fields lie under `values`, or beside `name`."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)
    name: str = ""
    time: Annotated[float, Field(ge=0, le=1e19, description="Unix nanoseconds.")] = 0.0
    values: Any = None


class Push(BaseModel):
    """A message of Sensor Logger."""

    model_config = ConfigDict(coerce_numbers_to_str=True)
    message_id: int | None = Field(None, alias="messageId")
    session_id: Name = Field("", alias="sessionId")
    device_id: Name = Field("", alias="deviceId")
    payload: Many[PushedReading]


def _scans(time_s: np.ndarray, bssids: np.ndarray, rss_dbm: np.ndarray) -> Sequence[Scan]:
    keys = pd.DataFrame({"time": time_s})
    scan = group_readings(keys, pd.factorize(bssids)[0], rss_dbm)
    time_s = keys["time"].groupby(scan).transform("min").to_numpy()
    return make_scans("Sensor Logger", time_s, bssids, rss_dbm)


class PushedReadings(NamedTuple):
    """The readings of one message that tracking can use."""

    sensors: dict[str, SensorSeries]
    scans: Sequence[Scan]

    @classmethod
    def of(cls, push: Push) -> "PushedReadings":
        """Passes over other sensors, and readings that lack a value."""
        rows, bssids = collections.defaultdict[str, list[Any]](list), []
        try:
            for reading in push.payload:
                if axes := _AXES.get(name := reading.name.lower()):
                    fields = reading.values or reading.model_extra or {}
                    rows[name].append([reading.time / 1e9, *(fields[axis] for axis in axes)])
                    bssids += [str(fields["bssid"])] if name == "wifi" else []
            tables = {name: np.array(found, float) for name, found in rows.items()}
        except (KeyError, OverflowError, TypeError, ValueError):
            raise InputError("A reading lacks the numbers that Sensor Logger sends.") from None
        if any((np.abs(table[:, 1:]) > _LARGEST).any() for table in tables.values()):
            raise InputError("A reading is larger than any sensor gives.")
        if (turns := tables.get("orientation")) is not None:
            tables["orientation"] = turns[np.abs(turns[:, 1:]).max(axis=1) > 0.1]  # Zero is none.
        scans: Sequence[Scan] = ()
        if (wifi := tables.pop("wifi", None)) is not None:
            scans = _scans(wifi[:, 0], np.array(bssids, object), wifi[:, 1])
        sensors = {name: SensorSeries(t[:, 0], t[:, 1:]).tidy() for name, t in tables.items()}
        return cls({name: found for name, found in sensors.items() if len(found.time_s)}, scans)

    @property
    def size(self) -> int:
        """How many readings it holds."""
        counts = (len(sensor.time_s) for sensor in self.sensors.values())
        return sum(counts) + sum(len(scan.rss_dbm) for scan in self.scans)


class Joiner:
    """Joins one session's sensors at the gyroscope's times, across the edges of its batches."""

    def __init__(self) -> None:
        self._kept: dict[str, SensorSeries] = {}
        self._done_s = -np.inf
        self._parts: list[str] = []  # The sensors that sum to the acceleration with gravity.
        self._sign, self._has_attitude = 1.0, False

    def piece(self, batch: PushedReadings) -> SensorChunk:
        """Takes the batches in order."""
        sensors, pressure = dict(self._kept), None
        for name, new in batch.sensors.items():
            if name == "barometer":
                pressure = make_pressure("The barometer", new)
            else:
                pairs = zip(sensors.get(name, new), new, strict=True)
                sensors[name] = SensorSeries(*map(np.concatenate, pairs)).tidy()
        for name, (time_s, values) in sensors.items():
            first = max(np.searchsorted(time_s, time_s[-1] - _KEPT_S), len(time_s) - _KEPT_ROWS)
            self._kept[name] = SensorSeries(time_s[first:].copy(), values[first:].copy())
        piece = SensorChunk(self._imu(sensors), batch.scans, pressure)
        piece.check()
        return piece

    def _imu(self, sensors: dict[str, SensorSeries]) -> Imu | None:
        gyro = sensors.get("gyroscope")
        if gyro is None or not (self._parts or np.ptp(gyro.time_s) >= _SETTLING_S):
            return None
        if not self._parts:
            self._choose(sensors)
        new = gyro.time_s > self._done_s
        for name in self._parts:
            new &= sensors[name].covers(gyro.time_s, MAX_BRIDGED_S)
        if self._has_attitude:
            new &= gyro.time_s <= sensors["orientation"].time_s[-1]
        if not new.any():
            return None
        time_s = gyro.time_s[new]
        self._done_s = time_s[-1]
        acc_mps2 = self._sign * np.sum([sensors[name].at(time_s) for name in self._parts], axis=0)
        wxyz = (
            quaternions.interpolate(time_s, *sensors["orientation"]) if self._has_attitude else None
        )
        return Imu(time_s, acc_mps2, gyro.values[new], attitude_wxyz=wxyz)

    def _choose(self, sensors: dict[str, SensorSeries]) -> None:
        """A push does not name its platform, so the orientation has to show iOS's reversed sign."""
        total, attitude = "totalacceleration" in sensors, sensors.get("orientation")
        parts = ["totalacceleration"] if total else ["accelerometer", "gravity"]
        if not total and not {*parts, "orientation"} <= sensors.keys():
            raise InputError("Switch on Accelerometer, Gravity and Orientation beside Gyroscope.")
        if attitude is not None:
            acc_mps2 = np.sum([sensors[name].at(attitude.time_s) for name in parts], axis=0)
            self._sign = -1.0 if not total and points_up(attitude.values, -acc_mps2) else 1.0
            self._has_attitude = points_up(attitude.values, self._sign * acc_mps2)
        if not (total or self._has_attitude):
            raise InputError("The orientation does not fit gravity. Switch off Standardise Units.")
        self._parts = parts
