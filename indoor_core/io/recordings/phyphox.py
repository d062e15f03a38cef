"""Exports of the phyphox app: tables of `Time (s)` and values, told apart by their units."""

import re
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.io.recordings.bundle import Bundle
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.tables.table import Column, Table, split_unit
from indoor_core.recording import Recording

_SENSORS = {"m/s^2": "acc", "m/s²": "acc", "rad/s": "gyro", "µt": "mag", "μt": "mag", "hpa": "bar"}
_STEMS = ("accelerometer", "gyroscope", "linear acceleration", "linear accelerometer", "raw data")
_AXIS = re.compile(r"(?:(?:linear)?acceleration|gyroscope|magneticfield)?([xyz])")


def locate(candidate: Candidate) -> Path | None:
    """The zip or folder, if its tables have the app's headers. A lone table is a plain one."""
    bundle = candidate.bundle
    found = bundle is not None and any(_is_export(bundle.header(stem)) for stem in _STEMS)
    return candidate.path if found else None


def _is_export(header: Table | None) -> bool:
    return header is not None and split_unit(header.columns[0])[1] == "s" and bool(_sensors(header))


def _sensors(table: Table) -> dict[str, list[Column]]:
    """Each sensor's columns in the order x, y, z; acceleration without gravity is `linear`."""
    axes: dict[str, dict[str, Column]] = {}
    for column in table.columns:
        name, unit = split_unit(column)
        sensor = _SENSORS.get(unit)
        if sensor == "bar":
            axes[sensor] = {"": column}
        elif sensor and (axis := _AXIS.fullmatch(name)):
            axes.setdefault("linear" if "linear" in name else sensor, {})[axis[1]] = column
    return {
        sensor: [columns[axis] for axis in sorted(columns)]
        for sensor, columns in axes.items()
        if len(columns) == 3 or sensor == "bar"
    }


def read(path: Path, labels: bool) -> Recording:
    """Reads one export, in seconds since its start with the pauses put back."""
    bundle = Bundle(path)
    streams: dict[str, SensorSeries] = {}
    for stem in bundle:
        table = bundle.table(stem) if _is_export(bundle.header(stem)) else None
        if table is None or "gravity" in stem:
            continue
        time_s = _with_pauses(table.times_s(table.columns[0]), bundle)
        for sensor, columns in _sensors(table).items():
            kind = "linear" if sensor == "acc" and "linear" in stem else sensor
            streams.setdefault(kind, SensorSeries(time_s, table.numbers(columns)))
    if "linear" in streams and "acc" not in streams:
        raise InputError(f"{path}: gravity is missing. Record 'Acceleration with g' in phyphox.")
    imu = make_imu(path, streams.get("acc"), streams.get("gyro"), streams.get("mag"))
    return Recording(path.stem, imu, pressure=make_pressure(path, streams.get("bar")))


def _with_pauses(experiment_s: np.ndarray, bundle: Bundle) -> np.ndarray:
    """Experiment time stands still during a pause, which would join two walks into one."""
    events = bundle.table("time")
    if events is None:
        return experiment_s
    clocks = events.numbers([events.require("experiment time"), events.require("system time")])
    started = [str(event).upper() == "START" for event in events.labels(events.require("event"))]
    if not any(started):
        return experiment_s
    start_s, unix_s = clocks[started].T
    paused_s = (unix_s - unix_s[0]) - (start_s - start_s[0])
    return experiment_s + paused_s[np.searchsorted(start_s[1:], experiment_s)]
