"""Positions over time: estimates, truth, fixes, odometry and waypoints."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float64, Shaped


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
    """

    time_s: Float64[np.ndarray, " time"]
    xy_m: Float64[np.ndarray, "time 2"]
    sigma_m: Float64[np.ndarray, " time"] | None = None
    floor: Shaped[np.ndarray, " time"] | None = None
    step_cov_m2: Float64[np.ndarray, "time 2 2"] | None = None
    received_s: Float64[np.ndarray, " time"] | None = None
    name: str | None = None

    def __len__(self) -> int:
        return len(self.time_s)
