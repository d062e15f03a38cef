import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from configs.hytra_hf import get_config
from hytra_jax import Locator, Survey, read_survey, train_locator
from hytra_jax.datasets import load_data
from hytra_jax.training.metrics import compare, summarise


def test_neighbours_agree_with_a_dense_search(simulated, surveys, tmp_path):
    config = get_config("knn")
    config.model.neighbours = 5
    train_locator(surveys[0], config).locator.save(tmp_path)
    fixes = Locator.load(tmp_path).locate(surveys[1])

    train, test = (table.iloc[:, 6:].to_numpy() for table in simulated)
    weakest = np.nanmin(train) - 1
    train, test = (np.nan_to_num((x - weakest).clip(0) / -weakest) ** np.e for x in (train, test))
    for distance, fix in zip(cdist(test, train, "braycurtis"), fixes.itertuples(), strict=True):
        near = simulated[0].iloc[:, :5].assign(weight=1 / distance).nlargest(5, "weight")
        floor = near.groupby(["building", "floor"])["weight"].sum().idxmax()
        near = near[(near["building"] == floor[0]) & (near["floor"] == floor[1])]
        assert (fix.building, fix.floor) == floor
        want = np.average(near[["x", "y"]], axis=0, weights=near["weight"])
        np.testing.assert_allclose([fix.x, fix.y], want, atol=2e-3)


def test_the_stored_forest_votes_as_scikit_learn_does(simulated, surveys, tmp_path):
    from sklearn.ensemble import RandomForestClassifier

    config = get_config("forest")
    config.model.trees, config.holdout.refit = 7, True
    train_locator(surveys[0], config).locator.save(tmp_path)
    locator = Locator.load(tmp_path)

    train, test = (table.iloc[:, 6:].fillna(-110).to_numpy() for table in simulated)
    floor = simulated[0].groupby(["building", "floor"]).ngroup()
    want = RandomForestClassifier(7, random_state=0).fit(train, floor).predict_proba(test)
    got = locator.estimator.estimate(locator.known(surveys[1]))
    np.testing.assert_array_equal(got.floor, want.argmax(axis=1))
    np.testing.assert_allclose(got.probability, want.max(axis=1))


@pytest.mark.parametrize(
    ("labels", "kind"),
    [
        (["building", "floor", "room", "x", "y", "device"], "phones and areas"),
        (["floor", "x", "y"], "areas"),
        (["x", "y"], "areas"),
        (["room"], "rows"),
        (["building"], "rows"),
    ],
)
def test_any_subset_of_labels_trains(surveys, labels, kind):
    survey = Survey(surveys[0].scans, surveys[0].labels[labels])
    trained = train_locator(survey, get_config("knn"))
    assert trained.holdout_kind == kind
    assert 0.1 <= (trained.split == "holdout").mean() <= 0.35
    given = [name for name in labels if name != "device"] + ["sigma", "radius"] * ("x" in labels)
    assert list(trained.locator.locate([{}])) == ["scan", "status", *given, "confidence"]


def test_held_out_predictions_name_the_surveys_own_rows(simulated, hytra, tmp_path):
    simulated[0].to_csv(tmp_path / "survey.csv", index=False)
    flags = [f"--config.data.path={tmp_path}", f"--workdir={tmp_path}/run"]
    for _ in range(2):  # The run's own files, inside the data's folder, are not data.
        hytra("--config=configs/hytra_hf.py:knn", *flags)
    split, fixes = (pd.read_csv(tmp_path / "run" / f"{n}.csv") for n in ("split", "predictions"))
    assert set(split["split"][fixes["scan"]]) == {"holdout"}
    assert list(simulated[0]["x"][fixes["scan"]]) == list(fixes["true_x"])


def test_longitude_and_latitude_come_back(simulated, tmp_path):
    table = simulated[0].rename(columns={"x": "lon", "y": "lat"})
    table["lon"], table["lat"] = 9 + table["lon"] / 66_000, 53.5 + table["lat"] / 111_000
    table.to_csv(tmp_path / "survey.csv", index=False)
    survey = read_survey(tmp_path / "survey.csv")
    fixes = train_locator(survey, get_config("knn")).locator.locate(survey)
    np.testing.assert_allclose(fixes[["longitude", "latitude"]], table[["lon", "lat"]], 0, 1e-7)


def test_real_uji_neighbours_score_as_is_known(real_data):
    config = get_config("knn")
    config.model.neighbours = 13
    data = load_data(config.data)
    scores = summarise(compare(train_locator(data.train, config).locator, data.test))
    assert scores["floor_accuracy"] > 0.945
    assert scores["mean_error"] < 6.8
