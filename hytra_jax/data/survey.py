"""Scans together with where they were taken."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd
from jaxtyping import Float64, Int

from hytra_jax.data.scans import Scans
from indoor_core.errors import InputError
from indoor_core.geometry import projection
from indoor_core.labels import label_key
from indoor_core.notes import note

LEVELS = ("building", "floor", "room")
TEXT_COLUMNS = ("scan", *LEVELS, "device", "user")
NUMBER_COLUMNS = ("x", "y", "time")
_PAUSE_S = 30.0


def label_keys(labels: pd.Series) -> np.ndarray:
    """`label_key` of each label, worked out once for each distinct one."""
    codes, distinct = pd.factorize(labels)
    return np.array([*map(label_key, distinct), None], object)[codes]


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
        return label_keys(self.labels.reindex(columns=[column])[column])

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
        x_m, y_m = projection.reproject(self.xy_m, self.crs, crs).T
        return Survey(self.scans, self.labels.assign(x=x_m, y=y_m), crs)

    def check_scorable(
        self, name: object, classes: Mapping[str, Iterable[object]], crs: str | None
    ) -> None:
        """Refuses a test survey whose scores would say nothing about a locator.

        Args:
            name: What messages call this survey.
            classes: The locator's labels at each level; it has the key "x" if it has positions.
            crs: The locator's projection.
        """
        shared = [column for column in classes if self.has(column)]
        if not shared:
            raise InputError(
                f"{name} has none of the labels that the model gives, so it cannot be scored."
                " Use `locate` for unlabelled scans."
            )
        # x and y in a model's own projection are what `locate` writes, and are never near 0.
        local = "x" in shared and not self.crs and np.nanmax(np.abs(self.xy_m)) < 1e5
        if "x" in shared and ((self.crs and not crs) or (crs and local)):
            raise InputError(
                f"Of {name} and the training data, one has longitude and latitude and the other"
                " x and y. Give both the same."
            )
        for level in filter(shared.__contains__, LEVELS):
            known = set(map(label_key, classes[level])) - {None}
            if known.isdisjoint(self.keys(level)):
                problem = (
                    f"No {level} of {name}, such as {self.labels[level].dropna().iloc[0]!r}, is"
                    f" in the training data, which has {min(map(str, known))!r}. Spell them alike."
                )
                # Test sets may leave rooms at a placeholder, as UJIIndoorLoc's does.
                if level != "room" or shared == ["room"]:
                    raise InputError(problem)
                note(problem)

    @classmethod
    def concatenate(cls, parts: Sequence["Survey"]) -> Self:
        """The rows of all the parts, in the first one's projection."""
        crs = next((part.crs for part in parts if part.crs), None)
        if crs and any(part.has("x") and not part.crs for part in parts):
            raise InputError(
                "Some scans have longitude and latitude, and others x and y. Give all the same."
            )
        labels = pd.concat([part.in_crs(crs).labels for part in parts], ignore_index=True)
        return cls(Scans.concatenate([part.scans for part in parts]), labels, crs)
