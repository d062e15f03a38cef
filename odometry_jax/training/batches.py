"""Random batches from walks: augmented clips for the default network, windows for the published."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32
from ml_collections import ConfigDict
from scipy.spatial.transform import Rotation

from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex
from indoor_core.padding import pad_to
from indoor_core.recording import GRAVITY_MPS2
from indoor_core.track import interpolate
from odometry_jax.imu.features import ACC, GYRO, ROTATION, WIDTH, rotation_of
from odometry_jax.labels.headings import turned
from odometry_jax.models.base import VelocityNetwork
from odometry_jax.models.resnet18 import WindowResNet
from odometry_jax.training.walks import LabelledWalk

_LABELS_A_CLIP = 28
_LONGEST_LEG_S = 180.0


class Clips(NamedTuple):
    """Segments of features with the labels inside them. Padding is zero."""

    features: Float32[np.ndarray, "batch time 15"]
    label_s: Float32[np.ndarray, "batch labels"]
    label_xy_m: Float32[np.ndarray, "batch labels 2"]
    label_sigma_m: Float32[np.ndarray, "batch labels"]
    labelled: Bool[np.ndarray, "batch labels"]


class Windows(NamedTuple):
    """Windows of features, and the mean velocity over each."""

    features: Float32[np.ndarray, "batch window 15"]
    velocity_mps: Float32[np.ndarray, "batch 2"]


class _Legs:
    """The spans between successive labels, drawn by their duration and their walk's weight."""

    def __init__(self, walks: Sequence[LabelledWalk]) -> None:
        self._walks = walks
        self._walk = np.concatenate([np.full(len(w.label_s) - 1, i) for i, w in enumerate(walks)])
        self._start_s = np.concatenate([walk.label_s[:-1] for walk in walks])
        self.duration_s = np.concatenate([np.diff(walk.label_s) for walk in walks])
        self._weight = np.array([walk.weight for walk in walks])[self._walk]
        self.limit(np.inf)

    def limit(self, longest_s: float) -> None:
        self._total = np.cumsum(self._weight * self.duration_s * (self.duration_s <= longest_s))
        if not self._total[-1]:
            raise InputError(f"All labels are over {longest_s:.0f} s apart. Mark more of them.")

    def draw(self, rng: np.random.Generator) -> tuple[LabelledWalk, float, float]:
        leg = np.searchsorted(self._total, rng.random() * self._total[-1], "right")
        start_s = self._start_s[leg]
        return self._walks[self._walk[leg]], start_s, start_s + self.duration_s[leg]


class ClipSampler:
    """Maps a training step to a batch of clips, each of which holds at least one whole leg."""

    def __init__(
        self, walks: Sequence[LabelledWalk], network: VelocityNetwork, config: ConfigDict
    ) -> None:
        self._legs, self._rate_hz = _Legs(walks), network.rate_hz
        self._seed, self._augment = config.seed, config.augment
        # Far-apart waypoints get longer clips, and fewer of them.
        leg_s = np.percentile(self._legs.duration_s, 90, method="higher")
        clip_s = max(config.clip_s, min(1.5 * leg_s, _LONGEST_LEG_S))
        self._legs.limit(clip_s)
        self._rows = round(clip_s / network.step_s) * network.stride
        self._size = min(
            config.batch_size, max(4, round(config.batch_size * config.clip_s / clip_s))
        )

    def __call__(self, step: int) -> Clips:
        rng = np.random.default_rng([self._seed, step])
        clips = Clips(
            *map(np.stack, zip(*(self._clip(rng) for _ in range(self._size)), strict=True))
        )
        self._disturb(clips.features, rng)
        return clips

    def _clip(self, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        walk, leg_start_s, leg_end_s = self._legs.draw(rng)
        clip_s, walk_s = self._rows / self._rate_hz, len(walk.features) / self._rate_hz
        # The same path at another pace: rates scale with it, and accelerations with its square.
        pace = max(rng.lognormal(0, self._augment.time_warp), (leg_end_s - leg_start_s) / clip_s)
        span_s = pace * clip_s
        start_s = leg_start_s - rng.random() * (span_s - (leg_end_s - leg_start_s))
        start_s = max(min(start_s, walk_s - span_s), 0.0)
        place = start_s * self._rate_hz + (np.arange(self._rows) + 0.5) * pace - 0.5
        place = np.maximum(place[place < len(walk.features) - 1], 0)
        before = place.astype(int)
        features = np.zeros((self._rows, WIDTH), np.float32)
        low, high = walk.features[before], walk.features[before + 1]
        features[: len(place)] = low + (place - before).astype("f4")[:, None] * (high - low)
        features[:, GYRO] *= pace
        features[:, ACC] *= pace**2

        first, last = np.searchsorted(walk.label_s, [start_s - 1e-6, start_s + span_s + 1e-6])
        chosen = np.sort(first + rng.permutation(last - first)[:_LABELS_A_CLIP])
        labels = (
            (walk.label_s[chosen] - start_s) / pace,
            walk.label_xy_m[chosen] - walk.label_xy_m[first],
            walk.label_sigma_m[chosen],
        )
        padded = (pad_to(part.astype("f4"), _LABELS_A_CLIP) for part in labels)
        return features, *padded, np.arange(_LABELS_A_CLIP) < len(chosen)

    def _disturb(self, features: np.ndarray, rng: np.random.Generator) -> None:
        """Other walkers, attitude filters and grips, in place."""
        augment, size = self._augment, len(features)
        present = features[..., ROTATION.stop - 3 :].any(axis=-1, keepdims=True)
        gain = rng.lognormal(0, augment.gain, (size, 1, 4)).astype("f4")
        gain[..., 3] = 1  # The rate of turn must still match the path.
        features[..., :6] *= gain[..., [0, 0, 1, 2, 2, 3]]
        leak_mps2 = GRAVITY_MPS2 * rng.normal(0, np.radians(augment.tilt_deg), (size, 1, 2))
        features[..., :2] += present * leak_mps2.astype("f4")
        for clip in features[: rng.binomial(size, augment.remount_share)]:
            mount = Rotation.from_quat(rng.normal(size=4)).as_matrix()
            clip[:, ROTATION] = (rotation_of(clip).reshape(-1, 3) @ mount).reshape(-1, 9)


class WindowSampler:
    """Maps a training step to a batch of windows, each under a random yaw."""

    def __init__(
        self, walks: Sequence[LabelledWalk], network: WindowResNet, config: ConfigDict
    ) -> None:
        self._legs, self._network, self._config = _Legs(walks), network, config

    def __call__(self, step: int) -> Windows:
        rng = np.random.default_rng([self._config.seed, step])
        drawn = [self._window(rng) for _ in range(self._config.batch_size)]
        features, velocity = map(np.stack, zip(*drawn, strict=True))
        yaw_rad = rng.uniform(0, 2 * np.pi, (len(drawn), 1))
        velocity = velocity[:, None] * np.exp(1j * yaw_rad)
        return Windows(turned(features, yaw_rad), velocity.view(float).astype("f4"))

    def _window(self, rng: np.random.Generator) -> tuple[np.ndarray, complex]:
        walk, leg_start_s, leg_end_s = self._legs.draw(rng)
        rows, rate_hz = self._network.window, self._network.rate_hz
        first = round(rng.uniform(leg_start_s, leg_end_s) * rate_hz - rows / 2)
        first = max(min(first, len(walk.features) - rows), 0)
        ends_s = np.clip(np.array([first, first + rows]) / rate_hz, *walk.label_s[[0, -1]])
        start, end = as_complex(interpolate(ends_s, walk.label_s, walk.label_xy_m))
        velocity = (end - start) / max(np.ptp(ends_s), 1 / rate_hz)
        return pad_to(walk.features[first : first + rows], rows), velocity
