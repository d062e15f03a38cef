import numpy as np
import pytest

from hytra_jax import Scans, fit_radio_map
from hytra_jax.radio_map.model import OFFSET_STEP_DB
from hytra_jax.radio_map.phone_offset import PhoneOffset
from indoor_core.simulators.radio import Phone, Radio

RNG = np.random.default_rng(0)
SOURCES_M = np.c_[RNG.uniform(0, 60, (40, 2)), 3.5 * (np.arange(40) % 2) + 2]
RADIO = Radio(SOURCES_M, np.zeros((0, 2, 2)), path_loss_exponent=3.0, shadow_db=2.0)
CELLS_M = np.mgrid[0:60:2, 0:60:2, 0:4:3.5].reshape(3, -1).T


def scans_at(xyz_m, phone):
    rss_dbm = RADIO.scan_dbm(xyz_m + np.array([0, 0, 1.2]), phone, np.random.default_rng(1))
    scan, access_point = np.nonzero(~np.isnan(rss_dbm))
    names = [f"ap{n}" for n in range(len(SOURCES_M))]
    return Scans.from_readings(len(xyz_m), names, scan, access_point, rss_dbm[scan, access_point])


@pytest.fixture(scope="module")
def radio_map():
    """Surveyed everywhere but within 15 m of the middle of the upper floor."""
    hole = (np.hypot(*(CELLS_M[:, :2] - 30).T) < 15) & (CELLS_M[:, 2] > 0)
    surveyed_m = np.random.default_rng(2).permutation(CELLS_M[~hole])[:250]
    return fit_radio_map(scans_at(surveyed_m, Phone()), surveyed_m, CELLS_M)


@pytest.mark.parametrize(
    "phone",
    [Phone(), Phone(offset_db=-7), Phone(offset_db=-7, sensitivity_dbm=-88)],  # Half of the radios.
)
def test_locates_inside_a_hole_in_the_survey(radio_map, phone):
    listener = PhoneOffset(radio_map)

    def locate(true_m):
        scans = scans_at(true_m, phone)
        rows = np.arange(len(scans))[:, None]
        return CELLS_M[[listener.log_likelihood(scans.take(row)).argmax().item() for row in rows]]

    locate(CELLS_M[::90])  # The phone comes from the surveyed part.
    true_m = CELLS_M[(np.hypot(*(CELLS_M[:, :2] - 30).T) < 7) & (CELLS_M[:, 2] > 0)]
    found_m = locate(true_m)
    assert np.hypot(*(found_m - true_m)[:, :2].T).mean() < 5  # The survey is 8 m away or more.
    assert (found_m[:, 2] > 0).mean() > 0.9


def test_a_phones_offset_is_learned_without_labels(radio_map):
    found_db = []
    for offset_db in (-10, 0, 8):
        scans, listener = scans_at(CELLS_M[::45], Phone(offset_db)), PhoneOffset(radio_map)
        for row in np.arange(len(scans)):
            listener.log_likelihood(scans.take(row[None]))
        found_db.append(listener.offset_db)
    # The position takes up a part of it, so the estimates share a bias of up to one step.
    np.testing.assert_allclose(found_db, (-10, 0, 8), atol=OFFSET_STEP_DB)
    np.testing.assert_allclose(np.diff(found_db), (10, 8), atol=2)


def test_the_signal_follows_the_simulator(radio_map):
    true_dbm = RADIO.mean_dbm(CELLS_M + np.array([0, 0, 1.2]))
    mapped_dbm = radio_map.signal_dbm[[radio_map.radio_of[f"ap{n}"] for n in range(40)]].T
    assert np.abs(mapped_dbm - true_dbm)[true_dbm > -80].mean() < 3


def test_unknown_access_points_change_nothing(radio_map):
    known = {"ap1": -60, "ap2": -75}
    alone, mixed, strange = (
        radio_map.log_likelihood(Scans.from_dicts([scan]))
        for scan in (known, known | {"new": -40}, {"new": -40})
    )
    np.testing.assert_array_equal(alone, mixed)
    assert strange is None
