"""Sparsity-aware orthogonal (SAO) layers, as in the HyTra paper's Table 9: sparse throughout."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from indoor_core.errors import InputError
from indoor_core.model_folder import Arrays


def possible_degrees(rows: int, columns: int) -> list[int]:
    """The degrees that give every row and every column a whole number of non-zeros."""
    short, long = sorted((rows, columns))
    return [d for d in range(1, long + 1) if long % d == 0 and short * d % long == 0]


def sparse_orthogonal(
    key: PRNGKeyArray, rows: int, columns: int, degree: int
) -> tuple[Float[Array, "rows columns"], Bool[Array, "rows columns"]]:
    """An m x n weight W and its mask. For m <= n, each row has d non-zeros, and W W' = I.

    The columns form n / d groups of d. Each group fills m d / n rows from a random d x d orthogonal
    matrix of its own, and rows and columns are then shuffled. For m > n it is the transpose.
    """
    if degree not in (possible := possible_degrees(rows, columns)):
        nearest = [d for d in possible if d < degree][-1:] + [d for d in possible if d > degree][:1]
        raise InputError(
            f"A {rows} x {columns} weight cannot have SAO degree {degree}."
            f" The nearest possible: {' and '.join(map(str, nearest))}."
        )
    if rows > columns:
        weight, mask = sparse_orthogonal(key, columns, rows, degree)
        return weight.T, mask.T
    groups, (block_key, row_key, column_key) = columns // degree, jax.random.split(key, 3)
    blocks = jax.random.orthogonal(block_key, degree, (groups,))
    row = jax.random.permutation(row_key, rows)[:, None]
    column = jax.random.permutation(column_key, columns)
    mask = row % groups == column // degree
    return jnp.where(mask, blocks[row % groups, row // groups, column % degree], 0), mask


class Mask(nnx.Variable):
    """Which entries of the kernel beside it exist."""


class SparseLinear(nnx.Module):
    """A dense layer under a fixed mask. Masked entries get no gradient, and so stay zero."""

    def __init__(self, inputs: int, outputs: int, degree: int, rngs: nnx.Rngs) -> None:
        kernel, mask = sparse_orthogonal(rngs.params(), inputs, outputs, degree)
        self.kernel, self.mask = nnx.Param(kernel), Mask(mask)
        self.bias = nnx.Param(jnp.zeros(outputs))

    def __call__(self, x: Float[Array, "... inputs"]) -> Float[Array, "... outputs"]:
        return x @ (self.kernel[...] * self.mask[...]) + self.bias[...]


def linear(inputs: int, outputs: int, degree: int, rngs: nnx.Rngs) -> Any:
    """A hidden layer: sparse, unless `degree` is 0 or leaves nothing out."""
    if 0 < degree < max(inputs, outputs):
        return SparseLinear(inputs, outputs, degree, rngs)
    return nnx.Linear(inputs, outputs, rngs=rngs)


def count_masked(model: nnx.Module) -> int:
    """How many of the model's parameters are held at zero."""
    return sum(int((~mask).sum()) for mask in jax.tree.leaves(nnx.state(model, Mask)))


def _masks(arrays: Arrays, suffix: str) -> list[str]:
    return [name.removesuffix(suffix) for name in arrays if name.endswith(suffix)]


def pack(weights: Arrays) -> Arrays:
    """Stores each sparse kernel as its non-zeros and one bit an entry."""
    packed = dict(weights)
    for layer in _masks(weights, ".mask"):
        mask = packed.pop(f"{layer}.mask")
        packed[f"{layer}.kernel"] = weights[f"{layer}.kernel"][mask]
        packed[f"{layer}.mask_bits"] = np.packbits(mask)
    return packed


def unpack(packed: Arrays) -> Arrays:
    """The inverse of `pack`."""
    weights = dict(packed)
    for layer in _masks(packed, ".mask_bits"):
        bits, outputs = np.unpackbits(packed[f"{layer}.mask_bits"]), len(packed[f"{layer}.bias"])
        mask = bits[: len(bits) // outputs * outputs].reshape(-1, outputs).astype(bool)
        mask = mask[mask.any(axis=1)]  # The last byte's spare bits may have made an empty row.
        weights[f"{layer}.mask"], weights[f"{layer}.kernel"] = mask, np.zeros(mask.shape, "f4")
        weights[f"{layer}.kernel"][mask] = packed[f"{layer}.kernel"]
    return weights
