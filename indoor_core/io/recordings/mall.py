"""Traces of the Indoor Location Competition 2.0: Unix ms, a type, then values, parted by tabs."""

import re
from pathlib import Path

import numpy as np

from indoor_core.geometry import quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.streams import SensorSeries, make_imu
from indoor_core.io.recordings.tagged_log import TaggedLog
from indoor_core.notes import note
from indoor_core.recording import Recording
from indoor_core.track import Track
from indoor_core.waypoints import FileWaypoints


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has typed rows."""
    return candidate.path if re.search(rb"\d\tTYPE_[A-Z]", candidate.head) else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one trace."""
    log = TaggedLog(path, "\t", tag_position=1)

    def stream(tag: str) -> SensorSeries:
        numbers = log.numbers(log.lines(tag, 5), 0, 2, 3, 4)
        return SensorSeries(numbers[:, 0] / 1000, numbers[:, 1:])

    imu = None
    acc, gyro = stream("TYPE_ACCELEROMETER"), stream("TYPE_GYROSCOPE")
    if len(acc.time_s) or len(gyro.time_s):
        time_s, xyz = stream("TYPE_ROTATION_VECTOR")
        attitude = SensorSeries(time_s, quaternions.from_xyz(xyz))
        imu = make_imu(path, acc, gyro, stream("TYPE_MAGNETIC_FIELD"), attitude)
    wifi = log.lines("TYPE_WIFI", 7)  # Counted from the end, since a network's name may hold tabs.
    time_ms, rss_dbm, seen_ms = log.numbers(wifi, 0, -3, -1).T
    scans = make_scans(path, time_ms / 1000, log.labels(wifi, -4), rss_dbm, seen_ms / 1000)
    waypoints = _waypoints(path, log) if labels else None
    if log.stated("startTime") and log.text.rfind("endTime:") < 0 and not log.is_cut_off:
        note(f"{path}: it has no endTime, so it is cut off. The rest of the walk may be missing.")
    log.note_unread("TYPE_WAYPOINT")
    return Recording(path.stem, imu, scans, waypoints=waypoints, device=log.stated("Model"))


def _waypoints(path: Path, log: TaggedLog) -> Track | None:
    lines, floor = log.lines("TYPE_WAYPOINT", 4), log.stated("FloorName")
    time_s, xy_m = log.numbers(lines, 0)[:, 0] / 1000, log.numbers(lines, 2, 3)
    floors = np.full(len(lines), floor, object) if floor else None
    waypoints = FileWaypoints(time_s, xy_m, floor=floors, file=str(path), line=lines + 1)
    return waypoints.tidy(simultaneous=True) or None
