"""The networks that the HyTra paper compares itself with: a plain transformer and ResNet-34."""

from collections.abc import Mapping

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, PRNGKeyArray

from hytra_jax.data.scans import Tokens
from hytra_jax.models.blocks import Output, scatter, strength_of
from hytra_jax.models.encoders import Features
from hytra_jax.models.hytra import HyTra, Presence, Slots
from indoor_core.nn import resnet


class Sinusoids(nnx.Module):
    """The fixed encoding of Vaswani et al. (2017): sin and cos of slot / 10000^(2 i / width)."""

    def __init__(self, width: int) -> None:
        self.width = width

    def __call__(self, slot: Slots) -> Float[Array, "#scan token width"]:
        column = jnp.arange(self.width)
        angle = slot[..., None] / 10000 ** (column // 2 * 2 / self.width)
        return jnp.sin(angle + column % 2 * jnp.pi / 2)


class MeanHead(nnx.Module):
    """A linear layer on the mean token."""

    def __init__(self, width: int, classes: int, *, rngs: nnx.Rngs) -> None:
        self.classes = nnx.Linear(width, classes, rngs=rngs)

    def __call__(self, x: Features, slot: Slots, present: Presence) -> Float[Array, "scan classes"]:
        weight = present.astype(x.dtype)
        weight /= weight.sum(axis=1, keepdims=True).clip(1)
        return self.classes(jnp.einsum("st,stw->sw", weight, x))


class PlainTransformer(HyTra):
    """`HyTra` without its learned embeddings and heads. It takes the same arguments."""

    def make_embedding(self, slots: int, rngs: nnx.Rngs) -> Sinusoids:
        return Sinusoids(self.width)

    def make_head(self, slots: int, classes: int, rngs: nnx.Rngs) -> MeanHead:
        return MeanHead(self.width, classes, rngs=rngs)


class ResNet34(nnx.Module):
    """1-D convolutions along the access points, in the order of their names (He et al. 2016)."""

    def __init__(
        self, access_points: int, head_sizes: Mapping[str, int], *, rngs: nnx.Rngs
    ) -> None:
        self.access_points = access_points
        self.trunk = resnet.Trunk(1, (3, 4, 6, 3), rngs)
        width = resnet.WIDTHS[-1]
        self.heads = nnx.Dict(
            {level: nnx.Linear(width, classes, rngs=rngs) for level, classes in head_sizes.items()}
        )

    def __call__(self, tokens: Tokens, key: PRNGKeyArray | None = None) -> Output:
        dense = scatter(jnp.asarray(tokens.access_point), strength_of(tokens), self.access_points)
        features = self.trunk(dense[..., None]).mean(axis=1)
        return Output({level: head(features) for level, head in self.heads.items()}, {})
