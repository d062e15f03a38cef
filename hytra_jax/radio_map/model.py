"""Every radio's signal in every cell, surveyed or not, and the likelihood of a scan under it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float32, Int, Int8

from hytra_jax.data.scans import Scans
from hytra_jax.radio_map.grouping import by_radio
from indoor_core.model_folder import ModelPart
from indoor_core.padding import pad_to

MOST_RADIOS = 256  # Of one scan; the loudest are kept.
_FLOOR_DBM, _THRESHOLD_DBM, _SOFTNESS_DB = -90.0, -81.0, 4.0
_SURVEYED_DB2, _UNSURVEYED_DB2 = 35.0, 75.0
_SHARED_ERROR_READINGS = 3.0  # The ratio of a reading's own variance to that which a scan shares.
OFFSET_STEP_DB = 4.0

Decibels = float | Float[Array, ""]


def _soft_positive(value_db: Float[Array, "..."]) -> Float[Array, "..."]:
    return (value_db + jnp.sqrt(value_db**2 + (2 * _SOFTNESS_DB) ** 2)) / 2


# A phone's offset moves the thresholds here: adding it to the signal is five times as slow in XLA.
def reading_dbm(signal_dbm: Float[Array, "..."], offset_db: Decibels = 0.0) -> Float[Array, "..."]:
    """The mean of the readings that are heard, which levels off as a signal fades."""
    return _FLOOR_DBM + _soft_positive(signal_dbm - (_FLOOR_DBM - offset_db))


def log_heard(signal_dbm: Float[Array, "..."], offset_db: Decibels = 0.0) -> Float[Array, "..."]:
    """The logarithm of the chance that a scan hears the signal."""
    return -_soft_positive((_THRESHOLD_DBM - offset_db) - signal_dbm) / _SOFTNESS_DB


class ScanFit(NamedTuple):
    """How well each cell explains a scan.

    Attributes:
        log_p: The mean log-likelihood of a radio, less its largest value over the cells. It is a
            mean, since the errors of one scan's readings are far from independent.
        excess_db: How much louder than expected the readings are on average.
    """

    log_p: Float[Array, " cell"]
    excess_db: Float[Array, " cell"]


@jax.jit
def _fit_scan(
    signal_dbm: Int8[Array, "radio cell"],
    doubt: Float[Array, " cell"],
    log_total: Float[Array, " cell"],
    radio: Int[Array, " reading"],
    rss_dbm: Float[Array, " reading"],
    count: Int[Array, ""],
    offset_db: Float[Array, ""],
    heard_weight: Float[Array, ""],
) -> ScanFit:
    """Scores n readings, whose errors e_i have the variance v and share an unknown part.

        loudness = -((sum e_i^2 - (sum e_i)^2 / (n + 3)) / v + n log v) / 2
        heard    = sum log(p_i / sum_j p_j), for the chance p_j of hearing each radio
        log_p    = (loudness + heard_weight x heard) / (n + 1)

    `heard` is the chance of these radios given their number, which varies too much to be trusted.
    """

    # One radio at a time: XLA runs this ten times as fast as any form with a radio axis.
    def add(reading: Int[Array, ""], sums: tuple[Array, ...]) -> tuple[Array, ...]:
        here_dbm = signal_dbm[radio[reading]].astype(float)
        miss_db = rss_dbm[reading] - reading_dbm(here_dbm, offset_db)
        return sums[0] + miss_db, sums[1] + miss_db**2, sums[2] + log_heard(here_dbm, offset_db)

    error_db, squared_db2, heard = jax.lax.fori_loop(0, count, add, (jnp.zeros_like(doubt),) * 3)
    variance_db2 = _SURVEYED_DB2 + doubt * (_UNSURVEYED_DB2 - _SURVEYED_DB2)
    squared_db2 -= error_db**2 / (count + _SHARED_ERROR_READINGS)
    loudness = -(squared_db2 / variance_db2 + count * jnp.log(variance_db2)) / 2
    log_p = (loudness + heard_weight * (heard - count * log_total)) / (count + 1)
    return ScanFit(log_p - log_p.max(), error_db / count)


@jax.jit
def _log_total(
    signal_dbm: Int8[Array, "radio cell"], offset_db: Float[Array, ""]
) -> Float[Array, " cell"]:
    chance = jnp.exp(log_heard(jnp.arange(-128, 128) + offset_db))  # For each value of a byte.

    def add(total: Float[Array, " cell"], here_dbm: Int8[Array, " cell"]) -> tuple[Array, None]:
        return total + chance[here_dbm.astype(int) + 128], None

    return jnp.log(jax.lax.scan(add, jnp.zeros(signal_dbm.shape[1]), signal_dbm)[0])


@dataclasses.dataclass(frozen=True, eq=False)
class RadioMap:
    """Get one from `fit_radio_map`.

    Attributes:
        radio_of: Each access point's radio, by `radio_key`.
        signal_dbm: The signal, which may lie far below what can be heard.
        log_total: The logarithm of how many radios a scan would hear.
        doubt: From 0 on a surveyed path to 1 far from any.
        heard_weight: How much it counts which radios were heard, beside how loud they were.
    """

    radio_of: Mapping[str, int]
    signal_dbm: Int8[np.ndarray, "radio cell"]
    log_total: Float32[np.ndarray, " cell"]
    doubt: Float32[np.ndarray, " cell"]
    heard_weight: float = 0.6

    @classmethod
    def from_part(cls, part: ModelPart) -> Self:
        """The inverse of `to_part`."""
        return cls(**part.description, **part.arrays)  # type: ignore[arg-type]

    def to_part(self) -> ModelPart:
        """The map as a model folder stores it."""
        description = {"radio_of": dict(self.radio_of), "heard_weight": self.heard_weight}
        arrays = {name: getattr(self, name) for name in ("signal_dbm", "log_total", "doubt")}
        return ModelPart(description, arrays)

    @functools.cached_property
    def on_device(self) -> tuple[Int8[Array, "radio cell"], Float[Array, " cell"]]:
        """`signal_dbm` and `doubt`."""
        return jax.device_put((self.signal_dbm, self.doubt))

    @functools.cached_property
    def _log_totals(self) -> dict[float, Float[Array, " cell"]]:
        """By the offsets that have been asked for."""
        return {0.0: jax.device_put(self.log_total)}

    def fit(self, scan: Scans, offset_db: float = 0.0) -> ScanFit | None:
        """Scores every cell by one scan; None if the scan has no radio that is mapped.

        Args:
            scan: One.
            offset_db: How much louder than the survey's phones its phone hears all signals. It is
                rounded to `OFFSET_STEP_DB`.
        """
        _, radio, rss_dbm = by_radio(scan, self.radio_of)
        if not len(radio):
            return None
        offset_db = OFFSET_STEP_DB * round(offset_db / OFFSET_STEP_DB)
        if offset_db not in self._log_totals:
            self._log_totals[offset_db] = _log_total(self.on_device[0], offset_db)
        kept = np.argsort(-rss_dbm, kind="stable")[:MOST_RADIOS]
        readings = radio[kept].astype(np.int32), rss_dbm[kept].astype(np.float32)
        padded = (pad_to(values, MOST_RADIOS) for values in readings)
        cells = *self.on_device, self._log_totals[offset_db]
        return _fit_scan(*cells, *padded, len(kept), offset_db, self.heard_weight)

    def log_likelihood(self, scan: Scans) -> Float[Array, " cell"] | None:
        """`ScanFit.log_p`, for a phone like those of the survey."""
        fit = self.fit(scan)
        return None if fit is None else fit.log_p
