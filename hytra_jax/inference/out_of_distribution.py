"""Telling a scan from somewhere else from one that merely hears some new access points."""

from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float, Int

from hytra_jax.data.scans import Scans, Values, to_strength

_RAREST = 0.02
_KNOWN_SHARE = 0.2


def reading_power(rss_dbm: Values) -> Values:
    """How much a reading gives to go on; a few loud ones outweigh many faint ones."""
    return to_strength(rss_dbm) ** 4


class Heard(NamedTuple):
    """The summed `reading_power` of each scan, and its number of readings, in NumPy or JAX."""

    power: Float[Any, " scan"]
    counts: Int[Any, " scan"]

    @classmethod
    def of(cls, scans: Scans) -> Self:
        return cls(np.bincount(scans.scan, reading_power(scans.rss_dbm), len(scans)), scans.counts)


class Familiarity(NamedTuple):
    """The least that nearly every surveyed scan heard."""

    power: float = 0.0
    readings: float = 0.0

    @classmethod
    def of(cls, scans: Scans) -> Self:
        """Measures a survey."""
        return cls(*(float(np.quantile(x, _RAREST)) for x in Heard.of(scans)))

    def doubt(self, known: Scans | Heard) -> Float[np.ndarray, " scan"]:
        """A factor on the spread of scans with fewer readings than calibration could have met."""
        return (self.readings / known.counts.clip(1)).clip(1) ** 0.5

    def accepts(self, scans: Scans, known: Scans) -> Bool[np.ndarray, " scan"]:
        """`judge` for scans, given once whole and once with the known access points alone."""
        return self.judge(Heard.of(scans), Heard.of(known))

    def judge(self, whole: Heard, known: Heard) -> Bool[np.ndarray, " scan"]:
        """False if nothing is known, or if what is known is both unusually little and swamped.

        Faint signals through the wall fail by power, and a hotspot that travelled fails by count.
        New access points alone never fail a scan, and nor does a quiet corner.
        """
        power, count = known
        faint = (power < self.power) & (power < _KNOWN_SHARE * whole.power)
        few = (count < min(self.readings, 3)) & (count < _KNOWN_SHARE * whole.counts)
        return (count > 0) & ~faint & ~few
