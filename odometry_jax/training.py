"""Training or fine-tuning an odometer on recordings, then calibrating it on held-out ones."""

import dataclasses
import logging
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from ml_collections import ConfigDict
from scipy import optimize

from indoor_core.checkpoints import History
from indoor_core.errors import InputError
from indoor_core.metrics import radius_in_sigmas
from indoor_core.recording import Recording
from indoor_core.training import Task, fit
from odometry_jax import headings, safeguards
from odometry_jax.batches import ClipSampler, WindowSampler
from odometry_jax.config import default_config
from odometry_jax.labels import Moves, label_kind, labels_of, paired_moves, pooled
from odometry_jax.losses import displacement_loss, velocity_loss
from odometry_jax.networks import VelocityNetwork
from odometry_jax.odometer import Odometer, build_network
from odometry_jax.resnet18 import WindowResNet
from odometry_jax.walks import prepare_walks

_log = logging.getLogger(__name__)
_SCALE_LIMITS = (0.3, 30.0)


class Trained(NamedTuple):
    """A calibrated odometer, its learning curves, and the recordings that it was not trained on."""

    odometer: Odometer
    history: History
    held_out: list[Recording]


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
    simulated: Sequence[bool] | None = None,
) -> Trained:
    """`train_odometer` for a mixture, with all that a report needs.

    Args:
        recordings: As for `train_odometer`.
        config: Likewise.
        directory: Likewise.
        people: Who walked each recording. A person is held out whole; by default, a recording is.
        weights: How often each recording's seconds are drawn, relative to the others'.
        simulated: Recordings that train the network but, beside real ones, say nothing about how
            far it can be trusted.
    """
    _check(config)
    usable = [i for i, r in enumerate(recordings) if r.imu and label_kind(r, config.labels)]
    if not usable:
        wanted = "truth, waypoints or fixes" if config.labels == "auto" else config.labels
        raise InputError(f"No recording has both an IMU and two or more timed {wanted}.")
    if len(usable) < len(recordings):
        _log.info("%d recordings lack an IMU or labels.", len(recordings) - len(usable))
    real = [i for i in usable if not (simulated and simulated[i])] or usable
    held = _hold_out({i: people[i] if people else recordings[i].name for i in real}, config)
    kept = {i: recordings[i] for i in usable if i not in held}
    held_out = [recordings[i] for i in held]
    if not held and config.holdout_share:
        kept[real[0]], tail = _split_in_time(recordings[real[0]], config)
        held_out = [tail]

    start = _starting_point(config)
    network = start.network

    def prepare(indices: Sequence[int]) -> tuple[list, list[Recording]]:
        shares = [weights[i] if weights else 1.0 for i in indices]
        chosen = [kept[i] for i in indices]
        return prepare_walks(chosen, shares, network.rate_hz, config.attitude, config.labels)

    walks, sharing = prepare([i for i in kept if i in real])
    familiar = safeguards.common_styles((walk.features for walk in walks), network)
    if start.familiar is not None:
        familiar = np.unique(np.concatenate([familiar, start.familiar]), axis=0)
    if others := [i for i in kept if i not in real]:
        walks += prepare(others)[0]

    def with_network(network: VelocityNetwork) -> Odometer:
        return Odometer(network, start.model, config.attitude)

    def validate(network: VelocityNetwork) -> dict[str, float]:
        moves = pooled([_aligned_moves(with_network(network), r, config) for r in held_out])
        return {"error_m": moves.error_m.mean()} if len(moves.error_m) else {}

    if isinstance(network, WindowResNet):
        task = Task(network, velocity_loss, WindowSampler(walks, network, config), config.steps)
    else:
        task = Task(network, displacement_loss, ClipSampler(walks, network, config), config.steps)
    task = dataclasses.replace(task, validate=validate if held_out else None, name="odometer")
    network, history = fit(task, config.optimizer, config.seed, directory)

    odometer = with_network(network)
    if sharing:
        moves = [paired_moves(odometer.track(r), labels_of(r, config.labels)) for r in sharing]
        offset_rad = float(np.angle(headings.best_turn(pooled(moves))))
        odometer = dataclasses.replace(odometer, heading_offset_rad=offset_rad)
    moves = [_aligned_moves(odometer, r, config) for r in held_out or kept.values()]
    odometer = dataclasses.replace(
        odometer, spread_scale=_calibrate(pooled(moves)), familiar=familiar
    )
    return Trained(odometer, history, held_out)


def _check(config: ConfigDict) -> None:
    if not 0 <= config.holdout_share < 1:
        raise InputError(f"holdout_share must be in [0, 1), not {config.holdout_share}.")
    if config.batch_size < 1 or config.get("clip_s", 1) < 1 or config.seed < 0:
        raise InputError("batch_size and clip_s must be at least 1, and seed at least 0.")
    if not all(
        0 <= value <= (10 if key == "tilt_deg" else 2)
        for key, value in config.get("augment", {}).items()
    ):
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


def _hold_out(groups: dict[int, str], config: ConfigDict) -> list[int]:
    """Whole groups, chosen by name alone, so that other seeds and settings meet the same ones."""
    names = sorted(set(groups.values()), key=lambda name: (zlib.crc32(name.encode()), name))
    count = min(int(np.ceil(config.holdout_share * len(names))), len(names) - 1)
    return [index for index, name in groups.items() if name in names[:count]]


def _split_in_time(recording: Recording, config: ConfigDict) -> tuple[Recording, Recording]:
    """One walk twice: with its earlier labels, and with the last of them."""
    labels, kind = labels_of(recording, config.labels), label_kind(recording, config.labels)
    cut = len(labels) - max(2, int(config.holdout_share * len(labels)))
    if cut < 1:
        raise InputError(
            f"{recording.name} has too few labels to hold some out. Add labels or recordings."
        )
    parts = labels.take(slice(cut + 1)), labels.take(slice(cut, None))
    early, late = (dataclasses.replace(recording, **{str(kind): part}) for part in parts)
    return early, late


def _aligned_moves(odometer: Odometer, recording: Recording, config: ConfigDict) -> Moves:
    track = odometer.track(headings.steered_by_truth(recording))
    moves = paired_moves(track, labels_of(recording, config.labels))
    if odometer.heading_offset_rad is not None:
        return moves
    return moves._replace(label_m=moves.label_m * np.exp(-1j * np.angle(headings.best_turn(moves))))


def _calibrate(moves: Moves) -> float:
    """The factor on the covariance under which 95% regions hold 95% of the moves."""
    if not len(moves.error_m):
        return 1.0

    def excess(scale: float) -> float:
        return np.quantile(moves.squared_distances(scale), 0.95) - radius_in_sigmas() ** 2

    low, high = _SCALE_LIMITS
    if excess(low) <= 0 or excess(high) >= 0:
        return low if excess(low) <= 0 else high
    return float(optimize.brentq(excess, low, high, rtol=1e-3))
