import jax
import numpy as np
import pytest
from scipy.optimize import minimize

from hytra_jax.data.site import Site
from hytra_jax.inference.decode import decide
from hytra_jax.inference.knn import Votes
from hytra_jax.models.posterior import PlacePosterior

PLACES_M = np.array([[0, 0], [4, 0], [100, 50], [7, 7]], np.float32)
FLOORS, ROOMS = ((None, "1"), (None, "2")), ((0, "a"), (0, "b"))
SITE = Site(("ap",), FLOORS, ROOMS, PLACES_M, np.int32([0, 0, 0, 1]), np.zeros(2), 2.0, None)


def test_votes_are_pooled_with_the_posterior_and_the_fix_is_a_soft_median():
    twice = ([[0.4, 0.6]] * 2, [[0.75, 0.25]] * 2, [[0.5, 0.4, 0.1, 1]] * 2)
    weight = np.array([[0.3, 0.1], [0, 0]])
    labels = np.array([[0, 1]] * 2), np.array([[1, -1]] * 2), np.array([[[3.0, 1], [50, 50]]] * 2)
    answer = jax.jit(lambda *x: decide(*x, SITE))(
        PlacePosterior(*map(np.log, twice)), Votes(*labels, weight, np.zeros(2))
    )
    floor, room, xy_m, _, probability, _ = answer

    assert (floor.tolist(), room.tolist()) == ([0, 1], [1, -1])
    assert probability.tolist() == pytest.approx([0.6 * 0.4 * 0.25 + 0.3, 0.6])
    points_m, mass = np.r_[PLACES_M[:3], [[3, 1]]], [0.12, 0.096, 0.024, 0.3]
    want_m = minimize(lambda at: mass @ np.sqrt(((points_m - at) ** 2).sum(1) + 6**2), [0, 0]).x
    np.testing.assert_allclose(xy_m, [want_m, [7, 7]], atol=0.02)
