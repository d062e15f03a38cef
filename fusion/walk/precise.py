"""Makes the track follow fixes that run as smoothly as a walk does.

Such fixes are precise, or were filtered at their source. No likelihood tells which, since slow
error in the fixes looks like drift in the odometry. But following filtered fixes costs little,
and leaving precise ones costs much. So the track follows, and its sigma keeps the doubt.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from fusion.walk.filter import UNSEEN_BIAS
from fusion.walk.model import Levels, WalkInputs, given_or_default
from fusion.walk.noise import Noise
from fusion.walk.preintegration import BEND_QUANTILE, Fixes, Path, bend, second_of

ENOUGH_VOTES = 0.25
NEARLY = 1.8  # Times the bend of smooth fixes.
LONG_LEG = 10  # Over so many rows, an error of metres strays further than ordinary drift does.
# Smooth fixes mostly bend less than this, or on longer legs, than a walker or odometry does.
_SMOOTH_M, _SMOOTH_SHARE = 0.16, 0.55
_WALKER_M_PER_S2, _WALKER_BEND_IN_HOPS = 0.08, 0.3
_ODOMETRY_MPS, _ODOMETRY_M_PER_SQRT_S = 0.095, 0.27
_RESTING_MPS, _WALKING_MPS = 0.2, 1.5
_FAST_S, _SLOW_S = 0.45, 3.0
_LEAST_JITTER_M, _PRECISE_M = 0.005, 0.3
_ABOUT_TURN_MPS_PER_SQRT_S = 0.9  # With this speed change, no turn passes for a bad fix.


class Following(NamedTuple):
    """How the smoother is to treat a walk.

    Attributes:
        levels: Those to smooth with.
        shared_m2: Variance to add for the error that the fixes may share after all.
        straight_s: Between fixes closer than this, a straight line beats the odometry's shape.
    """

    levels: Levels
    shared_m2: float = 0.0
    straight_s: float = 0.0


def _bends_m(path: Path, fixes: Fixes, leg: int = 1) -> Float64[np.ndarray, " triple"]:
    return bend(path, fixes[: -2 * leg], fixes[leg:-leg], fixes[2 * leg :])[0]


def _usual_m(path: Path, fixes: Fixes, leg: int = 1) -> float:
    return float(np.quantile(_bends_m(path, fixes, leg), BEND_QUANTILE))


def votes(
    path: Path, fixes: Fixes, leg: int = 1, slack: float = 1.0
) -> Float64[np.ndarray, " triple"]:
    """One for each three fixes `leg` rows apart, of one fix a second or fewer. Positive is smooth.

    Votes go by speed, so fixes that stick and then leap count only their leaps.
    """
    steps = fixes[leg:] - fixes[:-leg]
    leg_s, hop_m = ((v[leg:] + v[:-leg]) / 2 for v in (steps[:, 0], np.hypot(*steps[:, 1:].T)))
    bend_m = _bends_m(Path(), fixes, leg)
    if len(path.time_s):
        bend_m = np.minimum(bend_m, _bends_m(path, fixes, leg))
        limit_m = np.minimum(_ODOMETRY_MPS * leg_s, _ODOMETRY_M_PER_SQRT_S * np.sqrt(leg_s))
    else:
        limit_m = np.minimum(_WALKER_M_PER_S2 * leg_s**2, _WALKER_BEND_IN_HOPS * hop_m)
    smooth = bend_m < slack * np.maximum(limit_m, _SMOOTH_M)
    weights = np.clip(hop_m / leg_s - _RESTING_MPS, 0, _WALKING_MPS)
    return np.nan_to_num(weights * (smooth - _SMOOTH_SHARE))


def following(walk: WalkInputs, levels: Levels, clock_offset_s: float, noise: Noise) -> Following:
    """Revises fitted levels by what the fixes' own bends show. What `noise` gives is kept."""
    time_s, rows = np.unique(walk.fixes.time_s + clock_offset_s, return_index=True)
    fixes, path = np.column_stack([time_s, walk.fixes.xy_m[rows]]), walk.path
    thinned = fixes[np.unique(second_of(time_s), return_index=True)[1]]
    if len(thinned) < 5:
        return Following(levels)
    leg_s, own_m = float(np.median(np.diff(time_s))), _usual_m(Path(), fixes)
    white_m = max(own_m**2 - (_WALKER_M_PER_S2 * leg_s**2) ** 2, _LEAST_JITTER_M**2) ** 0.5
    fast, alone = leg_s < _FAST_S, not len(path.time_s)
    # Fast fixes that were not filtered bend as much from one to the next as over two.
    raw = fast and own_m > 0.8 * _usual_m(Path(), fixes, 2)
    # The jitter of fast fixes is known, so less is allowed for the rest of their bends.
    slack = min(float(np.hypot(0.7, own_m / _SMOOTH_M)), 1) if fast else 1
    smooth = votes(path, thinned, slack=slack).sum() > ENOUGH_VOTES
    unstated = walk.names.fix == "fix_sigma_m" and noise.fix_sigma_m is None
    if unstated and not levels.share:
        # The fit saw only the mean of each second's fixes, and takes some drift for their error.
        most_m = max(own_m, white_m) if smooth else np.inf
        levels = levels._replace(fix=float(np.clip(levels.fix, raw * white_m, most_m)))

    shared_m2, follow = 0.0, False
    if unstated and levels.share and noise.correlated_share is None:
        strays = not alone and votes(path, thinned, LONG_LEG).sum() < 0
        nearly = not (alone or fast) and votes(path, thinned, slack=NEARLY).sum() > ENOUGH_VOTES
        # Odometry can stray too, so that decides only where the short legs leave doubt.
        sure = smooth and (own_m < _SMOOTH_M or leg_s > _SLOW_S)
        follow = sure or ((smooth or nearly) and not strays)
        if follow:
            # What the fit took for shared error is the odometry's: if in doubt, half of it.
            fitted_m2, usual = levels.share * levels.fix**2, given_or_default(noise, walk.names)
            kept_m2 = 0.0 if smooth else fitted_m2 / 2
            fix_m = (white_m**2 + kept_m2) ** 0.5
            drift, turn = max(levels.drift, usual.drift), max(levels.turn, usual.turn)
            share = min(kept_m2 / fix_m**2, levels.share)
            levels = Levels(fix_m, share, levels.correlation_s, drift, turn)
            shared_m2 = 0.0 if raw and not strays else (1 + UNSEEN_BIAS) * (fitted_m2 - kept_m2)
    if not (follow or (smooth and levels.fix * np.median(walk.unit_m) < _PRECISE_M)):
        return Following(levels)
    if alone and not fast and noise.speed_change_mps_per_sqrt_s is None:
        levels = levels._replace(turn=max(levels.turn, _ABOUT_TURN_MPS_PER_SQRT_S))
    return Following(levels, shared_m2, 0.0 if alone else _straight_s(path, thinned))


def _straight_s(path: Path, fixes: Fixes) -> float:
    """The variance about a chord is half a squared bend for drift, and a tenth for a walker.

    The first grows with the leg's time and the second with its cube, so they meet at one time.
    """
    leg_s = float(np.median(np.diff(fixes[:, 0])))
    drift_m2 = max(_usual_m(path, fixes) ** 2 - _usual_m(Path(), fixes) ** 2, 0) / 2
    walker_m2 = np.mean(np.minimum(_bends_m(Path(), fixes), _WALKING_MPS * leg_s) ** 2) / 10
    return leg_s * float(np.sqrt(drift_m2 / (walker_m2 + 1e-9)))
