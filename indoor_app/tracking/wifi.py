"""One likelihood from two sources: the locator where the survey went, the radio map beyond."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hytra_jax.data.scans import Scans, is_foreign, is_heard
from hytra_jax.data.site import SAME_FLOOR_M, apart_by_floor
from hytra_jax.locator import Locator
from hytra_jax.radio_map.model import RadioMap
from indoor_app.tracking.layout import Layout
from indoor_core.errors import InputError
from indoor_core.recording import Scan
from indoor_core.track import Track

_NEAREST_PLACES = 4


def in_dbm(readings: Mapping[str, float]) -> Mapping[str, float]:
    """A scan without its positive readings, refused if it has no others."""
    try:
        values = np.fromiter(readings.values(), float, len(readings))
    except (AttributeError, TypeError, ValueError):
        raise InputError('A scan looks like {"aa:bb:cc:00:00:01": -61}, in dBm.') from None
    if not (foreign := is_foreign(values)).any():
        return readings
    if not is_heard(values).any():
        raise InputError(f"Signal strengths must be in dBm, such as -61, not {values.max():g}.")
    return {name: readings[name] for name, bad in zip(readings, foreign, strict=True) if not bad}


class WifiWeights(NamedTuple):
    """How much a scan counts.

    Attributes:
        radio_map: The power on the radio map's likelihood.
        locator: The power on the locator's, among surveyed places.
        locator_floor: The power on the locator's chance of each floor.
        lead_m: How far ahead of the walker scans seem to be, since a body hides what is behind.
        memory_m: A scan's error is forgotten over this distance,
        memory_s: or in this time. Until then the next scan counts for less.
        most: The nats by which one scan may prefer a place to another.
    """

    radio_map: float = 12.0
    locator: float = 0.3
    locator_floor: float = 0.7
    lead_m: float = 0.0
    memory_m: float = 10.0
    memory_s: float = 40.0
    most: float = 40.0

    def novelty(self, moved_m: float, waited_s: float) -> float:
        """The share of a scan that the one before did not already tell."""
        return float(-np.expm1(-moved_m / self.memory_m - waited_s / self.memory_s))


class _Cells(NamedTuple):
    nearest: Int[Array, "near cell"]
    doubt: Float[Array, " cell"]
    place_floor: Int[Array, " place"]


@functools.partial(jax.jit, static_argnames="floors")
def _pool(
    mapped: Float[Array, " cell"],
    located: Float[Array, " place"],
    cells: _Cells,
    weights: Float[Array, " 5"],
    floors: int,
) -> Float[Array, " cell"]:
    (nearest, doubt, place_floor), (of_map, of_place, of_floor, most, novelty) = cells, weights
    chance = jnp.exp(located - located.max())
    on_floor = jnp.zeros(floors).at[place_floor].add(chance / chance.sum())
    favour = (sum(chance[places] for places in nearest) / len(nearest) + 1e-3) ** of_place
    # The locator knows only surveyed places, and would pull every walk there. So it shares out
    # the chance that the radio map gives to those, and elsewhere speaks only of the floor.
    log_p = of_map * mapped
    surveyed = jnp.exp(log_p) * (1 - doubt) + 1e-20
    log_p += jnp.log(doubt + (1 - doubt) * favour * surveyed.sum() / (surveyed * favour).sum())
    log_floor = jnp.log(on_floor + 1e-3)[place_floor[nearest[0]]]
    log_p += of_floor * jnp.where(nearest[0] < 0, np.log(1e-3), log_floor)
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
        nearest = np.where(apart_m < SAME_FLOOR_M, nearest, nearest[:, :1])
        nearest = np.where(apart_m[:, :1] < SAME_FLOOR_M, nearest, -1).T.astype(np.int32)
        return cls(locator, radio_map, nearest, WifiWeights())

    @functools.cached_property
    def _cells(self) -> _Cells:
        place_floor = self.locator.site.place_floor
        return _Cells(*jax.device_put((self.nearest, self.radio_map.doubt, place_floor)))

    def log_likelihood(self, scan: Scan, novelty: float = 1.0) -> Float[Array, " cell"] | None:
        """Up to a constant; None if the scan is one that `locate` calls unknown."""
        scans = Scans.from_dicts([scan.rss_dbm])
        known = scans.known_to(self.locator.site.vocabulary)
        if not self.locator.familiarity.accepts(scans, known)[0]:
            return None
        if (mapped := self.radio_map.log_likelihood(scans)) is None:
            return None
        located, weights = self.locator.estimator.place_log_probability(known)[0], self.weights
        packed = np.array([*weights[:3], weights.most, novelty], np.float32)
        return _pool(mapped, located, self._cells, packed, len(self.locator.site.floors))
