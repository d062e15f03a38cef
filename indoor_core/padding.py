"""Padding lengths to a few sizes, so that a new length seldom means a new compilation."""

import numpy as np
from jaxtyping import Shaped


def bucket(length: int, smallest: int = 16) -> int:
    """The next power of two, or three quarters of it, that holds `length`."""
    if length <= smallest:
        return smallest
    power = 1 << (length - 1).bit_length()
    return power * 3 // 4 if length <= power * 3 // 4 else power


def pad_to(
    array: Shaped[np.ndarray, "..."], length: int, axis: int = 0, fill: float = 0
) -> Shaped[np.ndarray, "..."]:
    """Extends one axis to `length` with `fill`."""
    shape = list(array.shape)
    shape[axis] = length - shape[axis]
    # For small arrays this is ten times as fast as `np.pad`.
    return np.concatenate([array, np.full(shape, fill, array.dtype)], axis)
