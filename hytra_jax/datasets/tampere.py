"""Tampere 2017 (Lohan et al., Data 2(4):32; doi:10.5281/zenodo.889798)."""

from pathlib import Path

import numpy as np
import pandas as pd

from hytra_jax.data.scans import Scans
from hytra_jax.data.survey import Survey
from hytra_jax.datasets.builder import SurveyBuilder
from indoor_core.errors import InputError
from indoor_core.io.tables import Table, read_table

_STOREY_M = 3.7
_MARKER = "Training_rss_21Aug17.csv"


def _folder(path: Path) -> Path | None:
    return next((f for f in (path, path / "FINGERPRINTING_DB") if (f / _MARKER).is_file()), None)


class Tampere2017(SurveyBuilder):
    """697 training and 3,951 test scans, crowdsourced on five floors with 21 kinds of phone."""

    title = "Tampere 2017"
    HOME = "tampere2017"
    ACCESS_POINTS = 992

    @classmethod
    def is_at(cls, path: Path) -> bool:
        """Whether `path` is this data set's folder."""
        return _folder(path) is not None

    @classmethod
    def find(cls, path: Path | None) -> Path:
        path = super().find(path)
        if (folder := _folder(path)) is None:
            raise InputError(f"Unpack FINGERPRINTING_DB from doi:10.5281/zenodo.889798 in {path}.")
        return folder

    def surveys(self) -> dict[str, Survey]:
        return {"train": self._survey("Training"), "test": self._survey("Test")}

    def _survey(self, split: str) -> Survey:
        def path(kind: str) -> Path:
            return self.source / f"{split}_{kind}_21Aug17.csv"

        def numbers(kind: str) -> np.ndarray:
            table: Table = read_table(path(kind), header=False)
            return table.numbers(table.columns)

        rss_dbm, xyz_m = numbers("rss"), numbers("coordinates")
        scan, access_point = np.nonzero(rss_dbm < 0)
        names = [f"ap{number:03}" for number in range(1, rss_dbm.shape[1] + 1)]
        scans = Scans.from_readings(
            len(rss_dbm), names, scan, access_point, rss_dbm[scan, access_point]
        )
        labels = {
            "floor": np.round(xyz_m[:, 2] / _STOREY_M).astype(int).astype(str),
            "x": xyz_m[:, 0],
            "y": xyz_m[:, 1],
            "device": path("device").read_text(encoding="utf-8").splitlines(),
        }
        return Survey(scans, pd.DataFrame(labels))
