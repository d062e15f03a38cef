"""One row of the table of conditions, and the rule that it has to meet."""

from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import Float

LEAST_COVERAGE = 0.9
# Wide circles must not pass: the median radius is bounded by the error, or by a metre.
MOST_RADIUS_PER_P95_ERROR, ALWAYS_TIGHT_M = 1.5, 1.0


class Row(NamedTuple):
    """What one method did under one condition.

    Attributes:
        condition: The data, and what was done to it. Simulated data says so.
        mode: Whether the estimates had hindsight.
        error_m: The horizontal error of each estimate.
        radius_m: The radius of each estimate's 95% region.
        baseline: The plain method for the same sensors.
        baseline_error_m: Its mean error, with the same floor penalty.
        floor_penalty_m: The mean of 15 m for each floor of error, where floors are scored.
    """

    condition: str
    mode: Literal["smoothed", "online", "one scan"]
    error_m: Float[np.ndarray, " estimate"]
    radius_m: Float[np.ndarray, " estimate"]
    baseline: str
    baseline_error_m: float
    floor_penalty_m: float = 0.0

    @property
    def mean_error_m(self) -> float:
        return float(self.error_m.mean() + self.floor_penalty_m)

    @property
    def coverage(self) -> float:
        return float(np.mean(self.error_m <= self.radius_m))

    @property
    def p95_error_m(self) -> float:
        return float(np.quantile(self.error_m, 0.95))

    def failures(self) -> list[str]:
        """The promises that this row breaks."""
        widest_m = max(MOST_RADIUS_PER_P95_ERROR * self.p95_error_m, ALWAYS_TIGHT_M)
        broken = {
            "too sure": self.coverage < LEAST_COVERAGE,
            "too wide": np.median(self.radius_m) > widest_m,
            "worse than the baseline": self.mean_error_m > 1.05 * self.baseline_error_m,
        }
        return [name for name, is_broken in broken.items() if is_broken]
