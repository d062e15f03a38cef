"""What the odometry says about the motion between any two times."""

import copy
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Complex128, Float, Float64

from indoor_core.padding import pad_to
from indoor_core.track import Track

# Rows further apart than this leave a gap in which the odometry saw nothing.
_LONGEST_STEP_S = 5.0


class Leg(NamedTuple):
    """The motion from one time to a later one. The fields are arrays of one shape.

    Attributes:
        duration_s: T, the time that passes.
        spacing_s: The time from the middle of the leg before to the middle of this one.
        move_m: d, the odometry's displacement in its own frame, as a pair of x and y.
        exposure: What the odometry's drift grows with: seconds, or the steps' stated variance.
        blind_s: The part of the time that the odometry does not cover.
    """

    duration_s: Float[Any, "*leg"]
    spacing_s: Float[Any, "*leg"]
    move_m: tuple[Float[Any, "*leg"], Float[Any, "*leg"]]
    exposure: Float[Any, "*leg"]
    blind_s: Float[Any, "*leg"]


class OdometrySums:
    """Running sums over odometry, which give any leg in constant time. It may stay empty."""

    def __init__(self, odometry: Track | None = None, *, use_covariances: bool = True) -> None:
        """With `use_covariances`, stated covariances drive the drift instead of the clock."""
        self._use_covariances, self._count = use_covariances, 0
        self.states_covariances = False
        self._columns = np.zeros((5, 1))  # Time, x, y, exposure and blind time; with spare room.
        if odometry is not None:
            self.extend(odometry)

    def __len__(self) -> int:
        return self._count

    @property
    def time_s(self) -> Float64[np.ndarray, " row"]:
        """The times of the odometry so far."""
        return self._columns[0, : self._count]

    def extend(self, odometry: Track) -> None:
        """Appends rows that are later than all before."""
        if not self._count:
            self._columns[0, 0] = odometry.time_s[0]
        last_s, _, _, last_exposure, last_blind_s = self._columns[:, max(self._count - 1, 0)]
        duration_s = np.diff(odometry.time_s, prepend=last_s)
        exposure = duration_s
        if self._use_covariances and odometry.step_cov_m2 is not None:
            self.states_covariances = True
            exposure = np.nan_to_num(np.trace(odometry.step_cov_m2, axis1=1, axis2=2)) / 2
        blind_s = np.maximum(duration_s - _LONGEST_STEP_S, 0)
        end = self._count + len(odometry)
        if end > self._columns.shape[1]:
            self._columns = pad_to(self._columns, max(end, 2 * self._count), axis=1)
        self._columns[:, self._count : end] = (
            odometry.time_s,
            *odometry.xy_m.T,
            last_exposure + exposure.cumsum(),
            last_blind_s + blind_s.cumsum(),
        )
        self._count = end

    def until(self, time_s: float) -> "OdometrySums":
        """A view of the rows up to that time, for reading only."""
        earlier = copy.copy(self)
        earlier._count = int(np.searchsorted(self.time_s, time_s, side="right"))
        return earlier

    def position_m(self, time_s: Float64[np.ndarray, "*at"]) -> Complex128[np.ndarray, "*at"]:
        """Where the odometry was, as x + iy. It is held before its start and after its end."""
        return self._column_at(1, time_s) + 1j * self._column_at(2, time_s)

    def _column_at(self, column: int, time_s: Float64[np.ndarray, "*at"]) -> np.ndarray:
        return np.interp(time_s, self.time_s, self._columns[column, : self._count])

    def legs_between(self, time_s: Float64[np.ndarray, " leg"]) -> Leg:
        """The leg into each of these ascending times. The first has no length."""
        start_s = np.append(time_s[0], time_s[:-1])
        return self.legs(np.append(time_s[0], start_s[:-1]), start_s, time_s)

    def legs(
        self,
        previous_s: Float64[np.ndarray, " leg"],
        start_s: Float64[np.ndarray, " leg"],
        end_s: Float64[np.ndarray, " leg"],
    ) -> Leg:
        """The legs from `start_s` to `end_s`, each after one that began at `previous_s`."""
        duration_s, spacing_s = end_s - start_s, (end_s - previous_s) / 2
        if not self._count:
            return Leg(duration_s, spacing_s, (0 * duration_s,) * 2, duration_s, duration_s)
        ends_s = np.array([start_s, end_s])
        move_m, exposure, gaps_s, covered_s = (
            end - start
            for start, end in (
                self.position_m(ends_s),
                self._column_at(3, ends_s),
                self._column_at(4, ends_s),
                np.clip(ends_s, self.time_s[0], self.time_s[-1]),
            )
        )
        blind_s = duration_s - covered_s + gaps_s
        return Leg(duration_s, spacing_s, (move_m.real, move_m.imag), exposure, blind_s)
