"""The settings of odometry training, with their defaults."""

from ml_collections import ConfigDict

from indoor_core.training_config import default_optimizer_config


def default_config() -> ConfigDict:
    """What `train_odometer` takes; docs/odometry.md explains each setting."""
    optimizer = default_optimizer_config()
    optimizer.update(learning_rate=5e-3, weight_decay=0.05, reports=10)
    return ConfigDict(
        {
            "seed": 0,
            "init_from": "",  # A run's workdir, or "shipped".
            "attitude": "auto",
            "labels": "auto",
            "holdout_share": 0.1,
            "model": {
                "name": "equivariant",
                "scalars": 32,
                "vectors": 16,
                "dilations": (1, 2, 4, 8, 16),
            },
            "steps": 3000,
            "batch_size": 16,
            "clip_s": 16.0,
            "augment": {
                "time_warp": 0.1,  # Standard deviations: of the logarithm of the pace,
                "gain": 0.1,  # of the logarithm of each signal's strength,
                "tilt_deg": 1.0,  # and of the error in the attitude.
                "remount_share": 0.0,  # Clips in which the phone is turned at random in its place.
            },
            "optimizer": optimizer,
        }
    )


def window_config(name: str) -> ConfigDict:
    """The published recipe for "l5in" or "ronin": Adam at 1e-4 on batches of 128 windows."""
    config = default_config()
    config.model = ConfigDict({"name": name, "window": 200, "stride": 10})
    config.update(steps=600, batch_size=128)
    config.optimizer.update(learning_rate=1e-4, weight_decay=0.0, reports=4)
    del config.augment, config.clip_s
    return config
