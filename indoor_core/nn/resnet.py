"""The trunk of a 1-D ResNet (He et al. 2016), which both papers use."""

import itertools
from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

WIDTHS = (64, 128, 256, 512)


class ConvNorm(nnx.Module):
    """Convolution and batch normalisation, padded and initialised as in PyTorch's ResNets."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, rngs: nnx.Rngs) -> None:
        he = nnx.initializers.variance_scaling(2.0, "fan_out", "normal")
        self.margin = size // 2
        self.conv = nnx.Conv(
            inputs,
            outputs,
            size,
            stride,
            padding="VALID",
            use_bias=False,
            kernel_init=he,
            rngs=rngs,
        )
        self.norm = nnx.BatchNorm(outputs, momentum=0.9, rngs=rngs)

    def __call__(self, x: Float[Array, "batch time inputs"]) -> Float[Array, "batch out outputs"]:
        return self.norm(self.conv(jnp.pad(x, ((0, 0), (self.margin,) * 2, (0, 0)))))


class BasicBlock(nnx.Module):
    """Two convolutions beside a shortcut."""

    def __init__(self, inputs: int, outputs: int, rngs: nnx.Rngs) -> None:
        stride = outputs // inputs
        self.first = ConvNorm(inputs, outputs, 3, stride, rngs)
        self.second = ConvNorm(outputs, outputs, 3, 1, rngs)
        self.shortcut = ConvNorm(inputs, outputs, 1, stride, rngs) if stride > 1 else None

    def __call__(self, x: Float[Array, "batch time inputs"]) -> Float[Array, "batch out outputs"]:
        shortcut = x if self.shortcut is None else self.shortcut(x)
        return nnx.relu(self.second(nnx.relu(self.first(x))) + shortcut)


class Trunk(nnx.Module):
    """The stem and four groups of blocks: (2, 2, 2, 2) is ResNet-18, and (3, 4, 6, 3) ResNet-34."""

    def __init__(self, inputs: int, depths: Sequence[int], rngs: nnx.Rngs) -> None:
        self.stem = ConvNorm(inputs, WIDTHS[0], 7, 2, rngs)
        widths = [WIDTHS[0], *(w for w, n in zip(WIDTHS, depths, strict=True) for _ in range(n))]
        self.blocks = nnx.List(BasicBlock(*pair, rngs) for pair in itertools.pairwise(widths))

    def __call__(self, x: Float[Array, "batch time inputs"]) -> Float[Array, "batch out 512"]:
        """The last feature map, a 32nd as long as the input."""
        x = jnp.pad(nnx.relu(self.stem(x)), ((0, 0), (1, 1), (0, 0)))
        x = jnp.maximum(jnp.maximum(x[:, :-2:2], x[:, 1:-1:2]), x[:, 2::2])  # Max-pool, 3 by 2.
        for block in self.blocks:
            x = block(x)
        return x
