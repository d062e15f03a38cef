"""The encoders, which turn a scan's tokens into features for each level of the hierarchy."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray
from ml_collections import ConfigDict

from hytra_jax.models import sao
from indoor_core.errors import InputError
from indoor_core.registry import Registry

Features = Float[Array, "scan token width"]
ByHead = Float[Array, "scan head token head_width"]
Attention = Float[Array, "scan head token token"]
LogWeight = Float[Array, "scan token"]


class Encoded(NamedTuple):
    """One entry a level, from the coarsest. An encoder with no attention leaves that empty."""

    features: Sequence[Features]
    attention: Sequence[Float[Array, "scan token token"]] = ()


# Called as Encoder(config.model, number of levels, rngs), then encoder(tokens, log_weight, key).
ENCODERS: Registry[Callable[[ConfigDict, int, nnx.Rngs], nnx.Module]] = Registry("encoder")


def dropout(x: Float[Array, "..."], rate: float, key: PRNGKeyArray | None) -> Float[Array, "..."]:
    """Dropout that is off when there is no key."""
    return x if key is None else nnx.Dropout(rate)(x, rngs=key)


def split_key(key: PRNGKeyArray | None, count: int) -> Sequence[PRNGKeyArray | None]:
    """As many keys, or as many Nones."""
    return [None] * count if key is None else list(jax.random.split(key, count))


def attention_map(query: ByHead, key: ByHead, log_weight: LogWeight) -> Attention:
    """softmax(QK' / sqrt(d)), with `log_weight` added for each key; padding has a huge negative."""
    return jax.nn.softmax(query / query.shape[-1] ** 0.5 @ key.mT + log_weight[:, None, None, :])


def filter_values(factors: Sequence[Attention], value: ByHead) -> ByHead:
    """Equation 3, A_prev A V, from right to left so that no two attention maps are multiplied."""
    for factor in reversed(factors):
        value = factor @ value
    return value


class EncoderLayer(nnx.Module):
    """Attention and a pointwise feed-forward net, each with residual and post-norm."""

    def __init__(self, config: ConfigDict, rngs: nnx.Rngs) -> None:
        width, wide = config.width, config.feed_forward_width
        self.heads, self.rate = config.attention_heads, config.encoder_dropout
        if width % self.heads:
            raise InputError(f"{self.heads} attention heads do not divide the width, {width}.")
        linear = functools.partial(sao.linear, degree=config.sao_degree, rngs=rngs)
        self.query, self.key, self.value = (linear(width, width) for _ in range(3))
        self.join = linear(width, width) if self.heads > 1 else None
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.widen, self.narrow = linear(width, wide), linear(wide, width)
        self.feed_forward_norm = nnx.LayerNorm(width, rngs=rngs)

    def __call__(
        self,
        x: Features,
        log_weight: LogWeight,
        previous: Sequence[Attention],
        key: PRNGKeyArray | None = None,
    ) -> tuple[Features, list[Attention]]:
        """Returns the features, and the factors whose product is this layer's attention."""

        def by_head(project: Callable[[Features], Features]) -> ByHead:
            return project(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

        factors = [*previous, attention_map(by_head(self.query), by_head(self.key), log_weight)]
        filtered = filter_values(factors, by_head(self.value)).swapaxes(1, 2).reshape(x.shape)
        filtered = filtered if self.join is None else self.join(filtered)
        first_key, second_key = split_key(key, 2)
        x = self.attention_norm(x + dropout(filtered, self.rate, first_key))
        change = dropout(self.narrow(jax.nn.relu(self.widen(x))), self.rate, second_key)
        return self.feed_forward_norm(x + change), factors


def _product(factors: Sequence[Attention]) -> Float[Array, "scan token token"]:
    """Only reports read this; under jit it is otherwise never computed."""
    return filter_values(factors[:-1], factors[-1]).mean(axis=1)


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
        self, x: Features, log_weight: LogWeight, key: PRNGKeyArray | None = None
    ) -> Encoded:
        features, attention = [], []
        previous: list[Attention] = []
        keys = iter(split_key(key, sum(map(len, self.stacks))))
        for stack in self.stacks:
            for layer in stack:
                x, factors = layer(x, log_weight, previous, next(keys))
            features.append(x)
            attention.append(_product(factors))
            previous = factors if self.pass_attention else []
        return Encoded(features, attention)


@ENCODERS.register("hytra")
class SharedEncoder(HierarchicalEncoder):
    """One stack whose output every level reads (HyTra, 3.3.4)."""

    def __init__(self, config: ConfigDict, levels: int, rngs: nnx.Rngs) -> None:
        super().__init__(config, 1, rngs)
        self.levels = levels

    def __call__(
        self, x: Features, log_weight: LogWeight, key: PRNGKeyArray | None = None
    ) -> Encoded:
        return Encoded(*(list(one) * self.levels for one in super().__call__(x, log_weight, key)))
