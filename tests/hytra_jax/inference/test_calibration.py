import numpy as np

from hytra_jax.data.site import Targets
from hytra_jax.inference.calibration import WIFI_RANGE_M, Calibration
from hytra_jax.inference.estimator import ScanEstimate


def test_calibration_recovers_a_known_overconfidence():
    rng, count = np.random.default_rng(0), 20_000
    spread_m, logit = rng.uniform(1, 5, count), rng.normal(3, 3, count)
    sigma_m = 2 * np.hypot(spread_m, 3)
    wrong = rng.random(count) > 1 / (1 + np.exp(-logit / 2))
    no_room, xy_m = np.full(count, -1, "i4"), rng.normal(0, sigma_m[:, None], (count, 2))
    probability = 1 / (1 + np.exp(-logit))
    estimate = ScanEstimate(wrong.astype(int), no_room, xy_m, spread_m, probability, 0 * logit)
    truth = Targets(np.zeros(count, "i4"), no_room, np.zeros((count, 2), "f4"))
    got = Calibration.fit(estimate, truth)
    np.testing.assert_allclose(got, [2, 2 * 2.448, 0.5, 0, 3], atol=0.06)


def test_the_radius_holds_a_mixture_of_inside_and_outside():
    rng, count = np.random.default_rng(1), 200_000
    outside = np.array([0.0, 0.08, 0.3, 0.9, 0.995])
    got = Calibration().apply(np.full(5, 2.0), np.full(5, 0.8), outside)
    inside_m = np.linalg.norm(rng.normal(0, 2, (count, 2)), axis=1)
    outside_m = WIFI_RANGE_M * np.sqrt(rng.random(count))  # Even over a disc.
    errors_m = np.where(rng.random(count) < outside[:4, None], outside_m, inside_m)
    np.testing.assert_allclose(got.radius_m[:4], np.quantile(errors_m, 0.95, axis=1), rtol=0.02)
    np.testing.assert_allclose(got.confidence[:4], 0.8 * (1 - outside[:4]), atol=0.04)
    assert got.ok.tolist() == [True] * 4 + [False] and np.isnan(got.radius_m[4])
