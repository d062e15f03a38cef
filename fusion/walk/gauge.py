"""The online filter's noise levels, judged from the fixes that have arrived so far."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float64

from fusion.walk import precise, unstated
from fusion.walk.model import Levels
from fusion.walk.noise import DEFAULT_NOISE, Noise
from fusion.walk.preintegration import BEND_QUANTILE, Fixes, Path, bend, second_of

SPAN_S = 3.0
_WINDOW = 60
# One spread must be this many times another before the difference is believed.
_CLEARLY = 1.3
_MOST_SHARE = 0.8
# An error that fades in ten seconds shows about this part of its variance over SPAN_S.
_SEEN_SHARE = 0.15
# The default speed change is a walker's. Whatever is faster turns with more force.
_WALKING_MPS = 1.0
_STRAYED = -4.0  # In votes. Ordinary drift loses a few by chance.
_CORNER_MPS = 0.6  # The bend that a corner makes, over the time of a leg.


class _Signs(NamedTuple):
    """What fixes show. Bends are scaled to read as the standard deviation of white noise."""

    unit_m: np.ndarray
    bend_in_units: np.ndarray
    bend_m: np.ndarray
    long_bend_m: np.ndarray
    drift_in_long_bend: np.ndarray
    speed_mps: np.ndarray


class Gauge:
    """Raises the levels that `noise` does not give. It uses no estimate, so it works when lost."""

    def __init__(self, path: Path, noise: Noise) -> None:
        self._path, self._noise, self._stated_m, self._second = path, noise, np.nan, -np.inf
        # Two unremarkable fixes come first, so that one odd fix decides nothing.
        self._recent = np.tile(_Signs(*np.array([np.nan, 1, np.nan, 0, np.nan, 0])), (2, 1))
        self._counted = np.full((2 * precise.LONG_LEG, 3), np.nan)
        self._votes = np.zeros((2, _WINDOW))
        self._bends_m = np.full(unstated.WINDOW, np.nan)

    def _first_in_second(self, time_s: np.ndarray) -> np.ndarray:
        seconds = np.maximum.accumulate(np.append(self._second, second_of(time_s)))
        self._second = seconds[-1]
        return np.diff(seconds) > 0

    def _smooth(self, counted: np.ndarray, fixes: Fixes) -> np.ndarray:
        """Whether the fixes up to each have run nearly as smoothly as a walk, and not strayed."""
        if counted.any():
            recent, kept = np.vstack([self._counted, fixes[counted]]), len(self._counted)
            with np.errstate(invalid="ignore"):  # NaN stands for the fixes before the first.
                short = precise.votes(self._path, recent[kept - 2 :], slack=precise.NEARLY)
                long = precise.votes(self._path, recent, precise.LONG_LEG)
            self._counted, self._votes = recent[-kept:], np.hstack([self._votes, [short, long]])
        windows = np.lib.stride_tricks.sliding_window_view(self._votes, _WINDOW, axis=1)
        short, long = windows.sum(axis=2)[:, counted.cumsum()]
        self._votes = self._votes[:, -_WINDOW:]
        return (short > precise.ENOUGH_VOTES) & ((long > _STRAYED) | (not len(self._path.time_s)))

    def _usual(self, counted: np.ndarray, signs: _Signs) -> _Signs:
        """A running quantile over one fix a second, so that a short spell cannot fill it."""
        rows = len(self._recent) - 1 + counted.cumsum()
        recent = np.vstack([self._recent, np.transpose(signs)[counted]])
        self._recent = recent[-_WINDOW:]
        usual = pd.DataFrame(recent).rolling(_WINDOW, min_periods=1).quantile(BEND_QUANTILE)
        return _Signs(*np.nan_to_num(usual.to_numpy()[rows]).T)

    def adapt(
        self,
        levels: Levels,
        fixes: Float64[np.ndarray, "fix 4"],
        earlier: Float64[np.ndarray, "fix 4 3"],
    ) -> Float64[np.ndarray, "fix 7"]:
        """Each next fix's levels (`fix` in metres), least variance, and whether to follow it.

        Args:
            levels: The given or default ones.
            fixes: Time, x, y and stated sigma, in order of arrival. NaN repeats the last sigma.
            earlier: Time, x and y of the two fixes before each, then of two that are SPAN_S apart.
        """
        noise, alone = self._noise, not len(self._path.time_s)
        values = DEFAULT_NOISE.given() | noise.given()
        stated_m = pd.Series(np.append(self._stated_m, fixes[:, 3])).ffill().to_numpy()[1:]
        self._stated_m, stated_m = stated_m[-1], stated_m * values["fix_factor"]
        if noise.fix_sigma_m is not None:
            stated_m[:] = noise.fix_sigma_m
        unit_m = np.maximum(np.nan_to_num(stated_m, nan=values["fix_sigma_m"]), 1e-3)

        now, (previous, second, far, furthest) = fixes[:, :3], earlier.swapaxes(0, 1)
        bend_m, _ = bend(self._path, second, previous, now)
        span_s, *moved_m = (now - far).T
        speed_mps = (np.hypot(*moved_m) - 3 * unit_m) / np.maximum(span_s, 1)
        long_m, drift = bend(self._path, furthest, far, now)
        counted = self._first_in_second(now[:, 0])
        signs = _Signs(unit_m, bend_m / unit_m, bend_m, long_m, drift, speed_mps)
        usual = self._usual(counted, signs)

        def beyond_m2(spread_m: np.ndarray) -> np.ndarray:
            return np.maximum(usual.long_bend_m**2 - (_CLEARLY * spread_m) ** 2, 0) * (not alone)

        white_m = unit_m * usual.bend_in_units
        shown_m = np.sqrt(white_m**2 + beyond_m2(usual.bend_m) / _SEEN_SHARE)
        sigma_m = np.where(np.isnan(stated_m), np.maximum(unit_m, shown_m), unit_m)
        levels = levels._replace(fix=sigma_m)
        if noise.correlated_share is None:
            # The default sigma is cautious, so only fixes far smoother than it count as smooth.
            expected_m = np.where(np.isnan(stated_m), np.maximum(unit_m / 2, shown_m), unit_m)
            share = 1 - (_CLEARLY * white_m / expected_m) ** 2
            levels = levels._replace(share=np.clip(share, levels.share, _MOST_SHARE))
        if noise.drift_m_per_sqrt_s is None and noise.step_factor is None:
            drift_m2 = beyond_m2(np.maximum(usual.bend_m, usual.unit_m))
            drift = np.sqrt(drift_m2 / np.maximum(usual.drift_in_long_bend, 1e-4))
            levels = levels._replace(drift=np.maximum(levels.drift, drift))
        if alone and noise.speed_change_mps_per_sqrt_s is None:
            pace = (usual.speed_mps - 3 * (sigma_m - unit_m) / SPAN_S) / _WALKING_MPS
            levels = levels._replace(turn=levels.turn * np.maximum(pace, 1))
        self._bends_m = np.append(self._bends_m[1 - unstated.WINDOW :], bend_m)
        windows_m = np.lib.stride_tricks.sliding_window_view(self._bends_m, unstated.WINDOW)
        least_m2, silent = np.zeros(len(fixes)), np.isnan(stated_m)
        follow = silent
        if silent.any():
            least_m2[silent] = unstated.least_variance_m2(windows_m[silent])
            follow = silent & (noise.correlated_share is None) & self._smooth(counted, now)
            follow &= bend_m < 4 * usual.bend_m + _CORNER_MPS * (now - previous)[:, 0]
        return np.column_stack(np.broadcast_arrays(*levels, least_m2, follow))
