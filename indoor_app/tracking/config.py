"""The settings of a venue. docs/tracking.md explains them."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from hytra_jax.config import default_config as wifi_config
from odometry_jax.config import default_config as odometry_config


def default_config() -> ConfigDict:
    """What `train_venue` takes. `wifi` and `odometry` are those of their own experiments."""
    wifi, odometry = wifi_config(), odometry_config()
    odometry.update(init_from="shipped", steps=150)
    odometry.optimizer.update(learning_rate=5e-4, reports=4)
    wifi.optimizer.reports = 8
    with wifi.unlocked():
        del wifi.data, wifi.experiment
    config = {
        "experiment": "venue",
        "seed": 0,
        "data": {"path": placeholder(str), "test_path": placeholder(str)},
        "holdout_share": 0.2,
        "floor_heights_m": (),  # From the bottom up; by default from the survey's barometer.
        "particles": 8192,
        "tune": True,  # Whether to fit the weights of WiFi on the held-out walks.
        "wifi": wifi,
        "odometry": odometry,
    }
    return ConfigDict(config).lock()
