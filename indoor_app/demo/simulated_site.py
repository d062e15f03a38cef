"""A simulated site: two buildings with rooms along a corridor, stairs, WiFi and people."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from jaxtyping import Float

from indoor_core.recording import Recording, Scan
from indoor_core.simulators.gait import simulate_walk
from indoor_core.simulators.radio import Phone, Radio
from indoor_core.track import Track, interpolate

# Each building has a row of rooms on either side of its corridor, and stairs at the east end.
_ROOMS_A_SIDE, _ROOM_M, _DEPTH_M, _CORRIDOR_M, _STAIRS_M, _DOOR_M = 4, 9.0, 6.0, 3.0, 5.0, 1.5
_LENGTH_M, _WIDTH_M = _ROOMS_A_SIDE * _ROOM_M, 2 * _DEPTH_M + _CORRIDOR_M
_STOREY_M, _PHONE_HEIGHT_M = 3.5, 1.2
_ACCESS_POINTS_A_FLOOR = 9


class SimulatedBuilding(NamedTuple):
    """Its floors are called 1, 2, 3..."""

    name: str
    south_west_m: tuple[float, float]
    floors: int

    def box(self, x_m: float, y_m: float, length_m: float, width_m: float) -> shapely.Polygon:
        """A rectangle given from the building's own corner."""
        x_m, y_m = np.add(self.south_west_m, (x_m, y_m))
        return shapely.box(x_m, y_m, x_m + length_m, y_m + width_m)

    def spaces(self, floor: int) -> list[tuple[str, str, shapely.Polygon]]:
        """The name, type and outline of each space; the rooms come first."""
        corners_m = itertools.product((0, _DEPTH_M + _CORRIDOR_M), range(_ROOMS_A_SIDE))
        rooms = [
            (f"{self.name[0]}{floor}{n:02}", "room", self.box(k * _ROOM_M, y_m, _ROOM_M, _DEPTH_M))
            for n, (y_m, k) in enumerate(corners_m, 1)
        ]
        return [
            *rooms,
            ("Corridor", "corridor", self.box(0, _DEPTH_M, _LENGTH_M, _CORRIDOR_M)),
            ("Stairs", "stairs", self.box(_LENGTH_M, _DEPTH_M, _STAIRS_M, _CORRIDOR_M)),
        ]

    def doors(self) -> list[shapely.Polygon]:
        """One in the middle of each room's corridor wall."""
        return [
            self.box((k + 0.5) * _ROOM_M - _DOOR_M / 2, y_m - 0.5, _DOOR_M, 1.0)
            for y_m in (_DEPTH_M, _DEPTH_M + _CORRIDOR_M)
            for k in range(_ROOMS_A_SIDE)
        ]

    def walls_m(self) -> np.ndarray:
        """The two ends of each wall."""
        edges_m = (0, _DEPTH_M, _DEPTH_M + _CORRIDOR_M, _WIDTH_M)
        along = [((0, y_m), (_LENGTH_M, y_m)) for y_m in edges_m]
        across = [
            ((k * _ROOM_M, y_m), (k * _ROOM_M, y_m + _DEPTH_M))
            for k in range(_ROOMS_A_SIDE + 1)
            for y_m in edges_m[::2]
        ]
        return np.add(along + across, self.south_west_m)


BUILDINGS = (SimulatedBuilding("North", (0.0, 28.0), 3), SimulatedBuilding("South", (8.0, 0.0), 2))
FLOORS = range(1, max(building.floors for building in BUILDINGS) + 1)


def _height_m(floor: int) -> float:
    return (floor - 1) * _STOREY_M


def _inside(space: shapely.Polygon, count: int, rng: np.random.Generator) -> np.ndarray:
    west, south, east, north = space.bounds
    return rng.uniform((west + 0.7, south + 0.7), (east - 0.7, north - 0.7), (count, 2))


def floor_plan(floor: int) -> dict[str, Any]:
    """One floor of both buildings as GeoJSON, in local metres."""
    shapes = [
        shape
        for building in BUILDINGS
        if floor <= building.floors
        for shape in (*building.spaces(floor), *(("", "door", door) for door in building.doors()))
    ]
    features = [
        {
            "type": "Feature",
            "properties": {"name": name, "type": kind},
            "geometry": shapely.geometry.mapping(outline),
        }
        for name, kind, outline in shapes
    ]
    return {"type": "FeatureCollection", "features": features}


class DemoSite:
    """The buildings with one seeded draw of access points and shadowing."""

    def __init__(self, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        sources_m = [
            (*xy_m, _height_m(floor) + 2.6)
            for building in BUILDINGS
            for floor in range(1, building.floors + 1)
            for xy_m in _inside(
                building.box(0, 0, _LENGTH_M, _WIDTH_M), _ACCESS_POINTS_A_FLOOR, rng
            )
        ]
        walls_m = np.concatenate([building.walls_m() for building in BUILDINGS])
        self.radio = Radio(np.array(sources_m), walls_m, seed, _STOREY_M)
        self.access_points = [f"02:00:00:00:00:{n:02x}" for n in range(len(sources_m))]

    def survey(self, phones: int, scans_a_room: int, seed: int) -> pd.DataFrame:
        """A wide table in which each of `phones` new handsets visits every space."""
        rng, tables = np.random.default_rng(seed), []
        for number in range(phones):
            labels = pd.DataFrame(
                (building.name, floor, name, *xy_m.round(2), f"phone-{seed}-{number}")
                for building in BUILDINGS
                for floor in range(1, building.floors + 1)
                for name, kind, space in building.spaces(floor)
                for xy_m in _inside(space, scans_a_room * (2 if kind == "corridor" else 1), rng)
            ).set_axis(["building", "floor", "room", "x", "y", "device"], axis="columns")
            xyz_m = np.c_[labels[["x", "y"]], _height_m(labels["floor"]) + _PHONE_HEIGHT_M]
            rss_dbm = self.radio.scan_dbm(xyz_m, Phone.random(rng), rng)
            tables.append(labels.join(pd.DataFrame(rss_dbm, columns=self.access_points)))
        return pd.concat(tables, ignore_index=True)

    def walk(
        self,
        building: SimulatedBuilding,
        floors: list[int],
        visits: int,
        seed: int,
        name: str = "walk",
    ) -> Recording:
        """A walk into `visits` rooms on each of `floors` in turn, with a waypoint at each turn."""
        rng = np.random.default_rng(seed)
        return self.walk_along(np.array(_route(building, floors, visits, rng)), rng, seed, name)

    def walk_along(
        self,
        corners_m: Float[np.ndarray, "corner 3"],
        rng: np.random.Generator,
        seed: int,
        name: str = "walk",
    ) -> Recording:
        """A walk through these points. `rng` draws its pace and its phone, and `seed` its gait."""
        legs_m = np.diff(corners_m, axis=0)
        speed_mps = np.where(legs_m[:, 2], 0.55, rng.uniform(1.0, 1.4))
        time_s = np.r_[0, np.cumsum(np.linalg.norm(legs_m[:, :2], axis=1) / speed_mps + 0.05)]
        floor = (np.round(corners_m[:, 2] / _STOREY_M - 0.01).astype(int) + 1).astype(str)
        path = Track(time_s, corners_m[:, :2], floor=floor.astype(object), name=name)
        recording = simulate_walk(path, corners_m[:, 2], seed=seed)

        scan_s = np.arange(rng.uniform(0.2, 2), time_s[-1], 2.0)
        xyz_m = interpolate(scan_s, time_s, corners_m) + np.array([0, 0, _PHONE_HEIGHT_M])
        scans = tuple(
            Scan(float(at_s), pd.Series(row, self.access_points).dropna().to_dict())
            for at_s, row in zip(
                scan_s, self.radio.scan_dbm(xyz_m, Phone.random(rng), rng), strict=True
            )
        )
        return dataclasses.replace(recording, scans=scans, waypoints=path)


def _route(
    building: SimulatedBuilding, floors: list[int], visits: int, rng: np.random.Generator
) -> list[tuple[float, float, float]]:
    west_m, south_m = building.south_west_m
    middle_m, stairs_m = south_m + _WIDTH_M / 2, west_m + _LENGTH_M
    corners_m = [(west_m + rng.uniform(1, _LENGTH_M - 1), middle_m, _height_m(floors[0]))]
    for floor in floors:
        z_m = _height_m(floor)
        while abs(rise_m := z_m - corners_m[-1][2]) > 0.1:  # One storey: a flight out and one back.
            from_m, half_m = corners_m[-1][2], np.sign(rise_m) * _STOREY_M / 2
            landing_m = stairs_m + _STAIRS_M - 1
            corners_m += [
                (stairs_m + 0.3, middle_m - 0.7, from_m),
                (landing_m, middle_m - 0.7, from_m + half_m),
                (landing_m, middle_m + 0.7, from_m + half_m),
                (stairs_m + 0.3, middle_m + 0.7, from_m + 2 * half_m),
            ]
        for room in rng.choice(2 * _ROOMS_A_SIDE, visits, replace=False):
            space = building.spaces(floor)[room][2]
            door_x_m, inward = space.centroid.x, np.sign(space.centroid.y - middle_m)
            outside_m = (door_x_m, middle_m + rng.uniform(-0.6, 0.6), z_m)
            within_m = (door_x_m, middle_m + inward * (_CORRIDOR_M / 2 + 1), z_m)
            stops_m = [(x_m, y_m, z_m) for x_m, y_m in _inside(space, 2, rng)]
            corners_m += [outside_m, within_m, *stops_m, within_m, outside_m]
    return corners_m
