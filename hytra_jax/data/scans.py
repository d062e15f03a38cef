"""WiFi scans in bulk, holding only what was heard."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from jaxtyping import Bool, Float, Float32, Int, Int32

from indoor_core.addresses import radio_key, radio_name
from indoor_core.errors import InputError
from indoor_core.notes import note

Values = TypeVar("Values", bound=Any)  # An array of NumPy or of JAX.

# Loggers write -105, -110, -200, 0 or 100 for "not heard", and no phone measures those.
_WEAKEST_DBM = -105.0
SILENT_DBM = -110.0
_PLACEHOLDER = 100
DOUBTFUL_DBM = -100.0  # Some loggers write this too, but phones do measure it.
FAINT_DBM = -90.0


class Tokens(NamedTuple):
    """Each scan's access points, loudest first, padded with readings of `SILENT_DBM`."""

    access_point: Int32[np.ndarray, "scan token"]
    rss_dbm: Float32[np.ndarray, "scan token"]


@functools.lru_cache(maxsize=8)
def _index_by_key(names: tuple[str, ...]) -> dict[str, int]:
    """The place of each name, under its `radio_key`. A model asks again with every scan."""
    return {radio_key(name): index for index, name in enumerate(names)}


def _distinct_names(names: Iterable[object]) -> tuple[str, ...]:
    """Each radio once, spelled as it first was, in the order of their keys."""
    spelling: dict[str, str] = {}
    for name in map(radio_name, names):
        spelling.setdefault(radio_key(name), name)
    return tuple(spelling[key] for key in sorted(spelling))


def is_heard(rss_dbm: Values) -> Values:
    """Which values are real readings beyond doubt."""
    return (rss_dbm > _WEAKEST_DBM) & (rss_dbm < 0) & (rss_dbm != DOUBTFUL_DBM)


def is_faint(rss_dbm: Values) -> Values:
    """Which values are real readings that lie near `DOUBTFUL_DBM`."""
    return is_heard(rss_dbm) & (rss_dbm <= FAINT_DBM)


def hears_doubtful(
    scan: Int[np.ndarray, " reading"],
    rss_dbm: Float[np.ndarray, " reading"],
    doubtful: Int[np.ndarray, " scan"],
) -> Bool[np.ndarray, " scan"]:
    """Which scans, with so many values of `DOUBTFUL_DBM` each, measured them.

    Real ones are the tail of a scan's faint readings, which fillers outnumber. Each scan is judged
    alone, so it reads the same in any file or batch.
    """
    return doubtful <= np.bincount(scan[is_faint(rss_dbm)], minlength=len(doubtful))


def to_strength(rss_dbm: Values) -> Values:
    """Equation 1 of HyTra: silence is 0 and 0 dBm is 1."""
    return (rss_dbm - SILENT_DBM) / -SILENT_DBM


def is_foreign(rss_dbm: Float[np.ndarray, "..."]) -> Bool[np.ndarray, "..."]:
    """Which values are neither dBm nor a known way to write "not heard"."""
    return (rss_dbm > 0) & (rss_dbm != _PLACEHOLDER)


@dataclasses.dataclass(frozen=True, eq=False)
class Scans:
    """Scan i owns the readings from `starts[i]` to `starts[i + 1]`, loudest first.

    `access_points` are as `radio_name` spells them, and are matched whatever their letter case.
    Equal readings are in the order of their names, so a file's column order never matters.
    `previous`, where a model needs it, is the scan before each on the same phone, or -1.
    """

    access_points: tuple[str, ...]
    starts: Int[np.ndarray, " scan_plus_one"]
    access_point: Int32[np.ndarray, " reading"]
    rss_dbm: Float32[np.ndarray, " reading"]
    previous: Int[np.ndarray, " scan"] | None = None

    def __len__(self) -> int:
        return len(self.starts) - 1

    @property
    def counts(self) -> Int[np.ndarray, " scan"]:
        """How many access points each scan heard."""
        return np.diff(self.starts)

    @property
    def scan(self) -> Int[np.ndarray, " reading"]:
        """The scan that each reading belongs to."""
        return np.repeat(np.arange(len(self)), self.counts)

    @classmethod
    def from_readings(
        cls,
        count: int,
        names: Collection[object],
        scan: Int[np.ndarray, " reading"],
        access_point: Int[np.ndarray, " reading"],
        rss_dbm: Float[np.ndarray, " reading"],
        source: str = "The scans",
    ) -> Self:
        """Builds `count` scans from readings in any order; `access_point` indexes `names`."""
        heard, foreign = is_heard(rss_dbm), int(is_foreign(rss_dbm).sum())
        if foreign and not heard.any():
            raise InputError(
                f"{source}: signal strengths must be in dBm, such as -61, but all are positive."
                " Convert percentages or restore the minus sign."
            )
        if foreign:
            note(f"{source}: left out {foreign} positive readings, which are not dBm.")
        if (doubtful := rss_dbm == DOUBTFUL_DBM).any():
            real = hears_doubtful(scan, rss_dbm, np.bincount(scan[doubtful], minlength=count))
            heard |= doubtful & real[scan]
        vocabulary = _distinct_names(names)
        index = {radio_key(name): number for number, name in enumerate(vocabulary)}
        renumber = np.array([index[radio_key(name)] for name in names], np.int32)
        access_point = renumber[access_point[heard]]
        scan, rss_dbm = scan[heard].astype(np.int64), rss_dbm[heard].astype(np.float32)
        # Two stable sorts on packed keys are many times faster than one lexsort.
        pair = scan * len(vocabulary) + access_point
        order = np.argsort(pair, kind="stable")
        first = np.flatnonzero(np.diff(pair[order], prepend=-1))
        rss_dbm = np.maximum.reduceat(rss_dbm[order], first)  # Of a repeated name, the loudest.
        scan, access_point = scan[order[first]], access_point[order[first]]
        order = np.argsort(scan * 128.0 - rss_dbm, kind="stable")
        starts = np.searchsorted(scan, np.arange(count + 1))
        return cls(vocabulary, starts, access_point[order], rss_dbm[order])

    @classmethod
    def from_dicts(cls, scans: Iterable[Mapping[str, float]]) -> Self:
        """Builds scans from mappings of access point name to dBm."""
        names: dict[str, int] = {}
        counts, access_point, rss_dbm = [], [], []
        try:
            for scan in scans:
                access_point += [names.setdefault(name, len(names)) for name in scan]
                rss_dbm += list(scan.values())
                counts.append(len(scan))
            values = np.array(rss_dbm, float).reshape(len(access_point))
        except (AttributeError, TypeError, ValueError):
            raise InputError(
                'Give a list of scans, each like {"aa:bb:cc:00:00:01": -61}, in dBm.'
            ) from None
        owner = np.repeat(np.arange(len(counts)), counts)
        return cls.from_readings(
            len(counts), list(names), owner, np.array(access_point, int), values
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Scans"]) -> Self:
        """The scans of all the parts, over the union of their access points."""
        names = _distinct_names(name for part in parts for name in part.access_points)
        vocabulary = {name: index for index, name in enumerate(names)}
        parts = [part.known_to(vocabulary) for part in parts]
        return cls(
            names,
            np.cumsum(np.concatenate([[0], *(part.counts for part in parts)])),
            np.concatenate([part.access_point for part in parts]),
            np.concatenate([part.rss_dbm for part in parts]),
        )

    def take(self, rows: Int[np.ndarray, " row"]) -> "Scans":
        """These scans, in this order."""
        counts = self.starts[rows + 1] - self.starts[rows]
        starts = np.concatenate([[0], np.cumsum(counts)])
        readings = np.repeat(self.starts[rows] - starts[:-1], counts) + np.arange(starts[-1])
        return Scans(
            self.access_points, starts, self.access_point[readings], self.rss_dbm[readings]
        )

    def heard_access_points(self) -> list[str]:
        """The names that have at least one reading."""
        return [self.access_points[index] for index in np.unique(self.access_point)]

    def known_to(self, vocabulary: Mapping[str, int]) -> "Scans":
        """The same scans numbered by `vocabulary`, without the access points that it lacks.

        `vocabulary` numbers its names in order from 0. They may be in any spelling.
        """
        names = tuple(vocabulary)
        index = _index_by_key(names)
        renumber = np.array(
            [index.get(radio_key(name), -1) for name in self.access_points], np.int32
        )
        access_point = renumber[self.access_point]
        known = access_point >= 0
        starts = np.concatenate([[0], np.cumsum(known)])[self.starts]
        return Scans(names, starts, access_point[known], self.rss_dbm[known])

    def sequences(self, width: int, rows: Int[np.ndarray, " row"], length: int) -> Tokens:
        """The tokens of each of `rows` and then of the scans before it, `length` scans in all."""
        chain = [rows]
        for _ in range(length - 1):
            before = -1 if self.previous is None else self.previous[chain[-1]]
            chain.append(np.where(chain[-1] >= 0, before, -1))
        tokens = self.tokens(width, np.column_stack(chain).ravel())
        return Tokens(*(values.reshape(len(rows), length * width) for values in tokens))

    def tokens(self, width: int, rows: Int[np.ndarray, " row"] | None = None) -> Tokens:
        """The `width` loudest readings of each scan, or of each of `rows`; row -1 is empty."""
        rows = np.arange(len(self)) if rows is None else rows
        readings = self.starts[rows, None] + np.arange(width)
        present = readings < self.starts[rows + 1, None]
        access_point = np.zeros(readings.shape, np.int32)
        rss_dbm = np.full(readings.shape, SILENT_DBM, np.float32)
        readings = readings[present]
        access_point[present], rss_dbm[present] = (
            self.access_point[readings],
            self.rss_dbm[readings],
        )
        return Tokens(access_point, rss_dbm)
