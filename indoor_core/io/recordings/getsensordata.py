"""Logs of GetSensorData, the IPIN competition's app: a tag, two clocks, then values."""

import re
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.geometry import coordinates, quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.recordings.tagged_log import TaggedLog
from indoor_core.notes import listed, note
from indoor_core.recording import Recording, Scan
from indoor_core.track import Track
from indoor_core.waypoints import FileWaypoints

_CLOCK_ROWS = 50  # Only the first rows set the clock, so a longer log changes no earlier time.
_OLDEST_REPORT_S = 600.0  # If no reading is newer, WiFi has another clock than the IMU.


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has tagged rows."""
    tagged = re.search(rb"(ACCE|GYRO|WIFI|POSI);\d[\d.,]*;\d", candidate.head)
    return candidate.path if tagged else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one log, in seconds since logging began."""
    log = TaggedLog(path, ";", tag_position=0)

    shifts_s: dict[str, float] = {}

    def stream(tag: str, *positions: int) -> SensorSeries:
        lines = log.lines(tag, positions[-1] + 1)
        numbers = log.numbers(lines, 2, *positions)
        app_s = log.numbers(lines[:_CLOCK_ROWS], 1)[:, 0]
        shifts_s[tag] = _clock_shift_s(app_s, numbers[:_CLOCK_ROWS, 0])
        return SensorSeries(numbers[:, 0] + shifts_s[tag], numbers[:, 1:])

    imu = None
    acc, gyro = stream("ACCE", 3, 4, 5), stream("GYRO", 3, 4, 5)
    if len(acc.time_s) or len(gyro.time_s):
        time_s, xyz = stream("AHRS", 6, 7, 8)
        attitude = SensorSeries(time_s, quaternions.from_xyz(xyz))
        imu = make_imu(path, acc, gyro, stream("MAGN", 3, 4, 5), attitude)
    recording = Recording(
        path.stem,
        imu,
        _scans(path, log, shifts_s["ACCE"]),
        make_pressure(path, stream("PRES", 3)),
        waypoints=_waypoints(path, log) if labels else None,
        device=log.stated("Model"),
    )
    log.note_unread("POSI")
    return recording


def _clock_shift_s(app_s: np.ndarray, sensor_s: np.ndarray) -> float:
    """From a sensor's clock, which has the true spacing, to the app's, which all rows share."""
    shifts_s = (app_s - sensor_s)[~np.isnan(app_s - sensor_s)]
    return float(np.median(shifts_s)) if len(shifts_s) else np.nan


def _scans(path: Path, log: TaggedLog, imu_shift_s: float) -> tuple[Scan, ...]:
    wifi = log.lines("WIFI", 6)
    time_s, seen_s, rss_dbm = log.numbers(wifi, 1, 2, -1).T
    # Newer versions put the frequency between the address and the strength.
    bssids = log.labels(wifi, -2)
    has_frequency = np.array([str(field).isdigit() for field in bssids], bool)
    bssids = np.where(has_frequency, log.labels(wifi, -3), bssids)
    last_seen_s = _on_app_clock(seen_s, time_s, imu_shift_s)
    return make_scans(path, time_s, bssids, rss_dbm, last_seen_s)


def _on_app_clock(
    seen_s: np.ndarray, report_s: np.ndarray, imu_shift_s: float
) -> np.ndarray | None:
    """Last-seen times, which count from the phone's start, as the IMU's stamps do on most phones.

    Nothing is seen after it is reported, so each reading also bounds the shift between the clocks.
    """
    seen_s = np.where(seen_s > 0, seen_s, np.nan)  # Old versions of Android give none.
    distinct_s, report = np.unique(report_s, return_inverse=True)
    bounds_s = np.full(len(distinct_s), np.nan)
    np.fmin.at(bounds_s, report, report_s - seen_s)
    if not len(known_s := bounds_s[~np.isnan(bounds_s)]):
        return None
    bounds_s = np.fmin.accumulate(bounds_s)
    if known_s[0] - imu_shift_s < _OLDEST_REPORT_S:
        bounds_s = np.minimum(bounds_s, imu_shift_s)
    return seen_s + bounds_s[report]


def _waypoints(path: Path, log: TaggedLog) -> Track | None:
    lines = log.lines("POSI", 6)
    numbers = log.numbers(lines, 1, 4, 3)
    # The app writes zeros for a mark whose position is to be filled in later.
    placed = np.isfinite(numbers).all(axis=1) & numbers[:, 1:].any(axis=1)
    if not placed.all():
        note(f"{path}: left out {(~placed).sum()} POSI rows that have no position.")
    if not placed.any():
        return None
    lines, time_s, lon_lat_deg = lines[placed], numbers[placed, 0], numbers[placed, 1:]
    if not coordinates.holds_degrees(lon_lat_deg, path, geographic=True):
        raise InputError(f"{path}: POSI rows must hold latitude and longitude in degrees.")
    xy_m, crs = coordinates.project_degrees(lon_lat_deg)
    if (impossible := ~np.isfinite(xy_m).all(axis=1)).any():
        line = lines[impossible.argmax()] + 1
        raise InputError(f"{path}, line {line}: POSI's latitude and longitude cannot be right.")
    buildings = log.labels(lines[log.widths(lines) > 6], 6)
    if named := sorted(set(filter(None, buildings))):
        note(f"{path}: the waypoints' building is not used: {listed(named)}.")
    floor = log.labels(lines, 5)
    waypoints = FileWaypoints(time_s, xy_m, floor=floor, crs=crs, file=str(path), line=lines + 1)
    return waypoints.tidy(simultaneous=True)
