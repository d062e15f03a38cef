"""The settings of a WiFi experiment. docs/wifi.md explains them."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from indoor_core.errors import InputError
from indoor_core.training_config import default_optimizer_config


def default_config() -> ConfigDict:
    """HyTra-HF on heard tokens. What is None follows from the survey."""
    config = ConfigDict(
        {
            "experiment": "wifi",
            "seed": 0,
            "init_from": placeholder(str),
            "data": {"name": "auto", "path": placeholder(str), "test_path": placeholder(str)},
            "model": {
                "method": "network",  # Or "knn".
                "neighbours": placeholder(int),  # Of k-NN; by default the best on the holdout.
                "encoder": "hytra_hf",
                "width": 64,
                "feed_forward_width": 64,
                "layers": 1,
                "pass_attention": True,  # A_prev of equation 3.
                "max_tokens": 12,
                "max_readings": 128,
                "loudness_power": 4,
                "summary_width": 128,
                "head_width": 256,
                "dropout": 0.1,
                "max_places": 4096,
            },
            "augment": {
                "neighbours": 24,
                "blend_rate": 0.7,
                "offset_db": 3.0,
                "gain": 0.05,
                "noise_db": 3.0,
                "miss_rate": 0.1,
            },
            "blur_cells": 1.0,
            "batch_size": 128,
            "steps": placeholder(int),
            "holdout": {"share": 0.2, "step_share": 0.4},
            "optimizer": default_optimizer_config(),
        }
    )
    config.optimizer.update(learning_rate=4e-3, weight_decay=0.05)
    return config.lock()


def check_config(config: ConfigDict) -> None:
    """Refuses settings that cannot train, before any work is done."""
    if config.model.method not in ("network", "knn"):
        raise InputError(f"model.method must be 'network' or 'knn', not {config.model.method!r}.")
    sizes = ("neighbours", "width", "feed_forward_width", "layers", "max_tokens", "max_readings")
    sizes += ("loudness_power", "summary_width", "head_width", "max_places")
    positive = ["steps", "batch_size", "blur_cells", "holdout.step_share"]
    for name in positive + [f"model.{size}" for size in sizes]:
        if config[name] is not None and not config[name] > 0:
            raise InputError(f"{name} must be positive, not {config[name]}.")
    for name in ["seed", *(f"augment.{key}" for key in config.augment)]:
        if not config[name] >= 0:
            raise InputError(f"{name} must be 0 or more, not {config[name]}.")
    if not 0 < config.holdout.share <= 0.5 or not 0 <= config.model.dropout < 1:
        raise InputError("holdout.share must be in (0, 0.5], and model.dropout in [0, 1).")
