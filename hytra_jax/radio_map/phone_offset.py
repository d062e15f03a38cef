"""Learning, scan by scan, how much louder or fainter a phone hears than those of the survey.

A faint phone hears only the nearest radios, and those weakly. So does any phone outside the
building, which is where a map that did not know the offset would put it.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from hytra_jax.data.scans import Scans
from hytra_jax.radio_map.model import OFFSET_STEP_DB, RadioMap, ScanFit

_POWER = 12.0  # Makes a posterior of the mean log-likelihood.
_PRIOR_SCANS, _MEMORY_SCANS = 1.0, 30.0
_LARGEST_DB = 20.0


@jax.jit
def _evidence(fit: ScanFit, doubt: Float[Array, " cell"]) -> Float[Array, " 2"]:
    """The posterior mean of the excess over surveyed cells, and how well they explain the scan."""
    weight = jnp.exp(_POWER * fit.log_p) * (1 - doubt) ** 2 + 1e-30
    return jnp.array([weight @ fit.excess_db / weight.sum(), weight.max() ** (1 / _POWER)])


class PhoneOffset:
    """One phone's offset, by online expectation maximisation (Cappe and Moulines 2009).

    Each scan measures it as the present offset plus the excess that remains where the scan fits the
    survey. The estimate is a running mean of those measures, which starts at 0.

    Attributes:
        offset_db: The estimate so far.
    """

    def __init__(self, radio_map: RadioMap) -> None:
        self._radio_map, self._scans, self.offset_db = radio_map, _PRIOR_SCANS, 0.0

    def log_likelihood(self, scan: Scans) -> Float[Array, " cell"] | None:
        """`ScanFit.log_p` of the phone's next scan, from which it then learns."""
        used_db = OFFSET_STEP_DB * round(self.offset_db / OFFSET_STEP_DB)
        if (fit := self._radio_map.fit(scan, used_db)) is None:
            return None
        excess_db, weight = np.asarray(_evidence(fit, self._radio_map.on_device[1])).tolist()
        self._scans = min(self._scans + weight, _MEMORY_SCANS)
        self.offset_db += (used_db + excess_db - self.offset_db) * weight / self._scans
        self.offset_db = min(max(self.offset_db, -_LARGEST_DB), _LARGEST_DB)
        return fit.log_p
