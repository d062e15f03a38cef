import numpy as np
import pytest

from indoor_core import InputError
from indoor_core.simulators.five_g import Network, antenna_bearings, simulate_measurements

TIME_S = np.array([0.0, 100.0])
TRUTH_M = np.tile([[0.0, 0], [100, 0]], (200, 1, 1))


def measure(seed=0, **network):
    fixes = simulate_measurements(TIME_S, TRUTH_M, Network(**network), seed)
    return fixes, fixes.xy_m - np.outer(fixes.time_s, (1, 0))


def test_each_fix_states_its_own_sigma_and_error():
    fixes, noise_m = measure(error_m=(1, 3), rate_hz=2)
    np.testing.assert_allclose(np.diff(fixes.time_s), 0.5)
    np.testing.assert_allclose(np.linalg.norm(noise_m, axis=-1), fixes.error_m, atol=1e-9)
    assert (fixes.sigma_m.min(), fixes.sigma_m.max()) == pytest.approx((1, 3), abs=0.01)
    assert np.std(noise_m / fixes.sigma_m[..., None]) == pytest.approx(1, abs=0.01)
    by_error = fixes.quality.ravel()[np.argsort(fixes.error_m.ravel())]
    assert (np.diff(by_error) >= 0).all() and set(by_error) == {1, 2, 3, 4, 5}


def test_the_seed_decides():
    np.testing.assert_array_equal(measure(1)[1], measure(1)[1])
    assert not np.allclose(measure(1)[1], measure(2)[1])


def test_every_spell_fires_for_its_length():
    spells = {"spells": 3, "spell_length_s": 5, "spell_error_m": 10}
    fixes, noise_m = measure(**spells)
    assert np.median(fixes.in_spell.sum(axis=1)) == 15
    assert noise_m[fixes.in_spell].std() == pytest.approx(10, rel=0.05)
    assert (fixes.sigma_m[fixes.in_spell] == 10).all()
    assert (measure(**spells, hide_spells=True)[0].sigma_m == 1).all()


def test_lag_builds_up_only_past_the_capacity():
    calm, busy = measure(users=250)[0], measure(users=1000)[0]
    np.testing.assert_allclose(calm.received_s - calm.time_s, 0.5)
    np.testing.assert_allclose(busy.received_s, 2 * np.arange(1, 102))


def test_azimuth_runs_clockwise_from_north():
    distance_m, azimuth_deg = antenna_bearings(np.zeros(2), np.array([[0, -2], [-3, 0], [1, 0]]))
    np.testing.assert_allclose([distance_m, azimuth_deg], [[2, 3, 1], [0, 90, 270]])


@pytest.mark.parametrize("bad", [{"rate_hz": 0}, {"error_m": (3, 1)}, {"rate_hz": 1e9}])
def test_impossible_settings_are_refused(bad):
    with pytest.raises(InputError):
        measure(**bad)
