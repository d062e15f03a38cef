"""A search around the default HyTra-HF, whose own settings are the first candidate.

    python main.py sweep --config=configs/sweeps/hytra_hf.py [--config.data.path=survey.csv]

docs/sweeps.md has the results on UJIIndoorLoc.
"""

from indoor_app.sweeps import Range, Sweep


def get_config() -> Sweep:
    """Ten candidates with two seeds each."""
    return Sweep(
        base="configs/hytra_hf.py",
        score="mean_error",
        space={
            "optimizer.learning_rate": Range(5e-4, 8e-3, log=True),
            "model.dropout": Range(0.1, 0.5),
            "model.width": [32, 64, 128],
            "model.max_tokens": [8, 12, 20],
        },
        seeds=(0, 1),
        candidates=10,
    )
