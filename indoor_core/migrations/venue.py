"""The parts "venue" and "radio_map" of a model folder."""

from typing import Any

import numpy as np


def venue_from_v1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A venue as releases up to 0.3.0 stored it, in format 2."""
    return description, arrays


def radio_map_from_v1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A radio map as releases up to 0.3.0 stored it, in format 2."""
    return description, arrays
