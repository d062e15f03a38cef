"""The settings of odometry training, with their defaults."""

from typing import Any

from ml_collections import ConfigDict

from indoor_core.training.config import default_optimizer_config

_WINDOW_DEFAULTS = {"window": 200, "stride": 10}
# Each network's hyperparameters. A stored model that lacks one gets the value here, so a new one
# must default to what the network did without it.
NETWORK_DEFAULTS: dict[str, dict[str, Any]] = {
    "equivariant": {"scalars": 32, "vectors": 16, "dilations": (1, 2, 4), "members": 3},
    "l5in": _WINDOW_DEFAULTS,
    "ronin": _WINDOW_DEFAULTS,
}


def default_config() -> ConfigDict:
    """What `train_odometer` takes; docs/odometry.md explains each setting."""
    optimizer = default_optimizer_config()
    optimizer.update(learning_rate=5e-3, weight_decay=0.05, reports=5)
    return ConfigDict(
        {
            "seed": 0,
            "init_from": "",  # A run's workdir, or "shipped".
            "attitude": "auto",
            "labels": "auto",
            "fit_heading_offset": True,  # Turn tracks from the phone's world into the labels' map.
            "holdout_share": 0.1,
            "model": {"name": "equivariant", **NETWORK_DEFAULTS["equivariant"]},
            "steps": 1500,
            "batch_size": 12,
            "clip_s": 24.0,
            "augment": {
                "time_warp": 0.1,  # Standard deviations: of the logarithm of the pace,
                "gain": 0.15,  # of the logarithm of each signal's strength,
                "tilt_deg": 1.0,  # and of the error in the attitude.
                "remount_share": 0.0,  # Clips in which the phone is turned at random in its place.
            },
            "optimizer": optimizer,
        }
    )


def window_config(name: str) -> ConfigDict:
    """The recipe for "l5in" or "ronin", with a learning rate that suits minutes of training.

    RoNIN's own, for hours, is 1e-4 on batches of 128.
    """
    config = default_config()
    config.model = ConfigDict({"name": name, **_WINDOW_DEFAULTS})
    config.update(steps=1400, batch_size=64)
    config.optimizer.update(learning_rate=1e-3, weight_decay=0.0, reports=2)
    del config.augment, config.clip_s
    return config


def default_data_config() -> ConfigDict:
    """What `load_data` takes."""
    return ConfigDict(
        {
            "path": "",  # Your own recording, or a folder of them. It replaces `sets`.
            "test_path": "",
            "split_by": "recording",  # Or "person": each subfolder of `path` is one.
            "sets": ("ilc_site2",),
            "mix_with": (),
            "weights": (),  # One for `path` or each of `sets`, then each of `mix_with`.
            "simulated_walks": 300,
            "simulate_fixes": False,  # Gives each training walk fixes made from its truth.
            "fix_error_m": 1.0,
            "fix_rate_hz": 1.0,
        }
    )
