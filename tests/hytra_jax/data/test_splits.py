import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from hytra_jax import Scans, Site, Survey, default_config
from hytra_jax.data.splits import choose_holdout


def holdout_of(survey, **settings):
    config = default_config()
    config.holdout.update(settings)
    return choose_holdout(survey, Site.of(survey, config.model), config.holdout, seed=0)


def grid(step_m, phones):
    """Each phone visits the same points of a 40 x 20 m floor."""
    x_m, y_m = np.mgrid[0:40:step_m, 0:20:step_m].reshape(2, -1).astype(float)
    labels = pd.concat(pd.DataFrame({"x": x_m, "y": y_m, "device": f"p{n}"}) for n in range(phones))
    return Survey(Scans.from_dicts([{"ap": -50}] * len(labels)), labels.reset_index(drop=True))


def gaps_m(survey, rows, held):
    return KDTree(survey.xy_m[~held]).query(survey.xy_m[rows])[0]


def test_a_dense_survey_loses_whole_areas_unless_the_first_fit_is_kept():
    survey = grid(0.5, phones=1)
    areas, places = holdout_of(survey), holdout_of(survey, refit=False)
    assert (areas.kind, places.kind) == ("areas", "places")
    assert np.median(gaps_m(survey, areas.scored, areas.held)) >= 1
    assert gaps_m(survey, areas.held, areas.held).max() <= 4  # Even in a corner.
    assert gaps_m(survey, places.held, places.held).max() < 1


def test_phones_that_share_their_points_are_held_out_with_new_areas():
    survey = grid(2, phones=5)
    held, kind, new_phone, _ = holdout_of(survey)
    assert kind == "phones and areas"
    assert set(survey.labels["device"][new_phone]).isdisjoint(survey.labels["device"][~held])
    assert (held & ~new_phone).any() and gaps_m(survey, held & ~new_phone, held).min() >= 2


def test_a_phone_that_alone_surveyed_a_building_is_kept(surveys):
    labels = surveys[0].labels.copy()
    labels.loc[labels["building"] == "South", "device"] = "the only phone there"
    new_phone = holdout_of(Survey(surveys[0].scans, labels)).new_phone
    assert new_phone.any() and not new_phone[labels["building"] == "South"].any()


def test_each_building_orders_its_own_floors():
    floors = [("Berlin", "UG"), ("Berlin", "EG"), ("Berlin", "1OG")]
    floors += [("London", "G"), ("London", "UG"), ("London", "1F")]
    labels = pd.DataFrame(floors[::-1], columns=["building", "floor"])
    survey = Survey(Scans.from_dicts([{"ap": -50}] * 6), labels)
    assert Site.of(survey, default_config().model).floors == tuple(floors)
