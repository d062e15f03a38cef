"""Whether a scan was taken outside what was surveyed: a hidden state, inferred by Bayes' rule.

Three things about a scan are evidence, and are taken as independent given the state:

- m, the logit of its distance to the nearest surveyed scan;
- l, the mean of its four loudest known readings;
- k, its count of known readings, against the count n that the length of its list promises.

```text
odds(outside) = prior odds * t(m; 1, 1) / t(m; mu_m, sigma_m)
                           * N(l; mu_l - 15 dB, sigma_l) / N(l; mu_l, sigma_l)
                           * max(n / k, 1)^3
```

mu and sigma are fitted to each survey. t is Student's distribution, so that one odd scan is never
certain proof. The functions take NumPy's or JAX's arrays, since the export runs them too.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from jaxtyping import Float, Int

from hytra_jax.data.scans import SILENT_DBM, Scans

OUTSIDE_PRIOR = 0.03
LOUDEST_READINGS = 4
_OUTSIDE_MISMATCH_MEAN, _OUTSIDE_MISMATCH_SD = 1.0, 1.0  # Distances of about 0.5 to 0.9.
_OUTSIDE_LOSS_DB = 15.0  # An outer wall and some open ground.
_DEGREES_OF_FREEDOM = 15
_SHORTFALL_POWER = 3  # Inside, half of the promised readings is eight times less likely.
_PHONE_OFFSET_DB = 5.0  # The standard deviation between phones.
_PRIOR_SCANS = 10  # As how many scans the defaults count in a fit.
_RAREST = 0.02

PerScan = Float[Any, " scan"]


class Heard(NamedTuple):
    """What is known of each scan without a search.

    Attributes:
        loudest_dbm: Its `LOUDEST_READINGS` of surveyed access points, padded with `SILENT_DBM`.
        known: How many of its readings are of surveyed access points.
        listed: How many readings it has in all.
    """

    loudest_dbm: Float[Any, "scan reading"]
    known: Int[Any, " scan"]
    listed: Int[Any, " scan"]

    @classmethod
    def of(cls, scans: Scans, known: Scans) -> Self:
        """From the same scans, once whole and once with the surveyed access points alone."""
        return cls(known.tokens(LOUDEST_READINGS).rss_dbm, known.counts, scans.counts)


def _mismatch(distance: PerScan) -> PerScan:
    distance = distance.clip(0.02, 0.98)
    return distance.__array_namespace__().log(distance / (1 - distance))


def _log_student(x: PerScan, mean: float, sd: float) -> PerScan:
    """The log density, up to a constant that both states share."""
    log_base = x.__array_namespace__().log(1 + ((x - mean) / sd) ** 2 / _DEGREES_OF_FREEDOM)
    return -(_DEGREES_OF_FREEDOM + 1) / 2 * log_base - math.log(sd)


def _mean_and_sd(values: PerScan, prior_mean: float, prior_sd: float) -> tuple[float, float]:
    """Those of the values that are not NaN, drawn towards the prior's if they are few."""
    values = values[~np.isnan(values)].astype(float)
    count = len(values) + _PRIOR_SCANS
    mean = (values.sum() + _PRIOR_SCANS * prior_mean) / count
    squares = ((values - mean) ** 2).sum() + _PRIOR_SCANS * (prior_sd**2 + (prior_mean - mean) ** 2)
    return float(mean), math.sqrt(squares / count)


class OutsideDetector(NamedTuple):
    """What scans from inside one survey are like. The defaults are broad enough for most surveys.

    Attributes:
        fewest_readings: As many as nearly every surveyed scan has.
        mismatch_mean: mu_m.
        mismatch_sd: sigma_m.
        loudness_mean_dbm: mu_l.
        loudness_sd_db: sigma_l.
    """

    fewest_readings: float = 0.0
    mismatch_mean: float = -0.6
    mismatch_sd: float = 0.75
    loudness_mean_dbm: float = -60.0
    loudness_sd_db: float = 10.0

    @classmethod
    def fit(cls, surveyed: Scans, held_out_distance: Float[np.ndarray, " held"]) -> Self:
        """Fits to a survey, and to the `ScanEstimate.distance` of scans that a fit had not seen."""
        prior = cls(fewest_readings=float(np.quantile(surveyed.counts, _RAREST)))
        mismatch = _mean_and_sd(
            _mismatch(held_out_distance), prior.mismatch_mean, prior.mismatch_sd
        )
        loudness_dbm = prior._loudness_dbm(Heard.of(surveyed, surveyed))
        mean_dbm, sd_db = _mean_and_sd(loudness_dbm, prior.loudness_mean_dbm, prior.loudness_sd_db)
        return cls(prior.fewest_readings, *mismatch, mean_dbm, math.hypot(sd_db, _PHONE_OFFSET_DB))

    def _promised(self, heard: Heard) -> PerScan:
        """How many known readings a scan from inside would have, at the least.

        A short list may have been cut off. But if a scan goes on to list other access points, as
        beside a hotspot that has travelled, then the usual ones are truly silent.
        """
        return heard.listed.astype(float).clip(max=self.fewest_readings)

    def _loudness_dbm(self, heard: Heard) -> PerScan:
        promised = np.arange(LOUDEST_READINGS) < self._promised(heard)[:, None]
        counted = (heard.loudest_dbm > SILENT_DBM) | promised
        return (heard.loudest_dbm * counted).sum(axis=1) / counted.sum(axis=1).clip(1)

    def probability(self, heard: Heard, distance: PerScan) -> PerScan:
        """P(outside | scan), which is 1 for a scan with no known reading.

        Args:
            heard: Of each scan.
            distance: To its nearest surveyed scan. NaN, from a model that keeps none, says nothing.
        """
        xp, mismatch = distance.__array_namespace__(), _mismatch(distance)
        by_mismatch = _log_student(
            mismatch, _OUTSIDE_MISMATCH_MEAN, _OUTSIDE_MISMATCH_SD
        ) - _log_student(mismatch, self.mismatch_mean, self.mismatch_sd)
        # The log ratio of two Gaussians of one width is a line that crosses zero between them.
        below_db = self.loudness_mean_dbm - _OUTSIDE_LOSS_DB / 2 - self._loudness_dbm(heard)
        by_loudness = _OUTSIDE_LOSS_DB * below_db / self.loudness_sd_db**2
        by_count = _SHORTFALL_POWER * xp.log((self._promised(heard) / heard.known.clip(1)).clip(1))
        log_odds = math.log(OUTSIDE_PRIOR / (1 - OUTSIDE_PRIOR)) + by_loudness + by_count
        log_odds += xp.where(xp.isnan(distance), 0, by_mismatch)
        return xp.where(heard.known > 0, 1 / (1 + xp.exp(-log_odds)), 1)

    def spread_factor(self, heard: Heard) -> PerScan:
        """sqrt(fewest_readings / known), for scans shorter than calibration could have met."""
        return (self.fewest_readings / heard.known.clip(1)).clip(1) ** 0.5
