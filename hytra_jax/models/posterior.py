"""Reading the heads' logits as one distribution over the hierarchy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from hytra_jax.data.site import Site
from hytra_jax.models.blocks import Logits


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


def floor_log_probability(logits: Logits, site: Site) -> Float[Array, "scan floor"]:
    """Log P(building) + log P(floor | building): a floor cannot leave its building."""
    building = jnp.asarray(site.floor_building)
    log_p = jnp.zeros((len(next(iter(logits.values()))), len(building)))
    if "building" in logits:
        log_p += jax.nn.log_softmax(logits["building"])[:, building]
    if "floor" in logits:
        log_p += _given_parent(logits["floor"], building, len(site.buildings))
    return log_p


def posterior(logits: Logits, site: Site) -> PlacePosterior:
    """Joins the heads.

    P(floor) is `floor_log_probability`'s. If every floor has places, it is the mean of that and of
    the position head's mass on the floor. P(room | floor) and P(place | floor) are softmaxes over
    the floor's own rooms and places.
    """
    floor, floors = floor_log_probability(logits, site), len(site.floors)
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
