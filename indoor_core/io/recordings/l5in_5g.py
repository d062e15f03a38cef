"""The L5IN project's synchronised table of real 5G fixes, IMU and motion capture."""

from pathlib import Path

from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure, make_track
from indoor_core.io.tables.table import read_table
from indoor_core.recording import Recording


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has 5G and motion-capture columns."""
    return candidate.path if candidate.has_columns("x_5g", "x_pos_qsys2", "acc_x") else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one walk with every stamp as it stands; the truth is body 2, which holds the phone."""
    table = read_table(path)
    time_s = table.times_s(table.require("time"))

    def stream(pattern: str, axes: str = "xyz") -> SensorSeries:
        return SensorSeries(
            time_s, table.numbers(table.require(pattern.format(axis)) for axis in axes)
        )

    sensors = stream("acc_{}"), stream("gyro_{}"), stream("mag_{}"), stream("attitude_{}", "wxyz")
    return Recording(
        path.stem,
        make_imu(path, *sensors),
        pressure=make_pressure(path, stream("bar0_{}", "z")),
        fixes=make_track(stream("{}_5g", "xy")),
        truth=make_track(stream("{}_pos_qsys2", "xy")) if labels else None,
    )
