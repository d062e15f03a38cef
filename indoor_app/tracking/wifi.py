"""One likelihood from two sources: the locator where the survey went, the radio map beyond."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from hytra_jax.data.scans import Scans, is_foreign, is_heard
from hytra_jax.data.site import SAME_FLOOR_M, apart_by_floor
from hytra_jax.locator import Locator
from hytra_jax.radio_map.model import RadioMap
from hytra_jax.radio_map.phone_offset import PhoneOffset
from indoor_app.tracking.layout import Layout
from indoor_core.errors import InputError
from indoor_core.track import Track

_NEAREST_PLACES = 4
_LEAST_CHANCE = 1e-3  # The locator rules no place and no floor out.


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
        unsurveyed: The nats against a cell far from the survey, since walks follow it.
        lead_m: How far ahead of the walker scans seem to be, since a body hides what is behind.
        memory_m: A scan's error is forgotten over this distance,
        memory_s: or in this time. Until then the next scan counts for less.
        most: The nats by which one scan may prefer a place to another.
    """

    radio_map: float = 12.0
    locator: float = 0.3
    locator_floor: float = 0.7
    unsurveyed: float = 0.0
    lead_m: float = 0.0
    memory_m: float = 10.0
    memory_s: float = 40.0
    most: float = 40.0

    def novelty(self, moved_m: float, waited_s: float) -> float:
        """The share of a scan that the one before did not already tell."""
        return float(-np.expm1(-moved_m / self.memory_m - waited_s / self.memory_s))


class ScanScores(NamedTuple):
    """What the two models make of a scan, as logarithms."""

    mapped: Float[Array, " cell"]
    located: Float[ArrayLike, " place"]


class SurveyCells(NamedTuple):
    """`Wifi.nearest`, `RadioMap.doubt`, and the floor of each of the locator's places."""

    nearest: Int[Array, "near cell"]
    doubt: Float[Array, " cell"]
    place_floor: Int[Array, " place"]


@functools.partial(jax.jit, static_argnames="floors")
def pool(
    scores: ScanScores, cells: SurveyCells, weights: WifiWeights, floors: int
) -> Float[Array, " cell"]:
    """One log-likelihood from both models, as a logarithmic opinion pool (Genest and Zidek 1986).

        log p = radio_map x mapped - unsurveyed x doubt
                + log(doubt + (1 - doubt) k P(cell)^locator) + locator_floor x log P(floor)

    P is the locator's. It knows only surveyed places, and would pull every walk there. So k is such
    that it only shares out the chance that the radio map gives to those. The result is at most 0,
    and levels off at -most.
    """
    nearest, doubt, place_floor = cells
    chance = jnp.exp(scores.located - jnp.max(scores.located))
    near = sum(chance[places] for places in nearest) / len(nearest)
    favour = (near + _LEAST_CHANCE) ** weights.locator
    log_p = weights.radio_map * scores.mapped - weights.unsurveyed * doubt
    surveyed = jnp.exp(log_p) * (1 - doubt) + 1e-12
    log_p += jnp.log(doubt + (1 - doubt) * favour * surveyed.sum() / (surveyed * favour).sum())
    on_floor = jnp.zeros(floors).at[place_floor].add(chance / chance.sum())
    on_own_floor = jnp.where(nearest[0] < 0, 0, on_floor[place_floor[nearest[0]]])
    log_p += weights.locator_floor * jnp.log(on_own_floor + _LEAST_CHANCE)
    return weights.most * jnp.tanh((log_p - log_p.max()) / weights.most)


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
    def cells(self) -> SurveyCells:
        """What `pool` takes."""
        place_floor = self.locator.site.place_floor
        return SurveyCells(*jax.device_put((self.nearest, self.radio_map.doubt, place_floor)))

    def scores(self, scan: Scans, phone: PhoneOffset) -> ScanScores | None:
        """Of a phone's next scan; None if it has no radio that is mapped."""
        if (mapped := phone.log_likelihood(scan)) is None:
            return None
        known = scan.known_to(self.locator.site.vocabulary)
        return ScanScores(mapped, self.locator.estimator.place_log_probability(known)[0])

    def log_likelihood(self, scores: ScanScores) -> Float[Array, " cell"]:
        """Up to a constant."""
        return pool(scores, self.cells, self.weights, len(self.locator.site.floors))
