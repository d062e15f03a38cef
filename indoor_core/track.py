"""Positions over time: estimates, truth, fixes, odometry and waypoints."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Float64, Shaped

from indoor_core.errors import InputError
from indoor_core.geometry import projection


@dataclass(frozen=True, eq=False)
class Track:
    """One trajectory, in time order.

    Attributes:
        time_s: Seconds from the user's own origin.
        xy_m: Positions in the user's own frame.
        sigma_m: Standard deviation of each position, per axis.
        floor: Floor labels as the user gave them.
        step_cov_m2: For odometry, the covariance of the step that ends at each row.
        received_s: For fixes, when each one arrived.
        name: The `trajectory` column, or the stem of the recording.
        radius_m: The distance within which the truth lies 95% of the time.
        crs: The projection of `xy_m`, such as "EPSG:32632", where it is known.
        extra: Further columns, which are written but never read or used.
    """

    time_s: Float64[np.ndarray, " time"]
    xy_m: Float64[np.ndarray, "time 2"]
    sigma_m: Float64[np.ndarray, " time"] | None = None
    floor: Shaped[np.ndarray, " time"] | None = None
    step_cov_m2: Float64[np.ndarray, "time 2 2"] | None = None
    received_s: Float64[np.ndarray, " time"] | None = None
    name: str | None = None
    radius_m: Float64[np.ndarray, " time"] | None = None
    crs: str | None = None
    extra: Mapping[str, Shaped[np.ndarray, " time"]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time_s)

    def take(self, rows: np.ndarray | slice) -> "Track":
        """The rows that an index, a mask or a slice picks."""
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        extra = {name: column[rows] for name, column in self.extra.items()}
        return dataclasses.replace(self, **arrays, extra=extra)  # type: ignore[arg-type]

    def at(self, time_s: Float64[np.ndarray, " new"]) -> "Track":
        """The track at other times: linear between rows, held past the ends; the nearest floor."""

        def between(values: np.ndarray | None) -> np.ndarray | None:
            return None if values is None else np.interp(time_s, self.time_s, values)

        midpoints_s = (self.time_s[1:] + self.time_s[:-1]) / 2
        return Track(
            time_s,
            interpolate(time_s, self.time_s, self.xy_m),
            sigma_m=between(self.sigma_m),
            floor=None if self.floor is None else self.floor[np.searchsorted(midpoints_s, time_s)],
            name=self.name,
            radius_m=between(self.radius_m),
            crs=self.crs,
        )

    def in_crs(self, crs: str | None) -> "Track":
        """The track in another projection. If either is unknown, it stays as it is."""
        if not (crs and self.crs):
            return self
        return dataclasses.replace(
            self, xy_m=projection.reproject(self.xy_m, self.crs, crs), crs=crs
        )

    def tidy(self, *, simultaneous: bool = False) -> "Track":
        """Sorted by time, without repeated rows or rows that lack a time or a position.

        Args:
            simultaneous: Keep different positions at one time, as fixes from two sources may be.

        Raises:
            InputError: If one time has two positions and `simultaneous` is off.
        """
        known = np.isfinite(self.time_s) & np.isfinite(self.xy_m).all(axis=1)
        track = self if known.all() else self.take(known)
        if (np.diff(track.time_s) > 0).all():
            return track
        # Of a repeated fix, the first to arrive is the one to keep.
        arrival_s = track.time_s if track.received_s is None else track.received_s
        track = track.take(np.lexsort((arrival_s, *track.xy_m.T, track.time_s)))
        same_time = np.diff(track.time_s) == 0
        repeated = same_time & (np.diff(track.xy_m, axis=0) == 0).all(axis=1)
        if not simultaneous and (same_time & ~repeated).any():
            time_s = track.time_s[np.argmax(same_time & ~repeated)]
            raise InputError(
                f"there are two different positions at time {time_s:.15g}. Remove one, or tell "
                "the walks apart with a `trajectory` column."
            )
        return track.take(np.r_[True, ~repeated])


def interpolate(
    new_time_s: Float64[np.ndarray, " new"],
    time_s: Float64[np.ndarray, " time"],
    values: Float64[np.ndarray, "*batch time axis"],
) -> Float64[np.ndarray, "*batch new axis"]:
    """Linear interpolation along the time axis, holding the ends."""
    place = np.interp(new_time_s, time_s, np.arange(len(time_s)))
    before = place.astype(int)
    start, end = values[..., before, :], values[..., np.minimum(before + 1, len(time_s) - 1), :]
    return start + (place - before)[:, None] * (end - start)
