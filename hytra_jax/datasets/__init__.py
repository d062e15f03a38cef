"""The TFDS builders of WiFi surveys, and choosing one from a config."""

from pathlib import Path
from typing import NamedTuple

from ml_collections import ConfigDict

from hytra_jax.data.survey import LEVELS, Survey
from hytra_jax.data.typed_surveys import warn_of_misspelt_rooms
from hytra_jax.datasets.builder import SurveyBuilder, UserSurvey
from hytra_jax.datasets.tampere import Tampere2017
from hytra_jax.datasets.uci import UciRooms
from hytra_jax.datasets.uji import UjiIndoorLoc
from indoor_core.errors import InputError
from indoor_core.registry import Registry

__all__ = ["DATASETS", "SurveyBuilder", "SurveySplits", "load_data"]

DATASETS: Registry[type[SurveyBuilder]] = Registry(
    "WiFi data set",
    {
        "survey": UserSurvey,
        "tampere2017": Tampere2017,
        "uci_rooms": UciRooms,
        "ujiindoorloc": UjiIndoorLoc,
    },
)


class SurveySplits(NamedTuple):
    """A training survey, a test survey if there is one, and a hash of what they came from."""

    title: str
    train: Survey
    test: Survey | None
    sha256: str


def _read_test(tester: UserSurvey, builder: SurveyBuilder, train: Survey) -> Survey:
    path, source = tester.source, builder.source
    in_folder = isinstance(builder, UserSurvey) and path.resolve().parent == source.resolve()
    if in_folder or tester.sha256 == builder.sha256:
        raise InputError(f"The test set {path} is part of the training data {source}. Part them.")
    test = tester.load_surveys()["train"]
    if set(train.scans.heard_access_points()).isdisjoint(test.scans.heard_access_points()):
        raise InputError(f"{path} shares no access point with {source}. Name them alike.")
    classes = {name: train.labels[name].unique() for name in (*LEVELS, "x") if train.has(name)}
    if classes:  # Training has its own word for a survey without labels.
        test.check_scorable(path, classes, train.crs)
    return test


def load_data(config: ConfigDict) -> SurveySplits:
    """Loads `config.path` with the builder `config.name`, or with the one that the path suits."""
    path = Path(config.path).expanduser() if config.path else None
    if config.name != "auto":
        kind = DATASETS[config.name]
    elif path is None:
        kind = UjiIndoorLoc
    else:
        kind = next((k for k in (UjiIndoorLoc, Tampere2017, UciRooms) if k.is_at(path)), UserSurvey)
    builder = kind(path)
    surveys, sha256 = builder.load_surveys(), builder.sha256
    if kind is UserSurvey:
        warn_of_misspelt_rooms(surveys["train"])
    if config.test_path:
        tester = UserSurvey(Path(config.test_path).expanduser())
        surveys["test"] = _read_test(tester, builder, surveys["train"])
        sha256 = f"{sha256}+{tester.sha256}"
    return SurveySplits(builder.title, surveys["train"], surveys.get("test"), sha256)
