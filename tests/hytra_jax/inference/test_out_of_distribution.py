import numpy as np
import pytest
from scipy import special, stats

from configs.hytra_hf import get_config
from hytra_jax import Scans, train_locator
from hytra_jax.inference.out_of_distribution import OUTSIDE_PRIOR, Heard, OutsideDetector
from indoor_app.demo.simulated_site import DemoSite
from indoor_core.simulators.radio import Phone


@pytest.fixture(scope="module")
def locator(surveys):
    return train_locator(surveys[0], get_config("knn")).locator


def test_the_probability_is_bayes_rule():
    rng = np.random.default_rng(0)
    loudest_dbm, distance = rng.uniform(-95, -40, (50, 4)), rng.uniform(0.05, 0.95, 50)
    distance[:5] = np.nan
    known = rng.integers(4, 12, 50)
    heard = Heard(loudest_dbm, known, listed=np.full(50, 12))
    got = OutsideDetector(8.0, -1.0, 0.5, -62.0, 8.0).probability(heard, distance)

    def likelihood(mismatch_mean, mismatch_sd, mean_dbm):
        density = stats.t.pdf(special.logit(distance), 15, mismatch_mean, mismatch_sd)
        return np.nan_to_num(density, nan=1) * stats.norm.pdf(loudest_dbm.mean(1), mean_dbm, 8)

    outside = OUTSIDE_PRIOR * likelihood(1, 1, -77) * np.maximum(8 / known, 1) ** 3
    inside = (1 - OUTSIDE_PRIOR) * likelihood(-1, 0.5, -62)
    np.testing.assert_allclose(got, outside / (outside + inside))


def test_scans_45_m_outside_are_unknown_or_covered(locator):
    site, rng = DemoSite(seed=3), np.random.default_rng(0)
    sides_m = np.array([[20, 88, 1.2], [25, -45, 1.2], [-45, 20, 1.2], [94, 20, 1.2]])
    rss_dbm = np.vstack([site.radio.scan_dbm(sides_m, Phone.random(rng), rng) for _ in range(200)])
    fixes = locator.locate(dict(zip(site.access_points, row, strict=True)) for row in rss_dbm)
    error_m = np.linalg.norm(fixes[["x", "y"]] - np.tile(sides_m[:, :2], (200, 1)), axis=1)
    honest = ((fixes["status"] == "unknown") | (error_m <= fixes["radius"])).to_numpy()
    north, south, west, east = honest.reshape(-1, 4).mean(axis=0)
    assert min(north, south, west) >= 0.9
    assert east >= 0.8  # Some of its fixes are at the far end, beyond WIFI_RANGE_M.


def test_other_phones_inside_stay_located_with_a_small_radius(locator):
    table = DemoSite(seed=3).survey(phones=12, scans_a_room=1, seed=5)
    fixes = locator.locate(table.iloc[:, 6:].to_dict("records"))
    assert (fixes["status"] == "ok").all()
    assert (fixes["radius"] < 20).mean() > 0.96


def test_new_access_points_are_ignored_and_a_short_list_is_not_a_travelled_hotspot(
    locator, simulated
):
    here = simulated[1].iloc[0, 6:].dropna().to_dict()
    others = {f"other{n}": -45 - n for n in range(20)}
    loudest = dict(sorted(here.items(), key=lambda reading: -reading[1])[:2])
    hotspot, faint = {next(iter(here)): -40}, dict.fromkeys(list(here)[:4], -91)
    scans = [here, here | others, loudest, faint, faint | others, hotspot | others, others]
    fixes = locator.locate(scans)
    assert list(fixes["status"]) == ["ok"] * 3 + ["unknown"] * 4
    assert fixes.iloc[0, 1:].equals(fixes.iloc[1, 1:])
    assert list(locator.outside_probability(scans) > 0.5) == [False] * 3 + [True] * 4
    assert len(locator.locate(Scans.from_dicts([]))) == 0
