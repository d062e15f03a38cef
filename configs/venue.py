"""A whole venue: WiFi, odometry and floor plans, from a folder of walks with waypoints.

    python main.py --config=configs/venue.py --config.data.path=DIR [--config.data.test_path=DIR]

Without a path it takes the mall, ilc_site2. The variant `:quick` suits a first look at a small
survey. docs/surveying.md says what to put in DIR; docs/tracking.md has the scores and the times.
"""

from ml_collections import ConfigDict

from indoor_app.tracking.config import default_config
from indoor_core.errors import InputError


def get_config(variant: str = "") -> ConfigDict:
    """The default, or the variant named after a colon."""
    config = default_config()
    if variant == "quick":
        config.particles = 2048
        config.odometry.steps, config.wifi.steps = 0, 300
    elif variant:
        raise InputError(f"configs/venue.py has no variant {variant!r}, only 'quick'.")
    return config
