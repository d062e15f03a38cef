import numpy as np

from hytra_jax import Scans
from hytra_jax.data.augment import blend


def test_blending_interpolates_shared_readings_and_samples_the_others():
    scans = Scans.from_dicts([{"a": -50, "b": -60}, {"b": -80, "c": -70, "d": -90}])
    first, second = (scans.tokens(4, np.full(4000, row)) for row in (0, 1))
    share = np.full((4000, 1), 0.75, np.float32)
    index, rss_dbm = blend(first, second, share, np.random.default_rng(0))
    for name, (dbm, chance) in enumerate([(-50, 0.75), (-65, 1), (-70, 0.25), (-90, 0.25)]):
        readings = rss_dbm[(index == name) & (rss_dbm > -110)]
        assert set(readings) == {dbm}
        assert abs(len(readings) / 4000 - chance) < 0.03
