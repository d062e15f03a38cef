"""What the smoother and the online filter both return."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Complex128, Float64, Int

from fusion.kalman.factored import Entry
from fusion.walk.noise import NoiseLevels

# A bias that outlasts the walk cannot be seen in it. Where fixes are seen to share errors, this
# multiple of the shared variance is taken to last for good.
_UNSEEN_BIAS = 0.55
# The least part of a stated variance that is believed, even if the fixes scatter less.
_LEAST_STATED = 0.5


class FixFindings(NamedTuple):
    """What was inferred at each fix, in time order. `levels.fix` is a factor of the fix's unit."""

    time_s: Float64[np.ndarray, " fix"]
    odometry_fails: Bool[np.ndarray, " fix"]
    source_state: Int[np.ndarray, " fix"]
    repeats: Bool[np.ndarray, " fix"]
    gain: Complex128[np.ndarray, " fix"]
    levels: NoiseLevels


class WalkEstimates(NamedTuple):
    """Positions and variances per axis at the output's times, and the fix that labels each."""

    time_s: Float64[np.ndarray, " time"]
    xy_m: Float64[np.ndarray, "time 2"]
    variance_m2: Float64[np.ndarray, " time"]
    fix_row: Int[np.ndarray, " time"]


def unseen_variance_m2(
    levels: NoiseLevels, unit_m: Entry, repeats: Entry, inferring_factor: bool
) -> Entry:
    """The variance of the error that is common to the fixes, which no filter can measure.

    A repeated value has the same error each time. Stated error that the fixes do not show is taken
    to be common to them too, as on a resting phone.
    """
    share = np.where(repeats, 1, _UNSEEN_BIAS * levels.share)
    hidden = np.maximum(_LEAST_STATED - levels.fix**2, 0) if inferring_factor else 0
    return (share * levels.fix**2 + hidden) * unit_m**2
