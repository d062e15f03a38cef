"""Running a trained network on any number of scans, in a few fixed shapes."""

from collections.abc import Callable
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Float32, PyTree
from ml_collections import ConfigDict

from hytra_jax import paper_networks, sao  # noqa: F401  (The first registers its networks.)
from hytra_jax.config import HEADS, sequence_length
from hytra_jax.estimate import Estimate
from hytra_jax.network import EXCLUDED, NETWORKS, Output
from hytra_jax.posterior import posterior
from hytra_jax.scans import Scans, Tokens
from hytra_jax.site import Site
from indoor_core.model_folder import Arrays, weights_of, with_weights
from indoor_core.shapes import pad_to

_BATCH_SIZES = (1, 16, 256)


def _decide(output: Output, site: Site) -> tuple[Array, ...]:
    belief = posterior(output.logits, site)
    floor, log_p = belief.floor.argmax(axis=1), belief.floor.max(axis=1)
    room, xy_m = jnp.full_like(floor, -1), jnp.full((len(floor), 2), jnp.nan)
    spread_m = xy_m[:, 0]
    if site.rooms:
        here = site.room_floor == floor[:, None]
        rooms = jnp.where(here, belief.room, EXCLUDED)
        room = jnp.where(here.any(axis=1), rooms.argmax(axis=1), -1)
        log_p += jnp.where(room >= 0, rooms.max(axis=1), 0)
    if len(site.place_floor):
        weight = jnp.where(site.place_floor == floor[:, None], jnp.exp(belief.place), 0)
        weight /= weight.sum(axis=1, keepdims=True)  # NaN on a floor without places.
        xy_m = jnp.matmul(weight, site.place_xy_m, precision="highest")
        squared_m2 = sum((site.place_xy_m[:, k] - xy_m[:, k, None]) ** 2 for k in (0, 1))
        spread_m = jnp.sqrt((weight * squared_m2).sum(axis=1) / 2 + site.cell_m**2 / 12)
    return floor, room, xy_m, spread_m, jnp.exp(log_p)


def _places(output: Output, site: Site) -> Float[Array, "scan place"]:
    belief = posterior(output.logits, site)
    return belief.place + belief.floor[:, site.place_floor]


class NetworkEstimator:
    """The `Estimator` of a network."""

    def __init__(self, network: Any, site: Site, config: ConfigDict) -> None:
        self._width = min(config.max_readings, len(site.access_points))
        self._length = sequence_length(config)
        # A map of all the access points against each other is too large to hold 256 times.
        dense = config.network == "paper" and config.tokens == "all"
        self._sizes = _BATCH_SIZES[: 2 if dense else None]
        graph, state = nnx.split(network)
        layout = jax.tree.structure(state)
        self.set_network(network)

        def compiled(read: Callable[[Output, Site], PyTree]) -> Any:
            return jax.jit(
                lambda leaves, tokens: read(
                    nnx.merge(graph, layout.unflatten(leaves))(tokens), site
                )
            )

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

    def _run(self, function: Any, scans: Scans) -> PyTree:
        size = next((size for size in self._sizes if size >= len(scans)), self._sizes[-1])
        parts = []
        for start in range(0, max(len(scans), 1), size):
            rows = np.arange(start, min(start + size, len(scans)))
            tokens = scans.sequences(self._width, rows, self._length)
            if len(tokens.rss_dbm) < size:
                tokens = Tokens(*(pad_to(values, size) for values in tokens))
            parts.append(function(self._leaves, tokens))
        return jax.tree.map(lambda *chunks: np.concatenate(chunks)[: len(scans)], *parts)

    def estimate(self, scans: Scans) -> Estimate:
        return Estimate(*self._run(self._decide, scans))

    def place_log_probability(self, scans: Scans) -> Float32[np.ndarray, "scan place"]:
        return self._run(self._places, scans)

    def attention(self, scans: Scans) -> dict[str, Float32[np.ndarray, "scan token token"]]:
        """Each level's attention, A_prev included, over the loudest readings."""
        attention = self._run(self._attention, scans)
        return {level: attention[level] for level in HEADS if level in attention}

    def arrays(self) -> Arrays:
        return sao.pack(weights_of(self.network))

    def count_parameters(self) -> int:
        """The trainable values, without those that an SAO mask holds at zero."""
        leaves = jax.tree.leaves(nnx.state(self.network, nnx.Param))
        return sum(leaf.size for leaf in leaves) - sao.count_masked(self.network)
