"""Scans together with where they were taken."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float64, Int

from hytra_jax.scans import Scans
from indoor_core import geo
from indoor_core.errors import InputError

LEVELS = ("building", "floor", "room")
TEXT_COLUMNS = ("scan", *LEVELS, "device", "user")
NUMBER_COLUMNS = ("x", "y", "time")
_PAUSE_S = 30.0
_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")


def label_key(label: object) -> str | None:
    """The spelling under which labels are compared: "f1" is "F1", and "2.0" is "2"."""
    if pd.isna(label):
        return None
    text = " ".join(str(label).split()).casefold()
    return match[1] if (match := _WHOLE_NUMBER.fullmatch(text)) else text


@dataclasses.dataclass(frozen=True, eq=False)
class Survey:
    """Scans, and a row of labels for each.

    Attributes:
        scans: What was heard.
        labels: Any of `building, floor, room, device, user, scan` (text), `x, y` (metres) and
            `time` (seconds). A missing value is None or NaN.
        crs: The projection of x and y, if the file gave longitude and latitude.
    """

    scans: Scans
    labels: pd.DataFrame
    crs: str | None = None

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.scans):
            raise InputError(
                f"{len(self.scans)} scans need as many labels, not {len(self.labels)}."
            )

    def __len__(self) -> int:
        return len(self.scans)

    def has(self, column: str) -> bool:
        """Whether any scan has this label."""
        return column in self.labels and bool(self.labels[column].notna().any())

    @property
    def xy_m(self) -> Float64[np.ndarray, "scan 2"]:
        """Positions, with NaN where there is none."""
        return self.labels.reindex(columns=["x", "y"]).to_numpy(float)

    def keys(self, column: str) -> np.ndarray:
        """One column's labels as `label_key` spells them, with None where there is none."""
        codes, distinct = pd.factorize(self.labels.reindex(columns=[column])[column])
        return np.array([*map(label_key, distinct), None], object)[codes]

    def previous_scans(self) -> Int[np.ndarray, " scan"]:
        """For each scan, the one just before it on the same phone, or -1 after a pause."""
        phone = pd.factorize(self.keys("device" if self.has("device") else "user"))[0]
        time_s = self.labels.reindex(columns=["time"])["time"].astype(float).fillna(0).to_numpy()
        order, previous = np.lexsort((time_s, phone)), np.full(len(self), -1)
        follows = (np.diff(phone[order]) == 0) & (np.diff(time_s[order]) <= _PAUSE_S)
        previous[order[1:][follows]] = order[:-1][follows]
        return previous

    def take(self, rows: Int[np.ndarray, " row"]) -> "Survey":
        """These rows, in this order."""
        labels = self.labels.iloc[rows].reset_index(drop=True)
        return Survey(self.scans.take(rows), labels, self.crs)

    def in_crs(self, crs: str | None) -> "Survey":
        """The same survey in another projection, if both are known."""
        if not (crs and self.crs):
            return self
        x_m, y_m = geo.reproject(self.xy_m, self.crs, crs).T
        return Survey(self.scans, self.labels.assign(x=x_m, y=y_m), crs)

    @classmethod
    def concatenate(cls, parts: Sequence["Survey"]) -> Self:
        """The rows of all the parts, in the first one's projection."""
        crs = next((part.crs for part in parts if part.crs), None)
        labels = pd.concat([part.in_crs(crs).labels for part in parts], ignore_index=True)
        return cls(Scans.concatenate([part.scans for part in parts]), labels, crs)
