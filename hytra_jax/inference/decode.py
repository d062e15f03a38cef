"""From the network's posterior and the neighbours' votes to one answer a scan."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from hytra_jax.data.site import Site
from hytra_jax.inference.knn import Votes
from hytra_jax.models.posterior import Posterior

_MEDIAN_CELLS, _MEDIAN_STEPS = 3.0, 3


def _tally(
    label: Int[Array, "scan k"], weight: Float[Array, "scan k"], classes: int
) -> Float[Array, "scan class"]:
    rows = jnp.arange(len(label))[:, None]
    return jnp.zeros((len(label), classes)).at[rows, label].add(jnp.where(label >= 0, weight, 0))


def _centre(
    points_m: Float[Array, "2 scan point"], weight: Float[Array, "scan point"], cell_m: float
) -> tuple[Float[Array, "scan 2"], Float[Array, " scan"]]:
    """A soft geometric median, and the spread about it. NaN where there is no weight.

    Nearby it acts as the mean, but a faint second mode across the site does not drag it away.
    """
    pull = weight
    for _ in range(_MEDIAN_STEPS + 1):
        centre_m = (pull * points_m).sum(axis=-1) / pull.sum(axis=-1)
        squared_m2 = ((points_m - centre_m[..., None]) ** 2).sum(axis=0)
        pull = weight * jax.lax.rsqrt(squared_m2 + (_MEDIAN_CELLS * cell_m) ** 2)
    variance_m2 = (weight * squared_m2).sum(axis=-1) / weight.sum(axis=-1) / 2
    return centre_m.T, jnp.sqrt(variance_m2 + cell_m**2 / 12)


def decide(belief: Posterior, votes: Votes, site: Site) -> tuple[Array, ...]:
    """The fields of an `Estimate`. The network has whatever weight the votes leave."""
    own = jnp.exp(belief.floor) * (1 - votes.weight.sum(axis=1, keepdims=True))
    floors = own + _tally(jnp.asarray(votes.floor), jnp.asarray(votes.weight), len(site.floors))
    floor, probability = floors.argmax(axis=1), floors.max(axis=1)
    own = jnp.take_along_axis(own, floor[:, None], axis=1)
    theirs = jnp.where(votes.floor == floor[:, None], votes.weight, 0)

    room, xy_m = jnp.full_like(floor, -1), jnp.full((len(floor), 2), jnp.nan)
    spread_m = xy_m[:, 0]
    if site.rooms:
        rooms = own * jnp.exp(belief.room) + _tally(
            jnp.asarray(votes.room), theirs, len(site.rooms)
        )
        rooms = jnp.where(site.room_floor == floor[:, None], rooms, -1)
        room = jnp.where(rooms.max(axis=1) >= 0, rooms.argmax(axis=1), -1)
        probability = jnp.where(room >= 0, rooms.max(axis=1), probability)
    if len(site.place_floor):
        places = jnp.where(site.place_floor == floor[:, None], own * jnp.exp(belief.place), 0)
        weight = jnp.hstack([places, jnp.where(jnp.isnan(votes.xy_m[..., 0]), 0, theirs)])
        places_m = jnp.broadcast_to(site.place_xy_m.T[:, None], (2, *places.shape))
        points_m = jnp.concatenate([places_m, jnp.nan_to_num(votes.xy_m).transpose(2, 0, 1)], -1)
        xy_m, spread_m = _centre(points_m, weight, site.cell_m)
    return floor, room, xy_m, spread_m, probability
