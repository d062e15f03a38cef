"""What any method of locating must give, so that all of them can sit behind one Locator."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from jaxtyping import Float, Int

from hytra_jax.data.scans import Scans
from indoor_core.model_folder import Arrays

_BATCH_SCANS = 256


class ScanEstimate(NamedTuple):
    """Uncalibrated answers, as indices into the site and metres from its origin, in NumPy or JAX.

    Attributes:
        floor: The floor, which also fixes the building.
        room: A room on that floor, or -1 if it has none.
        xy_m: A position on that floor, or NaN if it has no places.
        spread_m: The method's own idea of its error, per axis.
        probability: Its own idea of the chance that floor and room are right.
        distance: As `Estimator.nearest_distance` gives it.
    """

    floor: Int[Any, " scan"]
    room: Int[Any, " scan"]
    xy_m: Float[Any, "scan 2"]
    spread_m: Float[Any, " scan"]
    probability: Float[Any, " scan"]
    distance: Float[Any, " scan"]


def in_batches(estimate: Callable[[Scans], ScanEstimate], scans: Scans) -> ScanEstimate:
    """Runs `estimate` on a few scans at a time, which bounds its memory."""
    if len(scans) <= _BATCH_SCANS:
        return estimate(scans)
    batches = np.array_split(np.arange(len(scans)), len(scans) // _BATCH_SCANS + 1)
    estimates = [estimate(scans.take(rows)) for rows in batches]
    return ScanEstimate(*map(np.concatenate, zip(*estimates, strict=True)))


class Estimator(Protocol):
    """A trained method. Its scans are already numbered by the site's access points."""

    def estimate(self, scans: Scans) -> ScanEstimate:
        """One answer a scan; that for an empty scan is ignored."""

    def nearest_distance(self, scans: Scans) -> Float[np.ndarray, " scan"]:
        """From 0 to 1, to the most similar surveyed scan; NaN if the method consults none."""

    def place_log_probability(self, scans: Scans) -> Float[np.ndarray, "scan place"]:
        """The distribution over all the site's places."""

    def arrays(self) -> Arrays:
        """What a model folder must keep."""
