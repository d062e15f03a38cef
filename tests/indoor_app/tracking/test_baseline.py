import dataclasses
import itertools

import numpy as np
import pytest

from indoor_app.demo.simulated_site import BUILDINGS, DemoSite
from indoor_app.tracking.baseline import Classical, viterbi_floors
from indoor_app.tracking.survey import between


@pytest.fixture(scope="module")
def site():
    return DemoSite()


@pytest.fixture(scope="module")
def classical(site):
    survey = [site.walk(BUILDINGS[0], [floor], 6, seed=floor) for floor in (1, 2)]
    return Classical.fit(survey, compass=False)


@pytest.fixture(scope="module")
def walk(site):
    return site.walk(BUILDINGS[0], [1, 2], 2, seed=9)


@pytest.mark.parametrize("seed", range(5))
def test_floors_are_the_best_of_all_paths(seed):
    rng = np.random.default_rng(seed)
    shares, cost = rng.dirichlet([0.4] * 3, 6), rng.uniform(0, 1, 6)

    def best_path(scans):
        def worth(path):
            return shares[range(scans), path].sum() - cost[1:scans] @ (np.diff(path) != 0)

        return max(itertools.product(range(3), repeat=scans), key=worth)

    assert tuple(viterbi_floors(shares, cost)) == best_path(6)
    assert list(viterbi_floors(shares, cost, True)) == [best_path(n)[-1] for n in range(1, 7)]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize("lacking", [(), ("imu",), ("imu", "pressure")])
def test_follows_a_walk_to_another_floor(classical, walk, online, lacking):
    track = classical.track(dataclasses.replace(walk, **dict.fromkeys(lacking)), online)
    found = track.at(walk.waypoints.time_s)
    assert (found.floor[0], found.floor[-1]) == ("1", "2")
    assert np.hypot(*(found.xy_m - walk.waypoints.xy_m).T).mean() < 6


def test_online_uses_nothing_later_and_ends_where_the_smoother_does(classical, walk):
    whole, early = (classical.track(w, online=True) for w in (walk, between(walk, 0, 40)))
    rows = slice(len(early) - 10)  # A step is counted when it ends.
    np.testing.assert_allclose(early.xy_m[rows], whole.xy_m[rows], atol=1e-3)
    np.testing.assert_allclose(whole.xy_m[-1], classical.track(walk).xy_m[-1], atol=0.2)
