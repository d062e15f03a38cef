"""The networks of the HyTra paper as it describes them, and its neural baselines."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from hytra_jax.data.scans import Scans, Tokens, to_strength
from hytra_jax.data.site import Site
from hytra_jax.models import sao
from hytra_jax.models.encoders import ENCODERS, Features, dropout, split_key
from hytra_jax.models.sparse_hytra import (
    EXCLUDED,
    NETWORKS,
    Output,
    embedding,
    head_sizes,
    scatter,
    strength_of,
)
from indoor_core.errors import InputError
from indoor_core.nn import resnet


class Fixed(nnx.Variable):
    """Fitted before training, and not changed by it."""


class PrincipalComponents(nnx.Module):
    """Projects a dense scan onto the directions in which the training scans vary most."""

    def __init__(self, access_points: int, components: int) -> None:
        if components > access_points:
            raise InputError(f"model.components must be at most the {access_points} access points.")
        self.mean = Fixed(jnp.zeros(access_points))
        self.directions = Fixed(jnp.zeros((access_points, components)))

    def fit(self, scans: Scans) -> None:
        """Finds the directions. Give it training scans only."""
        from scipy import sparse  # Only training needs it.

        cells = to_strength(scans.rss_dbm.astype(float))
        shape = len(scans), len(scans.access_points)
        matrix = sparse.csr_array((cells, scans.access_point, scans.starts), shape)
        mean = matrix.mean(axis=0)
        covariance = (matrix.T @ matrix).toarray() / len(scans) - np.outer(mean, mean)
        directions = np.linalg.eigh(covariance)[1][:, ::-1][:, : self.directions.shape[1]]
        self.mean.set_value(jnp.asarray(mean, jnp.float32))
        self.directions.set_value(jnp.asarray(directions, jnp.float32))

    def __call__(self, dense: Float[Array, "scan access_point"]) -> Float[Array, "scan component"]:
        return (dense - self.mean[...]) @ self.directions[...]


class PaperHead(nnx.Module):
    """Its own embedding, a pointwise net, and a 1 x 1 convolution across tokens (section 3.3.6)."""

    def __init__(self, slots: int, classes: int, config: ConfigDict, rngs: nnx.Rngs) -> None:
        self.embedding = embedding(slots, config.width, 0.3, rngs)
        self.pointwise = sao.linear(
            config.width, config.feed_forward_width, config.sao_degree, rngs
        )
        self.across = embedding(slots, 1, slots**-0.5, rngs)
        self.classes = nnx.Linear(config.feed_forward_width, classes, rngs=rngs)

    def __call__(
        self, x: Features, slot: Int[Array, "scan token"], present: Float[Array, "scan token"]
    ) -> Float[Array, "scan class"]:
        x = jax.nn.relu(self.pointwise(x + self.embedding(slot)))
        # The net's second layer is linear, so it can follow the sum and run once, not per token.
        return self.classes(jnp.einsum("st,stw->sw", self.across(slot)[..., 0] * present, x))


class MeanHead(nnx.Module):
    """The plain transformer's head: a linear layer on the mean token."""

    def __init__(self, slots: int, classes: int, config: ConfigDict, rngs: nnx.Rngs) -> None:
        self.classes = nnx.Linear(config.width, classes, rngs=rngs)

    def __call__(
        self, x: Features, slot: Int[Array, "scan token"], present: Float[Array, "scan token"]
    ) -> Float[Array, "scan class"]:
        weight = present / present.sum(axis=1, keepdims=True).clip(1)
        return self.classes(jnp.einsum("st,stw->sw", weight, x))


def _sinusoids(slot: Int[Array, "scan token"], width: int) -> Features:
    angle = slot[..., None] / 10000 ** (jnp.arange(width) // 2 * 2 / width)
    return jnp.sin(angle + jnp.arange(width) % 2 * jnp.pi / 2)


@NETWORKS.register("paper")
class HyTra(nnx.Module):
    """HyTra, HyTra-HF or the plain transformer. `config.tokens` says what a token is.

    "all": each access point, heard or not, or each principal component (input method 1).
    "heard": each of the loudest access points, with a mask; the cheap twin of "all".
    "scans": the scan and those just before it on the same phone (input method 2).
    """

    def __init__(self, config: ConfigDict, site: Site, rngs: nnx.Rngs) -> None:
        self.access_points, sizes = len(site.access_points), head_sizes(site)
        self.kind, self.width, self.rate = config.tokens, config.width, config.dropout
        values = config.components or self.access_points
        self.pca = PrincipalComponents(self.access_points, values) if config.components else None
        self.max_tokens = config.max_tokens
        slots, inputs = (config.max_tokens, values) if self.kind == "scans" else (values, 1)
        self.hidden: Any = nnx.data(None)
        if config.input_net:
            self.hidden = nnx.Linear(inputs, config.width, rngs=rngs)
            self.out = sao.linear(config.width, config.width, config.sao_degree, rngs)
        elif inputs != config.width:
            raise InputError(f"Without model.input_net, model.width must be {inputs}.")
        learned = config.learned_embeddings
        self.embedding = embedding(slots, config.width, 0.3, rngs) if learned else None
        self.levels = tuple(sizes)
        self.encoder = ENCODERS[config.encoder](config, len(sizes), rngs)
        head = PaperHead if learned else MeanHead
        self.heads = nnx.Dict({name: head(slots, n, config, rngs) for name, n in sizes.items()})

    def _tokens(self, tokens: Tokens) -> tuple[Array, Array, Array]:
        """Each token's features, its slot in the embeddings, and whether it is there."""
        access_point, strength = jnp.asarray(tokens.access_point), strength_of(tokens)
        if self.kind == "heard":
            strength = strength[:, : self.max_tokens]
            return strength[..., None], access_point[:, : self.max_tokens], strength > 0
        shape = len(strength), self.max_tokens if self.kind == "scans" else 1, -1
        rows = shape[0] * shape[1], -1
        dense = scatter(access_point.reshape(rows), strength.reshape(rows), self.access_points)
        x = (dense if self.pca is None else self.pca(dense)).reshape(shape)
        if self.kind == "scans":
            return x, jnp.arange(shape[1])[None], dense.reshape(shape).any(axis=-1)
        return x.mT, jnp.arange(x.shape[2])[None], jnp.ones((1, x.shape[2]), bool)

    def __call__(self, tokens: Tokens, key: PRNGKeyArray | None = None) -> Output:
        x, slot, present = self._tokens(tokens)
        input_key, encoder_key = split_key(key, 2)
        if self.hidden is not None:
            x = dropout(self.out(jax.nn.relu(self.hidden(x))), self.rate, input_key)
        x += _sinusoids(slot, self.width) if self.embedding is None else self.embedding(slot)
        encoded = self.encoder(x, jnp.where(present, 0.0, EXCLUDED), encoder_key)
        logits = {
            name: self.heads[name](features, slot, present.astype(x.dtype))
            for name, features in zip(self.levels, encoded.features, strict=True)
        }
        named = zip(self.levels, encoded.attention, strict=False) if self.kind == "heard" else ()
        return Output(logits, dict(named))


@NETWORKS.register("resnet34")
class ResNet34(nnx.Module):
    """1-D convolutions along the access points, in the order of their names."""

    def __init__(self, config: ConfigDict, site: Site, rngs: nnx.Rngs) -> None:
        self.access_points, self.trunk = (
            len(site.access_points),
            resnet.Trunk(1, (3, 4, 6, 3), rngs),
        )
        sizes = head_sizes(site).items()
        self.heads = nnx.Dict({n: nnx.Linear(resnet.WIDTHS[-1], s, rngs=rngs) for n, s in sizes})

    def __call__(self, tokens: Tokens, key: PRNGKeyArray | None = None) -> Output:
        dense = scatter(jnp.asarray(tokens.access_point), strength_of(tokens), self.access_points)
        features = self.trunk(dense[..., None]).mean(axis=1)
        return Output({name: head(features) for name, head in self.heads.items()}, {})
