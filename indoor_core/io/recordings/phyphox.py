"""Exports of the phyphox app: a table a sensor, told apart by their units or else their names."""

import re
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.tables import Column, Table, split_unit
from indoor_core.io.tracks import TIME
from indoor_core.recording import Recording

_BY_UNIT = {"m/s^2": "acc", "m/s²": "acc", "rad/s": "gyro", "µt": "mag", "μt": "mag", "hpa": "bar"}
_BY_TABLE = {
    "accelerometer": "acc",
    "linear acceleration": "linear",
    "linear accelerometer": "linear",
    "gyroscope": "gyro",
    "magnetometer": "mag",
    "pressure": "bar",
    "barometer": "bar",
    "raw data": None,
}
_AXIS = re.compile(r"(?:(?:linear)?acc(?:eleration)?|gyro?(?:scope)?|mag(?:neticfield)?)?([xyz])")


def locate(candidate: Candidate) -> Path | None:
    """The zip, folder or spreadsheet, if its tables are the app's. A lone table is a plain one."""
    if (bundle := candidate.bundle) is None:
        return None
    named = "accelerometer" in bundle and "gyroscope" in bundle  # Reading it names what it lacks.
    motion = (stem for stem, sensor in _BY_TABLE.items() if sensor not in ("mag", "bar"))
    return candidate.path if named or any(_sensors(bundle, stem) for stem in motion) else None


def _sensors(bundle: Bundle, stem: str) -> dict[str, list[Column]]:
    """Each sensor's columns in the order x, y, z; acceleration without gravity is `linear`."""
    header = None if "gravity" in stem else bundle.header(stem)
    if header is None or _time_column(header) is None:
        return {}
    axes: dict[str, dict[str, Column]] = {}
    for column in header.columns:
        name, unit = split_unit(column)
        sensor = _BY_UNIT.get(unit) if unit else _BY_TABLE.get(stem)
        if sensor == "acc" and "linear" in name + stem:
            sensor = "linear"
        if sensor == "bar" and (unit or name in ("x", "p", "pressure")):
            axes[sensor] = {"": column}
        elif sensor and (axis := _AXIS.fullmatch(name)):
            axes.setdefault(sensor, {})[axis[1]] = column
    return {
        sensor: [columns[axis] for axis in sorted(columns)]
        for sensor, columns in axes.items()
        if len(columns) == (1 if sensor == "bar" else 3)
    }


def _time_column(table: Table) -> Column | None:
    first = table.columns[0]  # Its name may be translated.
    return first if split_unit(first)[1] == "s" else table.find(*TIME)


def read(path: Path, labels: bool) -> Recording:
    """Reads one export, in seconds since its start with the pauses put back."""
    bundle = Bundle(path)
    events = bundle.table("time") or bundle.table("metadata time")
    found = {stem: _sensors(bundle, stem) for stem in bundle}
    for stem in ("accelerometer", "gyroscope"):
        if not found.get(stem) and bundle.table(stem):
            raise InputError(
                f"{path}: the {stem}'s table needs the columns 'Time (s)' or 't', and 'x', 'y' and"
                " 'z' in m/s^2 or rad/s."
            )
    offered = {sensor for sensors in found.values() for sensor in sensors}
    if "linear" in offered and "acc" not in offered:
        raise InputError(f"{path}: gravity is missing. Record 'Acceleration with g' in phyphox.")
    streams: dict[str, SensorSeries] = {}
    for stem, sensors in found.items():
        wanted = sensors.keys() - streams.keys() - {"linear"}
        if wanted and (table := bundle.table(stem)):
            time = _time_column(table) or table.columns[0]
            time_s = _with_pauses(table.times_s(time), events)
            streams |= {name: SensorSeries(time_s, table.numbers(sensors[name])) for name in wanted}
            used = [column for name in wanted for column in sensors[name]]
            lengths = [column for column in table.columns if "absolute" in split_unit(column)[0]]
            table.note_unused([time, *used, *lengths])
    imu = make_imu(path, streams.get("acc"), streams.get("gyro"), streams.get("mag"))
    pressure, device = make_pressure(path, streams.get("bar")), _device(bundle)
    bundle.note_unread()
    return Recording(path.stem, imu, pressure=pressure, device=device)


def _device(bundle: Bundle) -> str | None:
    table = bundle.table("device") or bundle.table("metadata device")
    if table is None or len(table.columns) != 2:
        return None
    return dict(zip(*map(table.labels, table.columns), strict=True)).get("deviceModel")


def _with_pauses(experiment_s: np.ndarray, events: Table | None) -> np.ndarray:
    """Experiment time stands still during a pause, which would join two walks into one."""
    if events is None:
        return experiment_s
    clocks = events.numbers([events.require("experiment time"), events.require("system time")])
    started = [str(event).upper() == "START" for event in events.labels(events.require("event"))]
    if not any(started):
        return experiment_s
    start_s, unix_s = clocks[started].T
    paused_s = (unix_s - unix_s[0]) - (start_s - start_s[0])
    return experiment_s + paused_s[np.searchsorted(start_s[1:], experiment_s)]
