"""From the network's posterior and the neighbours' votes to one answer a scan."""

import jax.numpy as jnp

from hytra_jax.data.site import Site
from hytra_jax.inference.estimator import ScanEstimate
from hytra_jax.inference.knn import Votes, tally
from hytra_jax.models.posterior import PlacePosterior
from indoor_core.geometry.median import geometric_median

_MEDIAN_SOFTNESS_CELLS = 3.0


def decide(belief: PlacePosterior, votes: Votes, site: Site) -> ScanEstimate:
    """Decides on the mixture of the network's distribution and the votes w_i.

    ```text
    P(label) = (1 - sum_i w_i) P_network(label) + sum_i w_i [label_i = label]
    ```

    It takes the likeliest floor, the likeliest room on it, and the softened geometric median of
    the floor's places and voters, with their spread about it.
    """
    own = jnp.exp(belief.floor) * (1 - votes.weight.sum(axis=1, keepdims=True))
    floors = own + tally(votes.floor, votes.weight, len(site.floors))
    floor, probability = floors.argmax(axis=1), floors.max(axis=1)
    own = jnp.take_along_axis(own, floor[:, None], axis=1)
    theirs = jnp.where(votes.floor == floor[:, None], votes.weight, 0)

    room, xy_m = jnp.full_like(floor, -1), jnp.full((len(floor), 2), jnp.nan)
    spread_m = xy_m[:, 0]
    if site.rooms:
        rooms = own * jnp.exp(belief.room) + tally(votes.room, theirs, len(site.rooms))
        rooms = jnp.where(site.room_floor == floor[:, None], rooms, -1)
        room = jnp.where(rooms.max(axis=1) >= 0, rooms.argmax(axis=1), -1)
        probability = jnp.where(room >= 0, rooms.max(axis=1), probability)
    if len(site.place_floor):
        places = jnp.where(site.place_floor == floor[:, None], own * jnp.exp(belief.place), 0)
        weight = jnp.hstack([places, jnp.where(jnp.isnan(votes.xy_m[..., 0]), 0, theirs)])
        places_m = jnp.broadcast_to(site.place_xy_m.T[:, None], (2, *places.shape))
        points_m = jnp.concatenate([places_m, jnp.nan_to_num(votes.xy_m).transpose(2, 0, 1)], -1)
        softness_m = _MEDIAN_SOFTNESS_CELLS * site.cell_m
        centre_m, variance_m2 = geometric_median(points_m, weight, softness_m)
        xy_m, spread_m = centre_m.T, jnp.sqrt(variance_m2 + site.cell_m**2 / 12)
    return ScanEstimate(floor, room, xy_m, spread_m, probability, votes.distance)
