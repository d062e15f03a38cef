"""Whether the walker is outside what was surveyed: a hidden Markov model with two states.

It observes the locator's `outside_probability` of each scan. One strange scan changes nothing; a
run of them means that neither the radio map nor the plan can be relied on.
"""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float64

from hytra_jax.inference.calibration import WIFI_RANGE_M, is_located
from hytra_jax.inference.out_of_distribution import OUTSIDE_PRIOR

_MEAN_STAY_S = np.array([1000.0, 100.0])  # Inside, and outside.
_PRIOR = _MEAN_STAY_S / _MEAN_STAY_S.sum()
_MOST_ODDS = 8.0  # Of one scan. What makes a scan strange, such as a pocket, tends to last.
_DOUBTFUL = 0.25  # The chance of being outside above which the region widens.
_BRISK_MPS = 1.5

Belief = Float64[np.ndarray, " 2"]
PerStep = Float64[np.ndarray, " step"]


class _Forward:
    """The forward recursion: b' is in proportion to p(scan | state) (a b + (1 - a) prior).

    Here a = exp(-t (1 / stay inside + 1 / stay outside)), for the time t since the last scan.
    """

    def __init__(self) -> None:
        self._belief, self._time_s = _PRIOR, 0.0

    def predict(self, time_s: float) -> Belief:
        kept = np.exp(-abs(time_s - self._time_s) * (1 / _MEAN_STAY_S).sum())
        return kept * self._belief + (1 - kept) * _PRIOR

    def update(self, time_s: float, chance: float) -> Belief:
        likelihood = np.array([1 - chance, chance]) / (1 - OUTSIDE_PRIOR, OUTSIDE_PRIOR)
        belief = self.predict(time_s) * likelihood.clip(likelihood.max() / _MOST_ODDS)
        self._belief, self._time_s = belief / belief.sum(), time_s
        return self._belief


class OutsideSurvey:
    """Follows one walk in and out of the survey.

    Args:
        hindsight: Judge each step by the later ones of the same call too.
    """

    def __init__(self, hindsight: bool) -> None:
        self._hindsight, self._forward, self._outside = hindsight, _Forward(), 0.0
        self._located_s = math.inf

    def radius_m(self, time_s: PerStep, chance: PerStep) -> PerStep:
        """The least radius of each step's 95% region, which is 0 inside.

        A walker who is outside is within WiFi's range of the survey, or was at the last scan that
        was located. That distance counts in proportion to the chance of being outside.

        Args:
            time_s: Of the next steps.
            chance: `Locator.outside_probability` of each step's scan, or NaN if it has none.
        """
        scanned = np.flatnonzero(~np.isnan(chance))
        posterior = self._posterior(time_s[scanned].tolist(), chance[scanned].tolist())
        posterior_at = dict(zip(scanned.tolist(), posterior, strict=True))
        if self._hindsight and posterior:
            self._outside = posterior[0]
        radius_m = np.zeros(len(time_s))
        for step, (now_s, located) in enumerate(zip(time_s, is_located(chance), strict=True)):
            self._outside = posterior_at.get(step, self._outside)
            self._located_s = now_s if located else min(self._located_s, now_s)
            if self._outside > _DOUBTFUL:
                in_range_m = WIFI_RANGE_M + _BRISK_MPS * (now_s - self._located_s)
                radius_m[step] = self._outside * in_range_m
        return radius_m

    def _posterior(self, times_s: Sequence[float], chances: Sequence[float]) -> list[float]:
        """The chain is reversible, so the backward pass is the forward one from the other end."""
        beliefs, backward = list(map(self._forward.update, times_s, chances)), _Forward()
        for scan in reversed(range(len(beliefs))) if self._hindsight else ():
            beliefs[scan] = beliefs[scan] * backward.predict(times_s[scan]) / _PRIOR
            backward.update(times_s[scan], chances[scan])
        return [outside / (inside + outside) for inside, outside in beliefs]
