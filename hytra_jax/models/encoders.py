"""The encoders, which turn a scan's tokens into features for each level of the hierarchy.

Sections and equations are those of the HyTra paper (Nasir et al. 2024).
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from hytra_jax.models import sao
from hytra_jax.models.blocks import dropout, split_key
from indoor_core.errors import InputError

Features = Float[Array, "scan token width"]
ByHead = Float[Array, "scan head token head_width"]
Attention = Float[Array, "scan head token token"]
LogWeight = Float[Any, "#scan token"]
# Called as make_encoder(levels, rngs=rngs). Its module maps (tokens, log_weight, key) to `Encoded`.
MakeEncoder = Callable[..., nnx.Module]


class Encoded(NamedTuple):
    """One entry a level, from the coarsest. An encoder with no attention leaves that empty."""

    features: Sequence[Features]
    attention: Sequence[Float[Array, "scan token token"]] = ()


def attention_map(query: ByHead, key: ByHead, log_weight: LogWeight) -> Attention:
    """Equation 2, A = softmax(Q K' / sqrt(d)), with `log_weight` added to each key's score."""
    return jax.nn.softmax(query / query.shape[-1] ** 0.5 @ key.mT + log_weight[:, None, None, :])


def filter_values(
    factors: Sequence[Attention], value: Float[Array, "scan head token column"]
) -> Float[Array, "scan head token column"]:
    """Equation 3, A_prev A V, from right to left so that no two attention maps are multiplied."""
    for factor in reversed(factors):
        value = factor @ value
    return value


class EncoderLayer(nnx.Module):
    """A post-norm transformer layer whose attention is filtered by A_prev.

    ```text
    Y = LayerNorm(X + A_prev A V)
    Z = LayerNorm(Y + relu(Y W1 + b1) W2 + b2)
    ```
    """

    def __init__(
        self,
        width: int,
        feed_forward_width: int,
        *,
        heads: int,
        dropout_rate: float,
        sao_degree: int,
        rngs: nnx.Rngs,
    ) -> None:
        if width % heads:
            raise InputError(f"{heads} attention heads do not divide the width, {width}.")
        self.heads, self.dropout_rate = heads, dropout_rate
        linear = functools.partial(sao.linear, degree=sao_degree, rngs=rngs)
        self.query, self.key, self.value = (linear(width, width) for _ in range(3))
        self.join = linear(width, width) if heads > 1 else None
        self.attention_norm = nnx.LayerNorm(width, rngs=rngs)
        self.widen = linear(width, feed_forward_width)
        self.narrow = linear(feed_forward_width, width)
        self.feed_forward_norm = nnx.LayerNorm(width, rngs=rngs)

    def __call__(
        self,
        x: Features,
        log_weight: LogWeight,
        previous: Sequence[Attention],
        key: PRNGKeyArray | None = None,
    ) -> tuple[Features, list[Attention]]:
        """Takes the factors of A_prev, and returns Z and the factors of A_prev A."""

        def by_head(project: Callable[[Features], Features]) -> ByHead:
            return project(x).reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)

        factors = [*previous, attention_map(by_head(self.query), by_head(self.key), log_weight)]
        filtered = filter_values(factors, by_head(self.value)).swapaxes(1, 2).reshape(x.shape)
        filtered = filtered if self.join is None else self.join(filtered)
        first_key, second_key = split_key(key, 2)
        x = self.attention_norm(x + dropout(filtered, self.dropout_rate, first_key))
        change = dropout(self.narrow(jax.nn.relu(self.widen(x))), self.dropout_rate, second_key)
        return self.feed_forward_norm(x + change), factors


class HierarchicalEncoder(nnx.Module):
    """HyTra-HF's: a stack a level, filtered by the last attention of the level above (3.3.5).

    Args:
        levels: How many of building, floor and room it encodes.
        width: Of a token.
        feed_forward_width: Of the hidden layer of each pointwise net.
        layers: In each stack.
        heads: Of the attention.
        dropout_rate: On both residual branches.
        sao_degree: Non-zeros for each unit of a layer; 0 is dense.
        pass_attention: If False, A_prev is the identity.
        rngs: For the initial weights.
    """

    shares_stack = False

    def __init__(
        self,
        levels: int,
        *,
        width: int,
        feed_forward_width: int,
        layers: int = 1,
        heads: int = 1,
        dropout_rate: float = 0.0,
        sao_degree: int = 0,
        pass_attention: bool = True,
        rngs: nnx.Rngs,
    ) -> None:
        def make_layer() -> EncoderLayer:
            return EncoderLayer(
                width,
                feed_forward_width,
                heads=heads,
                dropout_rate=dropout_rate,
                sao_degree=sao_degree,
                rngs=rngs,
            )

        self.levels, self.pass_attention = levels, pass_attention
        stacks = 1 if self.shares_stack else levels
        self.stacks = nnx.List(nnx.List(make_layer() for _ in range(layers)) for _ in range(stacks))

    def __call__(
        self, x: Features, log_weight: LogWeight, key: PRNGKeyArray | None = None
    ) -> Encoded:
        """Encodes the tokens. `log_weight` is `EXCLUDED` for padding; a key turns dropout on."""
        features, attention = [], []
        previous: list[Attention] = []
        keys = iter(split_key(key, sum(map(len, self.stacks))))
        for stack in self.stacks:
            for layer in stack:
                x, factors = layer(x, log_weight, previous, next(keys))
            features.append(x)
            attention.append(filter_values(factors[:-1], factors[-1]).mean(axis=1))
            previous = factors if self.pass_attention else []
        if self.shares_stack:
            return Encoded(features * self.levels, attention * self.levels)
        return Encoded(features, attention)


class SharedEncoder(HierarchicalEncoder):
    """Plain HyTra's: one stack, whose output every level reads (3.3.4)."""

    shares_stack = True
