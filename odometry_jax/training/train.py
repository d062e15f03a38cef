"""Training or fine-tuning an odometer on recordings, then calibrating it on held-out ones."""

import dataclasses
import zlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from indoor_core.errors import InputError
from indoor_core.metrics.coverage import covering_scale
from indoor_core.notes import listed, note
from indoor_core.recording import Recording
from indoor_core.training.checkpoints import History
from indoor_core.training.loop import Task, fit
from odometry_jax.config import default_config
from odometry_jax.labels import headings
from odometry_jax.labels.displacements import (
    DisplacementPairs,
    label_kind,
    labels_of,
    pooled,
    with_sound_labels,
)
from odometry_jax.models.base import VelocityNetwork
from odometry_jax.models.networks import build_network
from odometry_jax.models.resnet18 import WindowResNet
from odometry_jax.odometer import Odometer
from odometry_jax.out_of_distribution import seen_descriptors
from odometry_jax.training.batches import ClipSampler, WindowSampler
from odometry_jax.training.losses import displacement_loss, velocity_loss
from odometry_jax.training.metrics import compare
from odometry_jax.training.walks import PreparedWalks, prepare_walks

_SCALE_LIMITS = (0.3, 30.0)


class TrainedOdometer(NamedTuple):
    """A calibrated odometer and how it came about.

    Attributes:
        odometer: The result.
        history: Its learning curves.
        fitted_on: The recordings that trained it, less those that were only mixed in.
        held_out: Those that calibrated it instead.
        shares_heading: Whether the phones' worlds were at one angle to the labels' map.
    """

    odometer: Odometer
    history: History
    fitted_on: list[Recording]
    held_out: list[Recording]
    shares_heading: bool


def train_odometer(
    recordings: Sequence[Recording], config: ConfigDict | None = None, directory: Path | None = None
) -> Odometer:
    """Trains on recordings with truth, waypoints or fixes, or fine-tunes `config.init_from`.

    Args:
        recordings: Walks; those without labels are passed over.
        config: As `default_config` returns it.
        directory: Gets the checkpoints, from which a second call resumes.
    """
    return run_training(recordings, config or default_config(), directory).odometer


def run_training(
    recordings: Sequence[Recording],
    config: ConfigDict,
    directory: Path | None = None,
    *,
    people: Sequence[str] | None = None,
    weights: Sequence[float] | None = None,
    mixed_in: Sequence[bool] | None = None,
) -> TrainedOdometer:
    """`train_odometer` for a mixture, with all that a report needs.

    Args:
        recordings: As for `train_odometer`.
        config: Likewise.
        directory: Likewise.
        people: Who walked each recording. A person is held out whole; by default, a recording is.
        weights: How often each recording's seconds are drawn, relative to the others'.
        mixed_in: Recordings that train the network, but not its heading offset, its
            calibration or its familiar ways of carrying, such as simulated ones.
    """
    _check(config)
    recordings = [with_sound_labels(recording, config.labels) for recording in recordings]
    usable = [i for i, r in enumerate(recordings) if r.imu and label_kind(r, config.labels)]
    if not usable:
        wanted = "truth, waypoints or fixes" if config.labels == "auto" else config.labels
        raise InputError(f"No recording has both an IMU and two or more timed {wanted}.")
    if unusable := [r.name for i, r in enumerate(recordings) if i not in usable]:
        note(f"Passed over, as they lack an IMU or labels: {listed(unusable)}.")
    main = [i for i in usable if not (mixed_in and mixed_in[i])] or usable
    held = hold_out(
        {i: people[i] if people else f"{recordings[i].name} {i}" for i in main},
        config.holdout_share,
    )
    kept = {i: recordings[i] for i in usable if i not in held}
    held_out = [recordings[i] for i in held]
    if not held and config.holdout_share:
        kept[main[0]], tail = _split_in_time(recordings[main[0]], config)
        held_out = [tail]

    start = _starting_point(config)
    network = start.network

    def prepare(indices: Sequence[int]) -> PreparedWalks:
        shares = [weights[i] if weights else 1.0 for i in indices]
        chosen = [kept[i] for i in indices]
        return prepare_walks(chosen, shares, network.rate_hz, config.attitude, config.labels)

    walks, sharing = prepare([i for i in kept if i in main])
    familiar = seen_descriptors(network.signals(walk.features) for walk in walks)
    if start.familiar is not None:
        familiar = np.unique(np.concatenate([familiar, start.familiar]), axis=0)
    if others := [i for i in kept if i not in main]:
        walks += prepare(others).walks

    def with_network(network: VelocityNetwork) -> Odometer:
        return Odometer(network, start.model, config.attitude)

    def validate(network: VelocityNetwork) -> dict[str, float]:
        moves = _moves(with_network(network), held_out, config, fit_heading=True)
        return {"error_m": moves.error_m.mean()} if len(moves.error_m) else {}

    if isinstance(network, WindowResNet):
        task = Task(network, velocity_loss, WindowSampler(walks, network, config), config.steps)
    else:
        task = Task(network, displacement_loss, ClipSampler(walks, network, config), config.steps)
    task = dataclasses.replace(task, validate=validate if held_out else None, name="odometer")
    network, history = fit(task, config.optimizer, config.seed, directory)

    odometer = with_network(network)
    if sharing and config.fit_heading_offset:
        turn = headings.best_turn(_moves(odometer, sharing, config, fit_heading=False))
        odometer = dataclasses.replace(odometer, heading_offset_rad=float(np.angle(turn)))
    fitted_on = [kept[i] for i in kept if i in main]
    shares_heading = len(sharing) > 0.8 * len(fitted_on)
    scale = _calibrate(_moves(odometer, held_out or fitted_on, config, not shares_heading))
    odometer = dataclasses.replace(odometer, spread_scale=scale, familiar=familiar)
    return TrainedOdometer(odometer, history, fitted_on, held_out, shares_heading)


def _check(config: ConfigDict) -> None:
    if not 0 <= config.holdout_share < 1:
        raise InputError(f"holdout_share must be in [0, 1), not {config.holdout_share}.")
    if config.batch_size < 1 or config.get("clip_s", 1) < 1 or config.seed < 0:
        raise InputError("batch_size and clip_s must be at least 1, and seed at least 0.")
    augment = config.get("augment", {})
    if not all(0 <= value <= (10 if key == "tilt_deg" else 1) for key, value in augment.items()):
        raise InputError("The settings in augment must be from 0 to 1, and tilt_deg to 10.")


def _starting_point(config: ConfigDict) -> Odometer:
    if not config.init_from:
        model = config.model.to_dict()
        return Odometer(build_network(model, config.seed), model)
    start = Odometer.load(None if config.init_from == "shipped" else config.init_from)
    if start.model["name"] != config.model.name:
        raise InputError(
            f"{config.init_from} holds the network {start.model['name']}, but this config trains "
            f"{config.model.name}. Use the config that it was trained with."
        )
    return start


def hold_out(groups: dict[int, str], share: float) -> list[int]:
    """Whole groups, chosen by name alone, so that other seeds and settings meet the same ones."""
    names = sorted(set(groups.values()), key=lambda name: (zlib.crc32(name.encode()), name))
    sizes, wanted = Counter(groups.values()), share * len(groups)
    names.remove(max(names, key=sizes.__getitem__))  # The largest group always trains.
    before = np.cumsum([0, *(sizes[name] for name in names)])
    held = {name for name, count in zip(names, before, strict=False) if count < wanted}
    return [index for index, name in groups.items() if name in held]


def _split_in_time(recording: Recording, config: ConfigDict) -> tuple[Recording, Recording]:
    """One walk twice: with its earlier labels, and with the last of them."""
    labels, kind = labels_of(recording, config.labels), label_kind(recording, config.labels)
    cut = len(labels) - max(2, int(config.holdout_share * len(labels)))
    if cut < 1:
        raise InputError(
            f"{recording.name} has too few labels to hold some out. Add labels or recordings."
        )
    parts: tuple[Any, Any] = labels.take(slice(cut + 1)), labels.take(slice(cut, None))
    early, late = (dataclasses.replace(recording, **{str(kind): part}) for part in parts)
    return early, late


def _moves(
    odometer: Odometer, recordings: Sequence[Recording], config: ConfigDict, fit_heading: bool
) -> DisplacementPairs:
    found = (
        compare(odometer.track(r), labels_of(r, config.labels), fit_heading) for r in recordings
    )
    return pooled([comparison.moves for comparison in found if comparison is not None])


def _calibrate(moves: DisplacementPairs) -> float:
    """The factor on the covariance under which 95% regions hold 95% of the moves."""
    return float(np.clip(covering_scale(moves.needed_scales(), default=1.0), *_SCALE_LIMITS))
