"""The encoders, which turn a scan's tokens into features for each level of the hierarchy."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from indoor_core.registry import Registry

Features = Float[Array, "scan token width"]
Attention = Float[Array, "scan token token"]


class Encoded(NamedTuple):
    """One entry a level, from the coarsest. An encoder with no attention leaves that empty."""

    features: Sequence[Features]
    attention: Sequence[Attention] = ()


# Called as Encoder(config.model, number of levels, rngs), then encoder(tokens, log_weight, key).
ENCODERS: Registry[Callable[[ConfigDict, int, nnx.Rngs], nnx.Module]] = Registry("encoder")


def dropout(x: Float[Array, "..."], rate: float, key: PRNGKeyArray | None) -> Float[Array, "..."]:
    """Dropout that is off when there is no key."""
    return x if key is None else nnx.Dropout(rate)(x, rngs=key)


def attention_map(
    query: Features, key: Features, log_weight: Float[Array, "scan token"]
) -> Attention:
    """softmax(QK' / sqrt(d)), with `log_weight` added for each key; padding has a huge negative."""
    return jax.nn.softmax(query @ key.mT / query.shape[-1] ** 0.5 + log_weight[:, None, :])


def filter_values(factors: Sequence[Attention], value: Features) -> Features:
    """Equation 3, A_prev A V, from right to left so that no two attention maps are multiplied."""
    for factor in reversed(factors):
        value = factor @ value
    return value


class EncoderLayer(nnx.Module):
    """Single-head attention and a pointwise feed-forward net, each with residual and post-norm."""

    def __init__(self, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width = config.width
        self.query_key_value = nnx.Linear(width, 3 * width, rngs=rngs)
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.widen = nnx.Linear(width, config.feed_forward_width, rngs=rngs)
        self.narrow = nnx.Linear(config.feed_forward_width, width, rngs=rngs)
        self.feed_forward_norm = nnx.LayerNorm(width, rngs=rngs)

    def __call__(
        self, x: Features, log_weight: Float[Array, "scan token"], previous: Sequence[Attention]
    ) -> tuple[Features, list[Attention]]:
        """Returns the features, and the factors whose product is this layer's attention."""
        query, key, value = jnp.split(self.query_key_value(x), 3, axis=-1)
        factors = [*previous, attention_map(query, key, log_weight)]
        x = self.attention_norm(x + filter_values(factors, value))
        return self.feed_forward_norm(x + self.narrow(jax.nn.relu(self.widen(x)))), factors


@ENCODERS.register("hytra_hf")
class HierarchicalEncoder(nnx.Module):
    """One stack a level, each filtered by the attention of the level above (HyTra, 3.3.5)."""

    def __init__(self, config: ConfigDict, levels: int, rngs: nnx.Rngs) -> None:
        self.pass_attention = config.pass_attention
        self.stacks = nnx.List(
            nnx.List(EncoderLayer(config, rngs) for _ in range(config.layers))
            for _ in range(levels)
        )

    def __call__(
        self, x: Features, log_weight: Float[Array, "scan token"], key: PRNGKeyArray | None = None
    ) -> Encoded:
        features, attention = [], []
        previous: list[Attention] = []
        for stack in self.stacks:
            for layer in stack:
                x, factors = layer(x, log_weight, previous)
            features.append(x)
            # Only reports read this product; under jit it is otherwise never computed.
            attention.append(filter_values(factors[:-1], factors[-1]))
            previous = factors if self.pass_attention else []
        return Encoded(features, attention)
