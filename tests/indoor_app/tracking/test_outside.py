import itertools

import numpy as np
import pytest
from scipy.linalg import expm

from indoor_app.tracking.outside import OutsideSurvey


@pytest.mark.parametrize("seed", range(3))
def test_the_posterior_is_the_sum_over_all_paths(seed):
    rng = np.random.default_rng(seed)
    time_s, chance = np.cumsum(rng.uniform(1, 30, 7)), rng.uniform(0.005, 0.19, 7)
    rates = np.array([[-1 / 1000, 1 / 1000], [1 / 100, -1 / 100]])
    likelihood = np.c_[(1 - chance) / 0.97, chance / 0.03]
    paths = np.array(list(itertools.product((0, 1), repeat=7)))
    weight = np.array([10, 1])[paths[:, 0]] * likelihood[np.arange(7), paths].prod(axis=1)
    for scan, gap_s in enumerate(np.diff(time_s)):
        weight *= expm(rates * gap_s)[paths[:, scan], paths[:, scan + 1]]
    found = OutsideSurvey(hindsight=True)._posterior(time_s, chance)
    np.testing.assert_allclose(found, weight @ paths / weight.sum(), rtol=1e-9)


@pytest.mark.parametrize("hindsight", [False, True])
def test_only_a_run_of_strange_scans_widens_the_region(hindsight):
    chance = np.r_[[0.001] * 10, 1, [0.001] * 10, [0.9] * 40]
    radius_m = OutsideSurvey(hindsight).radius_m(2.0 * np.arange(len(chance)), chance)
    assert not radius_m[:20].any() and (radius_m[25:] > 60).all() and radius_m.max() <= 75
