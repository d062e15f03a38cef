"""Every radio's signal in every cell, surveyed or not, and the likelihood of a scan under it."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Self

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
_PHONE_READINGS = 3.0  # A phone's offset is taken as 0 with the weight of this many readings.


def _soft_positive(value_db: Float[Array, "..."]) -> Float[Array, "..."]:
    return (value_db + jnp.sqrt(value_db**2 + (2 * _SOFTNESS_DB) ** 2)) / 2


def reading_dbm(signal_dbm: Float[Array, "..."]) -> Float[Array, "..."]:
    """The mean of the readings that are heard, which levels off as a signal fades."""
    return _FLOOR_DBM + _soft_positive(signal_dbm - _FLOOR_DBM)


def log_heard(signal_dbm: Float[Array, "..."]) -> Float[Array, "..."]:
    """The logarithm of the chance that a scan hears the signal."""
    return -_soft_positive(_THRESHOLD_DBM - signal_dbm) / _SOFTNESS_DB


@jax.jit
def _log_likelihood(
    signal_dbm: Int8[Array, "radio cell"],
    log_total: Float[Array, " cell"],
    doubt: Float[Array, " cell"],
    radio: Int[Array, " reading"],
    rss_dbm: Float[Array, " reading"],
    count: int,
    heard_weight: float,
) -> Float[Array, " cell"]:
    # One radio at a time: XLA runs this ten times as fast as any form with a radio axis.
    def add(reading: int, sums: tuple[Array, ...]) -> tuple[Array, ...]:
        here_dbm = signal_dbm[radio[reading]].astype(float)
        miss_db = rss_dbm[reading] - reading_dbm(here_dbm)
        return sums[0] + miss_db, sums[1] + miss_db**2, sums[2] + log_heard(here_dbm)

    error_db, squared_db2, heard = jax.lax.fori_loop(0, count, add, (jnp.zeros_like(doubt),) * 3)
    variance_db2 = _SURVEYED_DB2 + doubt * (_UNSURVEYED_DB2 - _SURVEYED_DB2)
    squared_db2 -= error_db**2 / (count + _PHONE_READINGS)
    loudness = -(squared_db2 / variance_db2 + count * jnp.log(variance_db2)) / 2
    # Which radios were heard, given how many: phones differ too much for the count to be trusted.
    log_p = (loudness + heard_weight * (heard - count * log_total)) / (count + 1)
    return log_p - log_p.max()


@dataclasses.dataclass(frozen=True, eq=False)
class RadioMap:
    """Get one from `fit_radio_map`.

    Attributes:
        radio_of: Each access point's radio.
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
    def _on_device(self) -> tuple[Array, ...]:
        return jax.device_put((self.signal_dbm, self.log_total, self.doubt))

    def log_likelihood(self, scan: Scans) -> Float[Array, " cell"] | None:
        """One scan's mean log-likelihood for a radio, less its largest; None if all are unknown.

        It is a mean, since the errors of one scan's readings are far from independent.
        """
        _, radio, rss_dbm = by_radio(scan, self.radio_of)
        if not len(radio):
            return None
        kept = np.argsort(-rss_dbm, kind="stable")[:MOST_RADIOS]
        readings = radio[kept].astype(np.int32), rss_dbm[kept].astype(np.float32)
        padded = (pad_to(values, MOST_RADIOS) for values in readings)
        return _log_likelihood(*self._on_device, *padded, len(kept), self.heard_weight)
