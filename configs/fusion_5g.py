"""Figures 10 and 11 of L5IN+, on simulated walks.

Run: python main.py --config=configs/fusion_5g.py
docs/fusion.md has the results. The variant `smoke` is a few walks in two settings, and `plan`
compares the named set-ups of --config.setups=FILE over 1,000 walks: see docs/guides/planning.md.
"""

from ml_collections import ConfigDict

from indoor_app.experiments.fusion_5g import default_config
from indoor_core.errors import InputError


def get_config(variant: str = "") -> ConfigDict:
    """The locked config of one variant."""
    if variant not in ("", "smoke", "plan"):
        raise InputError(f"There is no variant {variant!r}; there are smoke and plan.")
    config = default_config()
    if variant == "smoke":
        config.update(errors_m=(1.0,), rates_hz=(1.0,), users=(1, 1000), seeds=3, duration_s=60.0)
    if variant == "plan":
        config.update(setups="", seeds=1000, smoother=False)
    return config.lock()
