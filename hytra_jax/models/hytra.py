"""HyTra as its paper describes it (Nasir et al. 2024). Section numbers are the paper's."""

from collections.abc import Callable, Mapping
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from hytra_jax.data.scans import Scans, Tokens, to_strength
from hytra_jax.models import sao
from hytra_jax.models.blocks import (
    EXCLUDED,
    Output,
    dropout,
    embedding,
    scatter,
    split_key,
    strength_of,
)
from hytra_jax.models.encoders import Features, MakeEncoder
from indoor_core.errors import InputError

Slots = Int[Array, "#scan token"]  # Each token's row in a table of embeddings.
Presence = Bool[Array, "#scan token"]  # False for padding.
_EMBEDDING_SCALE = 0.3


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

    def __call__(self, dense: Float[Any, "scan access_point"]) -> Float[Array, "scan component"]:
        return (dense - self.mean[...]) @ self.directions[...]


class HyTraHead(nnx.Module):
    """Its own embedding E, a pointwise net, and a 1 x 1 convolution c across tokens (3.3.6).

    ```text
    logits = (sum_t c_t relu((x_t + E_t) W1 + b1)) W2 + b2
    ```

    The pointwise net's second layer is linear, so it follows the sum and runs once, not per token.
    """

    def __init__(
        self,
        slots: int,
        classes: int,
        *,
        width: int,
        feed_forward_width: int,
        sao_degree: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.embedding = embedding(slots, width, _EMBEDDING_SCALE, rngs)
        self.pointwise = sao.linear(width, feed_forward_width, sao_degree, rngs)
        self.across = embedding(slots, 1, slots**-0.5, rngs)
        self.classes = nnx.Linear(feed_forward_width, classes, rngs=rngs)

    def __call__(self, x: Features, slot: Slots, present: Presence) -> Float[Array, "scan classes"]:
        x = jax.nn.relu(self.pointwise(x + self.embedding(slot)))
        return self.classes(jnp.einsum("st,stw->sw", self.across(slot)[..., 0] * present, x))


class HyTra(nnx.Module):
    """The paper's network: an input net, learned embeddings, an encoder and a head a level.

    With a `HierarchicalEncoder` it is HyTra-HF, and with a `SharedEncoder` plain HyTra.

    Args:
        access_points: How many the site has.
        head_sizes: The classes of each level, from the coarsest.
        make_encoder: Builds the encoder for a number of levels.
        width: Of a token.
        feed_forward_width: Of the hidden layer of each head.
        tokens: "all" makes a token of each access point, heard or not (input method 1). "scans"
            makes one of the scan and of each just before it on the same phone (input method 2).
            "heard" is the cheap form of "all": the loudest access points only, with a mask.
        max_tokens: For "heard" and "scans".
        components: How many principal components stand in for the access points; 0 is no PCA.
        input_net: Whether a two-layer net brings each token to `width`.
        dropout_rate: After the input net.
        sao_degree: Non-zeros for each unit of a hidden layer; 0 is dense.
        rngs: For the initial weights.
    """

    def __init__(
        self,
        access_points: int,
        head_sizes: Mapping[str, int],
        make_encoder: MakeEncoder,
        *,
        width: int,
        feed_forward_width: int,
        tokens: Literal["all", "heard", "scans"] = "all",
        max_tokens: int = 24,
        components: int = 0,
        input_net: bool = True,
        dropout_rate: float = 0.7,
        sao_degree: int = 0,
        rngs: nnx.Rngs,
    ) -> None:
        self.access_points, self.levels = access_points, tuple(head_sizes)
        self.tokens, self.max_tokens, self.dropout_rate = tokens, max_tokens, dropout_rate
        self.width, self.feed_forward_width, self.sao_degree = width, feed_forward_width, sao_degree
        self.pca = PrincipalComponents(access_points, components) if components else None
        values = components or access_points
        slots, inputs = (max_tokens, values) if tokens == "scans" else (values, 1)
        if not input_net and inputs != width:
            raise InputError(f"Without model.input_net, model.width must be {inputs}.")
        self.hidden = nnx.Linear(inputs, width, rngs=rngs) if input_net else None
        self.out = sao.linear(width, width, sao_degree, rngs) if input_net else None
        self.embedding = self.make_embedding(slots, rngs)
        self.encoder = make_encoder(len(head_sizes), rngs=rngs)
        self.heads = nnx.Dict(
            {level: self.make_head(slots, classes, rngs) for level, classes in head_sizes.items()}
        )

    def make_embedding(self, slots: int, rngs: nnx.Rngs) -> Callable[[Slots], Array]:
        """What tells the tokens apart."""
        return embedding(slots, self.width, _EMBEDDING_SCALE, rngs)

    def make_head(self, slots: int, classes: int, rngs: nnx.Rngs) -> nnx.Module:
        """What turns a level's features into its logits."""
        return HyTraHead(
            slots,
            classes,
            width=self.width,
            feed_forward_width=self.feed_forward_width,
            sao_degree=self.sao_degree,
            rngs=rngs,
        )

    def _inputs(self, tokens: Tokens) -> tuple[Float[Array, "scan token value"], Slots, Presence]:
        access_point, strength = jnp.asarray(tokens.access_point), strength_of(tokens)
        if self.tokens == "heard":
            strength = strength[:, : self.max_tokens]
            return strength[..., None], access_point[:, : self.max_tokens], strength > 0
        # A row of `tokens` holds the readings of a whole sequence of scans, end to end.
        batch, length = len(strength), self.max_tokens if self.tokens == "scans" else 1
        by_scan = batch * length, -1
        dense = scatter(
            access_point.reshape(by_scan), strength.reshape(by_scan), self.access_points
        )
        x = (dense if self.pca is None else self.pca(dense)).reshape(batch, length, -1)
        if self.tokens == "scans":
            return x, jnp.arange(length)[None], dense.reshape(batch, length, -1).any(axis=-1)
        return x.mT, jnp.arange(x.shape[2])[None], jnp.ones((1, x.shape[2]), bool)

    def __call__(self, tokens: Tokens, key: PRNGKeyArray | None = None) -> Output:
        """Runs the network; a key turns dropout on."""
        x, slot, present = self._inputs(tokens)
        input_key, encoder_key = split_key(key, 2)
        if self.hidden is not None and self.out is not None:
            x = dropout(self.out(jax.nn.relu(self.hidden(x))), self.dropout_rate, input_key)
        x += self.embedding(slot)
        encoded = self.encoder(x, jnp.where(present, 0.0, EXCLUDED), encoder_key)
        logits = {
            level: self.heads[level](features, slot, present)
            for level, features in zip(self.levels, encoded.features, strict=True)
        }
        return Output(logits, dict(zip(self.levels, encoded.attention, strict=False)))
