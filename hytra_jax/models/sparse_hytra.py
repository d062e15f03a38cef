"""The default network: HyTra-HF on the few access points that a scan heard.

Below, s is a reading's strength (rss + 110) / 110, and p is `loudness_power`.
"""

from collections.abc import Mapping

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from hytra_jax.data.scans import Tokens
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

_REFERENCE_STRENGTH = 0.55  # About -50 dBm; it keeps the summary's weights near one.
_EMBEDDING_SCALE = 0.03  # Small, so that an access point that was seldom heard says little.


class Tokeniser(nnx.Module):
    """The access point's embedding E_a, scaled and shifted by a small net of its strength.

    ```text
    token = E_a (1 + scale(s, s - max s)) + shift(s, s - max s)
    ```
    """

    def __init__(self, access_points: int, width: int, *, rngs: nnx.Rngs) -> None:
        self.embedding = embedding(access_points, width, _EMBEDDING_SCALE, rngs)
        self.hidden = nnx.Linear(2, width // 4, bias_init=nnx.initializers.normal(0.6), rngs=rngs)
        small = nnx.initializers.normal(0.05)
        self.scale_shift = nnx.Linear(width // 4, 2 * width, kernel_init=small, rngs=rngs)

    def __call__(
        self, access_point: Int[Array, "scan token"], strength: Float[Array, "scan token"]
    ) -> Features:
        # The gap to the loudest reading is the same on a phone that hears everything louder.
        gap = strength - strength.max(axis=1, keepdims=True)
        hidden = jax.nn.relu(self.hidden(jnp.stack([4 * strength - 1.5, 4 * gap + 1], axis=-1)))
        scale, shift = jnp.split(self.scale_shift(hidden), 2, axis=-1)
        return self.embedding(access_point) * (1 + scale) + shift


def _length(values: Float[Array, "scan reading"]) -> Float[Array, "scan 1"]:
    return jnp.sqrt((values**2).sum(axis=1, keepdims=True) + 1e-12)


class ReadingSummary(nnx.Module):
    """Weighted sums over every reading, so that those too faint to be tokens still count.

    With embeddings U and V, and s in units of a -50 dBm reading:

    ```text
    loudness = mix(sum_a s_a^p U_a,            2 sum_a s_a V_a / |s|)
    pattern  = mix(2 sum_a s_a^p U_a / |s^p|,  sum_a s_a V_a / |s|)
    ```
    """

    def __init__(
        self,
        access_points: int,
        *,
        width: int,
        head_width: int,
        loudness_power: float,
        sao_degree: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.power = loudness_power
        self.embedding = embedding(access_points, 2 * width, _EMBEDDING_SCALE, rngs)
        self.mix = sao.linear(2 * width, head_width, sao_degree, rngs)

    def __call__(
        self, access_point: Int[Array, "scan reading"], strength: Float[Array, "scan reading"]
    ) -> tuple[Float[Array, "scan head_width"], Float[Array, "scan head_width"]]:
        """The loudness summary and the pattern summary."""
        # A dense row a scan costs less than a gather, whose gradient is a wide scatter.
        strength /= _REFERENCE_STRENGTH
        dense = scatter(access_point, strength, self.embedding.num_embeddings)
        tables = jnp.split(self.embedding.embedding[...], 2, axis=1)
        # Some phones list four times as many faint access points as others.
        loud, even = dense**self.power @ tables[0], 2 * dense @ tables[1] / _length(strength)
        pattern = 2 * loud / _length(strength**self.power)
        return self.mix(jnp.hstack([loud, even])), self.mix(jnp.hstack([pattern, even / 2]))


class PoolingHead(nnx.Module):
    """HyTra's head (3.3.6), with tokens pooled by loudness and joined by a summary.

    ```text
    pooled = sum_t w_t relu(pointwise(x_t + E_t)),  w_t = s_t^p / sum s^p
    h = gelu(LayerNorm(widen(pooled) + summary))
    logits = classes(h + gelu(hidden(h)))
    ```
    """

    def __init__(
        self,
        access_points: int,
        classes: int,
        *,
        width: int,
        feed_forward_width: int,
        head_width: int,
        dropout_rate: float,
        skip_tokens_rate: float,
        sao_degree: int,
        rngs: nnx.Rngs,
    ) -> None:
        self.dropout_rate, self.skip_rate = dropout_rate, skip_tokens_rate
        self.embedding = embedding(access_points, width, _EMBEDDING_SCALE, rngs)
        self.pointwise = sao.linear(width, feed_forward_width, sao_degree, rngs)
        self.widen = sao.linear(feed_forward_width, head_width, sao_degree, rngs)
        self.norm = nnx.LayerNorm(head_width, rngs=rngs)
        self.hidden = sao.linear(head_width, head_width, sao_degree, rngs)
        small = nnx.initializers.normal(0.01)
        self.classes = nnx.Linear(head_width, classes, kernel_init=small, rngs=rngs)

    def __call__(
        self,
        x: Features,
        access_point: Int[Array, "scan token"],
        log_weight: Float[Array, "scan token"],
        summary: Float[Array, "scan head_width"],
        key: PRNGKeyArray | None,
    ) -> Float[Array, "scan classes"]:
        x = jax.nn.relu(self.pointwise(x + self.embedding(access_point)))
        pooled = jnp.einsum("st,stw->sw", jax.nn.softmax(log_weight), x)
        if key is not None:
            # Without this the tokens memorise a small survey before the summary has learnt it.
            key, skip_key = jax.random.split(key)
            pooled *= dropout(jnp.ones_like(pooled[:, :1]), self.skip_rate, skip_key)
        hidden = jax.nn.gelu(self.norm(self.widen(pooled) + summary))
        hidden = dropout(hidden, self.dropout_rate, key)
        return self.classes(hidden + jax.nn.gelu(self.hidden(hidden)))


class SparseHyTra(nnx.Module):
    """Maps a scan's readings, loudest first, to logits over buildings, floors, rooms and places.

    Args:
        access_points: How many the site has.
        head_sizes: The classes of each level, from the coarsest.
        make_encoder: Builds the encoder for a number of levels.
        width: Of a token.
        feed_forward_width: Of each head's pointwise net.
        summary_width: Of each of the two embeddings in the `ReadingSummary`.
        head_width: Of each head's hidden layers.
        max_tokens: How many of the loudest readings become tokens.
        loudness_power: p, by which attention and pooling lean on loud readings.
        dropout_rate: In the heads.
        skip_tokens_rate: The share of training scans for which a head sees the summary alone.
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
        summary_width: int,
        head_width: int,
        max_tokens: int,
        loudness_power: float,
        dropout_rate: float,
        skip_tokens_rate: float,
        sao_degree: int = 0,
        rngs: nnx.Rngs,
    ) -> None:
        def make_head(classes: int) -> PoolingHead:
            return PoolingHead(
                access_points,
                classes,
                width=width,
                feed_forward_width=feed_forward_width,
                head_width=head_width,
                dropout_rate=dropout_rate,
                skip_tokens_rate=skip_tokens_rate,
                sao_degree=sao_degree,
                rngs=rngs,
            )

        self.max_tokens, self.power = max_tokens, loudness_power
        # The position head reads the finest level, and has an encoder only if it is alone.
        self.levels = tuple(level for level in head_sizes if level != "position") or ("position",)
        self.tokeniser = Tokeniser(access_points, width, rngs=rngs)
        self.summary = ReadingSummary(
            access_points,
            width=summary_width,
            head_width=head_width,
            loudness_power=loudness_power,
            sao_degree=sao_degree,
            rngs=rngs,
        )
        self.encoder = make_encoder(len(self.levels), rngs=rngs)
        self.heads = nnx.Dict({level: make_head(classes) for level, classes in head_sizes.items()})

    def __call__(self, tokens: Tokens, key: PRNGKeyArray | None = None) -> Output:
        """Runs the network; a key turns dropout on."""
        strength = strength_of(tokens)
        loudness, pattern = self.summary(jnp.asarray(tokens.access_point), strength)
        access_point = jnp.asarray(tokens.access_point[:, : self.max_tokens])
        strength = strength[:, : self.max_tokens]
        # Loud access points are near, and steady from phone to phone: lean on them.
        log_weight = jnp.where(strength > 0, self.power * jnp.log(strength + 1e-6), EXCLUDED)
        keys = iter(split_key(key, len(self.heads) + 1))
        encoded = self.encoder(self.tokeniser(access_point, strength), log_weight, next(keys))
        features = dict(zip(self.levels, encoded.features, strict=True))
        finest = encoded.features[-1]
        logits = {}
        for name, head in sorted(self.heads.items()):
            # Loudness tells distance, but a floor is better told by which access points lead.
            summary = pattern if name in ("building", "floor") else loudness
            x = features.get(name, finest)
            logits[name] = head(x, access_point, log_weight, summary, next(keys))
        return Output(logits, dict(zip(self.levels, encoded.attention, strict=False)))
