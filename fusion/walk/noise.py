"""The noise levels of the walk's model, and the hypotheses about those that are not given."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from fusion.kalman.factored import Entry
from indoor_core.errors import InputError
from indoor_core.files import PathLike, read_json, write_json


class _FixKind(NamedTuple):
    """How the errors of successive fixes are related, and the smallest size that is tried."""

    probability: Entry
    share: Entry
    correlation_s: Entry
    stickiness: Entry
    least_factor: Entry


class _OdometryQuality(NamedTuple):
    """A quality of odometry. Without any, only the last field counts."""

    probability: Entry
    drift_m_per_sqrt_s: Entry
    turn_per_sqrt_s: Entry
    speed_change_mps_per_sqrt_s: Entry
    lone_speed_change_mps_per_sqrt_s: Entry


# The error of a fix is a factor times the sigma that it states, or else times DEFAULT_SIGMA_M.
_FACTOR_ODDS = {1 / 256: 1, 1 / 64: 1, 1 / 16: 1, 1 / 4: 2, 1: 4, 4: 4}
DEFAULT_SIGMA_M, SMALLEST_SIGMA_M = 2.5, 1e-3
_MISSTATED = 1e-3  # The odds that a stated sigma is off by the next factor.
# The prior precision of the logarithm of the fixes' variance, around each of those factors.
_STATED_PRECISION, _DEFAULT_PRECISION = 6.0, 0.7
_FIX_KINDS = (
    _FixKind(0.42, 0.0, 10.0, 0.0, 1 / 256),  # Independent.
    _FixKind(0.07, 0.6, 10.0, 0.0, 1 / 16),  # Partly shared.
    _FixKind(0.07, 0.9, 6.0, 0.0, 1 / 4),  # Briefly shared.
    _FixKind(0.04, 0.995, 10.0, 0.0, 1 / 64),  # Filtered at their source.
    _FixKind(0.25, 0.93, 10.0, 0.5, 1),  # Fingerprints, which often stay near the last fix.
    _FixKind(0.15, 0.97, 10.0, 0.7, 1),  # Those of a sparse survey, which stay and then leap.
)
_MOTIONS = (
    _OdometryQuality(0.05, 0.05, 0.003, 0.35, 0.25),
    _OdometryQuality(0.2, 0.13, 0.01, 0.35, 0.3),
    _OdometryQuality(0.55, 0.3, 0.01, 0.47, 0.4),
    _OdometryQuality(0.1, 0.7, 0.03, 0.6, 0.8),
    _OdometryQuality(0.1, 1.6, 0.01, 0.35, 1.6),
)
_USUAL_DRIFT_M_PER_SQRT_S = 0.3  # Stated covariances are scaled by the drift over this.
# Fixes that state no sigma may all be off together: by the first figure, or by their own scatter if
# that is measured and smaller; and by the others if they are seen to be of those kinds.
_COMMON_ERROR_M, _FILTERED_COMMON_ERROR_M, _FINGERPRINT_COMMON_ERROR_M = 0.4, 0.63, 7.0
FILTERED_SHARE = 0.99


@dataclass(frozen=True)
class Noise:
    """Standard deviations per axis. Those that are None are inferred.

    Attributes:
        fix_sigma_m: The error of a fix. If given, it replaces the fixes' own sigma.
        fix_factor: What the fixes' own sigma is multiplied by.
        correlated_share: The part of a fix's variance that persists from fix to fix.
        correlation_s: How long that part takes to fade to 1/e.
        drift_m_per_sqrt_s: The random walk of the odometry's error. It replaces the steps'
            covariances.
        step_factor: What the standard deviations of the odometry's steps are multiplied by.
        turn_per_sqrt_s: The random walk of the odometry's heading (radians) and scale.
        speed_change_mps_per_sqrt_s: The random walk of the velocity.
    """

    fix_sigma_m: float | None = None
    fix_factor: float | None = None
    correlated_share: float | None = None
    correlation_s: float | None = None
    drift_m_per_sqrt_s: float | None = None
    step_factor: float | None = None
    turn_per_sqrt_s: float | None = None
    speed_change_mps_per_sqrt_s: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.given().items():
            most = 0.9999 if name == "correlated_share" else 1e6
            if not 0 <= value <= most:
                raise InputError(f"{name} is {value}. It must be from 0 to {most:g}.")

    def given(self) -> dict[str, float]:
        """The levels that are not None."""
        return {name: value for name, value in vars(self).items() if value is not None}

    @classmethod
    def median(cls, many: Sequence["Noise"]) -> "Noise":
        """Each level's median over those that give it."""
        given = [noise.given() for noise in many]
        names = {name for levels in given for name in levels}
        return cls(**{n: statistics.median(g[n] for g in given if n in g) for n in names})

    def save(self, path: PathLike) -> None:
        """Writes the given levels as JSON."""
        write_json(path, self.given())

    @classmethod
    def load(cls, path: PathLike) -> "Noise":
        """Reads what `save` wrote."""
        try:
            return cls(**read_json(path))
        except TypeError:
            names = ", ".join(field.name for field in dataclasses.fields(cls))
            raise InputError(f"{path} must map some of these names to numbers: {names}.") from None


class NoiseLevels(NamedTuple):
    """The levels in the equations of `model`, as numbers or arrays that broadcast.

    `fix` is in metres there. Among hypotheses it is a factor, to be multiplied by each fix's unit.
    """

    fix: Entry
    share: Entry
    correlation_s: Entry
    drift: Entry
    turn: Entry
    speed_change: Entry

    @property
    def shared_m2(self) -> Entry:
        """The variance of the error that neighbouring fixes share."""
        return self.share * self.fix**2

    @property
    def white_m2(self) -> Entry:
        """The variance of the error that is each fix's own."""
        return (1 - self.share) * self.fix**2


class NoisePrior(NamedTuple):
    """Hypotheses about the levels, along one axis.

    Attributes:
        levels: Those of each hypothesis.
        probability: Its prior probability.
        fix_precision: Of the logarithm of `fix` squared. It is infinite if that level is given.
        stickiness: The probability that a fix stays near the last one, wherever the walker goes.
        least_m2: The least variance that it leaves a position, once its level is measured.
        first_least_m2: The same, until then.
        infers_factor: Whether `fix` is an inferred factor of stated sigmas.
    """

    levels: NoiseLevels
    probability: Float[Any, " hypothesis"]
    fix_precision: Float[Any, " hypothesis"]
    stickiness: Float[Any, " hypothesis"]
    least_m2: Float[Any, " hypothesis"]
    first_least_m2: Float[Any, " hypothesis"]
    infers_factor: bool

    def is_worst(self, drift: Entry) -> Entry:
        """Whether an inferred drift is the largest, at which the odometry all but goes unheard."""
        return (drift == np.max(self.levels.drift)) & (np.ptp(self.levels.drift) > 0)


def level_names(noise: Noise, fixes_stated: bool, steps_stated: bool) -> list[str]:
    """The field of `Noise` for each of `NoiseLevels`. Stated uncertainty is scaled by a factor."""
    return [
        "fix_factor" if fixes_stated and noise.fix_sigma_m is None else "fix_sigma_m",
        "correlated_share",
        "correlation_s",
        "step_factor" if steps_stated else "drift_m_per_sqrt_s",
        "turn_per_sqrt_s",
        "speed_change_mps_per_sqrt_s",
    ]


def noise_prior(noise: Noise, names: list[str], has_odometry: bool) -> NoisePrior:
    """A grid over the fixes' error, its correlation and the motion, but for what `noise` gives."""
    cells = [
        (factor, odds, kind, motion)
        for kind, (factor, odds), motion in product(_FIX_KINDS, _FACTOR_ODDS.items(), _MOTIONS)
        if factor >= kind.least_factor
    ]
    factor, odds, kinds, motions = (np.array(column).T for column in zip(*cells, strict=True))
    kind, motion = _FixKind(*kinds), _OdometryQuality(*motions)
    grid = {
        "fix_factor": factor,
        "fix_sigma_m": factor * DEFAULT_SIGMA_M,
        "correlated_share": kind.share,
        "correlation_s": kind.correlation_s,
        "drift_m_per_sqrt_s": motion.drift_m_per_sqrt_s,
        "step_factor": motion.drift_m_per_sqrt_s / _USUAL_DRIFT_M_PER_SQRT_S,
        "turn_per_sqrt_s": motion.turn_per_sqrt_s,
        "speed_change_mps_per_sqrt_s": motion.speed_change_mps_per_sqrt_s
        if has_odometry
        else motion.lone_speed_change_mps_per_sqrt_s,
    }
    grid |= {name: np.full(len(cells), float(value)) for name, value in noise.given().items()}
    levels = NoiseLevels(*(grid[name] for name in names))
    levels = levels._replace(fix=np.maximum(levels.fix, SMALLEST_SIGMA_M))

    stickiness = kind.stickiness * (noise.correlated_share is None)
    least_m = first_least_m = np.zeros(len(cells))
    infers_factor = False
    if names[0] in noise.given():
        precision, odds = np.inf, 1.0 * (factor == 1)
    elif names[0] == "fix_factor":
        precision, infers_factor = _STATED_PRECISION, True
        odds = np.where(factor == 1, 1, _MISSTATED * np.minimum(factor, 1) ** 2)
    else:
        precision, least_m = _DEFAULT_PRECISION, np.minimum(levels.fix, _COMMON_ERROR_M)
        least_m = np.where(levels.share > FILTERED_SHARE, _FILTERED_COMMON_ERROR_M, least_m)
        least_m, first_least_m = (
            np.where(stickiness > 0, _FINGERPRINT_COMMON_ERROR_M, other_m)
            for other_m in (least_m, _COMMON_ERROR_M)
        )
    of_one_kind = kind.share == kind.share[:, None]
    probability = kind.probability * motion.probability * odds / (of_one_kind @ odds)
    return NoisePrior(
        levels,
        probability / probability.sum(),
        np.full(len(cells), precision),
        stickiness,
        least_m**2,
        first_least_m**2,
        infers_factor,
    )
