"""Inertial odometry.

Run: python main.py --config=configs/odometry.py[:variant]

With --config.data.path=DIR any variant trains on your own walks. docs/odometry.md has the scores
and the training times.

    (none)   the equivariant network on the mall's waypoints (ilc_site2)
    tracked  the same on OxIOD's and RIDI's tracked truth, with the phone carried in any way
    5g       `tracked`, from simulated 5G fixes (1 m, 1 Hz) in place of the truth
    paper    the ResNet-18 of L5IN+ (Shoushtari et al. 2022) on OxIOD and RIDI
    ronin    the RoNIN layout (Herath et al. 2020) on OxIOD and RIDI
    shipped  the recipe of the weights that ship: the mall and simulated walks
    smoke    a few steps on simulated walks, which needs no data
"""

from ml_collections import ConfigDict

from indoor_core.errors import InputError
from odometry_jax.config import default_config, default_data_config, window_config

_VARIANTS = ("", "tracked", "5g", "paper", "ronin", "shipped", "smoke")


def get_config(variant: str = "") -> ConfigDict:
    """The locked config of one variant."""
    if variant not in _VARIANTS:
        raise InputError(f"There is no variant {variant!r}; there are {', '.join(_VARIANTS[1:])}.")
    published = {"paper": "l5in", "ronin": "ronin"}.get(variant)
    config = window_config(published) if published else default_config()
    config.experiment = "odometry"
    config.data = default_data_config()
    if variant in ("tracked", "5g", "paper", "ronin"):
        config.data.sets = ("oxiod", "ridi")
    if variant == "5g":
        config.labels = "fixes"
        config.data.simulate_fixes = True
    if variant == "shipped":
        config.data.mix_with = ("simulated",)
        config.update(steps=2000, fit_heading_offset=False)
        config.augment.remount_share = 0.3
    if variant == "smoke":
        config.data.update(sets=("simulated",), simulated_walks=10)
        config.update(steps=20, batch_size=4)
        config.model.update(scalars=8, vectors=4, dilations=(1,), members=1)
        config.optimizer.reports = 2
    return config.lock()
