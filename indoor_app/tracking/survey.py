"""What a survey's walks teach: where each scan was heard, and how high the floors are."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float64

from fusion.ground_truth import bend_through_waypoints
from hytra_jax.data.deduplicate import fresh_scans
from hytra_jax.data.survey import Survey
from indoor_app.tracking.chunks import take_samples
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import height_m
from indoor_app.tracking.walks import marks_of
from indoor_core.notes import collect_notes
from indoor_core.recording import Recording
from indoor_core.track import Track

_OVERHANG_S = 1.0


def between(walk: Recording, start_s: float, end_s: float) -> Recording:
    """What was sensed and marked from one time to another, both included."""

    def cut(name: str) -> Any:
        part = getattr(walk, name)
        return part and take_samples(part, (part.time_s >= start_s) & (part.time_s <= end_s))

    parts = {name: cut(name) or None for name in ("imu", "pressure", "waypoints", "fixes", "truth")}
    scans = tuple(scan for scan in walk.scans if start_s <= scan.time_s <= end_s)
    return Recording(walk.name, scans=scans, device=walk.device, **parts)


def path_of(walk: Recording, odometry: Track | None) -> Track:
    """The odometry bent through the waypoints; without odometry, straight lines between them."""
    marks = marks_of(walk)
    if odometry is None or len(marks) < 2 or np.median(np.diff(marks.time_s)) < 1:
        return marks
    start_s, end_s = odometry.time_s[[0, -1]]
    if marks.time_s[0] < start_s - _OVERHANG_S or marks.time_s[-1] > end_s + _OVERHANG_S:
        return marks
    with collect_notes():  # Or there would be a line for each of hundreds of walks.
        return bend_through_waypoints(odometry, marks)


def labelled_scans(walk: Recording, path: Track, scans: Survey | None = None) -> Survey:
    """The fresh scans, or `scans`, that lie on the path, with the way that the walker faced."""
    scans = fresh_scans(walk) if scans is None else scans
    time_s = scans.labels["time"].to_numpy()
    on_path = (time_s > path.time_s[0] - _OVERHANG_S) & (time_s < path.time_s[-1] + _OVERHANG_S)
    rows = np.flatnonzero(on_path & (scans.scans.counts > 0))
    scans, time_s = scans.take(rows), time_s[rows]
    here, ahead = path.at(time_s), path.at(time_s + 0.5).xy_m - path.at(time_s - 0.5).xy_m
    ahead /= np.hypot(*ahead.T).clip(0.5)[:, None]
    columns = dict(zip(("x", "y", "ahead_x", "ahead_y"), np.c_[here.xy_m, ahead].T, strict=True))
    return Survey(scans.scans, scans.labels.assign(**columns, floor=here.floor), path.crs)


def as_track(survey: Survey) -> Track:
    """Where a survey's scans were heard."""
    floor = survey.labels["floor"].to_numpy(object) if survey.has("floor") else None
    return Track(survey.labels["time"].to_numpy(), survey.xy_m, floor=floor)


def measured_heights_m(
    walks: Sequence[Recording], layout: Layout
) -> tuple[Float64[np.ndarray, " floor"], bool]:
    """The floors' heights by the barometer, and whether the walks crossed every storey."""
    storeys = np.arange(len(layout.floors) - 1)
    crossed, risen_m = [np.zeros((0, len(storeys)))], [np.zeros(0)]
    for walk in walks:
        marks = marks_of(walk)
        floor = layout.floor_index(marks.floor, len(marks))
        if walk.pressure is None or floor.min() < 0:
            continue
        time_s = walk.pressure.time_s
        stay = np.searchsorted(marks.time_s[1:][np.diff(floor) != 0], time_s, "right")
        floors = floor[np.r_[True, np.diff(floor) != 0]]
        # A stay's median passes over the stairs at its ends.
        stays, heights_m = np.unique(stay), height_m(walk.pressure.pressure_hpa)
        risen_m.append(np.diff([np.nanmedian(heights_m[stay == n]) for n in stays]))
        crossed.append(np.diff((storeys < floors[stays, None]).astype(float), axis=0))
    design, usual_m = np.concatenate(crossed), np.diff(layout.height_m)
    excess_m = np.linalg.lstsq(design, np.concatenate(risen_m) - design @ usual_m)[0]
    gaps_m = (usual_m + excess_m).clip(0.5 * usual_m, 2.5 * usual_m)
    return np.r_[0, np.cumsum(gaps_m)], bool(design.any(axis=0).all())
