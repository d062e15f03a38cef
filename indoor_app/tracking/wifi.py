"""One likelihood from two sources: the locator where the survey went, the radio map beyond."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hytra_jax.locator import Locator
from hytra_jax.radio_map import RadioMap
from hytra_jax.scans import Scans
from hytra_jax.site import apart_by_floor
from indoor_app.tracking.layout import Layout
from indoor_core.recording import Scan
from indoor_core.track import Track

_NEAREST_PLACES = 4


class WifiWeights(NamedTuple):
    """How much a scan counts.

    Attributes:
        radio_map: The power on the radio map's likelihood.
        locator: The power on the locator's.
        lead_m: How far ahead of the walker scans seem to be, since a body hides what is behind.
        memory_m: A scan's error is forgotten over this distance,
        memory_s: or in this time. Until then the next scan counts for less.
        most: The nats by which one scan may prefer a place to another.
    """

    radio_map: float = 8.0
    locator: float = 0.3
    lead_m: float = 0.0
    memory_m: float = 10.0
    memory_s: float = 40.0
    most: float = 12.0

    def novelty(self, moved_m: float, waited_s: float) -> float:
        """The share of a scan that the one before did not already tell."""
        return float(-np.expm1(-moved_m / self.memory_m - waited_s / self.memory_s))


@jax.jit
def _pool(
    mapped: Float[Array, " cell"],
    located: Float[Array, " place"],
    nearest: Int[Array, "near cell"],
    weights: Float[Array, " 4"],
) -> Float[Array, " cell"]:
    map_weight, locator_weight, most, novelty = weights
    # The locator knows surveyed places only, so it may favour a cell but never rule one out.
    chance = jnp.append(jnp.exp(located - located.max()), 0)
    near = sum(chance[places] for places in nearest) / len(nearest)
    log_p = map_weight * mapped + locator_weight * jnp.log(near + 1e-3)
    return novelty * most * jnp.tanh((log_p - log_p.max()) / most)


@dataclasses.dataclass(frozen=True, eq=False)
class Wifi:
    """Turns a scan into a likelihood on a layout's cells.

    Attributes:
        locator: Scores the surveyed places.
        radio_map: Scores every cell.
        nearest: For each cell, the locator's nearest places on its floor; -1 if there are none.
        weights: How the two are pooled.
    """

    locator: Locator
    radio_map: RadioMap
    nearest: Int[np.ndarray, "near cell"]
    weights: WifiWeights

    @classmethod
    def of(cls, locator: Locator, radio_map: RadioMap, layout: Layout) -> "Wifi":
        """Finds the locator's places on the layout."""
        from scipy.spatial import KDTree  # Only training needs it.

        site, lattice = locator.site, layout.lattice
        labels = np.array([floor for _, floor in site.floors], object)[site.place_floor]
        places = Track(np.zeros(len(labels)), site.place_xy_m + site.origin_m, floor=labels)
        floor = layout.floor_index(labels, len(labels))
        tree = KDTree(apart_by_floor(layout.inside_m(places)[:, :2], floor))
        apart_m, nearest = tree.query(apart_by_floor(lattice.xy_m, lattice.floor), _NEAREST_PLACES)
        nearest = np.where(apart_m < 1e7, nearest, -1).T.astype(np.int32)
        return cls(locator, radio_map, nearest, WifiWeights())

    @functools.cached_property
    def _nearest(self) -> Array:
        return jax.device_put(self.nearest)

    def log_likelihood(self, scan: Scan, novelty: float = 1.0) -> Float[Array, " cell"] | None:
        """Up to a constant; None if the scan heard nothing that the survey did."""
        scans = Scans.from_dicts([scan.rss_dbm])
        if (mapped := self.radio_map.log_likelihood(scans)) is None:
            return None
        weights = self.weights
        packed = np.array([weights.radio_map, weights.locator, weights.most, novelty], np.float32)
        return _pool(mapped, self.locator.place_log_probability(scans)[0], self._nearest, packed)
