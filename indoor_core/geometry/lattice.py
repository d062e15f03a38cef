"""Square cells over the part of each floor where a walker may be."""

from typing import NamedTuple, Self

import numpy as np
from jaxtyping import Bool, Float32, Int32


class Lattice(NamedTuple):
    """Numbered cells, whose grid starts at (0, 0). A likelihood is one number for each.

    Attributes:
        number: Each grid square's cell, or -1 where there is none.
        xy_m: The centre of each cell.
        floor: The index of each cell's floor.
        cell_m: The side of a cell.
    """

    number: Int32[np.ndarray, "floor x y"]
    xy_m: Float32[np.ndarray, "cell 2"]
    floor: Int32[np.ndarray, " cell"]
    cell_m: float

    @classmethod
    def of(cls, wanted: Bool[np.ndarray, "floor x y"], cell_m: float) -> Self:
        """The lattice with a cell in each wanted square."""
        index = np.argwhere(wanted)
        number = np.full(wanted.shape, -1, np.int32)
        number[wanted] = np.arange(len(index))
        xy_m = ((index[:, 1:] + 0.5) * cell_m).astype(np.float32)
        return cls(number, xy_m, index[:, 0].astype(np.int32), cell_m)
