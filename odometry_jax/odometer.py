"""A trained network with its calibration: IMU in, a track with covariances out."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Float64, Int

from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.model_folder import ModelPart, load_part, save_model, weights_of, with_weights
from indoor_core.notes import note
from indoor_core.padding import bucket, pad_to
from indoor_core.recording import Imu, Recording
from indoor_core.track import Track
from odometry_jax import out_of_distribution, stationary
from odometry_jax.imu.attitude import Values
from odometry_jax.imu.features import WIDTH, Features, FeatureStream, Segment, imu_of
from odometry_jax.models.base import Motion, VelocityNetwork
from odometry_jax.models.networks import build_network

PART_NAME = "odometer"
SHIPPED = Path(__file__).with_name("weights")

_BLOCK_STEPS = 512
_GAP_SPEED_MPS = 1.0  # Per axis: how fast the walker may have gone while nothing was recorded.


@functools.lru_cache(maxsize=16)
def _compiled(graph: Any, structure: Any) -> Callable[[list[jax.Array], Features], Motion]:
    """Shared by networks of one shape. As static arguments, these would be hashed at each call."""

    @jax.jit
    def predict(leaves: list[jax.Array], features: Float[Array, "time 15"]) -> Motion:
        with jax.default_matmul_precision("float32"):  # The same track on every device.
            return nnx.merge(graph, structure.unflatten(leaves))(features[None])

    return predict


@dataclasses.dataclass(frozen=True, eq=False)
class Odometer:
    """Dead reckoning from a phone's IMU. Get one from `load` or `train_odometer`.

    Attributes:
        network: The velocity network, in evaluation mode.
        model: Its name and settings, as in `config.model`.
        attitude: Where the attitude comes from; see `FeatureStream`.
        heading_offset_rad: The turn from the phone's world to the map of the training labels, or
            None if they showed no common one. Tracks are turned by it.
        spread_scale: The factor on the network's covariance that suited held-out walks.
        familiar: The ways of carrying the phone that training saw; with None, all are trusted.
    """

    network: VelocityNetwork
    model: Mapping[str, Any]
    attitude: str = "auto"
    heading_offset_rad: float | None = None
    spread_scale: float = 1.0
    familiar: out_of_distribution.SeenDescriptors | None = None

    @classmethod
    def load(cls, directory: PathLike | None = None) -> "Odometer":
        """Reads the odometer in a run's workdir, or with None the one that ships."""
        description, arrays = load_part(SHIPPED if directory is None else directory, PART_NAME)
        try:
            network = with_weights(lambda: build_network(description["model"]), arrays)
            return cls(network, **description, familiar=arrays.get("familiar"))
        except (AttributeError, KeyError, TypeError) as error:
            raise InputError(f"The odometer in {directory} is damaged. Copy it again.") from error

    def to_part(self) -> ModelPart:
        """What `save_model` stores, under the name `PART_NAME`, beside a model's other parts."""
        description = {
            "model": dict(self.model),
            "attitude": self.attitude,
            "heading_offset_rad": self.heading_offset_rad,
            "spread_scale": self.spread_scale,
        }
        familiar = {} if self.familiar is None else {"familiar": self.familiar}
        return ModelPart(description, weights_of(self.network) | familiar)

    def save(self, directory: PathLike) -> None:
        """Writes a model folder that holds this odometer alone."""
        save_model(directory, {PART_NAME: self.to_part()})

    def with_attitude(self, source: str) -> "Odometer":
        """The same odometer with another source of attitude."""
        return dataclasses.replace(self, attitude=source)

    def stream(self) -> "OdometryStream":
        """Starts a walk whose IMU arrives in pieces."""
        return OdometryStream(self)

    def track(self, recording: Recording) -> Track:
        """The walk from (0, 0), with the covariance of each step. It reads the IMU alone."""
        imu, stream = imu_of(recording), OdometryStream(self, live=False)
        track = _joined([stream.push(imu), stream.finish()])
        if not len(track):
            raise InputError(f"Every IMU sample of {recording.name} lacks a value.")
        if stream.gap_s:
            note(f"{recording.name}: the track stands still in {stream.gap_s:.1f} s of gaps.")
        return dataclasses.replace(track, name=recording.name)

    def correct(
        self,
        motion: Motion,
        features: Float[Values, "time 15"],
        real_steps: Int[Array, ""] | None = None,
    ) -> tuple[Motion, stationary.Rest]:
        """The network's motion for one walk: calibrated, wider if out of distribution, 0 at rest.

        Args:
            motion: A row for each step of `features`, in NumPy or JAX.
            features: What the network was given.
            real_steps: If the features are padded, the number of steps before the padding.
        """
        signals = self.network.signals(features, real_steps)
        spread_m2ps = self.spread_scale * motion.spread_m2ps
        if self.familiar is not None:
            spread_m2ps += out_of_distribution.added_spread_m2ps(signals, self.familiar)
        rest = stationary.detect_rest(signals)
        calibrated = Motion(motion.velocity_mps, spread_m2ps)
        return stationary.zero_velocity_update(calibrated, rest.stationary), rest

    @functools.cached_property
    def _run(self) -> Callable[[Features], Motion]:
        graph, state = nnx.split(self.network)
        leaves, structure = jax.tree.flatten(state)
        return functools.partial(_compiled(graph, structure), leaves)

    def _predict(self, features: Features, padded_steps: int) -> Motion:
        motion = self._run(pad_to(features, padded_steps * self.network.stride))
        steps = len(features) // self.network.stride
        return Motion._make(np.asarray(part, float)[0, :steps] for part in motion)


def _joined(tracks: Iterable[Track]) -> Track:
    rows = [(track.time_s, track.xy_m, track.step_cov_m2) for track in tracks]
    nothing = (np.zeros(0), np.zeros((0, 2)), np.zeros((0, 2, 2)))
    time_s, xy_m, step_cov_m2 = map(np.concatenate, zip(nothing, *rows, strict=True))
    return Track(time_s, xy_m, step_cov_m2=step_cov_m2)


def _history_steps(network: VelocityNetwork) -> int:
    return math.ceil(out_of_distribution.HISTORY_S / network.step_s)


def live_block(network: VelocityNetwork) -> tuple[int, int]:
    """The earlier steps that a step depends on, and the size of a block that adds a few to them."""
    context = max(network.context_steps, _history_steps(network))
    return context, bucket(context + network.lookahead_steps + 8)


class OdometryStream:
    """Takes a walk's IMU piece by piece, in constant memory, and returns the rows of its track.

    A row comes out once and never changes. With the default network that is as soon as the samples
    reach 0.3 s past it, whatever the sizes of the pieces.

    Attributes:
        gap_s: How much of the walk so far fell in gaps.
    """

    def __init__(self, odometer: Odometer, *, live: bool = True) -> None:
        self._odometer, self._network = odometer, odometer.network
        self._features = FeatureStream(self._network.rate_hz, odometer.attitude)
        self._finished = False
        self._context, small = live_block(self._network)
        # Each size of block is a compilation, and only live use gains by small ones. The smallest
        # holds a second's steps, which is what a phone sends.
        least = self._context + self._network.lookahead_steps + round(1 / self._network.step_s) + 2
        large = max(_BLOCK_STEPS, 4 * small)
        self._sizes = sorted({least, small, large}) if live else [large]
        self._to_map_rad = odometer.heading_offset_rad or 0.0
        self._xy_m = np.zeros(2)
        self._start_s: float | None = None
        self._done = 0  # Steps of this segment that have come out.
        self._buffer = np.zeros((0, WIDTH), np.float32)  # Their context, and all that follows.
        self.gap_s = 0.0

    def push(self, imu: Imu) -> Track:
        """The rows, perhaps none, that these samples complete."""
        return _joined(self._advance(self._open().push(imu)))

    def finish(self) -> Track:
        """Ends the walk, and returns the rows that were waiting for later samples."""
        segments, self._finished = self._open().finish(), True
        return _joined([*self._advance(segments), *self._steps(waiting=0)])

    def _open(self) -> FeatureStream:
        if self._finished:
            raise InputError("This stream has finished. Call `stream()` for another walk.")
        return self._features

    def _advance(self, segments: Iterable[Segment]) -> Iterable[Track]:
        for start_s, features in segments:
            if start_s != self._start_s:
                yield from self._steps(waiting=0)
                yield self._begin(start_s)
            self._buffer = np.concatenate([self._buffer, features])
            yield from self._steps(waiting=self._network.lookahead_steps)

    def _begin(self, start_s: float) -> Track:
        """The first row of a segment: no move is made up, but the variance grows with the gap."""
        gap_s = 0.0
        if self._start_s is not None:
            gap_s = start_s - self._start_s - self._done * self._network.step_s
        self.gap_s += gap_s
        self._start_s, self._done, self._buffer = start_s, 0, self._buffer[:0]
        cov_m2 = (_GAP_SPEED_MPS * gap_s) ** 2 * np.eye(2)
        return Track(np.array([start_s]), self._xy_m[None], step_cov_m2=cov_m2[None])

    def _steps(self, waiting: int) -> Iterable[Track]:
        """All the buffer's new steps but the last `waiting`."""
        stride, lookahead = self._network.stride, self._network.lookahead_steps
        while (held := len(self._buffer) // stride) - waiting > min(self._done, self._context):
            first = min(self._done, self._context)
            size = next((size for size in self._sizes if held < size), self._sizes[-1])
            end = held - waiting if held < size else size - lookahead
            block = self._buffer[: min(held, size) * stride]
            yield self._integrate(*self._corrected_motion(block, size, slice(first, end)))
            self._buffer = self._buffer[max(end - self._context, 0) * stride :]

    def _corrected_motion(
        self, block: Features, size: int, wanted: slice
    ) -> tuple[Motion, Float64[np.ndarray, " steps"]]:
        """The motion in the wanted steps of a block, and the false turn to take out of each."""
        past = max(wanted.start - _history_steps(self._network), 0)
        recent = Motion._make(part[past:] for part in self._odometer._predict(block, size))
        motion, rest = self._odometer.correct(recent, block[past * self._network.stride :])
        rows = slice(wanted.start - past, wanted.stop - past)
        bias_turn_rad = np.asarray(rest.bias_turn_rad[rows])
        if not self._features.heading_drifts:
            bias_turn_rad = np.zeros_like(bias_turn_rad)
        return Motion._make(part[rows] for part in motion), bias_turn_rad

    def _integrate(self, motion: Motion, bias_turn_rad: Float64[np.ndarray, " steps"]) -> Track:
        """Rows p += R v dt with covariance R S R' dt, where R is the turn onto the map."""
        velocity_mps, spread_m2ps = map(np.asarray, motion)
        assert self._start_s is not None
        network, angle_rad = self._network, self._to_map_rad - np.cumsum(bias_turn_rad)
        cos, sin, self._to_map_rad = np.cos(angle_rad), np.sin(angle_rad), float(angle_rad[-1])
        turn = np.c_[cos, -sin, sin, cos].reshape(-1, 2, 2)
        number = self._done + 1 + np.arange(len(velocity_mps))
        moves_m = np.einsum("sij,sj->si", turn, velocity_mps) * network.step_s
        xy_m = self._xy_m + np.cumsum(moves_m, axis=0)
        self._done, self._xy_m = int(number[-1]), xy_m[-1].copy()
        time_s = self._start_s + number * network.stride / network.rate_hz
        cov_m2 = turn @ spread_m2ps @ turn.swapaxes(1, 2) * network.step_s
        return Track(time_s, xy_m, step_cov_m2=(cov_m2 + cov_m2.swapaxes(1, 2)) / 2)
