"""Turning a method's own idea of its error into statements that held on unseen scans."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Float

from hytra_jax.data.site import Targets
from hytra_jax.inference.estimator import ScanEstimate
from indoor_core.metrics.coverage import covering_scale, radius_in_sigmas


def _logit(probability: Float[np.ndarray, " scan"]) -> Float[np.ndarray, " scan"]:
    probability = probability.astype(float).clip(1e-4, 1 - 1e-4)
    return probability.__array_namespace__().log(probability / (1 - probability))


class Calibration(NamedTuple):
    """Factors on an estimate's spread, and Platt's line through the logit of its probability."""

    sigma_scale: float = 1.0
    radius_scale: float = radius_in_sigmas()
    slope: float = 1.0
    intercept: float = 0.0

    def confidence(self, probability: Float[np.ndarray, " scan"]) -> Float[np.ndarray, " scan"]:
        """The chance that every label is right. It takes JAX's arrays too."""
        xp = probability.__array_namespace__()
        return 1 / (1 + xp.exp(-self.slope * _logit(probability) - self.intercept))

    @classmethod
    def fit(cls, estimate: ScanEstimate, truth: Targets) -> Self:
        """Fits to held-out scans. With few of them it stays near the method's own word."""
        from scipy.optimize import minimize  # Only training needs it.

        judged = (truth.room >= 0) | (estimate.room < 0)
        right = ((estimate.floor == truth.floor) & (estimate.room == truth.room))[judged]
        logit = _logit(estimate.probability[judged])

        def cost(line: np.ndarray) -> float:
            margin = np.where(right, 1, -1) * (line[0] * logit + line[1])
            return np.logaddexp(0, -margin).sum() + (line[0] - 1) ** 2 + line[1] ** 2 / 2

        slope, intercept = minimize(cost, [1.0, 0.0], bounds=[(0.05, 3), (None, None)]).x
        fitted = cls(slope=float(slope), intercept=float(intercept))
        ratio = np.linalg.norm(estimate.xy_m - truth.xy_m, axis=1) / estimate.spread_m
        ratio = ratio[~np.isnan(ratio)].astype(float)
        if not len(ratio):
            return fitted
        radius_scale = covering_scale(ratio, default=fitted.radius_scale)
        sigma_scale = np.sqrt(((ratio**2).sum() / 2 + 1) / (len(ratio) + 1))
        return fitted._replace(
            sigma_scale=float(sigma_scale), radius_scale=float(max(radius_scale, sigma_scale))
        )
