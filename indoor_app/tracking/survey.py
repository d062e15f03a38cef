"""What a survey's walks teach: where each scan was heard, and how high the floors are."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from fusion.ground_truth import bend_through_waypoints
from hytra_jax.data.deduplicate import fresh_scans
from hytra_jax.data.survey import Survey
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.motion import height_m
from indoor_app.tracking.walks import marks_of
from indoor_core.recording import Recording
from indoor_core.track import Track

_OVERHANG_S = 1.0
_PIECES, _PIECE_LIMITS_S = 15, (20.0, 150.0)


def between(walk: Recording, start_s: float, end_s: float) -> Recording:
    """What was sensed and marked from one time to another, both included."""

    def cut(part: object) -> object:
        if part is None:
            return None
        rows = ((time_s := vars(part)["time_s"]) >= start_s) & (time_s <= end_s)
        arrays = {k: v[rows] for k, v in vars(part).items() if isinstance(v, np.ndarray)}
        return type(part)(**vars(part) | arrays) if rows.any() else None

    parts = {k: cut(getattr(walk, k)) for k in ("imu", "pressure", "waypoints", "fixes", "truth")}
    scans = tuple(scan for scan in walk.scans if start_s <= scan.time_s <= end_s)
    return Recording(walk.name, scans=scans, **parts)  # type: ignore[arg-type]


def in_pieces(walks: Sequence[Recording]) -> list[Recording]:
    """The walks, with long ones cut at waypoints, so that even a single walk can spare a part."""
    total_s = sum(np.ptp(marks_of(walk).time_s) for walk in walks)
    piece_s, pieces = np.clip(total_s / _PIECES, *_PIECE_LIMITS_S), []
    for walk in walks:
        time_s = marks_of(walk).time_s
        cuts_s = [time_s[0]]
        for mark_s in time_s[time_s < time_s[-1] - piece_s]:
            cuts_s += [mark_s] * int(mark_s >= cuts_s[-1] + piece_s)
        edges_s = [-np.inf, *cuts_s[1:], np.inf]
        for number in range(len(cuts_s)):
            name = walk.name if len(cuts_s) == 1 else f"{walk.name} (part {number + 1})"
            piece = between(walk, *edges_s[number : number + 2])
            pieces.append(dataclasses.replace(piece, name=name))
    return pieces


def hold_out(walks: Sequence[Recording], layout: Layout, share: float, seed: int) -> list[bool]:
    """Picks whole walks, which leaves gaps in the survey, but never most of a floor's scans."""
    amounts = np.zeros((len(walks), len(layout.floors) + 1))
    for amount, walk in zip(amounts, walks, strict=True):
        marks = marks_of(walk)
        floors = layout.floor_index(marks.floor, len(marks))
        np.add.at(amount, floors, (len(walk.scans) + 0.01) / len(marks))
    held, total = np.zeros(len(walks), bool), amounts.sum(axis=0)
    for index in np.random.default_rng(seed).permutation(len(walks)):
        if amounts[held].sum() < share * total.sum():
            held[index] = (amounts[held].sum(axis=0) + amounts[index] <= 0.5 * total).all()
    return held.tolist()


def path_of(walk: Recording, odometry: Track | None) -> Track:
    """The odometry bent through the waypoints; without odometry, straight lines between them."""
    marks = marks_of(walk)
    if odometry is None or len(marks) < 2 or np.median(np.diff(marks.time_s)) < 1:
        return marks
    start_s, end_s = odometry.time_s[[0, -1]]
    if marks.time_s[0] < start_s - _OVERHANG_S or marks.time_s[-1] > end_s + _OVERHANG_S:
        return marks
    notes = logging.getLogger(bend_through_waypoints.__module__)
    was_off, notes.disabled = notes.disabled, True  # A line for each of hundreds of walks.
    try:
        return bend_through_waypoints(odometry, marks)
    finally:
        notes.disabled = was_off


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
