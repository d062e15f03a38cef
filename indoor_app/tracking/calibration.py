"""The noise levels of a venue, from walks that its WiFi models have not seen."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from fusion.particle.model import MatchSettings
from indoor_app.tracking.rows import LEAST_SIGMA_M, SigmaScales
from indoor_app.tracking.tracker import Tracker
from indoor_app.tracking.walks import marks_of
from indoor_core.metrics.alignment import is_tracked
from indoor_core.metrics.coverage import COVERAGE, covering_scale, radius_in_sigmas
from indoor_core.notes import collect_notes
from indoor_core.recording import Recording
from indoor_core.track import Track
from odometry_jax.labels.displacements import labels_of, paired_moves
from odometry_jax.labels.headings import best_turn, common_heading_rad

_log = logging.getLogger(__name__)
_MOST_SECONDS = 2400.0
_SCALE_LIMITS = (0.4, 6.0)
_INDEPENDENT_M = 10.0  # Waypoints in one square of this size have much the same error.


def odometry_settings(walks: Sequence[tuple[Recording, Track]]) -> MatchSettings:
    """The turn from a compass to the map, if walks agree on one, and how far odometry strays."""
    settings, turns, squared = MatchSettings(), [], []
    for walk, odometry in walks:
        if len(marks_of(walk)) < 2:
            continue
        moves = paired_moves(odometry, labels_of(walk))
        if min(np.abs(moves.label_m).sum(), np.abs(moves.estimate_m).sum()) < 10:
            continue
        if walk.imu and walk.imu.attitude_wxyz is not None:
            turns.append(best_turn(moves))
        if len(moves.label_m) > 3:  # Each particle has its own turn and scale; the rest is noise.
            gain = best_turn(moves) / np.vdot(moves.estimate_m, moves.estimate_m)
            variance_m2 = moves.estimate_cov_m2.trace(axis1=1, axis2=2) + 1e-6
            squared += list(np.abs(moves.label_m - gain * moves.estimate_m) ** 2 / variance_m2)
    if squared:
        scale = np.sqrt(np.median(squared) / np.log(2))
        settings = settings._replace(noise_scale=float(np.clip(scale, 0.5, 2.0)))
    if (heading_rad := common_heading_rad(turns)) is None:
        return settings
    stray_rad = np.abs(np.angle(np.array(turns) * np.exp(-1j * heading_rad)))
    spread_rad = max(1.48 * float(np.median(stray_rad)), 0.1)  # A robust standard deviation.
    unknown = max(float(np.mean(stray_rad > 3 * spread_rad)), 0.05)
    return settings._replace(
        heading_rad=heading_rad, heading_spread_rad=spread_rad, heading_unknown=unknown
    )


def calibrate_sigma(tracker: Tracker, held_out: Sequence[Recording]) -> Tracker:
    """The tracker with the factors on sigma under which its 95% regions hold on `held_out`.

    There is one for the smoother and one for the filter, each with odometry and without.
    """
    walks = [dataclasses.replace(walk, fixes=None) for walk in held_out if walk.scans]
    walks = [walks[index] for index in np.random.default_rng(0).permutation(len(walks))]
    elapsed_s = np.cumsum([np.ptp(marks_of(walk).time_s) for walk in walks])
    walks = walks[: np.searchsorted(elapsed_s, _MOST_SECONDS) + 1]
    _log.info("Calibrating sigma on %d held-out walks.", len(walks))
    unscaled = dataclasses.replace(tracker, sigma_scales=SigmaScales())

    def scales(walks: Sequence[Recording]) -> list[float]:
        return [_sigma_scale(unscaled, walks, online) for online in (False, True)]

    without_odometry = scales([dataclasses.replace(walk, imu=None) for walk in walks])
    sensed = [walk for walk in walks if walk.imu]
    with_odometry = scales(sensed) if sensed else without_odometry
    return dataclasses.replace(tracker, sigma_scales=SigmaScales(*with_odometry, *without_odometry))


def _sigma_scale(tracker: Tracker, walks: Sequence[Recording], online: bool) -> float:
    """A row states sqrt((k spread)^2 + least^2). This is the k that covers 95% of waypoints."""
    with collect_notes():  # They would be about walks that the user did not ask to track.
        tracks = tracker.track(walks, online)
    needed, squares = [np.zeros(0)], set()
    for track, marks in zip(tracks, map(marks_of, walks), strict=True):
        if not track:
            continue
        marks = marks.take(np.unique(np.floor(marks.time_s), return_index=True)[1])  # If dense.
        marks = marks.take(is_tracked(track.time_s, marks.time_s))
        found = track.at(marks.time_s)
        wanted_m2 = ((found.xy_m - marks.xy_m) ** 2).sum(axis=1) / radius_in_sigmas() ** 2
        spread_m2 = np.asarray(found.sigma_m) ** 2 - LEAST_SIGMA_M**2
        needed.append(np.sqrt((wanted_m2 - LEAST_SIGMA_M**2).clip(0) / spread_m2.clip(1e-4)))
        floor = tracker.layout.floor_index(marks.floor, len(marks))
        squares |= set(zip(floor, *(marks.xy_m // _INDEPENDENT_M).T, strict=True))
    scale = covering_scale(np.concatenate(needed), default=1.0) * _allowance(len(squares))
    return float(np.clip(scale, *_SCALE_LIMITS)) if squares else 1.0


def _allowance(cases: int) -> float:
    """How much wider a 95% circle is if its variance comes from n independent errors in the plane.

    The next squared error then follows F(2, 2n) and not chi-squared, which makes the factor
    sqrt(n (0.05^(-1/n) - 1) / -ln 0.05): 1.17 for five cases, and 1.04 for twenty.
    """
    nats, cases = -np.log1p(-COVERAGE), max(cases, 1)
    return float(np.sqrt(cases * np.expm1(nats / cases) / nats))
