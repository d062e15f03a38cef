"""Reads a recording that is one table, by the description of its columns."""

import math
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.geometry import quaternions
from indoor_core.io.recordings import attitude
from indoor_core.io.recordings.app_columns import AppColumns, SensorColumns
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.side_tables import saved_forms
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure, make_track
from indoor_core.io.tables import Column, Table, plain_name, read_table, split_unit
from indoor_core.notes import note
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording

_AXES = dict.fromkeys(["acc", "linear_acc", "gyro", "mag"], "xyz")
_AXES |= {"attitude": "wxyz", "truth_attitude": "wxyz", "truth": "xy", "fixes": "xy"}
_AXES |= {"pressure": "p"}
_LABELS = ("truth", "truth_attitude")
# What turns each unit into m/s^2, rad/s or microtesla.
_FACTORS = {
    "acc": dict.fromkeys(["m/s^2", "m/s2", "m/s²", "m/s/s", "mps2"], 1.0)
    | {"g": GRAVITY_MPS2, "mg": GRAVITY_MPS2 / 1000},
    "gyro": dict.fromkeys(["rad/s", "rad/sec", "rad_s", "radps", "rad"], 1.0)
    | dict.fromkeys(["deg/s", "deg/sec", "deg_s", "°/s", "dps", "deg"], math.pi / 180),
    "mag": {"ut": 1.0, "µt": 1.0, "μt": 1.0, "nt": 1e-3, "gauss": 100.0},
}


class SensorTableFormat:
    """The format of recordings whose one table has these columns."""

    def __init__(self, app: AppColumns) -> None:
        self._app = app

    def locate(self, candidate: Candidate) -> Path | None:
        """The table, or the folder that stands for it."""
        path, inside = candidate.path, self._app.inside
        if inside and path.is_dir():
            candidate = Candidate(self._table_path(path))
        if not any(candidate.has_columns(*marks) for marks in self._app.marks):
            return None
        if inside and plain_name(path).with_suffix("").match(inside):
            return path.parents[inside.count("/")]
        return path

    def read(self, path: Path, labels: bool) -> Recording:
        """Reads the table."""
        return read_sensor_table(read_table(self._table_path(path)), self._app, labels)

    def _table_path(self, path: Path) -> Path:
        inside = saved_forms(path / self._app.inside) if self._app.inside else []
        return inside[0] if inside else path


def read_sensor_table(table: Table, app: AppColumns, labels: bool) -> Recording:
    """Sensors may share rows, leave each other's cells empty, or each have a column of times."""
    sensors = _Sensors(table, app)
    if not sensors.find("acc") and sensors.find("linear_acc"):
        raise InputError(
            f"{table.name}: gravity is missing. Record total acceleration, not linear."
        )
    imu = _imu(table.name, sensors, app)
    pressure, fixes = make_pressure(table.name, sensors.read("pressure")), sensors.read("fixes")
    truth, turns = (sensors.read(label) if labels else None for label in _LABELS)
    true_wxyz = None
    if turns is not None and len((turns := turns.tidy()).time_s):
        true_wxyz = quaternions.interpolate(imu.time_s, *turns)
    sensors.note_unused()
    return Recording(
        table.name,
        imu,
        pressure=pressure,
        fixes=fixes and make_track(fixes),
        truth=truth and make_track(truth),
        truth_attitude_wxyz=true_wxyz,
    )


def _imu(name: str, sensors: "_Sensors", app: AppColumns) -> Imu:
    acc, gyro = sensors.require("acc"), sensors.require("gyro")
    turns = sensors.read("attitude")
    if app.holds_values:
        acc = acc.without_zeros()
    if app.ios:
        acc = acc.scaled(-1.0)
        turns = turns and SensorSeries(turns.time_s, attitude.from_ios(turns.values))
    imu = make_imu(name, acc, gyro, sensors.read("mag"), turns)
    sign_is_open = not app.ios and imu.attitude_wxyz is None
    if sign_is_open and np.median(imu.acc_mps2[:, 2]) < -GRAVITY_MPS2 / 2:
        note(
            f"{name}: the phone seems to face down throughout. If it did not, this is iOS's sign,"
            " which mirrors the track: negate the three acceleration columns."
        )
    return imu


class _Sensors:
    """Takes sensors from a table, and keeps count of the columns that it has used."""

    def __init__(self, table: Table, app: AppColumns) -> None:
        self._table, self._app = table, app
        self._times_s: dict[Column, np.ndarray] = {}
        self._used: list[Column] = []

    def find(self, sensor: str) -> SensorColumns | None:
        """The first of a sensor's possible sets of columns of which the table has any."""
        for columns in self._app.sensors.get(sensor, ()):
            if any(self._table.find(*names) is not None for names in _aliases(sensor, columns)):
                return columns
        return None

    def read(self, sensor: str) -> SensorSeries | None:
        return self.require(sensor) if self.find(sensor) else None

    def require(self, sensor: str) -> SensorSeries:
        columns = self.find(sensor) or self._app.sensors[sensor][0]
        values = self._values(sensor, columns)
        if columns.plus:
            values = values + self._values(sensor, columns._replace(names=[columns.plus]))
        series = SensorSeries(self._time_s(columns), values)
        if self._app.holds_values:  # Of the rows with one stamp, the last is up to date.
            return series.where(np.diff(series.time_s, append=np.inf) != 0)
        return series

    def note_unused(self) -> None:
        """Labels that were left unread on purpose are no loss."""
        unread = (
            self._table.find(*names)
            for label in _LABELS
            for columns in self._app.sensors.get(label, ())
            for names in _aliases(label, columns)
        )
        self._table.note_unused([*self._used, *self._times_s, *unread])

    def _values(self, sensor: str, columns: SensorColumns) -> np.ndarray:
        found = [self._table.require(*names) for names in _aliases(sensor, columns)]
        self._used += found
        return self._table.numbers(found) * [self._factor(sensor, c, columns.unit) for c in found]

    def _factor(self, sensor: str, column: Column, usual_unit: str) -> float:
        factors, unit = _FACTORS.get(sensor, {}), split_unit(column)[1].replace(" ", "")
        if unit in factors or usual_unit:
            return factors.get(unit) or factors[usual_unit]
        if unit and factors:
            known = ", ".join(factors)
            raise InputError(f"{self._table.name}: the unit of {column!r} is unknown. Use {known}.")
        return 1.0

    def _time_s(self, columns: SensorColumns) -> np.ndarray:
        table, ticks_per_s = self._table, self._app.ticks_per_s
        time = table.require(*filter(None, [columns.time, *self._app.time]))
        if time not in self._times_s:
            time_s = table.numbers(time) / ticks_per_s if ticks_per_s else table.times_s(time)
            self._times_s[time] = time_s
        return self._times_s[time]


def _aliases(sensor: str, columns: SensorColumns) -> list[list[str]]:
    """For each axis, the names that its column may have."""
    return [[name.format(axis) for name in columns.names] for axis in columns.axes or _AXES[sensor]]
