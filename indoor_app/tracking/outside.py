"""Whether the walker is outside what was surveyed: a hidden Markov model with two states.

It observes the locator's verdict on each scan. One strange scan changes nothing; a run of them
means that neither the radio map nor the plan can be relied on.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

OUTSIDE_PRIOR = 0.03
_MEAN_STAY_S = np.array([1000.0, 100.0])  # Inside, and outside.
_MOST_ODDS = 8.0  # Of one scan. What makes a scan strange, such as a pocket, tends to last.
_PRIOR = _MEAN_STAY_S / _MEAN_STAY_S.sum()

Belief = Float64[np.ndarray, " 2"]


class OutsideFilter:
    """The forward recursion: b' is in proportion to p(scan | state) (a b + (1 - a) prior).

    Here a = exp(-t (1 / stay inside + 1 / stay outside)), for the time t since the last scan.
    """

    def __init__(self) -> None:
        self._belief, self._time_s = _PRIOR, 0.0

    def predict(self, time_s: float) -> Belief:
        """The belief at another time, before that time's scan."""
        kept = np.exp(-abs(time_s - self._time_s) * (1 / _MEAN_STAY_S).sum())
        return kept * self._belief + (1 - kept) * _PRIOR

    def update(self, time_s: float, outside: float) -> Belief:
        """The belief after a scan, given `Locator.outside_probability` of that scan alone."""
        likelihood = np.array([1 - outside, outside]) / (1 - OUTSIDE_PRIOR, OUTSIDE_PRIOR)
        belief = self.predict(time_s) * likelihood.clip(likelihood.max() / _MOST_ODDS)
        self._belief, self._time_s = belief / belief.sum(), time_s
        return self._belief

    def is_outside(
        self, times_s: Sequence[float], outside: Sequence[float], hindsight: bool
    ) -> list[bool]:
        """The likelier state at each of the next scans; with `hindsight`, given all of these.

        The chain is reversible, so the backward pass is the same filter run from the other end.
        """
        beliefs = list(map(self.update, times_s, outside))
        backwards = OutsideFilter()
        for index in reversed(range(len(beliefs))) if hindsight else ():
            beliefs[index] = beliefs[index] * backwards.predict(times_s[index]) / _PRIOR
            backwards.update(times_s[index], outside[index])
        return [bool(belief.argmax()) for belief in beliefs]
