"""Storing surveys as TFDS examples."""

import abc
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow_datasets as tfds

from hytra_jax.data.readers import read_survey, survey_files
from hytra_jax.data.scans import Scans
from hytra_jax.data.survey import NUMBER_COLUMNS, TEXT_COLUMNS, Survey
from indoor_core.datasets import Example, FileBuilder
from indoor_core.errors import InputError
from indoor_core.registry import Registry

_BLOCK_SCANS = 8192


class SurveyBuilder(FileBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A data set of WiFi surveys. A subclass gives `surveys`, and `find` if it has a home."""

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

    @classmethod
    def find(cls, path: Path | None) -> Path:
        """The file or folder to read, given `config.data.path`."""
        if path is None:
            raise InputError("This data set needs --config.data.path=FILE.")
        return path

    def load_surveys(self) -> dict[str, Survey]:
        """Each split as one survey."""
        return {
            name: Survey.concatenate([_from_block(block) for block in blocks])
            for name, blocks in self.load().items()
        }

    def features(self) -> dict[str, Any]:
        arrays = {"starts": np.int64, "access_point": np.int32, "rss_dbm": np.float32}
        return {
            "text": tfds.features.Text(),
            **{
                name: tfds.features.Tensor(shape=(None,), dtype=dtype, encoding="bytes")
                for name, dtype in (arrays | dict.fromkeys(NUMBER_COLUMNS, np.float64)).items()
            },
        }

    def splits(self) -> dict[str, Iterator[Example]]:
        surveys = self.surveys()
        if not (isinstance(surveys, Mapping) and isinstance(surveys.get("train"), Survey)):
            raise InputError(f'{type(self).__name__}.surveys must return {{"train": Survey(...)}}.')
        if not all(map(len, surveys.values())):
            raise InputError(f"{self.source} holds no scans.")
        return {name: _to_blocks(survey) for name, survey in surveys.items()}


def _to_blocks(survey: Survey) -> Iterator[Example]:
    for start in range(0, len(survey), _BLOCK_SCANS):
        block = survey.take(np.arange(start, min(start + _BLOCK_SCANS, len(survey))))
        labels = {
            name: [None if pd.isna(label) else str(label) for label in block.labels[name]]
            for name in TEXT_COLUMNS
            if name in block.labels
        }
        text = {"access_points": block.scans.access_points, "labels": labels, "crs": block.crs}
        yield {
            "text": json.dumps(text),
            "starts": block.scans.starts.astype(np.int64),
            "access_point": block.scans.access_point,
            "rss_dbm": block.scans.rss_dbm,
            **{name: np.asarray(block.labels.get(name, ()), float) for name in NUMBER_COLUMNS},
        }


def _from_block(block: Example) -> Survey:
    text = json.loads(block["text"])
    names = tuple(text["access_points"])
    scans = Scans(names, block["starts"], block["access_point"], block["rss_dbm"])
    labels = pd.DataFrame(text["labels"], index=pd.RangeIndex(len(scans)), dtype=object)
    numbers = {name: block[name] for name in NUMBER_COLUMNS if len(block[name])}
    return Survey(scans, labels.assign(**numbers), text["crs"])


DATASETS: Registry[type[SurveyBuilder]] = Registry("WiFi data set")


@DATASETS.register("survey")
class UserSurvey(SurveyBuilder):
    """A user's own survey, a file or a folder, in any form that `read_survey` takes."""

    def files(self) -> list[Path]:
        return survey_files(self.source) if self.source.is_dir() else [self.source]

    def surveys(self) -> dict[str, Survey]:
        return {"train": read_survey(self.source)}
