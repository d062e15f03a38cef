"""Wireless Indoor Localization (Bhatt 2017; doi:10.24432/C51880)."""

from pathlib import Path

import numpy as np
import pandas as pd

from hytra_jax.data.scans import Scans
from hytra_jax.data.survey import Survey
from hytra_jax.datasets.builder import SurveyBuilder
from indoor_core.io.tables import read_table

_FILE = "wifi_localization.txt"
_TRAIN_SHARE = 0.7


class UciRooms(SurveyBuilder):
    """Seven access points and four rooms, with no header. The last 30% of each room is the test."""

    title = "UCI rooms"
    HOME = f"uci_wireless/{_FILE}"
    ACCESS_POINTS = 7

    @classmethod
    def is_at(cls, path: Path) -> bool:
        """Whether `path` is this data set's file, as it was published."""
        return path.name == _FILE and path.is_file() and 0 in read_table(path).columns

    def surveys(self) -> dict[str, Survey]:
        table = read_table(self.source, header=False)
        *columns, room = table.columns
        names = [f"ap{number}" for number in range(1, len(columns) + 1)]
        scans = Scans.from_dicts(
            pd.DataFrame(table.numbers(columns), columns=names).to_dict("records")
        )
        survey = Survey(scans, pd.DataFrame({"room": table.labels(room)}))
        by_room = survey.labels.groupby("room")["room"]
        early = by_room.cumcount() < _TRAIN_SHARE * by_room.transform("size")
        return {
            "train": survey.take(np.flatnonzero(early)),
            "test": survey.take(np.flatnonzero(~early)),
        }
