"""The baseline: weighted nearest neighbours under the Sorensen distance."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int

from hytra_jax.data.scans import Scans, Values
from hytra_jax.data.site import Site, Targets
from hytra_jax.inference.estimator import ScanEstimate
from indoor_core.model_folder import Arrays

_RUN = 8
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def pack_scans(scans: Scans, targets: Targets) -> Arrays:
    """Labelled scans as arrays for a model folder."""
    readings = {"starts": scans.starts, "access_point": scans.access_point, "rss": scans.rss_dbm}
    return {f"scans.{name}": array for name, array in (readings | targets._asdict()).items()}


def kept_scans(arrays: Arrays) -> Arrays:
    """Those of a model's arrays that `pack_scans` made."""
    return {name: array for name, array in arrays.items() if name.startswith("scans.")}


def unpack_scans(arrays: Arrays, site: Site) -> tuple[Scans, Targets]:
    """The inverse of `pack_scans`."""
    readings = (arrays[f"scans.{name}"] for name in ("starts", "access_point", "rss"))
    targets = Targets(*(arrays[f"scans.{name}"] for name in Targets._fields))
    return Scans(site.access_points, *readings), targets


class Votes(NamedTuple):
    """The labels of each scan's nearest surveyed scans, with weights that sum to one or to zero."""

    floor: Int[np.ndarray, "scan k"]
    room: Int[np.ndarray, "scan k"]
    xy_m: Float32[np.ndarray, "scan k 2"]
    weight: Float32[np.ndarray, "scan k"]


def _vote_weights(distance: Values, power: float) -> Values:
    closeness = (distance < 1) * distance.clip(1e-3) ** -power
    return closeness / closeness.sum().clip(1)


class Neighbours:
    """The `Estimator` that votes among the `k` most similar surveyed scans, weighted by 1 / d."""

    def __init__(self, scans: Scans, targets: Targets, site: Site, k: int) -> None:
        self._scans, self._targets, self._site, self._k = scans, targets, site, min(k, len(scans))
        self._weakest_dbm = float(scans.rss_dbm.min()) - 1
        # An index from each access point to the scans that heard it: only those can overlap.
        order = np.argsort(scans.access_point, kind="stable")
        cuts = np.searchsorted(scans.access_point[order], np.arange(1, len(site.access_points)))
        power = self._power(scans.rss_dbm)
        self._heard_in, self._heard_at = (np.split(x[order], cuts) for x in (scans.scan, power))
        self._totals = np.bincount(scans.scan, power, len(scans))

    @classmethod
    def restore(cls, arrays: Arrays, site: Site, k: int) -> Self:
        """The inverse of `arrays`."""
        return cls(*unpack_scans(arrays, site), site, k)

    def _power(self, rss_dbm: Values) -> Values:
        return (1 - rss_dbm.astype(float) / self._weakest_dbm).clip(0) ** np.e

    def _distance(self, overlap: Values, power: Values) -> Values:
        return 1 - 2 * overlap / (power.sum() + self._totals)

    def nearest(
        self, scans: Scans
    ) -> Iterator[tuple[int, Int[np.ndarray, " k"], Float[np.ndarray, " k"]]]:
        """For each scan that is not empty: its number, its neighbours and their distances."""
        powers = self._power(scans.rss_dbm)
        for scan in np.flatnonzero(scans.counts).tolist():
            own = slice(*scans.starts[scan : scan + 2])
            heard, power = scans.access_point[own].tolist(), powers[own]
            rows = np.concatenate([self._heard_in[n] for n in heard])
            theirs = [self._heard_at[n] for n in heard]
            shared = np.minimum(np.concatenate(theirs), power.repeat(list(map(len, theirs))))
            overlap = np.bincount(rows, shared, len(self._totals))
            distance = self._distance(overlap, power)
            # Of equally near scans the earliest count, on any machine and in an exported model.
            near = np.flatnonzero(distance <= np.partition(distance, self._k - 1)[self._k - 1])
            nearest = near[np.argsort(distance[near], kind="stable")[: self._k]]
            yield scan, nearest, distance[nearest].clip(1e-9)

    def votes(self, scans: Scans, power: float) -> Votes:
        """The neighbours, weighted by 1 / d to this power. One that shares nothing has no say."""
        rows, weight = np.zeros((len(scans), self._k), int), np.zeros((len(scans), self._k), "f4")
        for scan, nearest, distance in self.nearest(scans):
            rows[scan], weight[scan] = nearest, _vote_weights(distance, power)
        floor, room, xy_m = (values[rows] for values in self._targets)
        return Votes(floor, room, xy_m, weight)

    def traced_votes(self, rss_dbm: Float[Array, " access_point"], power: float) -> Votes:
        """`votes` for one scan with a value for every access point, in fixed shapes for export."""
        surveyed, own = self._scans, self._power(rss_dbm)
        # Runs of one scan's readings are summed first, since a runtime's scatter is slow.
        runs = -(-surveyed.counts // _RUN)
        slot = np.repeat(_RUN * (runs.cumsum() - runs) - surveyed.starts[:-1], surveyed.counts)
        slot += np.arange(len(slot))
        access_point, theirs = (np.zeros(runs.sum() * _RUN, dtype) for dtype in ("i4", "f4"))
        access_point[slot], theirs[slot] = surveyed.access_point, self._power(surveyed.rss_dbm)
        shared = jnp.minimum(own.at[access_point].get(**_IN_BOUNDS), theirs).reshape(-1, _RUN)
        scan = np.repeat(np.arange(len(surveyed)), runs)
        overlap = jnp.zeros(len(surveyed)).at[scan].add(shared.sum(axis=1), **_IN_BOUNDS)
        negated, rows = jax.lax.top_k(-self._distance(overlap, own), self._k)
        labels = [jnp.asarray(values)[rows] for values in self._targets]
        return jax.tree.map(
            lambda x: x[None], Votes._make([*labels, _vote_weights(-negated, power)])
        )

    def estimate(self, scans: Scans) -> ScanEstimate:
        count, known = len(scans), self._targets
        floors, rooms = np.zeros(count, np.int32), np.full(count, -1, np.int32)
        xy_m = np.full((count, 2), np.nan, np.float32)
        spread_m, probability = xy_m[:, 0].copy(), np.zeros(count, np.float32)
        for scan, rows, distance in self.nearest(scans):
            weight = 1 / distance / (1 / distance).sum()
            floors[scan] = np.bincount(known.floor[rows], weight).argmax()
            weight = weight * (known.floor[rows] == floors[scan])
            votes = np.bincount(known.room[rows] + 1, weight)[1:]
            rooms[scan] = votes.argmax() if votes.any() else -1
            probability[scan] = votes.max() if votes.any() else weight.sum()
            placed = (weight > 0) & ~np.isnan(known.xy_m[rows, 0])
            if placed.any():
                near_m, weight = known.xy_m[rows[placed]], weight[placed] / weight[placed].sum()
                xy_m[scan] = weight @ near_m
                variance_m2 = (weight @ (near_m - xy_m[scan]) ** 2).mean()
                spread_m[scan] = np.sqrt(variance_m2 + self._site.cell_m**2)
        return ScanEstimate(floors, rooms, xy_m, spread_m, probability)

    def place_log_probability(self, scans: Scans) -> Float32[np.ndarray, "scan place"]:
        """A Gaussian about the estimate, on its floor."""
        estimate, site = self.estimate(scans), self._site
        squared_m2 = ((site.place_xy_m - estimate.xy_m[:, None]) ** 2).sum(axis=-1)
        log_p = np.nan_to_num(-squared_m2 / (2 * estimate.spread_m[:, None] ** 2))
        log_p = np.where(site.place_floor == estimate.floor[:, None], log_p, -1e9)
        return log_p - np.logaddexp.reduce(log_p, axis=1, keepdims=True)

    def arrays(self) -> Arrays:
        return pack_scans(self._scans, self._targets)
