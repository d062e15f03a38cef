"""Telling a scan from somewhere else from one that merely hears some new access points."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float

from hytra_jax.scans import Scans, to_strength

_RAREST = 0.02
_KNOWN_SHARE = 0.2


def _power(scans: Scans) -> Float[np.ndarray, " scan"]:
    """How much a scan has to go on; a few loud readings outweigh many faint ones."""
    return np.bincount(scans.scan, to_strength(scans.rss_dbm) ** 4, len(scans))


class Familiarity(NamedTuple):
    """The least that nearly every surveyed scan heard."""

    power: float = 0.0
    readings: float = 0.0

    @classmethod
    def of(cls, scans: Scans) -> Self:
        """Measures a survey."""
        return cls(*(float(np.quantile(x, _RAREST)) for x in (_power(scans), scans.counts)))

    def doubt(self, known: Scans) -> Float[np.ndarray, " scan"]:
        """A factor on the spread of scans with fewer readings than calibration could have met."""
        return np.sqrt(np.maximum(self.readings / known.counts.clip(1), 1))

    def accepts(self, scans: Scans, known: Scans) -> Bool[np.ndarray, " scan"]:
        """False if nothing is known, or if what is known is both unusually little and swamped.

        Faint signals through the wall fail by power, and a hotspot that travelled fails by count.
        New access points alone never fail a scan, and nor does a quiet corner.
        """
        power, count = _power(known), known.counts
        faint = (power < self.power) & (power < _KNOWN_SHARE * _power(scans))
        few = (count < min(self.readings, 3)) & (count < _KNOWN_SHARE * scans.counts)
        return (count > 0) & ~faint & ~few
