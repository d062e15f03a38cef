"""HyTra-HF (Nasir et al. 2024) on the access points that a scan heard.

    python main.py --config=configs/hytra_hf.py                                # UJIIndoorLoc
    python main.py --config=configs/hytra_hf.py --config.data.path=survey.csv  # Your own survey

The variant `:knn` is the baseline. docs/wifi.md has the scores to expect and the time they take.
"""

from ml_collections import ConfigDict

from hytra_jax.config import default_config
from indoor_core.errors import InputError


def get_config(variant: str = "") -> ConfigDict:
    """The default, or the variant named after a colon."""
    config = default_config()
    if variant == "knn":
        config.model.method = "knn"
    elif variant:
        raise InputError(f"configs/hytra_hf.py has no variant {variant!r}, only 'knn'.")
    return config
