"""All that a locator can name: access points, buildings, floors, rooms and places."""

import dataclasses
import functools
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Float32, Float64, Int, Int32
from ml_collections import ConfigDict

from hytra_jax.config import has_heard_tokens
from hytra_jax.data.survey import LEVELS, Survey
from indoor_core.errors import InputError
from indoor_core.floors import floor_order
from indoor_core.io.scan_rows import number_groups
from indoor_core.labels import label_key

Label = str | None
_FINEST_CELL_M = 1.5  # WiFi cannot tell closer places apart.
SAME_FLOOR_M = 1e7  # Points of `apart_by_floor` that are nearer than this share a floor.


class Targets(NamedTuple):
    """A survey's labels as indices into a site. A missing room is -1 and a missing place NaN."""

    floor: Int32[np.ndarray, " scan"]
    room: Int32[np.ndarray, " scan"]
    xy_m: Float32[np.ndarray, "scan 2"]

    def take(self, rows: Int[np.ndarray, " row"]) -> "Targets":
        """The labels of these scans."""
        return Targets(self.floor[rows], self.room[rows], self.xy_m[rows])


@dataclasses.dataclass(frozen=True, eq=False)
class Site:
    """The label space. Floors are unique across buildings, and rooms across floors.

    A survey without buildings or floors has one of each, called None.

    Attributes:
        access_points: Their names, as `radio_name` spells them.
        floors: (building, floor) as the user spelled them.
        rooms: (index of the floor, room).
        place_xy_m: The centres of the surveyed cells, from `origin_m`. Empty without positions.
        place_floor: The index of each place's floor.
        origin_m: Subtracted from the user's coordinates so that they survive float32.
        cell_m: The side of a cell.
        crs: The projection, if the survey gave longitude and latitude.
    """

    access_points: tuple[str, ...]
    floors: tuple[tuple[Label, Label], ...]
    rooms: tuple[tuple[int, str], ...]
    place_xy_m: Float32[np.ndarray, "place 2"]
    place_floor: Int32[np.ndarray, " place"]
    origin_m: Float64[np.ndarray, " 2"]
    cell_m: float
    crs: str | None

    @functools.cached_property
    def vocabulary(self) -> dict[str, int]:
        """The index of each access point."""
        return {name: index for index, name in enumerate(self.access_points)}

    @functools.cached_property
    def buildings(self) -> tuple[Label, ...]:
        """The buildings' labels."""
        return tuple(dict.fromkeys(building for building, _ in self.floors))

    @property
    def floor_building(self) -> Int32[np.ndarray, " floor"]:
        """The index of each floor's building."""
        return np.array([self.buildings.index(building) for building, _ in self.floors], np.int32)

    @property
    def room_floor(self) -> Int32[np.ndarray, " room"]:
        """The index of each room's floor."""
        return np.array([floor for floor, _ in self.rooms], np.int32)

    @property
    def levels(self) -> tuple[str, ...]:
        """Which of building, floor and room the survey labelled."""
        building, floor = self.floors[0]
        present = (building is not None, floor is not None, bool(self.rooms))
        return tuple(level for level, has in zip(LEVELS, present, strict=True) if has)

    @property
    def head_sizes(self) -> dict[str, int]:
        """The classes of each of a network's heads, from the coarsest; one choice needs no head."""
        buildings, floors = len(self.buildings), len(self.floors)
        sizes = {
            "building": buildings if buildings > 1 else 0,
            "floor": floors if floors > buildings else 0,
            "room": len(self.rooms),
            "position": len(self.place_floor),
        }
        return {head: size for head, size in sizes.items() if size}

    def label_keys(self, level: str) -> list[tuple[Label, ...]]:
        """What identifies each class of a level, in any site: its label and those above it."""
        if level == "building":
            return [(label_key(building),) for building in self.buildings]
        floors = [tuple(map(label_key, floor)) for floor in self.floors]
        if level == "floor":
            return floors
        return [(*floors[floor], label_key(room)) for floor, room in self.rooms]

    def targets(self, survey: Survey) -> Targets:
        """Encodes a survey's labels; one that the site lacks becomes -1."""
        keys = [survey.keys(level) for level in LEVELS]

        def encode(level: str, depth: int) -> Int32[np.ndarray, " scan"]:
            index = {key: number for number, key in enumerate(self.label_keys(level))}
            rows = zip(*keys[:depth], strict=True)
            return np.array([index.get(row, -1) for row in rows], np.int32)

        xy_m = (survey.xy_m - self.origin_m).astype(np.float32)
        return Targets(encode("floor", 2), encode("room", 3), xy_m)

    def labels(self, targets: Targets) -> pd.DataFrame:
        """The inverse of `targets`."""
        floors = np.array(self.floors, object)[targets.floor]
        rooms = np.array([*(room for _, room in self.rooms), None], object)[targets.room]
        frame = pd.DataFrame(np.column_stack([floors, rooms]), columns=LEVELS, dtype=object)
        frame["x"], frame["y"] = (targets.xy_m + self.origin_m).T
        return frame

    @classmethod
    def of(cls, survey: Survey, config: ConfigDict) -> Self:
        """The site that a survey describes, in cells that suit how closely it was surveyed."""
        building, floor, room = (_first_spellings(survey, level) for level in LEVELS)
        for level, labels in (("building", building), ("floor", floor)):
            if survey.has(level) and None in labels:
                first = labels.index(None)
                scan = survey.labels["scan"][first] if survey.has("scan") else first
                raise InputError(
                    f"{labels.count(None)} labelled scans have no {level}, though others have;"
                    f" the first is scan {scan} (rows count from 0). Fill it in on every row."
                )
        pairs = list(zip(building, floor, strict=True))
        floors = _floors_in_order(set(pairs))
        index = {pair: number for number, pair in enumerate(floors)}
        on_floor = np.array([index[pair] for pair in pairs])
        rooms = {(int(f), name) for f, name in zip(on_floor, room, strict=True) if name is not None}

        placed = ~np.isnan(survey.xy_m[:, 0])
        origin_m = survey.xy_m[placed].mean(axis=0).round() if placed.any() else np.zeros(2)
        xy_m, place_floor, cell_m = _places(
            survey.xy_m[placed] - origin_m, on_floor[placed], config.max_places
        )
        kept = slice(None if config.position else 0)
        # The paper's dense models have a slot even for what the survey never heard.
        scans = survey.scans
        names = scans.heard_access_points() if has_heard_tokens(config) else scans.access_points
        return cls(
            tuple(names),
            floors,
            tuple(sorted(rooms)) if config.rooms else (),
            xy_m[kept],
            place_floor[kept],
            origin_m,
            cell_m,
            survey.crs,
        )

    def to_json(self) -> dict[str, Any]:
        """The site as a model folder stores it."""
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        fields["place_xy_m"] = self.place_xy_m.astype(float).round(2)
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in fields.items()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """The inverse of `to_json`."""
        return cls(
            tuple(stored["access_points"]),
            tuple(map(tuple, stored["floors"])),
            tuple(map(tuple, stored["rooms"])),
            np.array(stored["place_xy_m"], np.float32).reshape(-1, 2),
            np.array(stored["place_floor"], np.int32),
            np.array(stored["origin_m"], float),
            stored["cell_m"],
            stored["crs"],
        )


def _floors_in_order(pairs: set[tuple[Label, Label]]) -> tuple[tuple[Label, Label], ...]:
    """Building by building, and in each from the bottom up, among that building's own labels."""
    return tuple(
        (building, floor)
        for building in floor_order({building for building, _ in pairs})
        for floor in floor_order({floor for other, floor in pairs if other == building})
    )


def _first_spellings(survey: Survey, level: str) -> list[Label]:
    """Each scan's label, spelled as it was the first time."""
    if level not in survey.labels:
        return [None] * len(survey)
    spelling: dict[Label, Label] = {None: None}
    pairs = zip(survey.keys(level), survey.labels[level], strict=True)
    return [spelling.setdefault(key, str(label)) for key, label in pairs]


def apart_by_floor(
    xy_m: Float[np.ndarray, "point 2"], floor: Int[np.ndarray, " point"]
) -> Float[np.ndarray, "point 3"]:
    """Points for a neighbour search in which another floor is never near."""
    return np.column_stack([xy_m, floor * (10 * SAME_FLOOR_M)])


def spots_of(site: Site, targets: Targets) -> Int[np.ndarray, " scan"]:
    """Numbers the scans by spot: one room on one floor, within half a cell."""
    xy_m = targets.xy_m - np.fmin.reduce(targets.xy_m)
    frame = pd.DataFrame(xy_m // (site.cell_m / 2)).assign(floor=targets.floor, room=targets.room)
    return number_groups(frame)


def _places(
    xy_m: Float64[np.ndarray, "scan 2"], floor: Int[np.ndarray, " scan"], max_places: int
) -> tuple[Float32[np.ndarray, "place 2"], Int32[np.ndarray, " place"], float]:
    from scipy.spatial import KDTree  # Only training needs it.

    spots = pd.DataFrame({"x": xy_m[:, 0], "y": xy_m[:, 1], "floor": floor}).drop_duplicates()
    points = apart_by_floor(spots[["x", "y"]].to_numpy(), spots["floor"].to_numpy())
    spacing_m = KDTree(points).query(points, 5)[0][:, 1:]
    # The farthest of up to four neighbours on the same floor.
    spacing_m = np.where(spacing_m < SAME_FLOOR_M, spacing_m, 0).max(axis=1)
    cell_m = max(0.5 * float(np.median(spacing_m)) if len(spots) else 0, _FINEST_CELL_M)
    while True:
        cells = [spots["floor"], *((spots[k] - spots[k].min()) // cell_m for k in "xy")]
        centres = spots.groupby([cell.to_numpy() for cell in cells]).mean()
        if len(centres) <= max(max_places, spots["floor"].nunique()):
            break
        cell_m *= 1.1
    place_xy_m = centres[["x", "y"]].to_numpy().round(2).astype(np.float32)
    return place_xy_m, centres["floor"].to_numpy(np.int32), cell_m
