"""From IMU samples at any rate to evenly spaced features in the navigation frame.

Everything here is causal and takes its input in pieces, so that training, `Odometer.track` and
streaming share one path.
"""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from jaxtyping import Array, Float, Float32, Float64

from indoor_core.errors import InputError
from indoor_core.padding import pad_to
from indoor_core.recording import GRAVITY_MPS2, Imu, Recording
from odometry_jax.imu import attitude

MAX_DROPOUT_S = 0.2  # Anything longer is a gap, and is not interpolated over.
MIN_RATE_HZ = 8.0
ATTITUDE_SOURCES = ("auto", "madgwick", "madgwick_compass")

# A row of features: acceleration without gravity, angular rate, and the attitude as a matrix.
ACC, GYRO, ROTATION, WIDTH = slice(0, 3), slice(3, 6), slice(6, 15), 15
Features = Float32[np.ndarray, "time 15"]

_AnyArray = TypeVar("_AnyArray", np.ndarray, Array)
_START_UP_S = 0.3  # The first tilt is that of the mean acceleration over this long.
_FILTER_BLOCKS = (64, 4096)
_TIME_TOLERANCE_S = 1e-5


class Segment(NamedTuple):
    """Features without a gap. Row k is the mean from `start_s` + k / rate to the next row."""

    start_s: float
    features: Features


def rotation_of(features: _AnyArray) -> _AnyArray:
    """The attitude matrices in rows of features."""
    return features[..., ROTATION].reshape(*features.shape[:-1], 3, 3)


def features_of(
    acc_mps2: Float[_AnyArray, "time 3"],
    gyro_radps: Float[_AnyArray, "time 3"],
    wxyz: Float[_AnyArray, "time 4"],
) -> Float32[_AnyArray, "time 15"]:
    """Rows of features from evenly spaced samples in the phone's frame, in NumPy or JAX."""
    rotation = attitude.rotation_matrix(wxyz)
    columns = [
        attitude.to_navigation_frame(rotation, acc_mps2) - np.array([0, 0, GRAVITY_MPS2]),
        attitude.to_navigation_frame(rotation, gyro_radps),
        rotation.reshape(-1, 9),
    ]
    return wxyz.__array_namespace__().concatenate(columns, axis=1, dtype=np.float32)


def imu_of(recording: Recording) -> Imu:
    """The recording's IMU, refused if it cannot show a walk."""
    imu = recording.imu
    if imu is None or len(imu.time_s) < 2:
        raise InputError(f"{recording.name} has no accelerometer and gyroscope samples.")
    if (interval_s := np.median(np.diff(imu.time_s))) > 1 / MIN_RATE_HZ:
        raise InputError(
            f"{recording.name} is sampled at {1 / interval_s:.2g} Hz, too slowly to show steps. "
            f"Record at {MIN_RATE_HZ:.0f} Hz or more, at best 50, with times in seconds."
        )
    return imu


class _Resampler:
    """Means of the linearly interpolated samples over even bins, which also stops aliasing."""

    def __init__(self, rate_hz: float) -> None:
        self._rate_hz, self._bins = rate_hz, 0
        self._tail: np.ndarray | None = None

    def push(self, rows: np.ndarray) -> np.ndarray:
        """The bins that `rows` complete. Their first column is the time since the start."""
        rows = rows if self._tail is None else np.concatenate([self._tail, rows])
        time_s, values = rows[:, 0], rows[:, 1:]
        done = int((time_s[-1] + _TIME_TOLERANCE_S) * self._rate_hz)
        if done == self._bins:
            self._tail = rows
            return values[:0]
        edges_s = np.arange(self._bins, done + 1) / self._rate_hz
        dt_s = np.diff(time_s)[:, None]
        left = np.clip(np.searchsorted(time_s, edges_s, "right") - 1, 0, len(dt_s) - 1)
        twice_area = np.zeros_like(values)
        np.cumsum((values[1:] + values[:-1]) * dt_s, axis=0, out=twice_area[1:])
        into_s = (edges_s - time_s[left])[:, None]
        rise = (values[left + 1] - values[left]) * (into_s / dt_s[left])
        at_edges = twice_area[left] + (2 * values[left] + rise) * into_s
        self._tail, self._bins = rows[left[-1] :].copy(), done
        return np.diff(at_edges, axis=0) * (self._rate_hz / 2)


class _Madgwick:
    """Runs the filter on from where it stopped."""

    def __init__(self, rate_hz: float, acc_mps2: np.ndarray, mag_ut: np.ndarray | None) -> None:
        self._dt_s = 1 / rate_hz
        first = round(_START_UP_S * rate_hz)
        self.wxyz = attitude.level_attitude(
            acc_mps2[:first].mean(axis=0), None if mag_ut is None else mag_ut[:first].mean(axis=0)
        )

    def push(
        self, acc_mps2: np.ndarray, gyro_radps: np.ndarray, mag_ut: np.ndarray | None
    ) -> np.ndarray:
        """The attitude in the middle of each bin."""
        small, large = _FILTER_BLOCKS
        edges = [self.wxyz[None]]
        for start in range(0, len(acc_mps2), large):
            count = min(large, len(acc_mps2) - start)
            size = small if count <= small else large
            acc, gyro, mag = (
                None if part is None else pad_to(part[start : start + count].astype("f4"), size)
                for part in (acc_mps2, gyro_radps, mag_ut)
            )
            block = attitude.madgwick(acc, gyro, self._dt_s, self.wxyz.astype("f4"), mag)
            edges.append(np.asarray(block, dtype=float)[:count])
            self.wxyz = edges[-1][-1]
        wxyz = np.concatenate(edges)
        return wxyz[1:] + wxyz[:-1]


class FeatureStream:
    """Turns successive pieces of one IMU recording into features, starting afresh after a gap.

    Args:
        rate_hz: The rate of the features.
        source: "auto" takes the phone's attitude if there is one, else as "madgwick", which uses
            accelerometer and gyroscope. "madgwick_compass" adds the magnetometer.
    """

    def __init__(self, rate_hz: float, source: str = "auto") -> None:
        if source not in ATTITUDE_SOURCES:
            raise InputError(
                f"The attitude is one of {', '.join(ATTITUDE_SOURCES)}, not {source!r}."
            )
        self._rate_hz, self._source = rate_hz, source
        self._last: np.ndarray | None = None  # The latest row of samples.
        self._filter: _Madgwick | None = None
        self._unchecked_mps2: list[float] | None = []
        self._restart(np.nan)

    @property
    def heading_drifts(self) -> bool:
        """Whether the heading so far is the gyroscope's alone, with nothing to correct its bias."""
        return self._filter is not None and self._source != "madgwick_compass"

    def push(self, imu: Imu) -> Iterator[Segment]:
        """The new features of each segment that `imu` touches, in order; some may have no rows."""
        rows = self._rows(imu)
        if not len(rows):
            return
        before_s = -np.inf if self._last is None else self._last[0]
        waited_s = np.diff(rows[:, 0], prepend=before_s)
        gaps = np.flatnonzero(waited_s > MAX_DROPOUT_S + _TIME_TOLERANCE_S)
        self._last = rows[-1].copy()
        for index, part in enumerate(np.split(rows, gaps)):
            if index:
                yield from self.finish()
                self._restart(part[0, 0])
            if len(part):
                part[:, 0] -= self._start_s
                yield Segment(self._start_s, self._navigate(self._resampler.push(part)))

    def finish(self) -> Iterator[Segment]:
        """What a segment too short for the filter's start-up has held back."""
        if self._held is not None and len(self._held):
            yield Segment(self._start_s, self._navigate(self._held[:0], last=True))

    def _restart(self, start_s: float) -> None:
        self._start_s, self._resampler = start_s, _Resampler(self._rate_hz)
        self._held: np.ndarray | None = None
        self._started = False

    def _rows(self, imu: Imu) -> Float64[np.ndarray, "time columns"]:
        """Time, acceleration and rate, then the attitude or the field if one is used."""
        extra = {"auto": imu.attitude_wxyz, "madgwick_compass": imu.mag_ut}.get(self._source)
        if extra is None and self._source == "madgwick_compass":
            raise InputError("The attitude madgwick_compass needs a magnetometer. Use auto.")
        columns = [imu.time_s, imu.acc_mps2, imu.gyro_radps, *([] if extra is None else [extra])]
        rows = np.column_stack(columns).astype(float, copy=False)
        if not np.isfinite(rows).all():
            rows = rows[np.isfinite(rows).all(axis=1)]  # A missing sample, like any other.
        if self._last is not None and len(self._last) != rows.shape[1]:
            raise InputError("Either every piece of a stream has an attitude, or none has.")
        joined = rows if self._last is None else np.concatenate([self._last[None], rows])
        if len(back := np.flatnonzero(np.diff(joined[:, 0]) <= 0)):
            earlier_s, later_s = joined[back[0] : back[0] + 2, 0]
            raise InputError(f"IMU times must increase, but {later_s} s follows {earlier_s} s.")
        if extra is not None and self._source == "auto":
            # q and -q are one attitude, but their mean is none.
            wxyz = joined[:, 7:]
            flips = np.copysign(1, np.einsum("ij,ij->i", wxyz[1:], wxyz[:-1]))
            wxyz[1:] *= np.cumprod(flips)[:, None]
        return joined if self._last is None else joined[1:]

    def _navigate(self, bins: np.ndarray, last: bool = False) -> Features:
        if self._held is not None:
            bins, self._held = np.concatenate([self._held, bins]), None
        has_attitude = bins.shape[1] == 10
        starting = not (has_attitude or self._started or last)
        if not len(bins) or (starting and len(bins) < round(_START_UP_S * self._rate_hz)):
            self._held = bins
            return np.zeros((0, WIDTH), np.float32)
        acc_mps2, gyro_radps, extra = bins[:, :3], bins[:, 3:6], bins[:, 6:]
        self._check_gravity(acc_mps2)
        wxyz = extra if has_attitude else self._filtered(acc_mps2, gyro_radps, extra)
        return features_of(acc_mps2, gyro_radps, wxyz)

    def _check_gravity(self, acc_mps2: np.ndarray) -> None:
        """Readers check files; this catches samples that a program hands over itself."""
        if self._unchecked_mps2 is None:
            return
        self._unchecked_mps2.extend(np.linalg.norm(acc_mps2[: 60 * round(self._rate_hz)], axis=1))
        if len(self._unchecked_mps2) >= 2 * self._rate_hz:
            size, self._unchecked_mps2 = np.mean(self._unchecked_mps2), None
            if not GRAVITY_MPS2 / 2 < size < 3 * GRAVITY_MPS2:
                raise InputError(f"Acceleration averages {size:.3g}. Give m/s^2, with gravity in.")

    def _filtered(
        self, acc_mps2: np.ndarray, gyro_radps: np.ndarray, extra: np.ndarray
    ) -> np.ndarray:
        mag_ut = extra if extra.shape[1] else None
        if self._filter is None or not self._started:
            before, self._filter = self._filter, _Madgwick(self._rate_hz, acc_mps2, mag_ut)
            # Across a gap, the old heading is the best guess.
            if before is not None and mag_ut is None:
                turn_rad = attitude.heading_between(self._filter.wxyz, before.wxyz)
                self._filter.wxyz = attitude.turn_heading(self._filter.wxyz, turn_rad)
            self._started = True
        return self._filter.push(acc_mps2, gyro_radps, mag_ut)


def segments_of(recording: Recording, rate_hz: float, source: str = "auto") -> list[Segment]:
    """A whole recording's features, split at its gaps."""
    stream = FeatureStream(rate_hz, source)
    return [s for s in (*stream.push(imu_of(recording)), *stream.finish()) if len(s.features)]
