"""Sensor Logger's HTTP push: batches of separately stamped readings, joined into pieces."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BaseModel, ConfigDict, Field

from indoor_app.tracking.chunks import SensorChunk
from indoor_app.web.server.pieces import check_post
from indoor_app.web.server.schemas import Many, Name
from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings import attitude
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.sensor_logger import TURN_S, is_unaltered, note_altered
from indoor_core.io.recordings.streams import SensorSeries, make_pressure
from indoor_core.io.scan_rows import group_readings
from indoor_core.notes import listed, note
from indoor_core.recording import Imu, Scan

_XYZ = ("x", "y", "z")
_AXES = {
    "gyroscope": _XYZ,
    "totalacceleration": _XYZ,
    "accelerometer": _XYZ,
    "gravity": _XYZ,
    "magnetometer": _XYZ,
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
    others: frozenset[str] = frozenset()  # The names of the sensors that it cannot use.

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
        others = frozenset(reading.name.lower() for reading in push.payload).difference(_AXES)
        return cls({name: s for name, s in sensors.items() if len(s.time_s)}, scans, others)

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
        self._sign, self._has_attitude, self._north_along_x = 1.0, False, False
        self._may_be_standardised = self._has_noted_others = False
        self._turns = self._turns_followed = 0

    def piece(self, batch: PushedReadings) -> SensorChunk:
        """Takes the batches in order."""
        if batch.others and not self._has_noted_others:
            note(f"Sensors that are not used: {listed(sorted(batch.others))}.")
            self._has_noted_others = True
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
        check_post(piece)
        return piece

    def _imu(self, sensors: dict[str, SensorSeries]) -> Imu | None:
        gyro = sensors.get("gyroscope")
        if gyro is None or not (self._parts or np.ptp(gyro.time_s) >= _SETTLING_S):
            return None
        if not self._parts:
            self._choose(sensors)
        imu = self._joined(sensors, self._has_attitude)
        if not (new := imu.time_s > self._done_s).any():
            return None
        if (wxyz := imu.attitude_wxyz) is not None:
            if self._may_be_standardised:
                self._watch_turns(wxyz, imu)
            wxyz = attitude.from_ios(wxyz[new]) if self._north_along_x else wxyz[new]
        self._done_s = imu.time_s[-1]
        return Imu(imu.time_s[new], imu.acc_mps2[new], imu.gyro_radps[new], attitude_wxyz=wxyz)

    def _watch_turns(self, wxyz: attitude.Attitudes, imu: Imu) -> None:
        """A phone that lay still at first shows an altered orientation only when it turns."""
        followed = attitude.turns_followed(wxyz, imu, TURN_S)
        self._turns += len(followed)
        self._turns_followed += int(followed.sum())
        if self._turns >= attitude.MIN_TURNS and 2 * self._turns_followed < self._turns:
            raise InputError(
                "The orientation does not turn as the gyroscope does. Switch off Standardise Units"
                " & Frames, and record again."
            )

    def _joined(self, sensors: dict[str, SensorSeries], with_attitude: bool) -> Imu:
        """All the kept samples that every sensor has reached."""
        gyro = sensors["gyroscope"]
        for name in self._parts:
            gyro = gyro.where(sensors[name].covers(gyro.time_s, attitude.MAX_BRIDGED_S))
        wxyz = None
        if with_attitude:
            gyro = gyro.where(gyro.time_s <= sensors["orientation"].time_s[-1])
            wxyz = quaternions.interpolate(gyro.time_s, *sensors["orientation"])
        acc_mps2 = np.sum([sensors[name].at(gyro.time_s) for name in self._parts], axis=0)
        return Imu(gyro.time_s, self._sign * acc_mps2, gyro.values, attitude_wxyz=wxyz)

    def _choose(self, sensors: dict[str, SensorSeries]) -> None:
        """A push does not name its platform, so its readings have to show it.

        Only Android sends the total acceleration, and only an iPhone the reversed sign. With
        neither it may be an iPhone that standardises, whose north only a magnetometer shows.
        """
        android = "totalacceleration" in sensors
        parts = ["totalacceleration"] if android else ["accelerometer", "gravity"]
        if not android and not {*parts, "orientation"} <= sensors.keys():
            raise InputError("Switch on Accelerometer, Gravity and Orientation beside Gyroscope.")
        self._parts = parts
        if "orientation" not in sensors:
            return
        imu = self._joined(sensors, with_attitude=True)
        if (wxyz := imu.attitude_wxyz) is None or not len(wxyz):
            self._parts = []  # The sensors have no time in common yet.
        elif not android and is_unaltered(wxyz, dataclasses.replace(imu, acc_mps2=-imu.acc_mps2)):
            self._sign, self._has_attitude, self._north_along_x = -1.0, True, True
        elif not is_unaltered(wxyz, imu):
            note_altered("Sensor Logger")
        else:
            self._has_attitude, self._may_be_standardised = True, not android
            if not android:
                self._north_along_x = _north_is_along_x(wxyz, imu, sensors.get("magnetometer"))


def _north_is_along_x(wxyz: np.ndarray, imu: Imu, mag: SensorSeries | None) -> bool:
    if mag is not None:
        return attitude.has_north_along_x(wxyz, mag.at(imu.time_s))
    note(
        "North is taken to be as on Android. On an iPhone, switch off Standardise Units & Frames"
        " or switch on Magnetometer."
    )
    return False
