"""Reading the heads' logits as one distribution over the hierarchy, and its training loss."""

from typing import TYPE_CHECKING, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from hytra_jax.data.site import Site
from hytra_jax.models.sparse_hytra import EXCLUDED

if TYPE_CHECKING:  # Locating must not load the training loop.
    from hytra_jax.data.augment import ScanBatch

Logits = dict[str, Float[Array, "scan class"]]


def _within(
    logits: Float[Array, "scan child"], allowed: Bool[Array, "scan child"]
) -> Float[Array, "scan child"]:
    return jax.nn.log_softmax(jnp.where(allowed, logits, EXCLUDED))


def _sum_by(
    probability: Float[Array, "scan child"], parent: Int[Array, " child"], parents: int
) -> Float[Array, "scan parent"]:
    return probability @ jax.nn.one_hot(parent, parents)


def _given_parent(
    logits: Float[Array, "scan child"], parent: Int[Array, " child"], parents: int
) -> Float[Array, "scan child"]:
    """The log of each child's share of its own parent."""
    peak = jax.ops.segment_max(jax.lax.stop_gradient(logits).T, parent, parents).T
    shifted = logits - peak[:, parent]
    return shifted - jnp.log(_sum_by(jnp.exp(shifted), parent, parents)[:, parent])


class PlacePosterior(NamedTuple):
    """Log probabilities. Rooms and places are conditional on their own floor, and may be empty."""

    floor: Float[Array, "scan floor"]
    room: Float[Array, "scan room"]
    place: Float[Array, "scan place"]


def _labelled_floor(logits: Logits, site: Site) -> Float[Array, "scan floor"]:
    """Log P(building) + log P(floor | building): a floor cannot leave its building."""
    building = jnp.asarray(site.floor_building)
    log_p = jnp.zeros((len(next(iter(logits.values()))), len(building)))
    if "building" in logits:
        log_p += jax.nn.log_softmax(logits["building"])[:, building]
    if "floor" in logits:
        log_p += _given_parent(logits["floor"], building, len(site.buildings))
    return log_p


def posterior(logits: Logits, site: Site) -> PlacePosterior:
    """Joins the heads. The places are a second opinion on the floor, if every floor has some."""
    floor, floors = _labelled_floor(logits, site), len(site.floors)
    room = place = floor[:, :0]
    if "room" in logits:
        room = _given_parent(logits["room"], jnp.asarray(site.room_floor), floors)
    if "position" in logits:
        place_floor = jnp.asarray(site.place_floor)
        place = _given_parent(logits["position"], place_floor, floors)
        if len(set(site.place_floor.tolist())) == floors:
            by_place = _sum_by(jax.nn.softmax(logits["position"]), place_floor, floors)
            floor = jnp.logaddexp(floor, jnp.log(by_place)) - jnp.log(2)
    return PlacePosterior(floor, room, place)


def loss(
    logits: Logits, batch: "ScanBatch", site: Site, blur_cells: float
) -> dict[str, Float[Array, ""]]:
    """The mean cross-entropy of each level. A label that a scan lacks adds nothing."""
    floor = jnp.asarray(batch.floor)[:, None]
    terms = {"floor": -jnp.take_along_axis(_labelled_floor(logits, site), floor, 1).mean()}
    if "room" in logits:
        log_p = _within(logits["room"], site.room_floor == floor)
        picked = jnp.take_along_axis(log_p, jnp.maximum(batch.rooms, 0), 1)
        terms["room"] = -jnp.where(batch.rooms >= 0, batch.share * picked, 0).sum(axis=1).mean()
    if "position" in logits:
        # The target is a blur about the true position, so that near misses cost less.
        x_m, y_m = jnp.nan_to_num(batch.xy_m).T[:, :, None]
        squared_m2 = (x_m - site.place_xy_m[:, 0]) ** 2 + (y_m - site.place_xy_m[:, 1]) ** 2
        closeness = -squared_m2 / (2 * (blur_cells * site.cell_m) ** 2)
        target = jnp.exp(_within(closeness, site.place_floor == floor))
        each = -(target * jax.nn.log_softmax(logits["position"])).sum(axis=1)
        terms["position"] = jnp.where(jnp.isnan(batch.xy_m[:, 0]), 0, each).mean()
    return terms
