"""The offset between the clocks of the fixes and of the odometry, as it shows during a walk."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from fusion.walk import alignment
from fusion.walk.noise import NoisePrior
from fusion.walk.preintegration import OdometrySums
from indoor_core.track import Track

# The prior: how often the clocks differ by a few seconds, and the standard deviation if they do.
_CLOCKS_DIFFER, _USUAL_OFFSET_S = 0.03, 2.0
_NEARBY_S = np.linspace(-5, 5, 80)


class ClockBelief(NamedTuple):
    """The seconds that are added to the fixes' times, and the mean square of what that misses."""

    offset_s: float = 0.0
    doubt_s2: float = _CLOCKS_DIFFER * _USUAL_OFFSET_S**2


def revise_clock(
    offset_s: float, prior: NoisePrior, odometry: OdometrySums, rows: Float64[np.ndarray, "fix 4"]
) -> ClockBelief:
    """Weighs the offset in use against others, on the fixes and the odometry so far.

    Least squares are cheap but rough, so another offset is adopted only once they are clear about
    it and the filter prefers it too. Until then it counts towards the doubt.
    """
    windows = alignment.FixWindows.of(Track(rows[:, 0], rows[:, 1:3]))
    if len(odometry) < 2 or windows.rows.size < alignment.FIXES_PER_INDEPENDENT_MISFIT:
        return ClockBelief(offset_s)
    guess_s = alignment.guess_offset_s(windows, odometry)
    if not guess_s:
        offset_s = 0.0
    elif windows.nats_gained(odometry, offset_s, np.array([guess_s]))[0] > alignment.CLEAR_NATS:
        offset_s = alignment.confirm_offset_s(guess_s, prior, odometry, windows, rows) or offset_s

    odds = np.exp(-((_NEARBY_S / _USUAL_OFFSET_S) ** 2) / 2)
    log_odds = np.log(_CLOCKS_DIFFER * odds / odds.sum())
    log_odds += windows.nats_gained(odometry, offset_s, offset_s + _NEARBY_S)
    log_odds_exact = -np.inf if offset_s else 0.0  # Only clocks that agree do so exactly.
    posterior = np.exp(log_odds - np.logaddexp.reduce(log_odds, initial=log_odds_exact))
    return ClockBelief(offset_s, float(posterior @ _NEARBY_S**2))
