"""Traces of the Indoor Location Competition 2.0: Unix ms, a type, then values, parted by tabs."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from indoor_core.geometry import quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_track
from indoor_core.io.recordings.tagged_log import TaggedLog
from indoor_core.recording import Recording


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has typed rows."""
    return candidate.path if re.search(rb"\d\tTYPE_[A-Z]", candidate.head) else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one trace."""
    log = TaggedLog(path, "\t", tag_position=1)

    def stream(tag: str, axes: int = 3) -> SensorSeries:
        numbers = log.numbers(log.lines(tag, 2 + axes), 0, *range(2, 2 + axes))
        return SensorSeries(numbers[:, 0] / 1000, numbers[:, 1:])

    imu = None
    acc, gyro = stream("TYPE_ACCELEROMETER"), stream("TYPE_GYROSCOPE")
    if len(acc.time_s) or len(gyro.time_s):
        time_s, xyz = stream("TYPE_ROTATION_VECTOR")
        attitude = SensorSeries(time_s, quaternions.from_xyz(xyz))
        imu = make_imu(path, acc, gyro, stream("TYPE_MAGNETIC_FIELD"), attitude)
    wifi = log.lines("TYPE_WIFI", 7)  # Counted from the end, since a network's name may hold tabs.
    time_ms, rss_dbm, seen_ms = log.numbers(wifi, 0, -3, -1).T
    scans = make_scans(path, time_ms / 1000, log.text(wifi, -4), rss_dbm, seen_ms / 1000)
    waypoints = make_track(stream("TYPE_WAYPOINT", 2)) if labels else None
    if waypoints and (floor := re.search(rb"FloorName:([^\t\r\n]+)", Candidate(path).head)):
        floors = np.full(len(waypoints), floor[1].decode(errors="replace").strip(), object)
        waypoints = dataclasses.replace(waypoints, floor=floors)
    return Recording(path.stem, imu, scans, waypoints=waypoints)
