"""Joins fixes and odometry into a track, with the default model."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float64

from fusion.kalman.sharding import in_shares
from fusion.walk import alignment
from fusion.walk.estimates import FixFindings
from fusion.walk.faults import SensorFault, describe_faults, find_faults
from fusion.walk.noise import (
    SMALLEST_SIGMA_M,
    Noise,
    level_names,
    noise_prior,
)
from fusion.walk.online import MAX_OVERTAKEN, filter_walk
from fusion.walk.preintegration import OdometrySums
from fusion.walk.smoother import smooth_walk
from fusion.walk.switching import GOOD
from indoor_core.errors import InputError
from indoor_core.notes import note
from indoor_core.track import Track

_SHORTEST_VISIT_S = 15.0


class Fused(NamedTuple):
    """A fused track and what was learnt on the way.

    Attributes:
        track: At the odometry's times and on its clock; with fixes alone, at theirs.
        noise: The levels used, given or inferred: their medians over the fixes.
        clock_offset_s: What was added to the fixes' times.
        heading_offset_deg: The anticlockwise turn from the odometry's frame to the fixes'.
        scale: What the odometry's lengths were multiplied by. Both are None with fixes alone.
        rejected: How many fixes were judged bad, and given little weight.
        set_aside: The spells in which the fixes or the odometry were judged wrong.
    """

    track: Track
    noise: Noise
    clock_offset_s: float
    heading_offset_deg: float | None
    scale: float | None
    rejected: int
    set_aside: tuple[SensorFault, ...] = ()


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
        clock_offset_s: Added to the fixes' times. By default it is looked for.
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
    """`fuse` on many pairs of fixes and odometry: the same results, shared among devices."""
    noise = noise or Noise()
    if not np.isfinite(clock_offset_s or 0):
        raise InputError(f"The clock offset is {clock_offset_s}. Give it in seconds.")
    pairs = [_tidy(fixes, odometry) for fixes, odometry in pairs]

    def fuse_share(share: slice) -> list[tuple[Fused, list[str]]]:
        return [_fuse_walk(*pair, online, noise, clock_offset_s) for pair in pairs[share]]

    results = in_shares(fuse_share, len(pairs))
    for result, sentences in results:  # Notes are collected from the calling thread only.
        for sentence in sentences:
            note(f"{result.track.name}: {sentence}" if result.track.name else sentence)
    return [result for result, _ in results]


def _fuse_walk(
    fixes: Track, odometry: Track | None, online: bool, noise: Noise, offset_s: float | None
) -> tuple[Fused, list[str]]:
    """One trajectory's result, and what to note about it."""
    sums = OdometrySums(odometry, use_covariances=noise.drift_m_per_sqrt_s is None)
    stated = fixes.sigma_m is not None and not np.isnan(fixes.sigma_m).all()
    names = level_names(noise, stated, sums.states_covariances)
    prior = noise_prior(noise, names, has_odometry=odometry is not None)
    sentences, clock_known = [], offset_s is not None
    if odometry is not None:
        windows = alignment.FixWindows.of(fixes)
        guess_s = alignment.guess_offset_s(windows, sums) if offset_s is None else offset_s
        alignment.require_one_unit(windows, sums, guess_s)
        if guess_s and not (clock_known or online):
            offset_s = alignment.confirm_offset_s(
                guess_s, prior, sums, windows, _rows(fixes, names)
            )
    offset_s = offset_s or 0.0
    fixes = _shifted(fixes, offset_s)
    if odometry is not None:
        _require_overlap(fixes.time_s, odometry)
    time_s = np.unique(fixes.time_s) if odometry is None else odometry.time_s
    if online:
        estimates, findings, clocked = filter_walk(fixes, sums, noise, time_s, clock_known)
        names, late = clocked.filter.names, clocked.filter.too_late
        if clocked.clock.offset_s:
            offset_s = clocked.clock.offset_s
            sentences.append(
                "The clocks differ, and the track allows for that only from when it showed. "
                f"Pass --clock_offset={offset_s:g} to correct all of it."
            )
        if late:
            sentences.append(f"Left out {late} fixes that over {MAX_OVERTAKEN} others overtook.")
    else:
        estimates, findings = smooth_walk(_rows(fixes, names), sums, prior, time_s)
    track = Track(
        estimates.time_s,
        estimates.xy_m,
        sigma_m=np.sqrt(estimates.variance_m2),
        floor=None if fixes.floor is None else _floors(fixes, online)[estimates.fix_row],
        name=fixes.name or (odometry.name if odometry else None),
        crs=fixes.crs,
    )
    result = _result(track, findings, names, offset_s, has_odometry=odometry is not None)
    return result, sentences + describe_faults(result.set_aside)


def _rows(fixes: Track, names: list[str]) -> Float64[np.ndarray, "fix 4"]:
    """A fix that states no sigma, among others that do, takes that of the one before."""
    unit_m = np.ones(len(fixes))
    if names[0] == "fix_factor":
        unit_m = pd.Series(fixes.sigma_m).ffill().bfill().clip(lower=SMALLEST_SIGMA_M).to_numpy()
    return np.column_stack([fixes.time_s, fixes.xy_m, unit_m])


def _shifted(fixes: Track, offset_s: float) -> Track:
    received_s = None if fixes.received_s is None else fixes.received_s + offset_s
    return dataclasses.replace(fixes, time_s=fixes.time_s + offset_s, received_s=received_s)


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
    track: Track, findings: FixFindings, names: list[str], offset_s: float, has_odometry: bool
) -> Fused:
    levels = dict(zip(names, np.median(findings.levels, axis=1).tolist(), strict=True))
    heading_deg = scale = None
    if has_odometry:
        holds = ~findings.odometry_fails
        gain = findings.gain[holds] if holds.any() else findings.gain
        # Headings are averaged as vectors, so that 350 and 20 degrees make 5.
        heading_deg, scale = float(np.angle(gain.sum(), deg=True)), float(np.median(np.abs(gain)))
    else:
        del levels["drift_m_per_sqrt_s"], levels["turn_per_sqrt_s"]
    rejected = int(np.sum(findings.source_state != GOOD))
    faults = find_faults(findings)
    return Fused(track, Noise(**levels), offset_s, heading_deg, scale, rejected, faults)
