"""HyTra-HF (Nasir et al. 2024), with the rest of that paper's models as variants.

    python main.py --config=configs/hytra_hf.py                                # UJIIndoorLoc
    python main.py --config=configs/hytra_hf.py --config.data.path=survey.csv  # Your own survey
    python main.py --config=configs/hytra_hf.py:paper                          # The dense model

The default, SparseHyTra, gets 95.8% of UJIIndoorLoc's test floors after 2 minutes on two CPU cores.
Above each variant stand its own floor accuracy there, the paper's, and its training time. GPU hours
are those of one H100 that up to eleven runs shared. docs/wifi.md and docs/hytra_paper.md have more.
"""

from typing import Any

from ml_collections import ConfigDict

from hytra_jax.config import default_config
from indoor_core.errors import InputError

Settings = dict[str, Any]

# Sections 3.4 and 4.2 of the paper. It gives neither its epochs nor its feed-forward widths; the
# widths below come closest to the parameter counts of its Table 9.
_RECIPE: Settings = {
    "model.network": "paper",
    "model.tokens": "all",
    "model.max_tokens": 24,
    "model.rooms": False,
    "model.position": False,
    "model.dropout": 0.7,
    "model.encoder_dropout": 0.7,
    "augment.enabled": False,
    "epochs": 50.0,
    "holdout.random": True,
    "holdout.refit": False,
    "holdout.share": 0.1,
    "optimizer.learning_rate": 3e-4,
    "optimizer.weight_decay": 0.01,
}
# The paper places dropout after the input net only. With more, narrow models underfit.
_NARROW: Settings = {**_RECIPE, "model.width": 64, "model.encoder_dropout": 0.0}
_SHARED_ENCODER: Settings = {
    **_RECIPE,
    "model.encoder": "hytra",
    "model.attention_heads": 8,
    "model.width": 256,
    "model.feed_forward_width": 448,
}
_SCANS_AS_TOKENS: Settings = {
    **_SHARED_ENCODER,
    "model.tokens": "scans",
    "model.max_tokens": 4,
    "model.components": 128,
}

VARIANTS: dict[str, Settings] = {
    # 95.2% with 13 neighbours. Nothing is trained.
    "knn": {"title": "k-NN", "model.method": "knn"},
    # 95.6%. A small SparseHyTra, for building and floor alone, that trains on a CPU.
    "sao": {
        "title": "HyTra-HF with SAO",
        "model.rooms": False,
        "model.position": False,
        "model.sao_degree": 16,
        "model.width": 32,
        "model.feed_forward_width": 32,
        "model.summary_width": 24,
        "model.head_width": 128,
        "model.neighbour_share": 0.0,
        "reminders": 128,
    },
    # 92.3% (paper: 96.7%), 0.17 GPU hours.
    "paper": {
        **_RECIPE,
        "title": "dense HyTra-HF",
        "model.width": 256,
        "model.feed_forward_width": 1024,
    },
    # 77.1% after only 8 epochs (paper: 95.4%), which take 0.7 hours of one CPU core.
    "paper_64": {
        **_NARROW,
        "title": "dense HyTra-HF (64-dim, 1L)",
        "model.feed_forward_width": 320,
    },
    # 70.3% after only 8 epochs (paper: 96.0%), which take 0.7 hours of one CPU core.
    "paper_sao_1l": {
        **_NARROW,
        "title": "dense HyTra-HF (64-dim, 1L, 32-d)",
        "model.feed_forward_width": 256,
        "model.sao_degree": 32,
    },
    # Not measured (paper: 95.1%). With model.tokens=heard it gets 87.9%.
    "paper_sao_4l": {
        **_NARROW,
        "title": "dense HyTra-HF (64-dim, 4L, 8-d)",
        "model.feed_forward_width": 256,
        "model.sao_degree": 8,
        "model.layers": 4,
    },
    # 94.8% (paper: 95.1%), 0.16 GPU hours.
    "hytra_1_1": {**_SHARED_ENCODER, "title": "HyTra (1,1)"},
    # 92.9% (paper: 88.1%), 0.04 GPU hours.
    "hytra_1_2": {**_SHARED_ENCODER, "title": "HyTra (1,2)", "model.components": 128},
    # 88.2% (paper: 93.4%), 0.01 GPU hours.
    "hytra_2_2": {**_SCANS_AS_TOKENS, "title": "HyTra (2,2)"},
    # 88.2% (paper: 94.3%), not timed.
    "hytra_2_3": {
        **_SCANS_AS_TOKENS,
        "title": "HyTra (2,3)",
        "model.input_net": False,
        "model.width": 128,
    },
    # 95.4% (paper: 93.2%), 0.14 GPU hours.
    "transformer": {
        **_SHARED_ENCODER,
        "title": "plain transformer",
        "model.learned_embeddings": False,
        "model.width": 128,
        "model.feed_forward_width": 768,
    },
    # 90.9% after 15 epochs (paper: 92.2%), 0.03 GPU hours.
    "resnet34": {**_RECIPE, "title": "ResNet-34", "model.network": "resnet34"},
    # 90.7% (paper: 90.7%), 0.01 CPU hours.
    "forest": {**_RECIPE, "title": "random forest", "model.method": "forest"},
}


def get_config(variant: str = "") -> ConfigDict:
    """The default, or the variant named after a colon."""
    if variant and variant not in VARIANTS:
        raise InputError(f"There is no variant {variant!r}; choose from {', '.join(VARIANTS)}.")
    config = default_config()
    config.update_from_flattened_dict(VARIANTS.get(variant, {}))
    return config
