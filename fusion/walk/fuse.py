"""Joins fixes and odometry into a track, with the default model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from fusion.kalman.sharding import in_shares
from fusion.walk.fit import Fit, fit_walks
from fusion.walk.model import WalkInputs, given_or_default
from fusion.walk.noise import Noise
from fusion.walk.online import filter_walk
from fusion.walk.precise import following
from fusion.walk.preintegration import bend
from fusion.walk.smoother import Course, smooth_walk
from fusion.walk.unstated import least_variance_m2
from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_xy
from indoor_core.track import Track

_SHORTEST_VISIT_S = 15.0


class Fused(NamedTuple):
    """A fused track and what was learnt on the way.

    Attributes:
        track: At the odometry's times and on its clock; with fixes alone, at theirs.
        noise: The levels used, whether given, fitted or default; online, their medians.
        clock_offset_s: What was added to the fixes' times.
        heading_offset_deg: The anticlockwise turn from the odometry's frame to the fixes'.
        scale: What the odometry's lengths were multiplied by. Both are None with fixes alone.
        rejected: How many fixes were judged bad, and given little weight.
    """

    track: Track
    noise: Noise
    clock_offset_s: float
    heading_offset_deg: float | None
    scale: float | None
    rejected: int


def fuse(
    fixes: Track,
    odometry: Track | None = None,
    *,
    online: bool = False,
    noise: Noise | None = None,
    clock_offset_s: float | None = None,
) -> Fused:
    """Smooths one trajectory, or with `online` filters it causally.

    Args:
        fixes: Absolute positions.
        odometry: A track in any origin and heading.
        online: Use at each time only the fixes received by then, for the noise levels too.
        noise: The levels that you know.
        clock_offset_s: Added to the fixes' times. By default the smoother looks for it.
    """
    pairs = [(fixes, odometry)]
    return fuse_all(pairs, online=online, noise=noise, clock_offset_s=clock_offset_s)[0]


def fuse_all(
    pairs: Sequence[tuple[Track, Track | None]],
    *,
    online: bool = False,
    noise: Noise | None = None,
    clock_offset_s: float | None = None,
) -> list[Fused]:
    """`fuse` on many pairs of fixes and odometry: the same results, with the fitting batched."""
    noise = noise or Noise()
    if not np.isfinite(clock_offset_s or 0):
        raise InputError(f"The clock offset is {clock_offset_s}. Give it in seconds.")
    pairs = [_tidy(fixes, odometry) for fixes, odometry in pairs]
    walks = [WalkInputs.of(fixes, odometry, noise) for fixes, odometry in pairs]

    def fuse_share(share: slice) -> list[Fused]:
        some = walks[share]
        if online:
            fits = [Fit(given_or_default(noise, w.names), clock_offset_s or 0.0) for w in some]
        else:
            fits = fit_walks(some, noise, clock_offset_s)
        return [
            _fuse_walk(walk, odometry, fit, noise, online)
            for walk, (_, odometry), fit in zip(some, pairs[share], fits, strict=True)
        ]

    return in_shares(fuse_share, len(walks))


def _fuse_walk(
    walk: WalkInputs, odometry: Track | None, fit: Fit, noise: Noise, online: bool
) -> Fused:
    fix_s = walk.fixes.time_s + fit.clock_offset_s
    if odometry is not None:
        _require_overlap(fix_s, odometry)
    time_s = np.unique(fix_s) if odometry is None else odometry.time_s
    if online:
        course, levels = filter_walk(walk, noise, *fit, time_s)
        return _result(course, walk, fit._replace(levels=levels), odometry, online)
    levels, shared_m2, straight_s = following(walk, *fit, noise)
    fit = fit._replace(levels=levels)
    course = smooth_walk(walk, *fit, time_s, straight_s)
    course = course._replace(variance_m2=course.variance_m2 + shared_m2)
    if not set(walk.names) <= noise.given().keys():
        course = course._replace(variance_m2=_widened(course.variance_m2, walk, fit, noise))
    return _result(course, walk, fit, odometry, online)


def _widened(variance_m2: np.ndarray, walk: WalkInputs, fit: Fit, noise: Noise) -> np.ndarray:
    """The smoother's variance, allowing for what fitting the levels could not see."""
    variance_m2 = variance_m2 * _fitting_doubt(len(walk.fixes))
    if walk.names.fix in noise.given():
        return variance_m2
    if walk.names.fix == "fix_factor":
        # Stated error that hardly shows may be common to all fixes, as on a resting phone.
        return variance_m2 + max(0.5 - fit.levels.fix**2, 0) * np.median(walk.unit_m) ** 2
    rows = np.column_stack([walk.fixes.time_s + fit.clock_offset_s, walk.fixes.xy_m])
    bends_m, _ = bend(walk.path, rows[:-2], rows[1:-1], rows[2:])
    return np.maximum(variance_m2, least_variance_m2(np.append(bends_m, np.nan)[None]))


def _fitting_doubt(count: int) -> float:
    """Fitted levels are themselves uncertain. A few fixes barely move them from their priors."""
    return 1 + min(2 / count**0.5, (count - 1) / 20)


def _tidy(fixes: Track, odometry: Track | None) -> tuple[Track, Track | None]:
    fixes, odometry = fixes.tidy(simultaneous=True), None if odometry is None else odometry.tidy()
    for role, track in (("fixes", fixes), ("odometry", odometry)):
        if track is not None and not len(track):
            raise InputError(f"There is no position in the {role}.")
    return fixes, odometry


def _require_overlap(fix_s: np.ndarray, odometry: Track) -> None:
    start_s, end_s = odometry.time_s[[0, -1]]
    if fix_s[-1] < start_s - 1 or fix_s[0] > end_s + 1:
        raise InputError(
            f"The fixes ({fix_s[0]:.3f} to {fix_s[-1]:.3f} s) and the odometry "
            f"{odometry.name + ' ' if odometry.name else ''}({start_s:.3f} to {end_s:.3f} s) do "
            "not overlap. Pass --clock_offset, the seconds to add to the fixes' times."
        )


def _floors(fixes: Track, online: bool) -> np.ndarray:
    """A fix without a floor takes the last one. Hindsight also overrules a lone floor."""
    labels = pd.Series(fixes.floor).ffill()
    if not online:
        labels, time_s = labels.bfill(), pd.Series(fixes.time_s)
        brief = time_s.shift(-1) - time_s.shift(1) < _SHORTEST_VISIT_S
        lone = brief & (labels.shift(1) == labels.shift(-1)) & (labels != labels.shift(1))
        labels = labels.mask(lone).ffill()
    return labels.to_numpy(object, na_value=None)


def _result(
    course: Course, walk: WalkInputs, fit: Fit, odometry: Track | None, online: bool
) -> Fused:
    fixes = walk.fixes
    track = Track(
        course.time_s,
        as_xy(course.position),
        sigma_m=np.sqrt(course.variance_m2),
        floor=None if fixes.floor is None else _floors(fixes, online)[course.source],
        name=fixes.name or (odometry.name if odometry else None),
        crs=fixes.crs,
    )
    # Headings are averaged as vectors, so that 350 and 20 degrees make 5.
    heading_deg = float(np.degrees(np.angle(course.gain.sum()))) if odometry else None
    scale = float(np.median(np.abs(course.gain))) if odometry else None
    noise = Noise(**dict(zip(walk.names, fit.levels, strict=True)))
    return Fused(track, noise, fit.clock_offset_s, heading_deg, scale, int(course.rejected.sum()))
