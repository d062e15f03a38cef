"""The noise levels of a venue, from walks that its WiFi models have not seen."""

import dataclasses
import logging
from collections.abc import Sequence

import numpy as np

from fusion.particle.steps import MatchSettings
from hytra_jax.data.survey import Survey
from hytra_jax.radio_map.model import RadioMap
from indoor_app.tracking.layout import Layout
from indoor_app.tracking.survey import as_track
from indoor_app.tracking.tracker import LEAST_SIGMA_M, SigmaScales, Tracker
from indoor_app.tracking.walks import marks_of
from indoor_core.errors import InputError
from indoor_core.metrics.coverage import radius_in_sigmas
from indoor_core.recording import Recording
from indoor_core.track import Track
from odometry_jax.labels.displacements import labels_of, paired_moves
from odometry_jax.labels.headings import best_turn, common_heading_rad

_log = logging.getLogger(__name__)
_MOST_SCANS, _MOST_SECONDS = 1000, 2400.0
_LEAST_MIRRORED_M = 50.0
_CLEAR_GAIN = 0.97  # A few walks are noisy, so a default stays unless it is beaten by this much.


def require_unmirrored(walks: Sequence[tuple[Recording, Track]]) -> None:
    """Refuses a survey whose waypoints fit the odometry well, but only in a mirror."""
    fits_m2, walked_m = np.zeros(3), 0.0
    for walk, odometry in walks:
        if len(marks_of(walk)) > 1:
            moves = paired_moves(odometry, labels_of(walk))
            given, mirrored = (
                moves.estimate_m.conj() * m for m in (moves.label_m, moves.label_m.conj())
            )
            fits_m2 += np.array([abs(given.sum()), abs(mirrored.sum()), np.abs(given).sum()])
            walked_m += float(np.abs(moves.estimate_m).sum())
    given_m2, mirrored_m2, perfect_m2 = fits_m2
    if walked_m > _LEAST_MIRRORED_M and mirrored_m2 > max(1.1 * given_m2, 0.85 * perfect_m2):
        raise InputError(
            "The waypoints are a mirror image of the walks. Negate y if it counts down a picture,"
            " or swap x and y if north is first, in the waypoints and the plans."
        )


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


def measure_lead_m(radio_map: RadioMap, layout: Layout, survey: Survey) -> float:
    """How far ahead of the walker the map puts single scans, shrunk to 0 if there are few."""
    lattice, along_m = layout.lattice, []
    places, ahead = as_track(survey), survey.labels[["ahead_x", "ahead_y"]].to_numpy()
    xy_m, floor = layout.inside_m(places)[:, :2], layout.floor_index(places.floor, len(places))
    for row in np.random.default_rng(0).permutation(len(survey))[:_MOST_SCANS]:
        if (log_p := radio_map.log_likelihood(survey.scans.take(row[None]))) is not None:
            cells = slice(*np.searchsorted(lattice.floor, floor[row] + np.arange(2)))
            best = np.argmax(np.asarray(log_p)[cells])
            along_m.append((lattice.xy_m[cells][best] - xy_m[row]) @ ahead[row])
    return float(np.clip(along_m, -10, 10).sum() / (len(along_m) + 100))


def _errors_m(
    tracker: Tracker, walks: Sequence[Recording], online: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The error and the stated sigma at every waypoint, or each second of a dense truth."""
    errors_m, sigmas_m = [np.zeros(0)], [np.zeros(0)]
    for walk, track in zip(walks, tracker.track(walks, online), strict=True):
        if not track:
            continue
        marks = marks_of(walk)
        marks = marks.take(np.unique(np.floor(marks.time_s), return_index=True)[1])
        marks = marks.take(marks.time_s >= track.time_s[0]) if online else marks
        found = track.at(marks.time_s)
        errors_m.append(np.hypot(*(found.xy_m - marks.xy_m).T))
        sigmas_m.append(np.asarray(found.sigma_m))
    return np.concatenate(errors_m), np.concatenate(sigmas_m)


def _sigma_scale(error_m: np.ndarray, sigma_m: np.ndarray) -> float:
    if not len(error_m):
        return 1.0
    needed_m2 = (error_m / radius_in_sigmas()) ** 2 - LEAST_SIGMA_M**2
    factor = np.sqrt(needed_m2.clip(0) / (sigma_m**2 - LEAST_SIGMA_M**2).clip(1e-4))
    return float(np.clip(np.quantile(factor, 0.95, method="higher"), 1.0, 6.0))


def calibrate(probe: Tracker, held_out: Sequence[Recording], tune: bool) -> Tracker:
    """The tracker with the weights of WiFi and the factors on sigma that suit `held_out`."""
    walks = [dataclasses.replace(walk, fixes=None) for walk in held_out if walk.scans]
    elapsed_s = np.cumsum([np.ptp(marks_of(walk).time_s) for walk in walks])
    walks = walks[: np.searchsorted(elapsed_s, _MOST_SECONDS) + 1]
    if probe.wifi is None or not walks:
        return probe
    best, found = probe, _errors_m(probe, walks)
    if not len(found[0]):
        return probe
    for name in ("radio_map", "locator") if tune else ():
        for factor in (2.0, 0.5):
            assert best.wifi is not None
            weights = best.wifi.weights
            weights = weights._replace(**{name: factor * getattr(weights, name)})
            rival = dataclasses.replace(best, wifi=dataclasses.replace(best.wifi, weights=weights))
            tried = _errors_m(rival, walks)
            if tried[0].mean() < _CLEAR_GAIN * found[0].mean():
                best, found = rival, tried
                break
    _log.info("On %d held-out walks the mean error is %.2f m.", len(walks), found[0].mean())
    scales = SigmaScales(_sigma_scale(*found), _sigma_scale(*_errors_m(best, walks, online=True)))
    return dataclasses.replace(best, sigma_scales=scales)
