"""The RIDI data set: `<sequence>/processed/data.csv`, with the phone's own Tango pose as truth."""

from pathlib import Path

from indoor_core.geometry import quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_track
from indoor_core.io.tables.table import read_table
from indoor_core.recording import Recording

_TABLE = "processed/data.csv"


def locate(candidate: Candidate) -> Path | None:
    """The sequence's folder, or the table itself if it has been moved out of it."""
    path = candidate.path
    table = Candidate(path / _TABLE) if path.is_dir() else candidate
    if not table.has_columns("acce_x", "linacce_x", "rv_w"):
        return None
    return path.parents[1] if path.match(_TABLE) else path


def read(path: Path, labels: bool) -> Recording:
    """Reads one sequence, in seconds of the device's clock."""
    table = read_table(path / _TABLE if path.is_dir() else path)
    time_s = table.numbers(table.require("time")) / 1e9

    def stream(sensor: str, axes: str = "xyz") -> SensorSeries:
        return SensorSeries(
            time_s, table.numbers(table.require(f"{sensor}_{axis}") for axis in axes)
        )

    imu = make_imu(
        table.name, stream("acce"), stream("gyro"), stream("magnet"), stream("rv", "wxyz")
    )
    if not labels or table.find("pos_x") is None:
        return Recording(path.stem, imu)
    attitude = quaternions.interpolate(imu.time_s, *stream("ori", "wxyz").tidy())
    truth = make_track(stream("pos", "xy"))
    return Recording(path.stem, imu, truth=truth, truth_attitude_wxyz=attitude)
