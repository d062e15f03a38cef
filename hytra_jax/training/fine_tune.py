"""Starting from an earlier locator: its weights, and its replay buffer."""

from pathlib import Path
from typing import cast

import numpy as np
from flax import nnx
from jaxtyping import Bool, Int
from ml_collections import ConfigDict
from scipy.spatial import KDTree

from hytra_jax.data.replay_buffer import ReplayBuffer
from hytra_jax.data.scans import Scans
from hytra_jax.data.site import Site, apart_by_floor
from hytra_jax.data.survey import Survey
from hytra_jax.inference.network_estimator import NetworkEstimator
from hytra_jax.locator import Locator
from hytra_jax.models.sparse_hytra import SparseHyTra
from indoor_core.addresses import radio_key
from indoor_core.errors import InputError
from indoor_core.model_folder import weights_of, with_weights

_RESURVEYED_CELLS = 2.0
_SIGNATURE_READINGS = 16
_SHAPES = ["encoder", "width", "feed_forward_width", "layers", "attention_heads", "sao_degree"]
_SHAPES += ["summary_width", "head_width"]


def load_earlier(config: ConfigDict) -> Locator | None:
    """The locator that `config.init_from` names, if the run can continue from it."""
    if not config.init_from:
        return None
    earlier = Locator.load(Path(config.init_from).expanduser())
    if any((c.method, c.network) != ("network", "default") for c in (config.model, earlier.config)):
        raise InputError("Only the default network can be fine-tuned. Train without init_from.")
    for name in _SHAPES:
        if earlier.config[name] != config.model[name]:
            raise InputError(
                f"{config.init_from} has model.{name} = {earlier.config[name]!r}. Fine-tune it"
                f" with --config.model.{name}={earlier.config[name]}."
            )
    return earlier


def replayed_scans(survey: Survey, earlier: Locator) -> Survey:
    """The earlier locator's scans of the places that `survey` does not cover."""
    site = earlier.site
    lacking = [
        level for level in ("building", "floor") if (level in site.levels) != survey.has(level)
    ]
    if lacking:
        raise InputError(
            f"Only one of the earlier model and the new survey labels the {lacking[0]}, so their"
            " places cannot be matched. Label both alike, or train without init_from."
        )
    scans, old = cast(ReplayBuffer, earlier.replay_buffer)
    new = site.targets(survey.in_crs(site.crs))
    covered = np.where(old.room >= 0, np.isin(old.room, new.room), np.isin(old.floor, new.floor))
    was, now = ~np.isnan(old.xy_m[:, 0]), ~np.isnan(new.xy_m[:, 0])
    tree = KDTree(apart_by_floor(new.xy_m[now], new.floor[now]))
    distance_m = tree.query(apart_by_floor(old.xy_m[was], old.floor[was]))[0]
    covered[was] &= distance_m < _RESURVEYED_CELLS * site.cell_m
    return Survey(scans, site.labels(old), site.crs).take(np.flatnonzero(~covered))


def seen_before(scans: Scans, earlier: Locator) -> Bool[np.ndarray, " scan"]:
    """Which scans the earlier locator kept, and so was certainly trained on."""

    def signatures(scans: Scans) -> list[bytes]:
        return [row.tobytes() for row in np.hstack(scans.tokens(_SIGNATURE_READINGS))]

    old = set(signatures(cast(ReplayBuffer, earlier.replay_buffer).scans))
    return np.array([signature in old for signature in signatures(earlier.known(scans))], bool)


def _old_classes(head: str, site: Site, old: Site) -> Int[np.ndarray, " class"]:
    """For each class of a head, the earlier one that it continues, or -1."""
    if head != "position":
        index = {key: number for number, key in enumerate(old.label_keys(head))}
        return np.array([index.get(key, -1) for key in site.label_keys(head)])
    floor = _old_classes("floor", site, old)[site.place_floor]
    places = apart_by_floor(site.place_xy_m + (site.origin_m - old.origin_m), floor)
    distance_m, nearest = KDTree(apart_by_floor(old.place_xy_m, old.place_floor)).query(places)
    return np.where(distance_m < _RESURVEYED_CELLS * old.cell_m, nearest, -1)


def inherit_weights(fresh: SparseHyTra, site: Site, earlier: Locator) -> SparseHyTra:
    """`fresh` with all that the earlier network learnt; what is new keeps its random start."""
    network = cast(NetworkEstimator, earlier.estimator).network
    old, weights = weights_of(network), weights_of(fresh)
    slot_of = {radio_key(name): slot for slot, name in enumerate(earlier.site.access_points)}
    known = np.array([slot_of.get(radio_key(name), -1) for name in site.access_points])
    for name, value in weights.items():
        _, part, *path = name.split(".")
        if name not in old or (part == "encoder" and fresh.levels != network.levels):
            continue
        if path[-1] == "embedding" and part != "encoder":
            weights[name] = np.where(known[:, None] >= 0, old[name][known], value)
        elif part == "heads" and path[1] == "classes":
            source = _old_classes(path[0], site, earlier.site)
            weights[name] = np.where(source >= 0, old[name][..., source], value)
        else:
            weights[name] = old[name]
    return with_weights(lambda: nnx.clone(fresh), weights)
