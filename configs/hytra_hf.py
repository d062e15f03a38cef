"""HyTra-HF (Nasir et al. 2024), with the rest of that paper's models as variants.

    python main.py --config=configs/hytra_hf.py                                # UJIIndoorLoc
    python main.py --config=configs/hytra_hf.py --config.data.path=survey.csv  # Your own survey
    python main.py --config=configs/hytra_hf.py:paper                          # The dense model

The default makes tokens of the heard access points only. docs/wifi.md has its scores and the time
that they take, and docs/hytra_paper.md those of the variants.
"""

from typing import Any

from ml_collections import ConfigDict

from hytra_jax.config import default_config
from indoor_core.errors import InputError

Settings = dict[str, Any]


def _model(title: str, **settings: Any) -> Settings:
    return {"title": title} | {f"model.{name}": value for name, value in settings.items()}


_FLOORS_ONLY: Settings = {"model.rooms": False, "model.position": False}
# Sections 3.4 and 4.2. The paper gives neither its epochs nor its feed-forward widths; the widths
# here come closest to the parameter counts of its Table 9.
_RECIPE: Settings = _FLOORS_ONLY | {
    "augment.enabled": False,
    "epochs": 50.0,
    "holdout.random": True,
    "holdout.refit": False,
    "holdout.share": 0.1,
    "optimizer.learning_rate": 3e-4,
    "optimizer.weight_decay": 0.01,
    **_model("", network="paper", tokens="all", dropout=0.7, encoder_dropout=0.7, max_tokens=24),
}
_HF = _RECIPE | {"model.width": 256, "model.feed_forward_width": 1024}
# The paper places dropout after the input net only. With more, narrow models underfit.
_HF_64 = _RECIPE | _model("", width=64, feed_forward_width=320, encoder_dropout=0.0)
_HYTRA = _RECIPE | _model("", encoder="hytra", attention_heads=8, width=256, feed_forward_width=448)
_SEQUENCES = _HYTRA | _model("", tokens="scans", max_tokens=4, components=128)

VARIANTS: dict[str, Settings] = {
    "knn": _model("k-NN", method="knn"),
    "sao": _FLOORS_ONLY
    | _model("HyTra-HF with SAO", sao_degree=16, width=32, feed_forward_width=32)
    | {"model.summary_width": 24, "model.head_width": 128}
    | {"model.neighbour_share": 0.0, "reminders": 128},
    "paper": _HF | _model("dense HyTra-HF"),
    "paper_64": _HF_64 | _model("dense HyTra-HF (64-dim, 1L)"),
    "paper_sao_1l": _HF_64
    | _model("dense HyTra-HF (64-dim, 1L, 32-d)", sao_degree=32, feed_forward_width=256),
    "paper_sao_4l": _HF_64
    | _model("dense HyTra-HF (64-dim, 4L, 8-d)", sao_degree=8, layers=4, feed_forward_width=256),
    "hytra_1_1": _HYTRA | _model("HyTra (1,1)"),
    "hytra_1_2": _HYTRA | _model("HyTra (1,2)", components=128),
    "hytra_2_2": _SEQUENCES | _model("HyTra (2,2)"),
    "hytra_2_3": _SEQUENCES | _model("HyTra (2,3)", input_net=False, width=128),
    "transformer": _HYTRA
    | _model("plain transformer", learned_embeddings=False, width=128, feed_forward_width=768),
    "resnet34": _RECIPE | _model("ResNet-34", network="resnet34"),
    "forest": _RECIPE | _model("random forest", method="forest"),
}


def get_config(variant: str = "") -> ConfigDict:
    """The default, or the variant named after a colon."""
    if variant and variant not in VARIANTS:
        raise InputError(f"There is no variant {variant!r}; choose from {', '.join(VARIANTS)}.")
    config = default_config()
    config.update_from_flattened_dict(VARIANTS.get(variant, {}))
    return config
