"""Turning a method's own idea of its error into statements that held on unseen scans."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from hytra_jax.data.site import Targets
from hytra_jax.inference.estimator import ScanEstimate
from indoor_core.metrics.coverage import COVERAGE, covering_scale, radius_in_sigmas

WIFI_RANGE_M = 75.0  # How far outside a building its access points are still heard.
_CERTAINLY_OUTSIDE = 0.99

PerScan = Float[Any, " scan"]  # In NumPy, or in JAX for the export.


class Uncertainty(NamedTuple):
    """The `status`, `sigma`, `radius` and `confidence` of each fix; NaN where it is not `ok`."""

    ok: Bool[Any, " scan"]
    sigma_m: PerScan
    radius_m: PerScan
    confidence: PerScan


def is_located(outside: PerScan) -> Bool[Any, " scan"]:
    """Which scans get a place, from their chance of being outside. Lesser doubt widens `radius`."""
    return outside < _CERTAINLY_OUTSIDE


def _logit(probability: PerScan) -> PerScan:
    probability = probability.astype(float).clip(1e-4, 1 - 1e-4)
    return probability.__array_namespace__().log(probability / (1 - probability))


class Calibration(NamedTuple):
    """What turns an estimate's spread and probability into statements that hold.

    Attributes:
        sigma_scale: The factor on the spread that gives `sigma`.
        radius_scale: The one that gives `radius`.
        slope: Of Platt's line through the logit of the probability.
        intercept: Of that line.
        base_spread_m: Added to each spread in quadrature. Errors vary less from scan to scan than
            spreads do, since a part of them does not show in the scan.
    """

    sigma_scale: float = 1.0
    radius_scale: float = radius_in_sigmas()
    slope: float = 1.0
    intercept: float = 0.0
    base_spread_m: float = 0.0

    def apply(self, spread_m: PerScan, probability: PerScan, outside: PerScan) -> Uncertainty:
        """The uncertainty of estimates that are outside the survey with probability q.

        Up to 5% of doubt is what calibrated statements allow for anyway, so only the excess
        e = max(q - 0.05, 0) counts. A scan from outside may be anywhere within R = `WIFI_RANGE_M`,
        and the 95% circle has to take in the share e / q of that disc:

        ```text
        radius     = max(radius_scale sqrt(spread^2 + base_spread^2), R sqrt(e / q))
        confidence = sigmoid(slope logit(probability) + intercept) (1 - e / 0.95)
        ```
        """
        xp, excess = outside.__array_namespace__(), (outside - (1 - COVERAGE)).clip(0)
        outside_radius_m = WIFI_RANGE_M * xp.sqrt(excess / outside.clip(1 - COVERAGE))
        spread_m = xp.sqrt(spread_m**2 + self.base_spread_m**2)
        radius_m = xp.maximum(self.radius_scale * spread_m, outside_radius_m)
        sigma_m = radius_m * (self.sigma_scale / self.radius_scale)
        confidence = 1 / (1 + xp.exp(-self.slope * _logit(probability) - self.intercept))
        confidence *= 1 - excess / COVERAGE
        ok = is_located(outside)
        return Uncertainty(ok, *(xp.where(ok, x, np.nan) for x in (sigma_m, radius_m, confidence)))

    @classmethod
    def fit(cls, estimate: ScanEstimate, truth: Targets) -> Self:
        """Fits to held-out scans. With few of them it stays near the method's own word."""
        line = _platt_line(estimate, truth)
        error_m = np.linalg.norm(estimate.xy_m - truth.xy_m, axis=1).astype(float)
        placed = ~np.isnan(error_m)
        if not placed.any():
            return cls(slope=line[0], intercept=line[1])
        base_spread_m = float(np.median(estimate.spread_m[placed]))
        ratio = (error_m / np.hypot(estimate.spread_m, base_spread_m))[placed]
        # The root mean square per axis, in which the method's own word is one more case.
        sigma_scale = float(np.sqrt(((ratio**2).sum() / 2 + 1) / (len(ratio) + 1)))
        radius_scale = max(covering_scale(ratio, default=radius_in_sigmas()), sigma_scale)
        return cls(sigma_scale, radius_scale, *line, base_spread_m)


def _platt_line(estimate: ScanEstimate, truth: Targets) -> tuple[float, float]:
    """Logistic regression of "all labels are right" (Platt 1999), drawn towards the identity."""
    from scipy.optimize import minimize  # Only training needs it.

    judged = (truth.room >= 0) | (estimate.room < 0)
    right = ((estimate.floor == truth.floor) & (estimate.room == truth.room))[judged]
    logit = _logit(estimate.probability[judged])

    def cost(line: np.ndarray) -> float:
        margin = np.where(right, 1, -1) * (line[0] * logit + line[1])
        return np.logaddexp(0, -margin).sum() + (line[0] - 1) ** 2 + line[1] ** 2 / 2

    slope, intercept = minimize(cost, [1.0, 0.0], bounds=[(0.05, 3), (None, None)]).x
    return float(slope), float(intercept)
