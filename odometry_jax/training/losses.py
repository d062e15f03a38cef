"""What training minimises."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from indoor_core.training.step import Scalar
from odometry_jax.models.base import Motion, VelocityNetwork
from odometry_jax.models.resnet18 import WindowResNet
from odometry_jax.training.batches import Clips, Windows

_USUAL_SPREAD_M2PS = 0.02
_TAIL = 4.0  # Degrees of freedom of Student's t: a mistaken label must not rule the covariance.
_SPREAD_SPAN_S = 3.0
_SPREAD_WEIGHT = 0.05


def displacement_loss(
    network: VelocityNetwork, clips: Clips, key: PRNGKeyArray
) -> tuple[Scalar, dict[str, Scalar]]:
    """The error of the summed velocities between every two labels of a clip.

    One label with a metre of noise says little about a velocity, but two that are seconds apart say
    much about the sum between them. So tracked truth, fixes and waypoints all suit this loss.

    Take two labels that are t seconds apart, with variances that add up to v. Let e be the summed
    velocities less the labels' displacement, and C the summed spreads plus v I. Then

        loss = mean(sqrt(1 + |e|^2 / (v + q t)) - 1)
             + w mean(log det(C) / 2 + (1 + n / 2) log(1 + e' C^-1 e / n)).

    The first term is the pseudo-Huber loss (Charbonnier et al. 1994), with a usual spread q. The
    second is the negative log-likelihood of Student's t with n degrees of freedom, over pairs at
    least 3 s apart. It trains the spread alone. Each member of an ensemble has its own loss.

    Returns:
        The loss, and the mean of |e| for the learning curves.
    """
    motions = network.per_member(jnp.asarray(clips.features))
    with jax.default_matmul_precision("float32"):  # Sums of hundreds of steps must hold to 1 cm.
        losses, errors_m = jax.vmap(lambda motion: _score(motion, clips, network.step_s))(motions)
    return losses.mean(), {"error_m": errors_m.mean()}


def _score(motion: Motion, clips: Clips, step_s: float) -> tuple[Scalar, Scalar]:
    velocity_mps, spread_m2ps = motion
    steps_s = jnp.arange(velocity_mps.shape[1]) * step_s
    elapsed_s = jnp.clip(clips.label_s[..., None] - steps_s, 0, step_s)

    def between(at_labels: Float[Array, "batch labels"]) -> Float[Array, "batch labels labels"]:
        return at_labels[:, None] - at_labels[:, :, None]

    x_m, y_m = map(between, jnp.moveaxis(elapsed_s @ velocity_mps - clips.label_xy_m, -1, 0))
    span_s = between(jnp.asarray(clips.label_s))
    paired = clips.labelled[:, None] & clips.labelled[:, :, None] & (span_s > 0)
    noise_m2 = clips.label_sigma_m[:, None] ** 2 + clips.label_sigma_m[:, :, None] ** 2

    def mean(values: Array, mask: Array) -> Scalar:
        """Each clip counts once, however many labels it has."""
        return ((values * mask).sum((1, 2)) / jnp.maximum(mask.sum((1, 2)), 1)).mean()

    # Quadratic within the expected error, linear beyond it.
    expected_m2 = jnp.where(paired, noise_m2 + _USUAL_SPREAD_M2PS * span_s, 1.0)
    square_m2 = x_m**2 + y_m**2
    huber = mean(jnp.sqrt(1 + square_m2 / expected_m2) - 1, paired)

    # Errors last for seconds, so only long spans show how fast the covariance should grow.
    long = paired & (span_s >= _SPREAD_SPAN_S)
    summed_m2 = elapsed_s @ spread_m2ps.reshape(*spread_m2ps.shape[:2], 4)
    xx, xy, _, yy = (long * between(part) for part in jnp.moveaxis(summed_m2, -1, 0))
    xx, yy = (jnp.where(long, part + noise_m2, 1.0) for part in (xx, yy))
    x_m, y_m = jax.lax.stop_gradient((x_m, y_m))
    determinant = xx * yy - xy**2
    distance = (yy * x_m**2 - 2 * xy * x_m * y_m + xx * y_m**2) / determinant
    nll = mean(jnp.log(determinant) / 2 + (1 + _TAIL / 2) * jnp.log1p(distance / _TAIL), long)
    return huber + _SPREAD_WEIGHT * nll, mean(jnp.hypot(x_m, y_m), paired)


def velocity_loss(
    network: WindowResNet, windows: Windows, key: PRNGKeyArray
) -> tuple[Scalar, dict[str, Scalar]]:
    """The loss of RoNIN and L5IN+: the mean of (predicted - labelled velocity)^2, per axis."""
    velocity_mps = network.regress(jnp.asarray(windows.features), key)
    return jnp.mean((velocity_mps - windows.velocity_mps) ** 2), {}
