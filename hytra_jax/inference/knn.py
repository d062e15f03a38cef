"""Weighted k nearest neighbours under the Sorensen distance: the search, and the voting rule.

A reading r counts as u = (1 - r / r_min)^e, the "powed" form of Torres-Sospedra et al. (2015).
Scans u and v are d = 1 - 2 sum_a min(u_a, v_a) / sum_a (u_a + v_a) apart, and a neighbour's vote
has the weight d^-p. The k-NN locator, the networks and the tracking baseline all vote this way.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from hytra_jax.data.replay_buffer import ReplayBuffer
from hytra_jax.data.scans import Scans, Values
from hytra_jax.data.site import Site, Targets
from hytra_jax.inference.estimator import ScanEstimate, in_batches
from indoor_core.model_folder import Arrays

_RUN = 8
_IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_NEGLIGIBLE = 1e-9  # A weight that counts only where there is no other.


def tally(
    label: Int[Any, "scan k"], weight: Float[Any, "scan k"], classes: int
) -> Float[Any, "scan classes"]:
    """The summed weight of each class, in NumPy or JAX. The label -1 counts for none."""
    return (weight[..., None] * (label[..., None] == np.arange(classes))).sum(axis=1)


class Votes(NamedTuple):
    """The labels of each scan's nearest surveyed scans, in NumPy or JAX.

    The weights sum to one, or to nearly zero if no surveyed scan shares an access point.
    `distance` is that of the nearest.
    """

    floor: Int[Any, "scan k"]
    room: Int[Any, "scan k"]
    xy_m: Float[Any, "scan k 2"]
    weight: Float[Any, "scan k"]
    distance: Float[Any, " scan"]


def elect(votes: Votes, site: Site, floor: Int[np.ndarray, " scan"] | None = None) -> ScanEstimate:
    """The floor with the most weight, and the room and weighted mean position of its voters.

    Args:
        votes: As `Neighbours.votes` gives them.
        site: What the labels index.
        floor: Each scan's floor, if it is already decided. Where no neighbour is on it, the
            position is that of all the neighbours.
    """
    if floor is None:
        floor = tally(votes.floor, votes.weight, len(site.floors)).argmax(axis=1)
    on_floor = votes.floor == floor[:, None]
    weight = np.where(on_floor, votes.weight, 0)
    room, probability = np.full_like(floor, -1), weight.sum(axis=1)
    if site.rooms:
        rooms = tally(votes.room, weight, len(site.rooms))
        room = np.where(rooms.any(axis=1), rooms.argmax(axis=1), -1)
        probability = np.where(room >= 0, rooms.max(axis=1), probability)

    voters = on_floor | ~on_floor.any(axis=1, keepdims=True)
    weight = np.where(voters & ~np.isnan(votes.xy_m[..., 0]), votes.weight, 0)
    total = weight.sum(axis=1, keepdims=True)
    share, points_m = weight / np.where(total > 0, total, np.nan), np.nan_to_num(votes.xy_m)
    xy_m = np.einsum("sk,skd->sd", share, points_m)
    variance_m2 = np.einsum("sk,skd->s", share, (points_m - xy_m[:, None]) ** 2) / 2
    spread_m = np.sqrt(variance_m2 + np.float32(site.cell_m**2))
    return ScanEstimate(floor, room, xy_m, spread_m, probability, votes.distance)


class Neighbours:
    """The `Estimator` in which the `k` most similar surveyed scans vote, with weights d^-power."""

    def __init__(
        self, scans: Scans, targets: Targets, site: Site, k: int, power: float = 1.0
    ) -> None:
        self._scans, self._targets, self._site = scans, targets, site
        self._k, self._power = min(k, len(scans)), power
        self._weakest_dbm = float(scans.rss_dbm.min()) - 1
        # An index from each access point to the scans that heard it: only those can overlap.
        order = np.argsort(scans.access_point, kind="stable")
        cuts = np.searchsorted(scans.access_point[order], np.arange(1, len(site.access_points)))
        powed = self._powed(scans.rss_dbm)
        self._heard_in, self._heard_at = (np.split(x[order], cuts) for x in (scans.scan, powed))
        self._totals = np.bincount(scans.scan, powed, len(scans))

    def _powed(self, rss_dbm: Values) -> Values:
        return (1 - rss_dbm.astype(float) / self._weakest_dbm).clip(0) ** np.e

    def _distance(self, overlap: Values, powed: Values) -> Values:
        return 1 - 2 * overlap / (powed.sum() + self._totals)

    def _votes_of(self, rows: Int[Any, "scan k"], distance: Float[Any, "scan k"]) -> Votes:
        xp = distance.__array_namespace__()
        closeness = 1 / (distance.clip(0) ** self._power).clip(1e-12)
        closeness = xp.where(distance < 1, closeness, _NEGLIGIBLE)
        weight = closeness / closeness.sum(axis=1, keepdims=True).clip(1)
        floor, room, xy_m = (xp.asarray(labels)[rows] for labels in self._targets)
        return Votes(floor, room, xy_m, weight.astype("f4"), distance[:, 0].astype("f4"))

    def search(self, scans: Scans) -> tuple[Int[np.ndarray, "scan k"], Float[np.ndarray, "scan k"]]:
        """Each scan's nearest surveyed scans, and their distances: 1 if they share nothing."""
        rows, distances = np.zeros((len(scans), self._k), int), np.ones((len(scans), self._k))
        all_powed = self._powed(scans.rss_dbm)
        for scan in np.flatnonzero(scans.counts).tolist():
            own = slice(*scans.starts[scan : scan + 2])
            heard, powed = scans.access_point[own].tolist(), all_powed[own]
            others = np.concatenate([self._heard_in[n] for n in heard])
            theirs = [self._heard_at[n] for n in heard]
            shared = np.minimum(np.concatenate(theirs), powed.repeat(list(map(len, theirs))))
            distance = self._distance(np.bincount(others, shared, len(self._totals)), powed)
            # Of equally near scans the earliest count, on any machine and in an exported model.
            near = np.flatnonzero(distance <= np.partition(distance, self._k - 1)[self._k - 1])
            rows[scan] = near[np.argsort(distance[near], kind="stable")[: self._k]]
            distances[scan] = distance[rows[scan]]
        return rows, distances

    def votes(self, scans: Scans) -> Votes:
        """The labels and weights of each scan's neighbours."""
        return self._votes_of(*self.search(scans))

    def traced_votes(self, rss_dbm: Float[Array, " access_point"]) -> Votes:
        """`votes` for one scan with a value for every access point, for export.

        An ONNX graph has fixed shapes, so the overlap is summed over every surveyed reading.
        """
        surveyed, own = self._scans, self._powed(rss_dbm)
        # Runs of one scan's readings are summed first, since a runtime's scatter is slow.
        runs = -(-surveyed.counts // _RUN)
        slot = np.repeat(_RUN * (runs.cumsum() - runs) - surveyed.starts[:-1], surveyed.counts)
        slot += np.arange(len(slot))
        access_point, theirs = (np.zeros(runs.sum() * _RUN, dtype) for dtype in ("i4", "f4"))
        access_point[slot], theirs[slot] = surveyed.access_point, self._powed(surveyed.rss_dbm)
        shared = jnp.minimum(own.at[access_point].get(**_IN_BOUNDS), theirs).reshape(-1, _RUN)
        scan = np.repeat(np.arange(len(surveyed)), runs)
        overlap = jnp.zeros(len(surveyed)).at[scan].add(shared.sum(axis=1), **_IN_BOUNDS)
        negated, rows = jax.lax.top_k(-self._distance(overlap, own), self._k)
        return self._votes_of(rows[None], -negated[None])

    def estimate(self, scans: Scans) -> ScanEstimate:
        return in_batches(lambda batch: elect(self.votes(batch), self._site), scans)

    def nearest_distance(self, scans: Scans) -> Float[np.ndarray, " scan"]:
        return self.search(scans)[1][:, 0]

    def place_log_probability(self, scans: Scans) -> Float[np.ndarray, "scan place"]:
        """A Gaussian about the estimate, on its floor."""
        estimate, site = self.estimate(scans), self._site
        squared_m2 = ((site.place_xy_m - estimate.xy_m[:, None]) ** 2).sum(axis=-1)
        log_p = np.nan_to_num(-squared_m2 / (2 * estimate.spread_m[:, None] ** 2))
        log_p = np.where(site.place_floor == estimate.floor[:, None], log_p, -1e9)
        return log_p - np.logaddexp.reduce(log_p, axis=1, keepdims=True)

    def arrays(self) -> Arrays:
        return ReplayBuffer(self._scans, self._targets).to_arrays()
