"""Training batches: surveyed scans, blended with their neighbours and heard by simulated phones."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float32, Int, Int32
from ml_collections import ConfigDict

from hytra_jax.config import sequence_length
from hytra_jax.data.scans import SILENT_DBM, Scans, Tokens
from hytra_jax.data.site import SAME_FLOOR_M, Site, Targets, apart_by_floor, spots_of
from indoor_core.training.loop import Examples

_TYPICAL_DBM = -70.0
_HOTSPOT_DBM = (-85.0, -35.0)


class ScanBatch(NamedTuple):
    """Each example blends two scans of one floor, and `share` says how much of each."""

    tokens: Tokens
    floor: Int32[np.ndarray, " scan"]
    rooms: Int32[np.ndarray, "scan 2"]
    share: Float32[np.ndarray, "scan 2"]
    xy_m: Float32[np.ndarray, "scan 2"]


def _reorder(tokens: Tokens, order: Int[np.ndarray, "scan token"]) -> Tokens:
    return Tokens(*(np.take_along_axis(values, order, axis=1) for values in tokens))


def blend(
    first: Tokens, second: Tokens, share: Float32[np.ndarray, "scan 1"], rng: np.random.Generator
) -> Tokens:
    """What a phone might hear between two scans, `share` of the way from `second` to `first`.

    An access point that both heard is interpolated. One that a single scan heard is kept with
    that scan's share as its chance, since averaging with silence would invent a weak reading.
    """
    both = Tokens(*map(np.hstack, zip(first, second, strict=True)))
    width = first.rss_dbm.shape[1]
    name = np.where(both.rss_dbm > SILENT_DBM, both.access_point, -1)
    order = np.argsort(name, axis=1, kind="stable")
    name, (access_point, rss_dbm) = np.take_along_axis(name, order, 1), _reorder(both, order)
    weight = np.where(order < width, share, 1 - share)
    pair = (name[:, :-1] == name[:, 1:]) & (name[:, 1:] >= 0)
    between_dbm = (weight * rss_dbm)[:, :-1] + (weight * rss_dbm)[:, 1:]
    rss_dbm = np.where(rng.random(name.shape) < weight, rss_dbm, SILENT_DBM)
    rss_dbm[:, :-1][pair] = between_dbm[pair]
    rss_dbm[:, 1:][pair] = SILENT_DBM
    return Tokens(access_point, rss_dbm)


def as_another_phone(
    tokens: Tokens, access_points: int, config: ConfigDict, rng: np.random.Generator
) -> Tokens:
    """Adds an offset, a gain, noise, and access points that were missed or have been moved here."""
    each_scan, shape = (len(tokens.rss_dbm), 1), tokens.rss_dbm.shape
    rss_dbm = (
        tokens.rss_dbm
        + rng.normal(0, config.offset_db, each_scan)
        + rng.normal(0, config.gain, each_scan) * (tokens.rss_dbm - _TYPICAL_DBM)
        + rng.uniform(0, 2 * config.noise_db, each_scan) * rng.standard_normal(shape, np.float32)
    )
    heard = tokens.rss_dbm > SILENT_DBM
    kept = heard & (rng.random(shape) >= rng.uniform(0, 2 * config.miss_rate, each_scan))
    # Some phones are deaf to all but the loudest, or list only those.
    deaf = rng.random(each_scan) < config.miss_rate
    kept &= ~deaf | (rss_dbm > rss_dbm.max(axis=1, keepdims=True) - rng.uniform(10, 40, each_scan))
    kept |= heard & ~kept.any(axis=1, keepdims=True)  # An empty scan teaches nothing.
    rss_dbm = np.where(kept, rss_dbm.clip(SILENT_DBM + 1, 0), SILENT_DBM)
    moved = rng.random(shape) < rng.uniform(0, 2 * config.moved_rate, each_scan)
    access_point = np.where(moved, rng.integers(access_points, size=shape), tokens.access_point)
    return Tokens(access_point.astype(np.int32), rss_dbm.astype(np.float32))


def on_other_phones(
    scans: Scans, changed: Bool[np.ndarray, " scan"], config: ConfigDict, seed: int
) -> Scans:
    """The scans, with the `changed` ones as `as_another_phone` hears them."""
    names, tokens = scans.access_points, scans.tokens(int(scans.counts.max(initial=1)))
    simulated = as_another_phone(tokens, len(names), config, np.random.default_rng(seed))
    access_point = np.where(changed[:, None], simulated.access_point, tokens.access_point)
    rss_dbm = np.where(changed[:, None], simulated.rss_dbm, tokens.rss_dbm)
    scan = np.repeat(np.arange(len(scans)), rss_dbm.shape[1])
    heard = Scans.from_readings(len(scans), names, scan, access_point.ravel(), rss_dbm.ravel())
    heard = heard.known_to({name: index for index, name in enumerate(names)})
    return dataclasses.replace(heard, previous=scans.previous)


def with_hotspots(
    tokens: Tokens, access_points: int, rate: float, rng: np.random.Generator
) -> Tokens:
    """Adds up to three access points from anywhere, often loud, so that none is trusted alone."""
    shape = len(tokens.rss_dbm), 3
    rss_dbm = np.where(rng.random(shape) < rate, rng.uniform(*_HOTSPOT_DBM, shape), SILENT_DBM)
    extra = rng.integers(access_points, size=shape, dtype=np.int32), rss_dbm.astype(np.float32)
    return Tokens(*map(np.hstack, zip(tokens, extra, strict=True)))


def plain_batches(scans: Scans, targets: Targets, site: Site, config: ConfigDict) -> Examples:
    """Maps a step to its batch as the paper does: shuffled epochs of the scans as they are."""
    size, count = config.batch_size, len(scans)
    width = min(int(scans.counts.max()), config.model.max_readings)
    shuffled = functools.lru_cache(2)(
        lambda epoch: np.random.default_rng([config.seed, epoch]).permutation(count)
    )

    def rows_at(step: int) -> Int32[np.ndarray, " scan"]:
        drawn = range(step * size, (step + 1) * size)
        return np.array([shuffled(n // count)[n % count] for n in drawn], np.int32)

    def take(rows: Int[np.ndarray, " scan"]) -> ScanBatch:
        floor, room, xy_m = targets.take(rows)
        tokens = scans.sequences(width, rows, sequence_length(config.model))
        return ScanBatch(tokens, floor, np.c_[room, room], np.full((len(rows), 2), 0.5, "f4"), xy_m)

    return Examples(count, rows_at, take)


class AugmentedBatches:
    """Maps a step to its batch. Spots are drawn evenly, however long the surveyor stood at each."""

    def __init__(self, scans: Scans, targets: Targets, site: Site, config: ConfigDict) -> None:
        self._scans, self._targets, self._config = scans, targets, config
        self._width = min(int(scans.counts.max()), config.model.max_readings)
        spot = spots_of(site, targets)
        self._by_spot, self._sizes = np.argsort(spot, kind="stable"), np.bincount(spot)
        self._starts = np.cumsum(self._sizes) - self._sizes
        first = self._by_spot[self._starts]
        self._neighbours = _neighbours(
            targets.xy_m[first], targets.floor[first], config.augment.neighbours
        )

    def _scan_at(self, spot: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._by_spot[self._starts[spot] + rng.integers(self._sizes[spot])]

    def __call__(self, step: int) -> ScanBatch:
        size, augment, targets = self._config.batch_size, self._config.augment, self._targets
        rng = np.random.default_rng([self._config.seed, step])
        spot = rng.integers(len(self._sizes), size=size)
        other = self._neighbours[spot, rng.integers(self._neighbours.shape[1], size=size)]
        first, second = self._scan_at(spot, rng), self._scan_at(other, rng)
        share = np.where(rng.random(size) < augment.blend_rate, rng.uniform(0.5, 1, size), 1)
        share = share[:, None].astype(np.float32)
        near, far = (self._scans.tokens(self._width, rows) for rows in (first, second))
        tokens = blend(near, far, share, rng)
        access_points = len(self._scans.access_points)
        tokens = as_another_phone(tokens, access_points, augment, rng)
        tokens = with_hotspots(tokens, access_points, augment.hotspot_rate, rng)
        return ScanBatch(
            _reorder(tokens, np.argsort(-tokens.rss_dbm, axis=1)[:, : self._width]),
            targets.floor[first],
            np.column_stack([targets.room[first], targets.room[second]]),
            np.hstack([share, 1 - share]),
            share * targets.xy_m[first] + (1 - share) * targets.xy_m[second],
        )


def _neighbours(
    xy_m: Float32[np.ndarray, "spot 2"], floor: Int32[np.ndarray, " spot"], count: int
) -> Int[np.ndarray, "spot neighbour"]:
    """Each spot's nearest spots on its floor. It stands in itself for those that are too far."""
    from scipy.spatial import KDTree  # Only training needs it.

    neighbours = np.repeat(np.arange(len(xy_m))[:, None], count + 1, axis=1)
    placed = np.flatnonzero(~np.isnan(xy_m[:, 0]))
    if len(placed) > 1:
        # On a small floor, blending across all of it would blur every place.
        count = int(min(count, max(1, np.median(np.bincount(floor[placed])[floor[placed]]) // 4)))
        points = apart_by_floor(xy_m[placed], floor[placed])
        distance_m, nearest = KDTree(points).query(points, count + 1)
        near = distance_m < min(3 * np.median(distance_m[:, -1]), SAME_FLOOR_M)
        neighbours = neighbours[:, : count + 1]
        neighbours[placed] = placed[np.where(near, nearest, np.arange(len(placed))[:, None])]
    return neighbours
