"""Simulated WiFi: path loss, walls, floors, shadowing and differing phones."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

_SHADOW_WAVES = 12


class Phone(NamedTuple):
    """How one handset distorts what it hears."""

    offset_db: float = 0.0
    gain: float = 1.0
    sensitivity_dbm: float = -92.0
    noise_db: float = 3.0
    miss_rate: float = 0.08

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Phone":
        """A handset from the range seen in public surveys."""
        return cls(rng.normal(0, 4), rng.normal(1, 0.06), rng.uniform(-95, -87), rng.uniform(2, 4))


def count_crossings(
    from_m: Float[np.ndarray, "start 2"],
    to_m: Float[np.ndarray, "end 2"],
    walls_m: Float[np.ndarray, "wall 2 2"],
) -> Float[np.ndarray, "start end"]:
    """How many walls the straight line between each pair of points passes through."""

    def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]

    ray_m = to_m - from_m[:, None]
    count = np.zeros(ray_m.shape[:2])
    for a_m, b_m in walls_m:
        straddles = np.outer(cross(b_m - a_m, from_m - a_m), cross(b_m - a_m, to_m - a_m)) < 0
        count += straddles & (
            cross(ray_m, a_m - from_m[:, None]) * cross(ray_m, b_m - from_m[:, None]) < 0
        )
    return count


@dataclasses.dataclass(frozen=True, eq=False)
class Radio:
    """The signal field of a site whose floors all have the same walls.

    Attributes:
        access_points_xyz_m: Where the access points hang.
        walls_m: The two ends of each wall.
        seed: Fixes the shadowing, which belongs to the site and so is the same in every scan.
    """

    access_points_xyz_m: Float[np.ndarray, "access_point 3"]
    walls_m: Float[np.ndarray, "wall 2 2"]
    seed: int = 0
    storey_m: float = 3.5
    at_one_metre_dbm: float = -36.0
    path_loss_exponent: float = 2.4
    wall_db: float = 3.5
    floor_db: float = 12.0
    shadow_db: float = 4.0
    shadow_length_m: float = 5.0

    def mean_dbm(
        self, xyz_m: Float[np.ndarray, "scan 3"]
    ) -> Float[np.ndarray, "scan access_point"]:
        """What an ideal phone would read on average, by the multi-wall model (COST 231).

        rss = at_one_metre - 10 exponent log10(distance) - wall_db walls - floor_db floors + shadow
        """
        sources_m = self.access_points_xyz_m
        distance_m = np.linalg.norm(xyz_m[:, None] - sources_m, axis=-1).clip(1)
        walls = count_crossings(xyz_m[:, :2], sources_m[:, :2], self.walls_m)
        floors = np.abs(xyz_m[:, 2:] // self.storey_m - sources_m[:, 2] // self.storey_m)
        # A sum of random waves is a smooth field that can be read at any point.
        rng = np.random.default_rng(self.seed)
        waves = rng.normal(0, 1 / self.shadow_length_m, (len(sources_m), _SHADOW_WAVES, 3))
        phase = rng.uniform(0, 2 * np.pi, waves.shape[:2])
        shadow = np.cos(np.einsum("sd,awd->saw", xyz_m, waves) + phase).sum(axis=-1)
        return (
            self.at_one_metre_dbm
            - 10 * self.path_loss_exponent * np.log10(distance_m)
            - self.wall_db * walls
            - self.floor_db * floors
            + self.shadow_db * np.sqrt(2 / _SHADOW_WAVES) * shadow
        )

    def scan_dbm(
        self, xyz_m: Float[np.ndarray, "scan 3"], phone: Phone, rng: np.random.Generator
    ) -> Float[np.ndarray, "scan access_point"]:
        """One scan at each point, in whole dBm, with NaN for what the phone did not hear."""
        mean_dbm = self.mean_dbm(xyz_m)
        rss_dbm = -70 + phone.gain * (mean_dbm + 70) + phone.offset_db
        rss_dbm = np.round(rss_dbm + rng.normal(0, phone.noise_db, rss_dbm.shape))
        heard = (rss_dbm >= phone.sensitivity_dbm) & (rng.random(rss_dbm.shape) >= phone.miss_rate)
        return np.where(heard, rss_dbm, np.nan)
