import numpy as np

from hytra_jax import Scans
from hytra_jax.data.augment import blend
from hytra_jax.data.site import Targets
from hytra_jax.inference.calibration import Calibration
from hytra_jax.inference.estimator import ScanEstimate


def test_blending_interpolates_shared_readings_and_samples_the_others():
    scans = Scans.from_dicts([{"a": -50, "b": -60}, {"b": -80, "c": -70, "d": -90}])
    first, second = (scans.tokens(4, np.full(4000, row)) for row in (0, 1))
    share = np.full((4000, 1), 0.75, np.float32)
    index, rss_dbm = blend(first, second, share, np.random.default_rng(0))
    for name, (dbm, chance) in enumerate([(-50, 0.75), (-65, 1), (-70, 0.25), (-90, 0.25)]):
        readings = rss_dbm[(index == name) & (rss_dbm > -110)]
        assert set(readings) == {dbm}
        assert abs(len(readings) / 4000 - chance) < 0.03


def test_calibration_recovers_a_known_overconfidence():
    rng, count = np.random.default_rng(0), 20_000
    spread_m, logit = rng.uniform(1, 5, count), rng.normal(3, 3, count)
    wrong = rng.random(count) > 1 / (1 + np.exp(-logit / 2))
    no_room, xy_m = np.full(count, -1), rng.normal(0, 2 * spread_m[:, None], (count, 2))
    estimate = ScanEstimate(wrong.astype(int), no_room, xy_m, spread_m, 1 / (1 + np.exp(-logit)))
    got = Calibration.fit(estimate, Targets(np.zeros(count, int), no_room, np.zeros((count, 2))))
    np.testing.assert_allclose(got, [2, 2 * 2.448, 0.5, 0], atol=0.06)
