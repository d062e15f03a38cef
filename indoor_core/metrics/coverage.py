"""Regions that hold the truth: their size for a Gaussian, and their calibration on a holdout."""

import math

import numpy as np
from jaxtyping import Float

COVERAGE = 0.95


def radius_in_sigmas(probability: float = COVERAGE) -> float:
    """The radius that holds a round 2-D Gaussian with this probability p: sqrt(-2 ln(1 - p))."""
    return math.sqrt(-2 * math.log1p(-probability))


def covering_scale(needed: Float[np.ndarray, " case"], default: float) -> float:
    """The scale of a region that will hold 95% of new cases like the held-out ones.

    This is split conformal prediction (Vovk, Gammerman and Shafer 2005): of n held-out cases, take
    the one of rank ceil(0.95 (n + 1)). Under 19 cases have no such rank, and can only raise
    the default.

    Args:
        needed: For each held-out case, the least scale whose region holds it. NaN is passed over.
        default: The scale that the method claims by itself.
    """
    ascending = np.sort(needed[~np.isnan(needed)])
    rank = math.ceil((len(ascending) + 1) * COVERAGE)
    if rank > len(ascending):
        return float(ascending.max(initial=default))
    return float(ascending[rank - 1])
