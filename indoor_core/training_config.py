"""The settings of the training loop, apart from it so that reading a config loads no JAX."""

from ml_collections import ConfigDict


def default_optimizer_config() -> ConfigDict:
    """AdamW with linear warm-up and cosine decay, and how often the loop reports and saves."""
    return ConfigDict(
        {
            "learning_rate": 3e-3,
            "warmup_share": 0.05,
            "weight_decay": 0.01,
            "clip_norm": 1.0,
            "micro_batch": 0,  # Examples held in memory at once; 0 is the whole batch.
            "reports": 20,  # Points on the learning curves.
            "checkpoint_every_s": 30.0,
        }
    )
