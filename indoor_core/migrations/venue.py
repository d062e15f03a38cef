"""The parts "venue" and "radio_map" of a model folder."""

from typing import Any

import numpy as np

from indoor_core.addresses import radio_key


def venue_from_v1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A venue as releases up to 0.3.0 stored it, in format 2.

    It had one factor on sigma for walks with odometry and without. Settings that it lacks take
    their defaults, so it too infers which sensors are wrong.
    """
    scales = description["sigma_scales"]
    without_odometry = {f"{mode}_without_odometry": scale for mode, scale in scales.items()}
    # No release fitted the speed, and today's default suits today's model of walls.
    settings = {key: value for key, value in description["settings"].items() if key != "speed_mps"}
    changed = {"sigma_scales": scales | without_odometry, "settings": settings}
    return {"areas": []} | description | changed, arrays


def radio_map_from_v1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A radio map as releases up to 0.3.0 stored it, in format 2."""
    radio_of = {radio_key(name): radio for name, radio in description["radio_of"].items()}
    return description | {"radio_of": radio_of}, arrays
