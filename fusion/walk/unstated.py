"""The least doubt that is due to fixes that state no sigma, since they may be fingerprint fixes.

Those stick and then leap, and share an error about as large as their leaps for tens of metres. No
filter can measure that error, so it is assumed until enough fixes have scattered evenly instead.
"""

import numpy as np
from jaxtyping import Float64

WINDOW = 60
_SIGMA_IN_BENDS = 2.7
_USUAL_BEND_M, _USUAL_FIXES = 3.0, 6  # What is assumed before any fix, and how firmly.
_WILD_BEND_M = 15.0
_ENOUGH_FIXES = 50
# The 85th percentile of the bends over their 30th, which is 2.3 for Gaussian errors.
_EVEN, _LEAPING = 2.5, 3.2


def least_variance_m2(
    bends_m: Float64[np.ndarray, "case fix"],
) -> Float64[np.ndarray, " case"]:
    """A floor under the variance per axis, from how far each fix lies from its neighbours.

    NaN pads a case that has fewer fixes.
    """
    bends_m = np.sort(np.minimum(bends_m, _WILD_BEND_M), axis=1)
    count, cases = np.isfinite(bends_m).sum(axis=1), np.arange(len(bends_m))
    unproven = np.clip(2 - 2 * count / _ENOUGH_FIXES, 0, 1)
    assumed = _USUAL_FIXES * unproven
    mean_m = (np.nansum(bends_m, axis=1) + assumed * _USUAL_BEND_M) / (count + assumed)
    low_m, high_m = (bends_m[cases, (share * count).astype(int)] for share in (0.3, 0.85))
    leaping = np.clip((high_m / (low_m + 1e-9) - _EVEN) / (_LEAPING - _EVEN), 0, 1)
    return (_SIGMA_IN_BENDS * mean_m * np.fmax(leaping, unproven)) ** 2
