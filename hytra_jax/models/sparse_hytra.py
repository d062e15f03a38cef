"""HyTra-HF on the access points that a scan heard: embeddings, an encoder and a head a level."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, PRNGKeyArray
from ml_collections import ConfigDict

from hytra_jax.data.scans import Tokens, to_strength
from hytra_jax.data.site import Site
from hytra_jax.models import sao
from hytra_jax.models.encoders import ENCODERS, Features, dropout, split_key
from indoor_core.registry import Registry

# Finite, so that a scan of nothing but padding gives no NaN.
EXCLUDED = -1e9
_REFERENCE_STRENGTH = 0.55  # About -50 dBm; it keeps the summary's weights near one.
_START = 0.03  # Small, so that an access point that was seldom heard says little, not noise.


class Output(NamedTuple):
    """Logits by head, and the attention of each level that has an encoder."""

    logits: dict[str, Float[Array, "scan class"]]
    attention: dict[str, Float[Array, "scan token token"]]


# Called as Network(config.model, site, rngs), then network(tokens, key) -> Output.
NETWORKS: Registry[Callable[[ConfigDict, Site, nnx.Rngs], nnx.Module]] = Registry("WiFi network")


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


class Tokeniser(nnx.Module):
    """A learned embedding of the access point, scaled and shifted by its signal strength."""

    def __init__(self, access_points: int, width: int, rngs: nnx.Rngs) -> None:
        self.embedding = embedding(access_points, width, _START, rngs)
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


class Summary(nnx.Module):
    """A weighted sum over every reading, so that those too weak to be tokens still count."""

    def __init__(self, access_points: int, config: ConfigDict, rngs: nnx.Rngs) -> None:
        self.power = config.loudness_power
        self.embedding = embedding(access_points, 2 * config.summary_width, _START, rngs)
        self.mix = sao.linear(2 * config.summary_width, config.head_width, config.sao_degree, rngs)

    def __call__(
        self, access_point: Int[Array, "scan reading"], strength: Float[Array, "scan reading"]
    ) -> tuple[Float[Array, "scan head_width"], Float[Array, "scan head_width"]]:
        """Two sums: one that keeps how loud the scan is, and one that keeps only its pattern."""
        # A dense row a scan costs less than a gather, whose gradient is a wide scatter.
        strength /= _REFERENCE_STRENGTH
        dense = scatter(access_point, strength, self.embedding.num_embeddings)
        tables = jnp.split(self.embedding.embedding[...], 2, axis=1)
        # Some phones list four times as many faint access points as others.
        loud, even = dense**self.power @ tables[0], 2 * dense @ tables[1] / _length(strength)
        pattern = 2 * loud / _length(strength**self.power)
        return self.mix(jnp.hstack([loud, even])), self.mix(jnp.hstack([pattern, even / 2]))


class Head(nnx.Module):
    """Its own embedding, a pointwise net and a weighted sum across tokens (HyTra, 3.3.6)."""

    def __init__(
        self, access_points: int, classes: int, config: ConfigDict, rngs: nnx.Rngs
    ) -> None:
        width, head_width = config.width, config.head_width
        self.dropout_rate, self.skip_rate = config.dropout, config.skip_tokens_rate
        self.embedding = embedding(access_points, width, _START, rngs)
        self.pointwise = sao.linear(width, config.feed_forward_width, config.sao_degree, rngs)
        self.widen = sao.linear(config.feed_forward_width, head_width, config.sao_degree, rngs)
        self.norm = nnx.LayerNorm(head_width, rngs=rngs)
        self.hidden = sao.linear(head_width, head_width, config.sao_degree, rngs)
        small = nnx.initializers.normal(0.01)
        self.classes = nnx.Linear(head_width, classes, kernel_init=small, rngs=rngs)

    def __call__(
        self,
        x: Features,
        access_point: Int[Array, "scan token"],
        log_weight: Float[Array, "scan token"],
        summary: Float[Array, "scan head_width"],
        key: PRNGKeyArray | None,
    ) -> Float[Array, "scan class"]:
        x = jax.nn.relu(self.pointwise(x + self.embedding(access_point)))
        pooled = jnp.einsum("st,stw->sw", jax.nn.softmax(log_weight), x)
        if key is not None:
            # Without this the tokens memorise a small survey before the summary has learnt it.
            key, skip_key = jax.random.split(key)
            pooled *= dropout(jnp.ones_like(pooled[:, :1]), self.skip_rate, skip_key)
        hidden = jax.nn.gelu(self.norm(self.widen(pooled) + summary))
        hidden = dropout(hidden, self.dropout_rate, key)
        return self.classes(hidden + jax.nn.gelu(self.hidden(hidden)))


def head_sizes(site: Site) -> dict[str, int]:
    """The classes of each head, from the coarsest. A level with one choice needs no head."""
    buildings, floors = len(site.buildings), len(site.floors)
    sizes = {
        "building": buildings if buildings > 1 else 0,
        "floor": floors if floors > buildings else 0,
        "room": len(site.rooms),
        "position": len(site.place_floor),
    }
    return {name: size for name, size in sizes.items() if size}


@NETWORKS.register("default")
class SparseHyTra(nnx.Module):
    """Maps a scan's readings, loudest first, to logits over buildings, floors, rooms and places."""

    def __init__(self, config: ConfigDict, site: Site, rngs: nnx.Rngs) -> None:
        access_points, sizes = len(site.access_points), head_sizes(site)
        self.max_tokens, self.power = config.max_tokens, config.loudness_power
        # The position head reads the finest level, and has an encoder only if it is alone.
        self.levels: Sequence[str] = tuple(n for n in sizes if n != "position") or ("position",)
        self.tokeniser = Tokeniser(access_points, config.width, rngs)
        self.summary = Summary(access_points, config, rngs)
        self.encoder = ENCODERS[config.encoder](config, len(self.levels), rngs)
        self.heads = nnx.Dict({n: Head(access_points, s, config, rngs) for n, s in sizes.items()})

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
