"""Ways to spoil a real walk, for the rows of the tracker."""

import dataclasses
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from indoor_core import Imu, Recording, Scan, Track
from indoor_core.recording import GRAVITY_MPS2

_BEACON_SCAN_S = 2.0


def _middle(time_s: np.ndarray, length_s: float | None = None) -> np.ndarray:
    """The middle third of these times, or so many seconds in their middle."""
    return np.abs(time_s - time_s[[0, -1]].mean()) <= (length_s or np.ptp(time_s) / 3) / 2


def without_imu(walk: Recording) -> Recording:
    """The walk as its other sensors saw it."""
    return dataclasses.replace(walk, imu=None)


def on_a_trolley(walk: Recording, shake_mps2: float = 0.3, whole: bool = True) -> Recording:
    """The phone lies level and only shakes, for the whole walk or for its middle third."""
    time_s, rng = walk.imu.time_s, np.random.default_rng(0)
    rides = (whole | _middle(time_s))[:, None]
    acc_mps2 = rng.normal((0, 0, GRAVITY_MPS2), shake_mps2, (len(time_s), 3))
    gyro_radps = rng.normal(0, shake_mps2 / 10, (len(time_s), 3))
    imu = Imu(
        time_s,
        np.where(rides, acc_mps2, walk.imu.acc_mps2),
        np.where(rides, gyro_radps, walk.imu.gyro_radps),
        attitude_wxyz=np.where(rides, (1.0, 0, 0, 0), walk.imu.attitude_wxyz),
    )
    return dataclasses.replace(walk, imu=imu)


def with_misread_heading(walk: Recording) -> Recording:
    """In the middle third, every step seems to go 120 degrees to the left."""
    angle_deg = np.where(_middle(walk.imu.time_s), 120.0, 0.0)[:, None]
    attitude = Rotation.from_quat(walk.imu.attitude_wxyz, scalar_first=True)
    turned = Rotation.from_euler("z", angle_deg, degrees=True) * attitude
    imu = dataclasses.replace(walk.imu, attitude_wxyz=turned.as_quat(scalar_first=True))
    return dataclasses.replace(walk, imu=imu)


def on_a_faint_phone(walk: Recording) -> Recording:
    """Every signal is 10 dB weaker, and those under -90 dBm are not heard."""
    scans = []
    for scan in walk.scans:
        heard = {name: dbm - 10 for name, dbm in scan.rss_dbm.items() if dbm >= -80}
        seen_s = scan.last_seen_s and {name: scan.last_seen_s[name] for name in heard}
        scans.append(Scan(scan.time_s, heard, seen_s))
    return dataclasses.replace(walk, scans=tuple(scans))


def with_zeros(fixes: Track) -> Track:
    """For 15 s the source says (0, 0)."""
    return dataclasses.replace(
        fixes, xy_m=np.where(_middle(fixes.time_s, 15)[:, None], 0, fixes.xy_m)
    )


def with_wild_fixes(fixes: Track) -> Track:
    """One in ten is off by some 20 m."""
    rng = np.random.default_rng(0)
    error_m = np.where(rng.random((len(fixes), 1)) < 0.1, rng.normal(0, 15, fixes.xy_m.shape), 0)
    return dataclasses.replace(fixes, xy_m=fixes.xy_m + error_m)


def with_bias(fixes: Track) -> Track:
    """For 8 s all are 5 m off."""
    return dataclasses.replace(fixes, xy_m=fixes.xy_m + np.outer(_middle(fixes.time_s, 8), (3, 4)))


def with_beacons_as_wifi(walk: Recording, folder: Path) -> Recording:
    """The venue's six beacons in a GetSensorData log, averaged over 2 s, in place of its scans."""
    heard: dict[int, dict[str, list[float]]] = {}
    for line in (folder / f"{walk.name}.txt").read_text(errors="replace").splitlines():
        if line.startswith("BLE4;") and ";BE:AC:" in line:
            _, time_s, _, address, rss_dbm, *_ = line.split(";")
            scan = heard.setdefault(int(float(time_s) / _BEACON_SCAN_S), {})
            scan.setdefault(address, []).append(float(rss_dbm))
    scans = tuple(
        Scan((number + 0.5) * _BEACON_SCAN_S, {k: float(np.mean(v)) for k, v in scan.items()})
        for number, scan in sorted(heard.items())
    )
    return dataclasses.replace(walk, scans=scans)
