"""Lines the fixes up with the odometry: the offset of their clocks, and a mismatch of units.

Both come from least-squares fits of fix = a + g * odometry, with complex a and g, in windows that
are short enough for the odometry to keep its shape.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex128, Float64, Int

from fusion.walk.filter import run_filter
from fusion.walk.noise import NoisePrior
from fusion.walk.preintegration import OdometrySums
from indoor_core.errors import InputError
from indoor_core.geometry.plane import as_complex
from indoor_core.track import Track

_WINDOW_FIXES, _MOST_WINDOWS = 16, 40
# Odometry lags or leads the walk by a part of a step, so a smaller offset is no clock's.
_LEAST_OFFSET_S, _MOST_OFFSET_S = 0.3, 120
_OFFSET_NATS = 9.0  # The least log-likelihood that an offset must gain to be believed.
CLEAR_NATS = 7.0  # What least squares do not gain by chance.
FIXES_PER_INDEPENDENT_MISFIT = 3
WALKING_MPS = 1.2
_UNITS_M = {"mm": 1e-3, "cm": 1e-2, "ft": 0.3048, "km": 1e3, "degrees": 1e5}
_MOST_SCALE = 2.6  # No odometer misjudges its steps by more.
_MOST_STUCK = 100  # Fixes that move this many times too little are not stuck, but in another unit.


def one_a_second(time_s: Float64[np.ndarray, " fix"]) -> Int[np.ndarray, " row"]:
    """The first row in each second."""
    return np.unique(np.floor(time_s - time_s[0] + 1e-3), return_index=True)[1]


class FixWindows(NamedTuple):
    """Overlapping runs of fixes, of at most one a second and with no repeated value."""

    rows: Int[np.ndarray, "window fix"]
    time_s: Float64[np.ndarray, "window fix"]
    position_m: Complex128[np.ndarray, "window fix"]

    @classmethod
    def of(cls, fixes: Track) -> "FixWindows":
        """Windows spread over the walk."""
        new = np.flatnonzero(np.diff(as_complex(fixes.xy_m), prepend=np.nan) != 0)
        rows = new[one_a_second(fixes.time_s[new])]
        size = min(_WINDOW_FIXES, len(rows))
        count = min(2 * len(rows) // size - 1, _MOST_WINDOWS)
        starts = np.linspace(0, len(rows) - size, count).astype(int)
        rows = rows[np.add.outer(starts, np.arange(size))]
        return cls(rows, fixes.time_s[rows], as_complex(fixes.xy_m[rows]))

    def fit(
        self, odometry: OdometrySums, offset_s: float | Float64[np.ndarray, "offset 1 1"]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each window's |g|, and the share of the fixes' variance that the fit explains."""
        ours, theirs = self.position_m, odometry.position_m(self.time_s + offset_s)
        ours, theirs = (z - z.mean(axis=-1, keepdims=True) for z in (ours, theirs))
        our_m2, their_m2 = (np.vecdot(z, z).real + 1e-30 for z in (ours, theirs))
        shared_m2 = np.abs(np.vecdot(theirs, ours))
        return shared_m2 / their_m2, shared_m2**2 / (our_m2 * their_m2)

    def log_misfit(
        self, odometry: OdometrySums, offsets_s: Float64[np.ndarray, " offset"]
    ) -> Float64[np.ndarray, " offset"]:
        """The logarithm of the share that is left unexplained, as a mean over the windows."""
        return np.log(1 + 1e-9 - self.fit(odometry, offsets_s[:, None, None])[1]).mean(axis=1)

    def nats_gained(
        self, odometry: OdometrySums, usual_s: float, offsets_s: Float64[np.ndarray, " offset"]
    ) -> Float64[np.ndarray, " offset"]:
        """Each offset's log-likelihood less the usual one's: -n log(misfit), for n misfits."""
        misfit = self.log_misfit(odometry, np.append(usual_s, offsets_s))
        return (misfit[0] - misfit[1:]) * len(np.unique(self.rows)) / FIXES_PER_INDEPENDENT_MISFIT


def guess_offset_s(windows: FixWindows, odometry: OdometrySums) -> float:
    """The seconds to add to the fixes' times, or 0 unless that leaves a tenth less unexplained."""

    def misfit(offsets_s: Float64[np.ndarray, " offset"]) -> Float64[np.ndarray, " offset"]:
        # Of two offsets that fit alike, as on a loop, take the smaller.
        return windows.log_misfit(odometry, offsets_s) + np.abs(offsets_s) / 500

    best_s = 0.0
    for step_s, reach in ((1.0, _MOST_OFFSET_S), (0.1, 10), (0.01, 10)):
        offsets_s = best_s + step_s * np.arange(-reach, reach + 1)
        best_s = round(float(offsets_s[misfit(offsets_s).argmin()]), 2)
    shifted, plain = misfit(np.array([best_s, 0.0]))
    return best_s if shifted < plain + np.log(0.9) and abs(best_s) >= _LEAST_OFFSET_S else 0.0


def confirm_offset_s(
    guess_s: float,
    prior: NoisePrior,
    odometry: OdometrySums,
    windows: FixWindows,
    rows: Float64[np.ndarray, "fix 4"],
) -> float:
    """The posterior mean of the offset around a guess, or 0 if the filter does as well without.

    Any shift deals the noise anew. So unless least squares are clear about it too, the gain must
    pass 2.5 standard errors (Vuong 1989).
    """
    rows = rows[np.unique(windows.rows)]

    def log_densities(offset_s: float) -> Float64[np.ndarray, " fix"]:
        return run_filter(
            prior, odometry, rows + np.array([offset_s, 0, 0, 0])
        ).summaries.log_density

    plain = log_densities(0.0)
    gains = log_densities(guess_s) - plain
    is_clear = windows.nats_gained(odometry, 0.0, np.array([guess_s]))[0] > CLEAR_NATS
    by_chance = 0.0 if is_clear else 2.5 * gains.std() * np.sqrt(len(gains))
    if gains.sum() < max(_OFFSET_NATS, by_chance):
        return 0.0
    offsets_s = guess_s + np.linspace(-0.5, 0.5, 5)
    totals = np.array([log_densities(offset_s).sum() for offset_s in offsets_s])
    posterior = np.exp(totals - totals.max())
    return round(float(np.average(offsets_s, weights=posterior)), 2)


def require_one_unit(windows: FixWindows, odometry: OdometrySums, offset_s: float) -> None:
    """Refuses fixes and odometry that have one shape but grossly different sizes.

    The one whose speed is further from a walker's is blamed. What a failing sensor does is left to
    the filter: odometry is too slow on a trolley, and fingerprints stick and then leap.
    """
    if windows.time_s.shape[1] < _WINDOW_FIXES // 2:
        return
    scales, explained = windows.fit(odometry, offset_s)
    alike = explained > 0.4 + 0.4 / len(explained)  # Fewer windows have to show it more clearly.
    if alike.mean() < 1 / 3:
        return
    scale = float(np.median(scales[alike]))
    steps = np.abs(np.diff(odometry.position_m(windows.time_s[alike] + offset_s)))
    speed = float(np.median(steps.sum(axis=1) / np.ptp(windows.time_s[alike], axis=1)))
    hops = np.abs(np.diff(windows.position_m[alike]))
    only_leaps = scale > 1 and np.median(hops) < _MOST_SCALE * np.median(steps)
    if 1 / _MOST_SCALE < scale < _MOST_SCALE or only_leaps:
        return
    if abs(np.log(scale * speed / WALKING_MPS)) > abs(np.log(speed / WALKING_MPS)):
        culprit, unit_m = "fixes", 1 / scale
    else:
        culprit, unit_m = "odometry", scale
    if 1 < unit_m < (_MOST_STUCK if culprit == "fixes" else np.inf):
        return
    unit = min(_UNITS_M, key=lambda name: abs(np.log(_UNITS_M[name] / unit_m)))
    header = "`latitude` and `longitude`" if unit == "degrees" else f"`x ({unit})` and `y ({unit})`"
    raise InputError(
        f"The fixes move {scale:.3g} times as far as the odometry, so the likely unit of the "
        f"{culprit} is {unit}. Head those columns {header}, or convert them to metres."
    )
