import json

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from indoor_core import FloorPlan, InputError, Track, evaluate_tracks
from indoor_core.metrics.alignment import fit_alignment, match_times
from indoor_core.notes import collect_notes


def track(xy, time_s=None, **fields):
    time_s = np.arange(len(xy)) if time_s is None else time_s
    return Track(np.asarray(time_s, float), np.asarray(xy, float), **fields)


def test_ate_is_euclidean_with_ronins_beside_it():
    scores = evaluate_tracks(track([(3, 4)] * 3), track([(0, 0)] * 3))
    assert (scores["ate"], scores["rte"]) == (5, None)
    assert scores["ronin_ate"] == pytest.approx(3.536, abs=1e-3)


def test_the_mean_is_not_the_rmse():
    scores = evaluate_tracks(track([(0, 0)] * 3 + [(4, 0)]), track([(0, 0)] * 4), cdf=True)
    assert (scores["ate"], scores["mean"], scores["median"]) == (2, 1, 0)
    assert scores["cdf"]["error"][75:77] == [0, 4]


def test_a_motionless_track_has_no_scale():
    still, truth = track([(0, 0)] * 3), track([(0, 0), (1, 0), (2, 0)])
    assert evaluate_tracks(still, truth, align="rigid")["ate"] == pytest.approx(0.8165, abs=1e-4)
    with pytest.raises(InputError, match="never moves"):
        evaluate_tracks(still, truth, align="similarity")


def test_alignment_never_mirrors():
    truth = track([(0, 0), (1, 0), (0, 1)])
    mirrored = track(truth.xy_m * (1, -1))
    assert evaluate_tracks(mirrored, truth, align="rigid")["ate"] == pytest.approx(2 / 3)
    rotation = fit_alignment(mirrored.xy_m, truth.xy_m, "rigid").rotation
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_alignment_agrees_with_procrustes():
    rng = np.random.default_rng(0)
    source = rng.normal(size=(30, 2))
    target = source @ [[1.2, 1.6], [-1.6, 1.2]] + rng.normal(5, 0.1, (30, 2))
    rotation, total = orthogonal_procrustes(source - source.mean(0), target - target.mean(0))
    got = fit_alignment(source, target, "similarity")
    np.testing.assert_allclose(got.rotation, rotation.T)
    assert got.scale == pytest.approx(total / (30 * source.var(axis=0).sum()))


def test_repeated_and_unsorted_times():
    truth = track([(0, 0), (1, 0), (2, 0)])
    scores = evaluate_tracks(track([(0, 0), (2, 0), (1, 0), (1, 0)], [0, 2, 1, 1]), truth)
    assert (scores["matched"], scores["ate"]) == (3, 0)
    with pytest.raises(InputError, match="at time 1"):
        evaluate_tracks(track([(0, 0), (1, 0), (5, 0)], [0, 1, 1]), truth)


@pytest.mark.parametrize("rate_hz", [1, 10])
def test_rte_does_not_depend_on_the_rate(rate_hz):
    time_s = np.arange(120 * rate_hz + 1) / rate_hz
    truth = track(np.outer(time_s, (1, 0)), time_s + 1.7e9)
    scores = evaluate_tracks(track(1.1 * truth.xy_m, truth.time_s), truth)
    assert (scores["rte"], scores["ronin_rte"]) == pytest.approx((6, 6 / 2**0.5))


def walk(time_s):
    return track(np.outer(time_s, (1, 0)), time_s)


def test_an_estimates_ends_are_held_for_half_a_second():
    estimate = track([(0, 0)] * 11, np.linspace(1, 2, 11))
    scores = evaluate_tracks(estimate, track([(0, 0)] * 5, [0.4, 0.5, 1.5, 2.5, 3.5]))
    assert (scores["matched"], scores["total"]) == (3, 5)
    with pytest.raises(InputError, match="one clock"):
        evaluate_tracks(estimate, track([(0, 0)], [50]))


@pytest.mark.parametrize("rate_hz", [1, 20])
def test_a_hole_in_the_estimate_is_not_scored(rate_hz):
    time_s = np.arange(80 * rate_hz + 1) / rate_hz
    scores = evaluate_tracks(walk(time_s[(time_s <= 9) | (time_s >= 71)]), walk(np.arange(81)))
    assert (scores["matched"], scores["total"], scores["ate"]) == (20, 81, 0)
    assert scores["share_scored"] == 20 / 81


def test_a_hole_in_the_truth_is_not_bridged():
    time_s = np.arange(301) / 10
    truth = walk(time_s[(time_s < 10) | (time_s > 20)])
    assert evaluate_tracks(walk(np.arange(31)), truth)["matched"] == 20


@pytest.mark.parametrize(("interval_s", "share"), [(0.1, 1), (1, 1), (10, 0.1)])
def test_an_estimates_noise_is_never_averaged_away(interval_s, share):
    truth, estimate = walk(np.arange(3001) / 10), walk(np.arange(0.05, 300, interval_s))
    noise_m = np.random.default_rng(0).normal(0, 2, estimate.xy_m.shape)
    scores = evaluate_tracks(track(estimate.xy_m + noise_m, estimate.time_s), truth)
    assert scores["mean"] == pytest.approx(np.hypot(*noise_m.T).mean())
    assert scores["share_scored"] == pytest.approx(share, abs=0.003)


def test_sparse_waypoints_are_each_scored_against_a_dense_track():
    waypoints = track([(0, 3), (7.25, 3), (55, 3)], [-0.2, 7.25, 55])
    scores = evaluate_tracks(walk(np.arange(0, 60, 0.5)), waypoints)
    assert (scores["matched"], scores["share_scored"], scores["mean"]) == (3, 1, 3)


def test_relative_error_is_not_read_from_a_hole():
    time_s = np.r_[0:10, 100:110]
    assert evaluate_tracks(walk(time_s), walk(np.arange(110)))["rte"] is None


@pytest.mark.parametrize("seed", range(10))
def test_every_pair_is_a_row_of_one_track_within_a_short_gap_of_the_other(seed):
    rng = np.random.default_rng(seed)
    times_s = [np.cumsum(rng.lognormal(rng.normal(), 1.5, 60)) for _ in range(2)]
    estimate, truth = match_times(*map(walk, times_s))
    sparse_s, dense_s = times_s if np.isin(truth.time_s, times_s[0]).all() else times_s[::-1]
    assert len(truth) and np.isin(estimate.time_s, sparse_s).all()
    for time_s in truth.time_s[(truth.time_s > dense_s[0]) & (truth.time_s < dense_s[-1])]:
        gap_s = dense_s[dense_s >= time_s].min() - dense_s[dense_s <= time_s].max()
        assert gap_s <= max(5 * np.median(np.diff(dense_s)), 1) + 0.002


def test_a_floor_costs_fifteen_metres():
    estimate = track([(1, 0)] * 3, floor=np.array(["F1", "B1", "F3"], object))
    scores = evaluate_tracks(estimate, track([(0, 0)] * 3, floor=np.array(["F1"] * 3, object)))
    assert (scores["score"], scores["floor_hit"]) == pytest.approx((16, 1 / 3))


def on_floors(*labels):
    return track([(0, 0)] * len(labels), floor=np.array(labels, object))


def test_g_and_1f_are_two_floors_of_one_building():
    scores = evaluate_tracks(on_floors("G", "G", "g", "G"), on_floors("G", "G", "1F", "2F"))
    assert (scores["floor_hit"], scores["score"]) == (0.5, 45 / 4)


def test_floors_that_are_spelled_apart_are_pointed_out():
    with collect_notes() as notes:
        assert evaluate_tracks(on_floors("0"), on_floors("EG"))["floor_hit"] == 0
    assert "spell them alike" in notes[0]


def test_a_missing_floor_is_wrong_in_the_estimate_and_unscored_in_the_truth():
    scores = evaluate_tracks(on_floors(None, "1", "1"), on_floors("1", "1", None))
    assert scores["floor_hit"] == 0.5


def test_an_honest_sigma_covers_95_percent():
    estimate = track(np.random.default_rng(0).normal(0, 2, (20000, 2)), sigma_m=np.full(20000, 2.0))
    scores = evaluate_tracks(estimate, track(np.zeros((20000, 2))))
    assert scores["coverage95"] == pytest.approx(0.95, abs=0.005)


def write_plan(path, *boxes):
    rings = [[(a, b), (c, b), (c, d), (a, d), (a, b)] for a, b, c, d in boxes]
    features = [{"geometry": {"type": "Polygon", "coordinates": [ring]}} for ring in rings]
    path.write_text(json.dumps({"features": [*features, {"geometry": None}]}))
    return FloorPlan.from_geojson(path)


def test_point_in_polygon_counts_the_smallest_room(tmp_path):
    plan = write_plan(tmp_path / "plan.geojson", (0, 0, 20, 10), (0, 0, 5, 5), (5, 0, 10, 5))
    truth, estimate = [(1, 1), (4, 1), (15, 5), (50, 50)], [(2, 2), (6, 1), (12, 8), (1, 1)]
    scores = evaluate_tracks(track(estimate), track(truth), plan=plan)
    assert scores["point_in_polygon"] == pytest.approx(2 / 3)


def test_each_floor_may_have_its_own_plan(tmp_path):
    whole = write_plan(tmp_path / "1.geojson", (0, 0, 10, 5))
    halved = write_plan(tmp_path / "2.geojson", (0, 0, 5, 5), (5, 0, 10, 5))
    truth = track([(4, 1)] * 3, floor=np.array(["f1", "F2", "F3"], object))
    scores = evaluate_tracks(track([(6, 1)] * 3), truth, plan={"F1": whole, "F2": halved})
    assert scores["point_in_polygon"] == 0.5


def test_a_plan_in_degrees_becomes_utm(tmp_path):
    plan = write_plan(tmp_path / "plan.geojson", (9, 0, 9.001, 0.001))
    assert plan.crs == "EPSG:32632"
    assert plan.polygons[0].bounds == pytest.approx((500_000, 0, 500_111.27, 110.53), abs=0.02)


def test_slow_tracks_that_take_turns_are_scored_all_along():
    time_s, xy = 2.0 * np.arange(50), np.zeros((50, 2))
    assert evaluate_tracks(track(xy, time_s + 1), track(xy, time_s))["share_scored"] == 0.98


def test_an_alignment_that_could_fit_anything_is_named():
    with collect_notes() as notes:
        scores = evaluate_tracks(
            track([(0, 0), (1, 0)]), track([(5, 5), (9, 70)]), align="similarity"
        )
    assert scores["ate"] == pytest.approx(0) and "so few pairs" in notes[0]


def test_rows_that_state_no_uncertainty_are_named_beside_the_coverage():
    estimate = track([(0, 0)] + [(9, 0)] * 3, radius_m=np.array([1, np.nan, np.nan, np.nan]))
    with collect_notes() as notes:
        assert evaluate_tracks(estimate, track([(0, 0)] * 4))["coverage95"] == 1
    assert "75.0% of pairs" in notes[0]
