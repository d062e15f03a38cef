"""Training a venue: fit without some walks, calibrate on those, then fit WiFi on all of them."""

import copy
import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict

from fusion.ground_truth import require_unmirrored
from fusion.particle.matcher import check_particles
from hytra_jax.config import check_config
from hytra_jax.data.splits import Holdout
from hytra_jax.data.survey import Survey
from hytra_jax.radio_map.fit import fit_radio_map
from hytra_jax.radio_map.model import RadioMap
from hytra_jax.training.train import train_locator
from indoor_app.tracking.calibration import calibrate_sigma, odometry_settings
from indoor_app.tracking.holdout import split_walks
from indoor_app.tracking.layout import Floor, Layout
from indoor_app.tracking.survey import as_track, labelled_scans, measured_heights_m, path_of
from indoor_app.tracking.tracker import Tracker
from indoor_app.tracking.walks import marks_of, require_floors
from indoor_app.tracking.wifi import Wifi
from indoor_app.tracking.wifi_weights import fit_wifi_weights
from indoor_core.errors import InputError
from indoor_core.notes import note
from indoor_core.plans.zones import Plan
from indoor_core.recording import Recording
from indoor_core.training.checkpoints import History
from indoor_core.waypoints import with_possible_waypoints
from odometry_jax.odometer import Odometer
from odometry_jax.training.train import run_training

_log = logging.getLogger(__name__)
_MEASURED_STOREY_SPREAD = 0.1
_LEAST_WALKING_S = 300.0  # With less, fine-tuning would only make the odometer forget.


class TrainedVenue(NamedTuple):
    """What training leaves.

    Attributes:
        tracker: Fitted on every walk.
        holdout_tracker: Fitted on `fitted_on` alone, and so the one to score on `held_out`.
        fitted_on: Most of the walks. A long walk is cut into parts.
        held_out: The walks that set the noise levels, on routes that `fitted_on` lacks.
        histories: The locator's learning curves.
    """

    tracker: Tracker
    holdout_tracker: Tracker
    fitted_on: list[Recording]
    held_out: list[Recording]
    histories: dict[str, History]


def _seeded(section: ConfigDict, seed: int) -> ConfigDict:
    section = copy.deepcopy(section)
    section.seed += seed
    return section


def _train_odometer(
    walks: Sequence[Recording], config: ConfigDict, directory: Path | None
) -> Odometer:
    walks = [walk for walk in walks if walk.imu and len(marks_of(walk)) > 1]
    walked_s = sum(np.ptp(marks_of(walk).time_s) for walk in walks)
    if config.steps and (walked_s >= _LEAST_WALKING_S or not config.init_from):
        return run_training(walks, config, directory).odometer
    _log.info("Keeping the odometer as it is, with %.0f s of labelled walking.", walked_s)
    start = Odometer.load(None if config.init_from in ("", "shipped") else config.init_from)
    return start.with_attitude(config.attitude)


def _with_heights(
    layout: Layout, walks: Sequence[Recording], given_m: tuple
) -> tuple[Layout, bool]:
    height_m, known = (
        (np.array(given_m, float), True) if given_m else measured_heights_m(walks, layout)
    )
    if height_m.shape != layout.height_m.shape or not (np.diff(height_m) > 1).all():
        raise InputError(
            "floor_heights_m needs one height for each floor, rising by over 1 m:"
            f" {', '.join(map(str, layout.floors))}."
        )
    return dataclasses.replace(layout, height_m=height_m), known


def map_radios(survey: Survey, layout: Layout, lead_m: float, seed: int) -> RadioMap:
    """The radio map on the layout's cells, with each scan `lead_m` ahead of its walker."""
    xyz_m, lattice = layout.inside_m(as_track(survey)), layout.lattice
    xyz_m[:, :2] += lead_m * survey.labels[["ahead_x", "ahead_y"]].to_numpy()
    cells_m = np.c_[lattice.xy_m, layout.height_m[lattice.floor]]
    return fit_radio_map(survey.scans, xyz_m, cells_m, seed=seed)


def train_venue(
    walks: Sequence[Recording],
    plans: Mapping[Floor, Plan],
    config: ConfigDict,
    directory: Path | None = None,
) -> TrainedVenue:
    """Trains the locator, the radio map and the odometer, and calibrates the tracker.

    Args:
        walks: Recordings with waypoints, as `read_walks` returns them.
        plans: By floor, as `read_plans` returns them; a floor without one is open space.
        config: As `default_config` returns it.
        directory: Gets checkpoints, from which a second call resumes.
    """
    if not 0 < config.holdout_share <= 0.5:
        raise InputError(f"holdout_share must be in (0, 0.5], not {config.holdout_share}.")
    check_config(config.wifi)
    check_particles(config.particles)
    walks = list(map(with_possible_waypoints, walks))
    layout = Layout.of(plans, list(map(marks_of, walks)))
    require_floors(walks, layout.floors)
    layout, heights_known = _with_heights(layout, walks, config.floor_heights_m)
    split = split_walks(walks, layout, config.holdout_share, config.seed)
    walks, fitted_on, held_out = split.walks, split.take(split.fitted), split.take(split.held_out)
    _log.info("%d floors, %d plans.", len(layout.floors), len(plans))
    _log.info("Of %d walks, %d fit and %d calibrate.", len(walks), len(fitted_on), len(held_out))

    # The odometer is not fitted again, so it learns from the left-out phone too.
    odometer = _train_odometer(
        split.take(~split.held_out),
        _seeded(config.odometry, config.seed),
        directory and directory / "odometer",
    )
    odometry = [odometer.track(w) if w.imu and len(w.imu.time_s) > 1 else None for w in walks]
    pairs = list(zip(walks, odometry, strict=True))
    reckoned = [(walk, track) for walk, track in pairs if track]
    require_unmirrored((track, marks_of(walk)) for walk, track in reckoned)
    settings = odometry_settings(reckoned)
    if heights_known:
        settings = settings._replace(storey_spread=_MEASURED_STOREY_SPREAD)
    tracker = Tracker(layout, odometer, None, settings, particles=config.particles)
    if not any(walk.scans for walk in walks):
        note("The walks have no WiFi, so this venue tracks only walks that have fixes.")
        return TrainedVenue(tracker, tracker, fitted_on, held_out, {})

    parts = [labelled_scans(walk, path_of(walk, track)) for walk, track in pairs]
    survey, scan_counts = Survey.concatenate(parts), list(map(len, parts))
    fitted = np.repeat(split.fitted, scan_counts)
    held_parts = [parts[index] for index in np.flatnonzero(split.held_out) if len(parts[index])]
    if not held_parts:
        raise InputError(
            "No walk with WiFi can be held out. Survey each floor for a minute or more, with a"
            " waypoint at every turn, and put waypoints and scans on one clock."
        )
    # The phone that the fit leaves out is the one whose walks are not all on held-out routes.
    phones = {walk.device for walk in split.take(~split.fitted & ~split.held_out)}
    new_phone = np.repeat([walk.device in phones for walk in walks], scan_counts)
    holdout = Holdout(~fitted, "walks", new_phone, scored=np.repeat(split.held_out, scan_counts))
    trained = train_locator(survey, _seeded(config.wifi, config.seed), directory, holdout)
    _log.info("Mapping the radios without the held-out walks.")
    radio_map = map_radios(survey.take(np.flatnonzero(fitted)), layout, 0.0, config.seed)
    # The held-out walks must not have opened the plan's walls for themselves.
    unseen = layout.walked_by(list(map(marks_of, fitted_on)))
    wifi = Wifi.of(trained.probe, radio_map, layout)
    wifi = fit_wifi_weights(wifi, unseen, held_parts, config.tune)
    calibrated = calibrate_sigma(dataclasses.replace(tracker, layout=unseen, wifi=wifi), held_out)
    _log.info("Mapping the radios with all walks.")
    radio_map = map_radios(survey, layout, wifi.weights.lead_m, config.seed)
    wifi = dataclasses.replace(wifi, locator=trained.locator, radio_map=radio_map)
    tracker = dataclasses.replace(calibrated, layout=layout, wifi=wifi)
    return TrainedVenue(tracker, calibrated, fitted_on, held_out, trained.histories)
