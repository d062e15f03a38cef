"""What every network returns, and the small pieces that several of them use."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray

from hytra_jax.data.scans import Tokens, to_strength

# The log weight of padding. It is finite, so that a scan of nothing but padding gives no NaN.
EXCLUDED = -1e9
Logits = dict[str, Float[Array, "scan _classes"]]


class Output(NamedTuple):
    """A network's result.

    Attributes:
        logits: One entry for each of `Site.head_sizes`.
        attention: For each level that has an encoder, A_prev A as the mean of the attention
            heads. Under `jit` it is computed only if it is read.
    """

    logits: Logits
    attention: dict[str, Float[Array, "scan token token"]]


def strength_of(tokens: Tokens) -> Float[Array, "scan token"]:
    """The tokens' readings, scaled so that silence is 0 and 0 dBm is 1."""
    return to_strength(jnp.asarray(tokens.rss_dbm))


def scatter(
    access_point: Int[Array, "scan reading"], values: Float[Array, "scan reading"], columns: int
) -> Float[Array, "scan access_point"]:
    """A column for every access point, with zero where it was not heard."""
    rows = jnp.arange(len(values))[:, None]
    return jnp.zeros((len(values), columns)).at[rows, access_point].add(values)


def embedding(rows: int, width: int, scale: float, rngs: nnx.Rngs) -> nnx.Embed:
    """A table that starts with this standard deviation."""
    return nnx.Embed(rows, width, embedding_init=nnx.initializers.normal(scale), rngs=rngs)


def dropout(x: Float[Array, "*n"], rate: float, key: PRNGKeyArray | None) -> Float[Array, "*n"]:
    """Dropout that is off when there is no key."""
    return x if key is None else nnx.Dropout(rate)(x, rngs=key)


def split_key(key: PRNGKeyArray | None, count: int) -> Sequence[PRNGKeyArray | None]:
    """As many keys, or as many Nones."""
    return [None] * count if key is None else list(jax.random.split(key, count))
