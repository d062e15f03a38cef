"""Surveys as TFDS data sets. An example is one scan."""

import abc
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from hytra_jax.data.readers import read_survey, survey_files
from hytra_jax.data.scans import SILENT_DBM, Scans
from hytra_jax.data.survey import LEVELS, NUMBER_COLUMNS, TEXT_COLUMNS, Survey
from indoor_core.datasets import Example, FileBuilder, tensor
from indoor_core.errors import InputError
from indoor_core.floors import floor_order

_CLASSES = (*LEVELS, "device", "user")


class SurveyBuilder(FileBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of WiFi surveys. A subclass gives `surveys`, and `HOME` if it is public."""

    READERS = (*FileBuilder.READERS, "hytra_jax.data")
    ACCESS_POINTS: ClassVar[int | None] = None  # How many, if that is known before reading.

    def __init_subclass__(cls, **options: Any) -> None:
        # TFDS refuses a class name that it has met, as when a plugin runs twice in one process.
        outside = not cls.__module__.startswith(f"{__package__}.")
        super().__init_subclass__(**{"skip_registration": outside, **options})

    @abc.abstractmethod
    def surveys(self) -> Mapping[str, Survey]:
        """The split "train", and "test" if there is one, read from `self.source`."""

    @property
    def title(self) -> str:
        """What reports call the data."""
        return self.source.name

    def load_surveys(self) -> dict[str, Survey]:
        """Each split as one survey, from the cache where it has them."""
        return {name: _from_plain(plain) for name, plain in self.load().items()}

    def parse(self) -> dict[str, Any]:
        surveys = self.surveys()
        if not (isinstance(surveys, Mapping) and isinstance(surveys.get("train"), Survey)):
            raise InputError(f'{type(self).__name__}.surveys must return {{"train": Survey(...)}}.')
        if not all(map(len, surveys.values())):
            raise InputError(f"{self.source} holds no scans.")
        return {name: _to_plain(survey) for name, survey in surveys.items()}

    def features(self) -> dict[str, Any]:
        readings = f"For each of metadata['access_points']; {SILENT_DBM:g} if it was not heard."
        return {
            "row": tfds.features.Scalar(np.int64, doc="The scan's place in its split, from 0."),
            "rss_dbm": tensor(self.ACCESS_POINTS, dtype=np.float32, doc=readings),
            "xy_m": tensor(2, doc="NaN if unknown."),
            "time_s": tensor(doc="NaN if unknown."),
            **{name: tfds.features.ClassLabel(doc="-1 if unknown.") for name in _CLASSES},
        }

    def examples(self) -> dict[str, Iterator[Example]]:
        """Also gives `info` the names of the access points and classes, which all splits share."""
        surveys = self.load_surveys()
        whole = Survey.concatenate(list(surveys.values()))
        access_points = sorted(whole.scans.access_points)
        self.info.metadata.update(access_points=access_points, crs=whole.crs)
        for name, labels in whole.labels.reindex(columns=_CLASSES).items():
            order = floor_order if name == "floor" else sorted
            self.info.features[name].names = order(labels.dropna().unique())
        return {
            name: _scans_of(survey.in_crs(whole.crs), pd.Index(access_points))
            for name, survey in surveys.items()
        }


def _scans_of(survey: Survey, access_points: pd.Index) -> Iterator[Example]:
    scans, xy_m = survey.scans, survey.xy_m
    columns = access_points.get_indexer(scans.access_points)[scans.access_point]
    labels = survey.labels.reindex(columns=[*_CLASSES, "time"])
    for row, label in enumerate(labels.to_dict("records")):
        heard = slice(scans.starts[row], scans.starts[row + 1])
        rss_dbm = np.full(len(access_points), SILENT_DBM, np.float32)
        rss_dbm[columns[heard]] = scans.rss_dbm[heard]
        classes = {name: -1 if pd.isna(label[name]) else label[name] for name in _CLASSES}
        time_s = np.array(label["time"], float)
        yield {"row": row, "rss_dbm": rss_dbm, "xy_m": xy_m[row], "time_s": time_s, **classes}


def _to_plain(survey: Survey) -> dict[str, Any]:
    scans, labels = survey.scans, survey.labels
    return {
        "access_points": list(map(str, scans.access_points)),
        "readings": {key: getattr(scans, key) for key in ("starts", "access_point", "rss_dbm")},
        "texts": {
            name: [None if pd.isna(label) else str(label) for label in labels[name]]
            for name in TEXT_COLUMNS
            if name in labels
        },
        "numbers": {key: labels[key].to_numpy(float) for key in NUMBER_COLUMNS if key in labels},
        "crs": survey.crs,
    }


def _from_plain(plain: dict[str, Any]) -> Survey:
    scans = Scans(tuple(plain["access_points"]), **plain["readings"])
    labels = pd.DataFrame(plain["texts"], index=pd.RangeIndex(len(scans)), dtype=object)
    return Survey(scans, labels.assign(**plain["numbers"]), plain["crs"])


class UserSurvey(SurveyBuilder):
    """A user's own survey, a file or a folder, in any form that `read_survey` takes."""

    def files(self) -> list[Path]:
        return survey_files(self.source) if self.source.is_dir() else [self.source]

    def surveys(self) -> dict[str, Survey]:
        return {"train": read_survey(self.source)}
