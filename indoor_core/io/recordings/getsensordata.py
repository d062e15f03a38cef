"""Logs of GetSensorData, the IPIN competition's app: a tag, two clocks, then values."""

import re
from pathlib import Path

import numpy as np

from indoor_core.errors import InputError
from indoor_core.geometry import projection, quaternions
from indoor_core.io.recordings.candidate import Candidate
from indoor_core.io.recordings.scans import make_scans
from indoor_core.io.recordings.streams import SensorSeries, make_imu, make_pressure
from indoor_core.io.recordings.tagged_log import TaggedLog
from indoor_core.recording import Recording, Scan
from indoor_core.track import Track

_CLOCK_ROWS = 50  # Only the first rows set the clock, so a longer log changes no earlier time.


def locate(candidate: Candidate) -> Path | None:
    """The file, if it has tagged rows."""
    tagged = re.search(rb"(ACCE|GYRO|WIFI|POSI);\d[\d.,]*;\d", candidate.head)
    return candidate.path if tagged else None


def read(path: Path, labels: bool) -> Recording:
    """Reads one log, in seconds since logging began."""
    log = TaggedLog(path, ";", tag_position=0)

    def stream(tag: str, *positions: int) -> SensorSeries:
        numbers = log.numbers(log.lines(tag, positions[-1] + 1), 1, 2, *positions)
        # The app's clock is common to all rows but jitters; the sensor's has the true spacing.
        app_s, sensor_s = numbers[:, 0], numbers[:, 1]
        shifts_s = (app_s - sensor_s)[~np.isnan(app_s - sensor_s)][:_CLOCK_ROWS]
        shift_s = np.median(shifts_s) if len(shifts_s) else 0.0
        return SensorSeries(sensor_s + shift_s, numbers[:, 2:])

    imu = None
    acc, gyro = stream("ACCE", 3, 4, 5), stream("GYRO", 3, 4, 5)
    if len(acc.time_s) or len(gyro.time_s):
        time_s, xyz = stream("AHRS", 6, 7, 8)
        attitude = SensorSeries(time_s, quaternions.from_xyz(xyz))
        imu = make_imu(path, acc, gyro, stream("MAGN", 3, 4, 5), attitude)
    return Recording(
        path.stem,
        imu,
        _scans(path, log),
        make_pressure(path, stream("PRES", 3)),
        waypoints=_waypoints(path, log) if labels else None,
    )


def _scans(path: Path, log: TaggedLog) -> tuple[Scan, ...]:
    wifi = log.lines("WIFI", 6)
    time_s, rss_dbm = log.numbers(wifi, 1, -1).T
    # Newer versions put the frequency between the address and the strength.
    bssids = log.text(wifi, -2)
    has_frequency = np.array([str(field).isdigit() for field in bssids], bool)
    return make_scans(path, time_s, np.where(has_frequency, log.text(wifi, -3), bssids), rss_dbm)


def _waypoints(path: Path, log: TaggedLog) -> Track | None:
    lines = log.lines("POSI", 6)
    numbers = log.numbers(lines, 1, 4, 3)
    # The app writes zeros for a mark whose position is to be filled in later.
    placed = np.isfinite(numbers).all(axis=1) & numbers[:, 1:].any(axis=1)
    if not placed.any():
        return None
    time_s, lon_lat_deg = numbers[placed, 0], numbers[placed, 1:]
    if not projection.could_be_degrees(lon_lat_deg):
        raise InputError(f"{path}: POSI rows must hold latitude and longitude in degrees.")
    crs = projection.utm_crs(lon_lat_deg)
    xy_m = projection.reproject(lon_lat_deg, projection.LON_LAT, crs)
    track = Track(time_s, xy_m, floor=log.text(lines[placed], 5), crs=crs)
    return track.take(np.unique(time_s, return_index=True)[1])
