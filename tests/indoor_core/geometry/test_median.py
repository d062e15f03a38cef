import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from indoor_core.geometry.median import geometric_median


def test_it_minimises_the_softened_distances():
    rng = np.random.default_rng(0)
    points_m = np.c_[rng.normal(0, 2, (2, 40)), rng.normal(80, 1, (2, 5))]
    weight = rng.uniform(0.5, 1, 45)

    def cost(centre_m):
        return weight @ np.sqrt(((points_m.T - centre_m) ** 2).sum(axis=1) + 1)

    wanted_m = minimize(cost, [0, 0]).x
    centre_m, variance_m2 = geometric_median(jnp.asarray(points_m), jnp.asarray(weight), 1.0, 50)
    np.testing.assert_allclose(centre_m, wanted_m, atol=1e-3)
    squared_m2 = ((points_m.T - wanted_m) ** 2).mean(axis=1)
    np.testing.assert_allclose(variance_m2, np.average(squared_m2, weights=weight), rtol=1e-4)
