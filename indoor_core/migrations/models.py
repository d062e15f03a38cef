"""Which functions bring each part of a model folder up to date."""

from typing import Any

import numpy as np

from indoor_core.migrations.locator import locator_from_v1
from indoor_core.migrations.venue import radio_map_from_v1, venue_from_v1

MODEL_FORMAT = 2
# By the format that they read. A part that is not listed is the same in the next format.
_STEPS = {
    1: {"locator": locator_from_v1, "radio_map": radio_map_from_v1, "venue": venue_from_v1},
}


def upgrade_part(
    name: str, version: int, description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The description and arrays of a part that was stored in format `version`, in today's."""
    for old in range(version, MODEL_FORMAT):
        if name in _STEPS[old]:
            description, arrays = _STEPS[old][name](description, arrays)
    return description, arrays
