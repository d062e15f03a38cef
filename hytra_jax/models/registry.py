"""From `config.model` to modules. This is the only place in `models` that reads a config."""

import functools
from collections.abc import Callable

from flax import nnx
from ml_collections import ConfigDict

from hytra_jax.data.site import Site
from hytra_jax.models.baselines import PlainTransformer, ResNet34
from hytra_jax.models.encoders import HierarchicalEncoder, MakeEncoder, SharedEncoder
from hytra_jax.models.hytra import HyTra
from hytra_jax.models.sparse_hytra import SparseHyTra
from indoor_core.registry import Registry


def _encoder(
    kind: type[HierarchicalEncoder], config: ConfigDict, levels: int, rngs: nnx.Rngs
) -> HierarchicalEncoder:
    return kind(
        levels,
        width=config.width,
        feed_forward_width=config.feed_forward_width,
        layers=config.layers,
        heads=config.attention_heads,
        dropout_rate=config.encoder_dropout,
        sao_degree=config.sao_degree,
        pass_attention=config.pass_attention,
        rngs=rngs,
    )


# An entry is called as entry(config.model, levels, rngs), and its module as
# encoder(tokens, log_weight, key) -> Encoded.
ENCODERS: Registry[Callable[[ConfigDict, int, nnx.Rngs], nnx.Module]] = Registry(
    "encoder",
    {
        "hytra_hf": functools.partial(_encoder, HierarchicalEncoder),
        "hytra": functools.partial(_encoder, SharedEncoder),
    },
)


def _named_encoder(config: ConfigDict) -> MakeEncoder:
    return lambda levels, rngs: ENCODERS[config.encoder](config, levels, rngs)


def _sparse_hytra(config: ConfigDict, site: Site, rngs: nnx.Rngs) -> SparseHyTra:
    return SparseHyTra(
        len(site.access_points),
        site.head_sizes,
        _named_encoder(config),
        width=config.width,
        feed_forward_width=config.feed_forward_width,
        summary_width=config.summary_width,
        head_width=config.head_width,
        max_tokens=config.max_tokens,
        loudness_power=config.loudness_power,
        dropout_rate=config.dropout,
        skip_tokens_rate=config.skip_tokens_rate,
        sao_degree=config.sao_degree,
        rngs=rngs,
    )


def _hytra(config: ConfigDict, site: Site, rngs: nnx.Rngs) -> HyTra:
    kind = HyTra if config.learned_embeddings else PlainTransformer
    return kind(
        len(site.access_points),
        site.head_sizes,
        _named_encoder(config),
        width=config.width,
        feed_forward_width=config.feed_forward_width,
        tokens=config.tokens,
        max_tokens=config.max_tokens,
        components=config.components,
        input_net=config.input_net,
        dropout_rate=config.dropout,
        sao_degree=config.sao_degree,
        rngs=rngs,
    )


def _resnet34(config: ConfigDict, site: Site, rngs: nnx.Rngs) -> ResNet34:
    return ResNet34(len(site.access_points), site.head_sizes, rngs=rngs)


# An entry is called as entry(config.model, site, rngs), and its module as
# network(tokens, key) -> Output in training, and without the key otherwise.
NETWORKS: Registry[Callable[[ConfigDict, Site, nnx.Rngs], nnx.Module]] = Registry(
    "WiFi network", {"default": _sparse_hytra, "paper": _hytra, "resnet34": _resnet34}
)
