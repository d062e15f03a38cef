"""From scans to fixes in the user's own labels and coordinates."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
from ml_collections import ConfigDict

from hytra_jax.config import default_config, sequence_length
from hytra_jax.data.replay_buffer import ReplayBuffer
from hytra_jax.data.scans import Scans
from hytra_jax.data.site import Label, Site
from hytra_jax.data.survey import Survey
from hytra_jax.inference.calibration import Calibration, Uncertainty, is_located
from hytra_jax.inference.estimator import Estimator, ScanEstimate
from hytra_jax.inference.forest import Forest
from hytra_jax.inference.knn import Neighbours
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.inference.out_of_distribution import Heard, OutsideDetector
from indoor_core.errors import InputError
from indoor_core.files import PathLike
from indoor_core.geometry import projection
from indoor_core.model_folder import Arrays, ModelPart, load_part, save_model

ScansLike = Survey | Scans | Iterable[Mapping[str, float]]
_PLAIN_INTEGER = re.compile(r"0|-?[1-9]\d{0,17}")


def _column(labels: Iterable[Label]) -> Any:
    """Labels to index, as integers if that is what a table of them would be read as."""
    names = [str(label) for label in labels]
    if all(map(_PLAIN_INTEGER.fullmatch, names)):
        return pd.array(list(map(int, names)), dtype="Int64")
    return pd.array(names, dtype="str")


def _restore(
    arrays: Arrays, buffer: ReplayBuffer | None, site: Site, config: ConfigDict
) -> Estimator:
    if config.method == "forest":
        return Forest(arrays)
    if config.method == "network":
        estimator = NetworkEstimator.restore(arrays, site, config)
        estimator.set_voters(buffer)
        return estimator
    if buffer is None:
        raise ValueError("it has no scans")
    return Neighbours(*buffer, site, config.neighbours)


@dataclasses.dataclass(frozen=True, eq=False)
class Locator:
    """A trained WiFi locator: a network, or one of the baselines.

    Attributes:
        site: What it can name.
        estimator: How it finds them.
        calibration: What makes its `sigma`, `radius` and `confidence` hold.
        config: The `model` section of the config that made it.
        replay_buffer: Surveyed scans, which vote beside the network and serve fine-tuning.
        outside: What infers that a scan is from outside the survey.
    """

    site: Site
    estimator: Estimator
    calibration: Calibration
    config: ConfigDict
    replay_buffer: ReplayBuffer | None = None
    outside: OutsideDetector = dataclasses.field(default_factory=OutsideDetector)

    @classmethod
    def load(cls, directory: PathLike) -> Self:
        """Loads the locator from a run's workdir, or from the model folder in it."""
        description, arrays = load_part(directory, "locator")
        try:
            site = Site.from_json(description["site"])
            # A setting that is newer than the model has its default.
            config = ConfigDict(default_config().model.to_dict() | description["config"])
            buffer = ReplayBuffer.from_arrays(arrays, site)
            estimator = _restore(arrays, buffer, site, config)
            outside = OutsideDetector(**description["outside"])
            calibration = Calibration(**description["calibration"])
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"The locator in {directory} is damaged: {error}.") from error
        return cls(site, estimator, calibration, config, buffer, outside)

    def to_part(self) -> ModelPart:
        """The locator as a model folder stores it."""
        description = {
            "config": self.config.to_dict(),
            "calibration": self.calibration._asdict(),
            "outside": self.outside._asdict(),
            "site": self.site.to_json(),
        }
        kept = {} if self.replay_buffer is None else self.replay_buffer.to_arrays()
        return ModelPart(description, kept | self.estimator.arrays())

    def save(self, directory: PathLike) -> None:
        """Writes `directory`/model, which must not exist yet."""
        save_model(directory, {"locator": self.to_part()})

    def known(self, scans: ScansLike) -> Scans:
        """The scans without the access points that the survey never heard."""
        return self._screen(scans)[0]

    def _screen(self, given: ScansLike) -> tuple[Scans, Heard]:
        scans = given.scans if isinstance(given, Survey) else given
        scans = scans if isinstance(scans, Scans) else Scans.from_dicts(scans)
        known = scans.known_to(self.site.vocabulary)
        if isinstance(given, Survey) and sequence_length(self.config) > 1:
            known = dataclasses.replace(known, previous=given.previous_scans())
        return known, Heard.of(scans, known)

    def outside_probability(self, scans: ScansLike) -> Float[np.ndarray, " scan"]:
        """The chance that each scan was taken outside what was surveyed."""
        known, heard = self._screen(scans)
        return self.outside.probability(heard, self.estimator.nearest_distance(known))

    def uncertainty(self, estimate: ScanEstimate, heard: Heard) -> Uncertainty:
        """The status and the error bars of the estimator's answers, in NumPy or JAX."""
        spread_m = estimate.spread_m * self.outside.spread_factor(heard)
        outside = self.outside.probability(heard, estimate.distance)
        return self.calibration.apply(spread_m, estimate.probability, outside)

    @functools.cached_property
    def _label_columns(self) -> dict[str, Any]:
        site = self.site
        buildings, floors = zip(*site.floors, strict=True)
        labels = {"building": buildings, "floor": floors, "room": [name for _, name in site.rooms]}
        return {level: _column(labels[level]) for level in site.levels}

    def locate(self, scans: ScansLike) -> pd.DataFrame:
        """One row a scan, in order.

        Args:
            scans: Mappings of access point name to dBm, or what `read_survey` returns.

        Returns:
            `scan, status, building, floor, room, x, y, sigma, radius, confidence`, less what the
            survey did not label, plus `time` if the scans have it. A scan that heard no known
            access point, or is certainly from outside, has the status "unknown" and no place.
        """
        columns = self._columns(scans)
        for level, labels in self._label_columns.items():
            columns[level] = labels.take(columns[level], allow_fill=True)
        return pd.DataFrame(columns, copy=False)

    def rows(self, scans: Iterable[Mapping[str, float]]) -> list[dict[str, Any]]:
        """`locate` as plain values, with None for NaN: for a few scans a frame costs a quarter."""
        columns = {name: values.tolist() for name, values in self._columns(scans).items()}
        for level, labels in self._label_lists.items():
            columns[level] = [labels[index] for index in columns[level]]
        return [
            {name: None if x != x else x for name, x in zip(columns, row, strict=True)}
            for row in zip(*columns.values(), strict=True)
        ]

    @functools.cached_property
    def _label_lists(self) -> dict[str, list[Label | int]]:
        return {level: [*labels.tolist(), None] for level, labels in self._label_columns.items()}

    def _columns(self, scans: ScansLike) -> dict[str, Any]:
        """Those of `locate`, with indices for labels, and -1 for none."""
        (known, heard), site = self._screen(scans), self.site
        estimate = self.estimator.estimate(known)
        ok, sigma_m, radius_m, confidence = self.uncertainty(estimate, heard)
        survey = scans if isinstance(scans, Survey) else None
        named = survey is not None and survey.has("scan")
        columns = {
            "scan": survey.labels["scan"] if survey and named else np.arange(len(known)),
            "status": np.where(ok, "ok", "unknown"),
        }
        for level in site.levels:
            columns[level] = np.where(ok, estimate.room if level == "room" else estimate.floor, -1)
        if len(site.place_floor):
            xy_m = np.where(ok[:, None], site.origin_m + estimate.xy_m, np.nan).round(3)
            columns["x"], columns["y"] = xy_m.T
            columns["sigma"], columns["radius"] = sigma_m.round(3), radius_m.round(3)
        columns["confidence"] = confidence.round(4)
        if site.crs:
            lon_lat_deg = projection.reproject(xy_m, site.crs, projection.LON_LAT).round(8)
            columns["longitude"], columns["latitude"] = lon_lat_deg.T
        if survey is not None and "time" in survey.labels:
            columns["time"] = survey.labels["time"]
        return columns

    def place_log_probability(self, scans: ScansLike) -> Float[np.ndarray, "scan place"]:
        """The estimator's distribution over `site.place_xy_m`; even, if it is `unknown`."""
        if not len(self.site.place_floor):
            raise InputError("This locator has no places: its survey had no x and y.")
        known, heard = self._screen(scans)
        outside = self.outside.probability(heard, self.estimator.nearest_distance(known))
        log_p = self.estimator.place_log_probability(known)
        return np.where(is_located(outside)[:, None], log_p, np.float32(-np.log(log_p.shape[1])))
