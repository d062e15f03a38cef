import jax
import numpy as np
import pytest

from fusion.particle import matcher as map_matching
from fusion.particle.matcher import MapMatcher, Step, match_walks
from fusion.particle.model import COST_UNIT, Fix, Likelihood, MatchSettings, Move, make_walk_map
from fusion.particle.sampling import new_draws
from fusion.particle.steps import predict
from indoor_core import InputError
from indoor_core.geometry.lattice import Lattice

COUNT = 2048
LATTICE = Lattice.of(np.ones((3, 40, 40), bool), 1.5)
HERE = np.zeros(2, np.float32)
# With these the model is linear and Gaussian.
RIGID = MatchSettings(
    heading_unknown=0, heading_spread_rad=0, heading_drift=0, scale_spread=0, lost=1e-12
)._replace(noise_scale=1.0, rides_per_s=0, faults_per_s=0)


def walk_map(cost=None):
    cost = np.zeros((120, 120)) if cost is None else cost
    return make_walk_map(
        np.broadcast_to(cost / COST_UNIT, (3, 120, 120)).astype(np.uint8),
        0.5,
        LATTICE,
        np.array([0, 4.0, 8]),
    )


def near(xy_m, sigma_m, floor=0):
    log_p = -((LATTICE.xy_m - xy_m) ** 2).sum(axis=1) / (2 * sigma_m**2)
    return Likelihood(np.float32(log_p - 8.0 * (LATTICE.floor != floor)), HERE)


def fix(xy_m, sigma_m=0.5):
    return Fix(np.float32(xy_m), np.float32(sigma_m), np.int32(0), HERE, elapsed_s=0.5)


def step(xy_m, *seen, variance_m2=0.01, **more):
    return Step(Move(0.5, np.array(xy_m, float), variance_m2, **more), seen)


def match(steps, settings=RIGID, cost=None, online=False):
    return match_walks([steps], walk_map(cost), settings, online=online, particles=COUNT)[0]


def least_squares(moves_m, variance_m2, seen_m, sigma_m):
    """The exact posterior of a chain, from its dense precision matrix."""
    count = len(seen_m)
    link, observed = np.diff(np.eye(count), axis=0), ~np.isnan(seen_m[:, 0])
    cov_m2 = np.linalg.inv(link.T @ link / variance_m2 + np.diag(observed / sigma_m**2))
    pull = link.T @ moves_m[1:] / variance_m2 + np.nan_to_num(seen_m) / sigma_m**2
    return cov_m2 @ pull, np.sqrt(np.diag(cov_m2))


def test_open_space_agrees_with_least_squares_across_windows(monkeypatch):
    monkeypatch.setattr(map_matching, "LAG_STEPS", 32)
    rng, angle = np.random.default_rng(0), np.arange(150) / 20
    true_m = 30 + 12 * np.c_[np.cos(angle), np.sin(angle)]
    moves_m = np.diff(true_m, axis=0, prepend=true_m[:1]) + rng.normal(0, 0.5, true_m.shape)
    seen_m = np.full(true_m.shape, np.nan)
    seen_m[6::4] = true_m[6::4] + rng.normal(0, 3, true_m[6::4].shape)
    steps = [
        step(move_m, *([] if np.isnan(at_m[0]) else [near(at_m, 3)]), variance_m2=0.25)
        for move_m, at_m in zip(moves_m, seen_m, strict=True)
    ]
    want_m, want_sigma_m = least_squares(moves_m, 0.25, seen_m, 3)
    smoothed, filtered = match(steps), match(steps, online=True)
    assert np.abs(smoothed[:, :2] - want_m).mean() < 0.15
    np.testing.assert_allclose(smoothed[:, 2], want_sigma_m, rtol=0.25)
    for end in (20, 90, 150):
        want_m, want_sigma_m = least_squares(moves_m[:end], 0.25, seen_m[:end], 3)
        np.testing.assert_allclose(filtered[end - 1, :3], [*want_m[-1], want_sigma_m[-1]], atol=0.3)


@pytest.mark.parametrize("turn_deg", [0, -90, 137])
def test_finds_an_unknown_heading_and_coasts(turn_deg):
    move = 0.5 * np.exp(1j * np.radians(turn_deg))
    seen = [[fix((10 + n / 2, 30))] * (n <= 40) for n in range(51)]
    found = match([step((move.real, move.imag), *some) for some in seen], MatchSettings())
    np.testing.assert_allclose(found[-1, :2], (35, 30), atol=0.5)


def test_the_plan_picks_the_mode_whose_corridor_turns_as_the_walk_does():
    cost = np.full((120, 120), 4.0)
    cost[10:110, 18:22] = cost[10:110, 98:102] = cost[58:62, 18:60] = 0
    either = Likelihood(np.logaddexp(near((10, 10), 3).log_p, 1 + near((10, 50), 3).log_p), HERE)
    steps = [step((0, 0), either), *[step((0.5, 0))] * 40, *[step((0, 0.5))] * 20]
    assert match(steps)[0, 1] > 40
    np.testing.assert_allclose(match(steps, cost=cost)[[0, -1], :2], [(10, 10), (30, 20)], atol=1)


def test_a_wall_gives_way_to_evidence():
    cost = np.zeros((120, 120))
    cost[60] = 5
    found = match([step((0.5, 0), fix((20 + n / 2, 30))) for n in range(41)], cost=cost)
    np.testing.assert_allclose(found[-1, :2], (40, 30), atol=0.5)


def walk_east(errors_m, sigma_m=0.2):
    """A walk at 1 m/s with a fix each step, and its true path."""
    true_m = np.c_[10 + np.arange(len(errors_m)) / 2, np.full(len(errors_m), 30)]
    seen_m = true_m + errors_m + np.random.default_rng(0).normal(0, sigma_m, true_m.shape)
    return [step((0.5, 0), fix(xy_m, sigma_m)) for xy_m in seen_m], true_m


def misses(found, true_m):
    """Each row's error, and whether its 95% circle holds the truth."""
    error_m = np.hypot(*(found[:, :2] - true_m).T)
    return error_m, error_m < 2.45 * found[:, 2]


@pytest.mark.parametrize("online", [False, True])
@pytest.mark.parametrize(("error_m", "fixes"), [((0, 3), 12), ((25, -15), 12), ((25, -15), 1)])
def test_wild_and_biased_fixes_are_set_aside(error_m, fixes, online):
    errors_m = np.zeros((70, 2))
    errors_m[30 : 30 + fixes] = error_m
    walk, true_m = walk_east(errors_m)
    found = match(walk, MatchSettings(), online=online)
    error_m, covered = misses(found, true_m)
    assert error_m[10:].max() < 1 and covered.mean() > 0.9
    np.testing.assert_array_equal(found[10:, 5] > 0.5, errors_m[10:].any(axis=1))


def test_the_smoother_mends_a_start_at_a_wild_fix():
    walk, true_m = walk_east(np.r_[[[30, 20]], np.zeros((39, 2))])
    assert misses(match(walk, MatchSettings()), true_m)[0].max() < 1
    assert misses(match(walk, MatchSettings(), online=True), true_m)[0][4:].max() < 1


def test_a_jump_of_the_fixes_that_lasts_is_believed_in_the_end():
    errors_m = np.outer(np.arange(140) >= 20, (0, 6))
    walk, true_m = walk_east(errors_m)
    error_m, covered = misses(match(walk, MatchSettings(), online=True), true_m + errors_m)
    assert error_m[-20:].max() < 1 and covered.mean() > 0.8


@pytest.mark.parametrize("sensed_m", [(0, 0), (-0.5, 0)], ids=["trolley", "backwards"])
def test_odometry_that_does_not_hold_is_set_aside(sensed_m):
    true_m = np.c_[10 + np.arange(80) / 2, np.full(80, 30)]
    seen_m = true_m + np.random.default_rng(0).normal(0, 1.5, true_m.shape)
    walk = [
        step((0.5, 0) if n < 30 else sensed_m, *[near(xy_m, 1.5)][n % 2 :])
        for n, xy_m in enumerate(seen_m)
    ]
    found = match(walk, MatchSettings(heading_unknown=0))
    error_m, covered = misses(found, true_m)
    assert error_m.mean() < 1 and covered.mean() > 0.9
    assert found[5:20, 4].max() < 0.5 < found[40:, 4].min()


def test_an_unlikely_floor_outlives_sharp_fixes():
    """A wall on the lowest floor counts against it, until the barometer climbs two storeys."""
    cost = np.zeros((3, 120, 120))
    cost[0, 30] = 3
    walk, _ = walk_east(np.zeros((80, 2)))
    level = [
        Step(s.move._replace(rise_m=0.0), [s.seen[0]._replace(floor=np.int32(-1))]) for s in walk
    ]
    climb = [step((0, 0), rise_m=0.4, climbing=1.0)] * 20 + [step((0, 0), rise_m=0.0)] * 20
    for seed in range(3):
        matcher = MapMatcher(walk_map(cost), MatchSettings(storey_spread=0.05), COUNT, seed)
        assert matcher.smooth(level + climb)[[0, -1], 3].tolist() == [0, 2]


@pytest.mark.parametrize("storey_m", [3.3, 4.0, 5.0])
def test_the_barometer_alone_tells_the_floors(storey_m):
    level, up = step((0, 0), rise_m=0.0), step((0, 0), rise_m=storey_m / 20, climbing=1.0)
    anywhere = Likelihood(np.tile(near((30, 30), 3).log_p[:1600], 3), HERE)
    steps = [step((0, 0), anywhere), *([level] * 30 + [up] * 20) * 2, *[level] * 30]
    assert match(steps, MatchSettings())[[10, 65, -1], 3].tolist() == [0, 1, 2]


def test_wifi_alone_changes_floor_but_not_for_one_scan():
    floors = [0] * 8 + [1] + [0] * 8 + [1] * 10
    steps = [step((0, 0), near((30, 30), 3, floor), blind_s=0.5) for floor in floors]
    assert match(steps, MatchSettings())[[0, 8, 14, 20, -1], 3].tolist() == [0, 0, 0, 1, 1]


def test_a_walk_that_sees_nothing_has_no_position():
    for online in (False, True):
        found = match([step((1, 0))] * 3, online=online)
        assert found.shape == (3, 6) and np.isnan(found).all()


def test_a_walk_that_begins_afresh_forgets_where_it_was():
    again = step((0, 0))._replace(afresh=True)
    steps = [step((0, 0), near((10, 10), 1)), again, step((0, 0), near((50, 40), 1)), again]
    nowhere = (np.nan, np.nan)
    for online, second_m in [(False, (50, 40)), (True, nowhere)]:
        want_m = [(10, 10), second_m, (50, 40), nowhere]
        np.testing.assert_allclose(match(steps, online=online)[:, :2], want_m, atol=0.3)


def test_a_batch_gives_each_walk_its_solo_result():
    walks = [[step((0.5, 0), near((10 + n, 9 * k), 3)) for n in range(4 * k)] for k in (1, 2, 3)]
    batch = match_walks(walks, walk_map(), RIGID, particles=COUNT)
    for walk, found in zip(walks, batch, strict=True):
        np.testing.assert_allclose(found, match(walk), atol=1e-4)  # A GPU sums in any order.


def test_steps_map_over_walks():
    clouds = []
    for x_m in (10, 40):
        matcher = MapMatcher(walk_map(), RIGID, COUNT)
        matcher.step(step((0, 0), near((x_m, 30), 3)))
        clouds.append(matcher.particles)
    shared = step((1, 0)).move, walk_map(), RIGID, new_draws(np.random.default_rng(0), COUNT)
    stacked = jax.tree.map(lambda *parts: np.stack(parts), *clouds)
    moved, _ = jax.vmap(lambda cloud: predict(cloud, *shared))(stacked)
    mean_m = (moved.xy_m[:, 0] * np.exp(moved.log_weight)).sum(axis=1)
    np.testing.assert_allclose(mean_m, (11, 41), atol=0.3)


def test_refuses_an_unusable_number_of_particles():
    with pytest.raises(InputError, match="multiple of 32"):
        MapMatcher(walk_map(), RIGID, 1000)
