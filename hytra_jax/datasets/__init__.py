"""The TFDS builders of WiFi surveys, and choosing one from a config."""

from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from hytra_jax.datasets.builder import DATASETS, SurveyBuilder, UserSurvey
from hytra_jax.datasets.tampere import Tampere2017
from hytra_jax.datasets.uji import UjiIndoorLoc
from hytra_jax.survey import Survey

__all__ = ["DATASETS", "Data", "SurveyBuilder", "load_data"]


class Data(NamedTuple):
    """A training survey, a test survey if there is one, and a hash of what they came from."""

    title: str
    train: Survey
    test: Survey | None
    sha256: str


def load_data(config: ConfigDict) -> Data:
    """Loads `config.path` with the builder `config.name`, or with the one that the path suits."""
    path = Path(config.path).expanduser() if config.path else None
    if config.name != "auto":
        kind = DATASETS[config.name]
    elif path is None:
        kind = UjiIndoorLoc
    else:
        kind = next((k for k in (UjiIndoorLoc, Tampere2017) if k.is_at(path)), UserSurvey)
    builder = kind(kind.find(path))
    surveys, sha256 = builder.load_surveys(), builder.sha256
    if config.test_path:
        tester = UserSurvey(Path(config.test_path).expanduser())
        surveys["test"], sha256 = tester.load_surveys()["train"], f"{sha256}+{tester.sha256}"
    return Data(builder.title, surveys["train"], surveys.get("test"), sha256)
