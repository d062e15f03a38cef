"""Running a trained network on any number of scans, in a few fixed shapes."""

import copy
import operator
from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Float32, PyTree
from ml_collections import ConfigDict

from hytra_jax.config import HEADS, sequence_length
from hytra_jax.data.replay_buffer import ReplayBuffer
from hytra_jax.data.scans import SILENT_DBM, Scans, Tokens
from hytra_jax.data.site import Site
from hytra_jax.inference.decode import decide
from hytra_jax.inference.estimator import ScanEstimate
from hytra_jax.inference.knn import Neighbours, Votes
from hytra_jax.models import sao
from hytra_jax.models.blocks import Output
from hytra_jax.models.posterior import posterior
from hytra_jax.models.registry import NETWORKS
from indoor_core.model_folder import Arrays, weights_of, with_weights
from indoor_core.padding import pad_to
from indoor_core.training.devices import dividing, shardings

_BATCH_SIZES = (1, 4, 16, 256)  # A busy server meets two or three scans at a time.
_VOTERS, _VOTE_POWER = 24, 4


def _decide(output: Output, site: Site, votes: Votes) -> ScanEstimate:
    return decide(posterior(output.logits, site), votes, site)


def _places(output: Output, site: Site) -> Float[Array, "scan place"]:
    belief = posterior(output.logits, site)
    return belief.place + belief.floor[:, site.place_floor]


class NetworkEstimator:
    """The `Estimator` of a network."""

    def __init__(self, network: Any, site: Site, config: ConfigDict) -> None:
        self._width = min(config.max_readings, len(site.access_points))
        self._site, self._share = site, config.neighbour_share
        self._neighbours: Neighbours | None = None
        self._length = sequence_length(config)
        # A map of all the access points against each other is too large to hold 256 times.
        dense = config.network == "paper" and config.tokens == "all"
        self._sizes = _BATCH_SIZES[: -1 if dense else None]
        graph, state = nnx.split(network)
        layout = jax.tree.structure(state)
        self.set_network(network)

        def compiled(read: Callable[..., PyTree]) -> Any:
            def run(leaves: list[Array], tokens: Tokens, *more: PyTree) -> PyTree:
                with jax.default_matmul_precision("float32"):  # The same fix on every device.
                    output = nnx.merge(graph, jax.tree.unflatten(layout, leaves))(tokens)
                    return read(output, site, *more)

            return jax.jit(run)

        self._decide, self._places = compiled(_decide), compiled(_places)
        self._attention = compiled(lambda output, _: output.attention)

    @classmethod
    def restore(cls, arrays: Arrays, site: Site, config: ConfigDict) -> Self:
        """The inverse of `arrays`."""
        build = NETWORKS[config.network]
        network = with_weights(lambda: build(config, site, nnx.Rngs(0)), sao.unpack(arrays))
        return cls(network, site, config)

    def set_network(self, network: Any) -> None:
        """Takes new weights of the same shapes, with no new compilation."""
        self.network = network
        self._leaves = jax.tree.leaves(nnx.state(network))

    def set_voters(self, buffer: ReplayBuffer | None) -> None:
        """Takes the surveyed scans whose votes temper the network's."""
        if self._share and buffer is not None:
            self._neighbours = Neighbours(*buffer, self._site, _VOTERS, _VOTE_POWER)

    def alone(self) -> Self:
        """The same network without those votes."""
        alone = copy.copy(self)
        alone._neighbours = None
        return alone

    def _run(self, function: Any, scans: Scans, *more: PyTree) -> PyTree:
        size = next((size for size in self._sizes if size >= len(scans)), self._sizes[-1])
        parts, leaves = [], self._leaves
        if (count := dividing(size, jax.local_device_count())) > 1:
            everywhere, split = shardings(jax.local_devices()[:count])
            leaves = jax.device_put(leaves, everywhere)
        for start in range(0, max(len(scans), 1), size):
            rows = np.arange(start, min(start + size, len(scans)))
            tokens = scans.sequences(self._width, rows, self._length)
            inputs = tokens, *jax.tree.map(operator.itemgetter(rows), more)
            if len(rows) < size:
                inputs = jax.tree.map(lambda values: pad_to(values, size), inputs)
            parts.append(
                function(leaves, *(jax.device_put(inputs, split) if count > 1 else inputs))
            )
        return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(scans)], *parts)

    def estimate(self, scans: Scans) -> ScanEstimate:
        votes = self._votes(len(scans), lambda voters: voters.votes(scans))
        return self._run(self._decide, scans, votes)

    def traced_estimate(self, rss_dbm: Float[Array, " access_point"]) -> ScanEstimate:
        """`estimate` for one scan, with `SILENT_DBM` where unheard, as one function for export."""
        loudest_dbm, access_point = jax.lax.top_k(rss_dbm, self._width)
        earlier = (0, (self._length - 1) * self._width)  # No scan came before it.
        access_point = jnp.pad(jnp.where(loudest_dbm > SILENT_DBM, access_point, 0), earlier)
        loudest_dbm = jnp.pad(loudest_dbm, earlier, constant_values=SILENT_DBM)
        tokens = Tokens._make([access_point[None], loudest_dbm[None]])
        votes = self._votes(1, lambda voters: voters.traced_votes(rss_dbm))
        return self._decide(self._leaves, tokens, votes)

    def _votes(self, count: int, ask: Callable[[Neighbours], Votes]) -> Votes:
        if self._neighbours is None:
            label, weight = np.zeros((count, 1), np.int32), np.zeros((count, 1), np.float32)
            xy_m, distance = np.zeros((count, 1, 2), np.float32), np.full(count, np.nan, np.float32)
            return Votes(label, label, xy_m, weight, distance)
        votes = ask(self._neighbours)
        return votes._replace(weight=self._share * votes.weight)

    def nearest_distance(self, scans: Scans) -> Float[np.ndarray, " scan"]:
        return self._votes(len(scans), lambda voters: voters.votes(scans)).distance

    def place_log_probability(self, scans: Scans) -> Float32[np.ndarray, "scan place"]:
        return self._run(self._places, scans)

    def attention(self, scans: Scans) -> dict[str, Float32[np.ndarray, "scan token token"]]:
        """Each level's attention, A_prev included, between the network's tokens.

        Those are the loudest readings in order or, in a dense model, all the site's access points.
        """
        attention = self._run(self._attention, scans)
        return {level: attention[level] for level in HEADS if level in attention}

    def arrays(self) -> Arrays:
        return sao.pack(weights_of(self.network))

    def count_parameters(self) -> int:
        """The trainable values, without those that an SAO mask holds at zero."""
        from indoor_core.training.loop import count_parameters  # Locating needs no optimiser.

        return count_parameters(self.network) - sao.count_masked(self.network)
