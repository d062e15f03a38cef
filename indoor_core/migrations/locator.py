"""The part "locator" of a model folder."""

from typing import Any

import numpy as np


def locator_from_v1(
    description: dict[str, Any], arrays: dict[str, np.ndarray]
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """A locator as releases up to 0.3.0 stored it, in format 2."""
    return description, arrays
