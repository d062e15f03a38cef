import json

import numpy as np
import pytest
from scipy.linalg import orthogonal_procrustes

from indoor_core import FloorPlan, InputError, Track, evaluate_tracks
from indoor_core.floors import floor_number, floor_order, floors_between
from indoor_core.metrics.alignment import fit_alignment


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


def test_ends_are_held_for_half_a_second():
    estimate = track([(0, 0), (0, 0)], [1, 2])
    scores = evaluate_tracks(estimate, track([(0, 0)] * 4, [0.4, 0.5, 2.5, 2.6]))
    assert (scores["matched"], scores["total"]) == (2, 4)
    with pytest.raises(InputError, match="one clock"):
        evaluate_tracks(estimate, track([(0, 0)], [50]))


def test_a_floor_costs_fifteen_metres():
    estimate = track([(1, 0)] * 3, floor=np.array(["F1", "B1", "F3"], object))
    scores = evaluate_tracks(estimate, track([(0, 0)] * 3, floor=np.array(["F1"] * 3, object)))
    assert (scores["score"], scores["floor_hit"]) == pytest.approx((16, 1 / 3))


def test_floor_labels():
    labels = ["B2", "B1", "F1", "f2", "3F", "-1", "2.0", "EG", "1OG", "1. UG", "Level 4", "Attic"]
    assert list(map(floor_number, labels)) == [-2, -1, 0, 1, 2, -1, 2, 0, 1, -1, 4, None]
    assert floor_order(["F10", "Attic", "F2", "B1", "F2"]) == ["B1", "F2", "F10", "Attic"]
    words = ["Ground", "First floor", "second", "Third", "Fourth"]
    assert floor_order(sorted(words)) == words
    assert (floors_between("Attic", "attic"), floors_between("Attic", "F1")) == (0, 1)


def test_an_honest_sigma_covers_95_percent():
    estimate = track(np.random.default_rng(0).normal(0, 2, (20000, 2)), sigma_m=np.full(20000, 2))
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


def test_a_plan_in_degrees_becomes_utm(tmp_path):
    plan = write_plan(tmp_path / "plan.geojson", (9, 0, 9.001, 0.001))
    assert plan.crs == "EPSG:32632"
    assert plan.polygons[0].bounds == pytest.approx((500_000, 0, 500_111.27, 110.53), abs=0.02)
