"""The L5IN+ web app's recordings: one file a sensor, which may be uploaded one by one."""

import contextlib
import re
import shutil
from pathlib import Path

import numpy as np

from indoor_app.web.workbench import layers
from indoor_app.web.workbench.project import Project
from indoor_app.web.workbench.state import Item
from indoor_core.errors import InputError
from indoor_core.io.tables.table import read_header, read_table


def sensor_of(path: Path) -> str | None:
    """Which sensor a file of the L5IN+ web app holds. Only its name tells them apart."""
    named = re.findall("acc|gyr|mag|bar", f"{path.parent.name}/{path.stem}".lower())
    if named and path.suffix.lower() == ".csv":
        with contextlib.suppress(InputError):
            if list(read_header(path).columns) in (["timestamp", *"xyz"], ["timestamp", "bar"]):
                return path.parent.name if path.parent.name in named else named[-1]
    return None


def load_sensor(project: Project, path: Path, sensor: str) -> list[Item]:
    """Adds the file to the recording of its time, so that sensors can come one by one."""
    table = read_table(path)
    time_s = table.times_s("timestamp")
    table.numbers(table.columns[1:])
    if not np.isfinite(time_s).any():
        raise InputError(f"{path} has no readings.")
    span_s = [float(np.nanmin(time_s)), float(np.nanmax(time_s))]
    known = [i for i in project.read().of("recording") if i.sensors and i.overlaps(span_s)]
    item = known[-1] if known else Item.new("recording", path.stem, span_s=span_s)
    copy = project.root / item.folder / f"recording/sensors/{sensor}/{sensor}.csv"
    if sensor in item.sensors:
        if copy.read_bytes() == path.read_bytes():
            return [item]
        raise InputError(f"{item.label} has another {sensor} file for that time. Remove it first.")
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(path, copy)
    item.sensors.append(sensor)
    if not known:
        return [layers.add(project, item)]
    try:
        layers.describe_recording(project, item)
    except InputError as error:
        copy.unlink()
        raise InputError(f"{path} does not fit {item.label}: {error}") from None
    with project.edit() as state:
        state.items = [item if other.id == item.id else other for other in state.items]
    return [item]
