"""The settings of the training loop, apart from it so that reading a config loads no JAX."""

from ml_collections import ConfigDict

from indoor_core.errors import InputError

_CHOICES = {"parallel": ("jit", "pmap"), "dtype": ("float32", "bfloat16")}


def default_optimizer_config() -> ConfigDict:
    """AdamW with linear warm-up and cosine decay, and how often the loop reports and saves."""
    return ConfigDict(
        {
            "learning_rate": 3e-3,
            "warmup_share": 0.05,
            "weight_decay": 0.01,
            "clip_norm": 1.0,
            "micro_batch": 0,  # The most examples in memory at once; 0 is the whole batch.
            "reports": 20,  # Points on the learning curves.
            "checkpoint_every_s": 30.0,
            "parallel": "jit",  # Sharded jit, or "pmap".
            "dtype": "float32",  # Or "bfloat16", for products; the weights stay float32.
            "device_data_mb": 1000.0,  # A data set up to this size stays on each device.
        }
    )


def check_optimizer_config(options: ConfigDict) -> ConfigDict:
    """Refuses settings that cannot train, and gives those that are missing their defaults."""
    options = ConfigDict(default_optimizer_config().to_dict() | options.to_dict())
    if not (options.learning_rate > 0 and 0 <= options.warmup_share < 1 and options.reports > 0):
        raise InputError("learning_rate and reports must be positive, and warmup_share in [0, 1).")
    if options.micro_batch < 0:
        raise InputError(f"micro_batch must be 0 or more, not {options.micro_batch}.")
    for name, allowed in _CHOICES.items():
        if options[name] not in allowed:
            raise InputError(f"{name} must be {' or '.join(allowed)}, not {options[name]!r}.")
    return options
