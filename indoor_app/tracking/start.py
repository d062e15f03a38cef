"""A start that the walker names, in place of one that WiFi or fixes find."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float64

from indoor_core.geometry.plane import as_complex, as_xy
from indoor_core.track import Track

_FIRST_LEG_M = 2.0


class Start(NamedTuple):
    """Where the walker is at the first sample.

    Attributes:
        xy_m: In the user's own frame.
        floor: Its label.
        sigma_m: Standard deviation per axis.
        heading_deg: The way that the first two metres go, clockwise from the y axis.
    """

    xy_m: tuple[float, float]
    floor: str | None = None
    sigma_m: float = 1.0
    heading_deg: float | None = None

    def as_fix(self, time_s: float) -> Track:
        """The same as a fix at that time."""
        floor = None if self.floor is None else np.array([self.floor], object)
        xy_m, sigma_m = np.array([self.xy_m], float), np.array([self.sigma_m], float)
        return Track(np.array([time_s], float), xy_m, sigma_m, floor)


class Steering:
    """Turns an odometry track, piece by piece, so that its first leg has a given heading."""

    def __init__(self, heading_deg: float) -> None:
        self._way = np.exp(1j * np.radians(90 - heading_deg))
        self._turn: complex | None = None

    def __call__(self, xy_m: Float64[np.ndarray, "time 2"]) -> Float64[np.ndarray, "time 2"]:
        """The next rows of a track that began at (0, 0)."""
        places = as_complex(xy_m)
        for row, place in enumerate(places):
            if self._turn is None and abs(place) >= _FIRST_LEG_M:
                self._turn = self._way * abs(place) / place
            places[row] = self._way * abs(place) if self._turn is None else self._turn * place
        return as_xy(places)
