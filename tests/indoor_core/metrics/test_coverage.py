import numpy as np
import pytest
from scipy.stats import rayleigh

from indoor_core.metrics.coverage import covering_scale, radius_in_sigmas


@pytest.mark.parametrize("probability", [0.5, 0.95, 0.999])
def test_the_radius_is_rayleighs_quantile(probability):
    assert radius_in_sigmas(probability) == pytest.approx(rayleigh.ppf(probability))


@pytest.mark.parametrize("cases", [19, 39, 199])
def test_a_calibrated_region_holds_95_percent_of_new_cases(cases):
    holdouts = np.random.default_rng(cases).uniform(size=(2000, cases))
    # A uniform case lies under a scale with a chance that is the scale itself.
    covered = np.mean([covering_scale(needed, default=0.0) for needed in holdouts])
    assert covered == pytest.approx(0.95, abs=0.004)


def test_too_few_cases_can_only_raise_the_default():
    assert covering_scale(np.array([0.1, np.nan, 0.2]), default=1.0) == 1.0
    assert covering_scale(np.array([0.1, 3.0]), default=1.0) == 3.0
    assert covering_scale(np.array([]), default=1.0) == 1.0
