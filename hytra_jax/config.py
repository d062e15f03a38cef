"""The settings of a WiFi experiment. docs/wifi.md explains them."""

from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from indoor_core.errors import InputError
from indoor_core.training.config import default_optimizer_config

HEADS = ("building", "floor", "room", "position")


def default_config() -> ConfigDict:
    """SparseHyTra. What is None follows from the survey."""
    config = ConfigDict(
        {
            "experiment": "wifi",
            "title": "HyTra-HF",  # What reports call the model.
            "seed": 0,
            "init_from": placeholder(str),
            "data": {"name": "auto", "path": placeholder(str), "test_path": placeholder(str)},
            "model": {
                "method": "network",  # Or "knn" or "forest".
                "rooms": True,  # Whether to learn them, if the survey has them.
                "position": True,
                "max_places": 4096,
                "network": "default",  # Or "paper" or "resnet34".
                "encoder": "hytra_hf",  # Or "hytra".
                "width": 64,
                "feed_forward_width": 64,
                "layers": 1,
                "attention_heads": 1,
                "pass_attention": True,  # A_prev of equation 3.
                "max_tokens": 12,
                "max_readings": 128,
                "dropout": 0.3,
                "encoder_dropout": 0.0,
                "sao_degree": 0,  # Non-zeros for each unit of a hidden layer; 0 is dense.
                # Of the default network alone.
                "loudness_power": 4,
                "summary_width": 128,
                "head_width": 256,
                "skip_tokens_rate": 0.5,
                "neighbour_share": 0.4,  # The weight of the nearest surveyed scans in a fix.
                # Of the paper's networks alone.
                "tokens": "heard",  # Or "all" or "scans".
                "components": 0,  # Principal components; 0 is no PCA.
                "input_net": True,
                "learned_embeddings": True,
                # Of the baselines.
                "neighbours": placeholder(int),  # By default the best on the holdout.
                "trees": 1000,
            },
            "augment": {
                "enabled": True,
                "neighbours": 16,
                "blend_rate": 0.7,
                "offset_db": 5.0,
                "gain": 0.05,
                "noise_db": 3.0,
                "miss_rate": 0.12,
                "moved_rate": 0.02,
                "hotspot_rate": 0.13,
            },
            "reminders": 20_000,  # The size of the replay buffer, in scans.
            "blur_cells": 0.6,
            "batch_size": 128,
            "steps": placeholder(int),
            "epochs": placeholder(float),
            # With `refit`, a shorter first fit leaves the holdout out and a second takes all.
            "holdout": {"share": 0.2, "random": False, "refit": True, "step_share": 0.4},
            "optimizer": default_optimizer_config(),
        }
    )
    config.optimizer.update(learning_rate=2e-3, weight_decay=0.05)
    return config.lock()


def has_heard_tokens(model: ConfigDict) -> bool:
    """Whether the network takes only what a scan heard, and not a slot for every access point."""
    return model.network == "default" or model.tokens == "heard"


def sequence_length(model: ConfigDict) -> int:
    """How many consecutive scans make one example."""
    return model.max_tokens if model.network == "paper" and model.tokens == "scans" else 1


def check_config(config: ConfigDict) -> None:
    """Refuses settings that cannot train, before any work is done."""
    model = config.model
    choices = {"method": ("network", "knn", "forest"), "tokens": ("heard", "all", "scans")}
    for name, allowed in choices.items():
        if model[name] not in allowed:
            raise InputError(f"model.{name} must be {' or '.join(allowed)}, not {model[name]!r}.")
    if model.method == "forest" and model.position:
        raise InputError("A forest gives no position. Pass --config.model.position=False.")
    if model.components and model.tokens == "heard":
        raise InputError("model.components needs model.tokens to be 'all' or 'scans'.")
    if sequence_length(model) > 1 and config.augment.enabled:
        raise InputError("Sequences are not augmented. Pass --config.augment.enabled=False.")
    sizes = ["neighbours", "trees", "width", "feed_forward_width", "layers", "attention_heads"]
    sizes += ["max_tokens", "max_readings", "loudness_power", "summary_width", "head_width"]
    positive = ["steps", "epochs", "batch_size", "blur_cells", "holdout.step_share"]
    positive += ["model.max_places"]
    for name in positive + [f"model.{size}" for size in sizes]:
        if config[name] is not None and not config[name] > 0:
            raise InputError(f"{name} must be positive, not {config[name]}.")
    for name in [
        "seed",
        "model.sao_degree",
        "model.components",
        *(f"augment.{key}" for key in config.augment),
    ]:
        if not config[name] >= 0:
            raise InputError(f"{name} must be 0 or more, not {config[name]}.")
    for name in ("dropout", "encoder_dropout", "skip_tokens_rate", "neighbour_share"):
        if not 0 <= model[name] < 1:
            raise InputError(f"model.{name} must be at least 0 and below 1, not {model[name]}.")
    if not 0 < config.holdout.share <= 0.5:
        raise InputError(f"holdout.share must be above 0 and at most 0.5: {config.holdout.share}.")
