"""The centre of a weighted cloud of points."""

import jax
from jaxtyping import Array, Float


def geometric_median(
    points_m: Float[Array, "2 *batch point"],
    weight: Float[Array, "*batch point"],
    softness_m: float,
    iterations: int = 3,
) -> tuple[Float[Array, "2 *batch"], Float[Array, "*batch"]]:
    """A softened geometric median c, and the weighted variance per axis about it.

    c minimises sum_i w_i sqrt(|p_i - c|^2 + s^2), by Weiszfeld's (1937) iteration from the mean.
    Within the softness s it acts as the mean, but a faint second mode far off does not drag it
    away. Both results are NaN where there is no weight.
    """
    pull = weight
    for _ in range(iterations + 1):
        centre_m = (pull * points_m).sum(axis=-1) / pull.sum(axis=-1)
        squared_m2 = ((points_m - centre_m[..., None]) ** 2).sum(axis=0)
        pull = weight * jax.lax.rsqrt(squared_m2 + softness_m**2)
    return centre_m, (weight * squared_m2).sum(axis=-1) / weight.sum(axis=-1) / 2
