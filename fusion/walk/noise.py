"""The noise levels of the default model."""

import dataclasses
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from indoor_core.errors import InputError
from indoor_core.files import PathLike, read_json, write_json


@dataclass(frozen=True)
class Noise:
    """Standard deviations per axis. None is fitted by the smoother, and online starts at a default.

    Attributes:
        fix_sigma_m: The error of a fix. If given, it replaces the fixes' own sigma.
        fix_factor: What the fixes' own sigma is multiplied by.
        correlated_share: The part of a fix's variance that persists from fix to fix.
        correlation_s: How long that part takes to fade to 1/e.
        drift_m_per_sqrt_s: The random walk of the position. It replaces the steps' covariances.
        step_factor: What the standard deviations of the odometry's steps are multiplied by.
        turn_per_sqrt_s: The random walk of the odometry's heading (radians) and scale.
        speed_change_mps_per_sqrt_s: The random walk of the velocity, when there is no odometry.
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


DEFAULT_NOISE = Noise(
    fix_sigma_m=2.0,
    fix_factor=1.0,
    correlated_share=0.15,
    correlation_s=10.0,
    drift_m_per_sqrt_s=0.3,
    step_factor=1.0,
    turn_per_sqrt_s=0.01,
    speed_change_mps_per_sqrt_s=0.4,
)
