"""The paper's random-forest baseline: grown by scikit-learn, stored and run as plain arrays."""

import importlib.util
from typing import Self

import numpy as np
from jaxtyping import Float32

from hytra_jax.data.scans import SILENT_DBM, Scans
from hytra_jax.data.site import Targets
from hytra_jax.inference.estimator import ScanEstimate, in_batches
from indoor_core.errors import InputError
from indoor_core.model_folder import Arrays


def _dense_dbm(scans: Scans) -> Float32[np.ndarray, "scan access_point"]:
    dense = np.full((len(scans), len(scans.access_points)), SILENT_DBM, np.float32)
    dense[scans.scan, scans.access_point] = scans.rss_dbm
    return dense


class Forest:
    """The `Estimator` whose trees vote on (floor, room). It gives no position."""

    def __init__(self, arrays: Arrays) -> None:
        self._arrays = arrays

    @classmethod
    def grow(cls, scans: Scans, targets: Targets, trees: int, seed: int) -> Self:
        """Fits fully grown trees and lays their nodes end to end."""
        if importlib.util.find_spec("sklearn") is None:
            raise InputError("Growing a forest needs scikit-learn: pip install scikit-learn.")
        from sklearn.ensemble import RandomForestClassifier

        classes, target = np.unique(np.c_[targets.floor, targets.room], axis=0, return_inverse=True)
        grown = RandomForestClassifier(trees, random_state=seed).fit(_dense_dbm(scans), target)
        nodes = [tree.tree_ for tree in grown.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in nodes[:-1])])
        children = [
            np.where(
                tree.children_left[:, None] < 0,
                -1,
                root + np.c_[tree.children_left, tree.children_right],
            )
            for root, tree in zip(roots, nodes, strict=True)
        ]
        votes = [tree.value[:, 0].argmax(axis=1) for tree in nodes]
        arrays = {
            "classes": classes,
            "roots": roots,
            "children": np.concatenate(children).astype(np.int32),
            "access_point": np.concatenate([tree.feature for tree in nodes]).astype(np.int32),
            "threshold_dbm": np.concatenate([tree.threshold for tree in nodes]).astype(np.float32),
            "vote": np.concatenate(votes).astype(np.int32),
        }
        return cls(arrays)

    def _votes(self, scans: Scans) -> np.ndarray:
        dense_dbm, forest = _dense_dbm(scans), self._arrays
        node = np.tile(forest["roots"], len(scans))
        scan, inner = np.arange(len(node)) // len(forest["roots"]), np.arange(len(node))
        for _ in forest["vote"]:  # No path is longer, even in a damaged file.
            if not len(inner := inner[forest["children"][node[inner], 0] >= 0]):
                break
            at = node[inner]
            louder = (
                dense_dbm[scan[inner], forest["access_point"][at]] > forest["threshold_dbm"][at]
            )
            node[inner] = forest["children"][at, louder.astype(int)]
        votes = np.zeros((len(scans), len(forest["classes"])))
        np.add.at(votes, (scan, forest["vote"][node]), 1 / len(forest["roots"]))
        return votes

    def estimate(self, scans: Scans) -> ScanEstimate:
        return in_batches(self._estimate, scans)

    def _estimate(self, scans: Scans) -> ScanEstimate:
        votes = self._votes(scans)
        floor, room = self._arrays["classes"][votes.argmax(axis=1)].T.astype(np.int32)
        nowhere = np.full((len(scans), 2), np.nan, np.float32)
        distance = self.nearest_distance(scans)
        return ScanEstimate(floor, room, nowhere, nowhere[:, 0], votes.max(axis=1), distance)

    def nearest_distance(self, scans: Scans) -> Float32[np.ndarray, " scan"]:
        return np.full(len(scans), np.nan, np.float32)

    def place_log_probability(self, scans: Scans) -> Float32[np.ndarray, "scan place"]:
        return np.zeros((len(scans), 0), np.float32)

    def arrays(self) -> Arrays:
        return self._arrays
