"""The training loss of every WiFi network: a sum of cross-entropies, one for each level."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from hytra_jax.data.augment import ScanBatch
from hytra_jax.data.site import Site
from hytra_jax.models.blocks import EXCLUDED, Logits
from hytra_jax.models.posterior import floor_log_probability

Loss = Float[Array, ""]


def _log_softmax_on_floor(
    logits: Float[Any, "scan classes"], on_floor: Bool[Any, "scan classes"]
) -> Float[Array, "scan classes"]:
    return jax.nn.log_softmax(jnp.where(on_floor, logits, EXCLUDED))


def floor_loss(logits: Logits, batch: ScanBatch, site: Site) -> Loss:
    """The mean of -log P(building) - log P(floor | building)."""
    log_p = floor_log_probability(logits, site)
    return -jnp.take_along_axis(log_p, batch.floor[:, None], axis=1).mean()


def room_loss(logits: Logits, batch: ScanBatch, site: Site) -> Loss:
    """The mean of -sum_i share_i log P(room_i | true floor), over the two blended scans."""
    log_p = _log_softmax_on_floor(logits["room"], site.room_floor == batch.floor[:, None])
    picked = jnp.take_along_axis(log_p, jnp.maximum(batch.rooms, 0), axis=1)
    return -jnp.where(batch.rooms >= 0, batch.share * picked, 0).sum(axis=1).mean()


def position_loss(logits: Logits, batch: ScanBatch, site: Site, blur_cells: float) -> Loss:
    """The mean of -sum_c q_c log P(place c), so that near misses cost less than far ones.

    The target q_c is proportional to exp(-|x_c - x|^2 / (2 blur^2)) on the true floor, for the
    true position x and places x_c, and is zero on other floors.
    """
    x_m, y_m = jnp.nan_to_num(batch.xy_m).T[:, :, None]
    squared_m2 = (x_m - site.place_xy_m[:, 0]) ** 2 + (y_m - site.place_xy_m[:, 1]) ** 2
    closeness = -squared_m2 / (2 * (blur_cells * site.cell_m) ** 2)
    target = jnp.exp(_log_softmax_on_floor(closeness, site.place_floor == batch.floor[:, None]))
    each = -(target * jax.nn.log_softmax(logits["position"])).sum(axis=1)
    return jnp.where(jnp.isnan(batch.xy_m[:, 0]), 0, each).mean()


def network_loss(
    network: Any, batch: ScanBatch, key: PRNGKeyArray, *, site: Site, blur_cells: float
) -> tuple[Loss, dict[str, Loss]]:
    """The sum of the losses, and each of them. A label that a scan lacks adds nothing."""
    logits = network(batch.tokens, key).logits
    logits = {head: x.astype(jnp.float32) for head, x in logits.items()}  # Even under bfloat16.
    terms = {"loss/floor": floor_loss(logits, batch, site)}
    if "room" in logits:
        terms["loss/room"] = room_loss(logits, batch, site)
    if "position" in logits:
        terms["loss/position"] = position_loss(logits, batch, site, blur_cells)
    return sum(terms.values(), jnp.zeros(())), terms
