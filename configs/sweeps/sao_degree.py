"""SAO's degree against floor accuracy, on the small network of `hytra_hf.py:sao`.

    python main.py sweep --config=configs/sweeps/sao_degree.py [--config.data.path=survey.csv]

docs/sweeps.md has the results on UJIIndoorLoc.
"""

from indoor_app.sweeps import Sweep


def get_config() -> Sweep:
    """Degree 0 is dense, and 8 is the least that the layers' shapes allow."""
    return Sweep(
        base="configs/hytra_hf.py:sao",
        score="floor_accuracy",
        space={"model.sao_degree": [8, 16, 32, 64, 0]},
    )
