"""Odometry learnt from simulated 5G fixes of growing error, and scored against the truth.

    python main.py sweep --config=configs/sweeps/label_noise.py

It trains on OxIOD; --config.data.path=DIR takes your own walks with tracked truth. docs/sweeps.md
has the results.
"""

from indoor_app.sweeps import Sweep


def get_config() -> Sweep:
    """One fix a second, with this standard deviation per axis."""
    return Sweep(
        base="configs/odometry.py:5g",
        score="rte",
        space={"data.fix_error_m": [0.1, 0.5, 1.0, 2.0, 4.0]},
        overrides=['--config.data.sets=("oxiod",)', "--config.holdout_share=0.25"],
    )
