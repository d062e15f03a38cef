import json
import shutil

import numpy as np
import pandas as pd
import pytest

from hytra_jax import Locator, Scans
from hytra_jax.training.fine_tune import seen_before
from indoor_app import cli
from indoor_core import InputError

FAR_M = np.array([565_000.0, 5_932_000.0])  # UTM, where float32 has half-metre steps.
HOSTILE = "<b>=1+1$x$"


def as_dicts(table):
    return [row.dropna().to_dict() for _, row in table.iloc[:, 6:].iterrows()]


@pytest.fixture(scope="module")
def tables(simulated):
    moved = [table.replace({"room": {"N101": HOSTILE}}) for table in simulated]
    for table in moved:
        table[["x", "y"]] += FAR_M
    return moved


@pytest.fixture(scope="module")
def run(tables, small_flags, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    for name, table in zip(("train.csv", "test.csv"), tables, strict=True):
        table.to_csv(folder / name, index=False)
    data = [f"--config.data.path={folder}/train.csv", f"--config.data.test_path={folder}/test.csv"]
    cli.run([*small_flags, *data, f"--workdir={folder}/run"])
    return folder


@pytest.fixture(scope="module")
def locator(run):
    return Locator.load(run / "run")


def test_a_run_learns_and_keeps_its_files(run, tables):
    metrics = json.loads((run / "run/metrics.json").read_text())
    assert metrics["scored_on"] == "the test set"
    assert metrics["floor_accuracy"] > 0.97
    assert metrics["room_accuracy"] > 0.8
    assert metrics["mean_error"] < 2.5
    assert metrics["knn"]["mean_error"] < 2.5
    assert 0.9 <= metrics["coverage95"] <= 1

    predictions = pd.read_csv(run / "run/predictions.csv")
    error = np.linalg.norm(predictions[["x", "y"]] - tables[1][["x", "y"]], axis=1)
    assert error.mean() == pytest.approx(metrics["mean_error"], abs=1e-3)
    assert abs(predictions["confidence"].mean() - metrics["room_accuracy"]) < 0.1
    assert set(pd.read_csv(run / "run/split.csv")["split"]) == {"train", "holdout"}
    assert list((run / "run/training").glob("*/tensorboard/events.*"))


def test_the_report_is_whole_and_self_contained(run):
    page = (run / "run/report.html").read_text()
    for title in ("Confusion", "Error by floor", "Learning curves", "Attention", "-NN", "param"):
        assert title in page
    assert page.count("<img") == page.count('src="data:image/png') == 6
    assert "<b>" not in page


def test_a_moved_model_gives_the_same_fixes_through_each_interface(run, hytra, locator, tables):
    shutil.copytree(run / "run/model", run / "elsewhere")
    shuffled = tables[1].iloc[:, 6:].sample(frac=1, axis="columns", random_state=0)
    shuffled.rename(columns=str.upper).assign(stranger=-40).to_csv(run / "scans.csv", index=False)
    hytra("locate", run / "scans.csv", "--model", run / "elsewhere", "--out", run / "fixes.csv")
    fixes, kept = pd.read_csv(run / "fixes.csv"), pd.read_csv(run / "run/predictions.csv")
    pd.testing.assert_frame_equal(fixes, kept[fixes.columns])
    assert not fixes["room"].str.startswith("=").any()

    direct = locator.locate(as_dicts(tables[1]))
    np.testing.assert_array_equal(direct[["floor", "x", "y"]], fixes[["floor", "x", "y"]])
    assert HOSTILE in set(direct["room"])
    scores = json.loads(hytra("evaluate", run / "test.csv", "--model", run / "elsewhere", "--json"))
    assert scores.items() <= json.loads((run / "run/metrics.json").read_text()).items()
    with pytest.raises(InputError, match="exists"):
        hytra("locate", run / "scans.csv", "--model", run / "run", "--out", run / "fixes.csv")


def test_even_nonsense_scans_get_a_place_that_exists(locator, tables):
    rng, names = np.random.default_rng(0), tables[0].columns[6:]
    scans = [{n: rng.uniform(-95, -30) for n in rng.choice(names, 6)} for _ in range(200)]
    levels = ["building", "floor", "room"]
    surveyed = set(tables[0][levels].itertuples(index=False))
    assert set(locator.locate(scans)[levels].itertuples(index=False)) <= surveyed


def test_empty_and_foreign_scans_have_no_place_and_disturb_no_other(locator, tables):
    scan = as_dicts(tables[1].head(1))[0]
    fixes = locator.locate([{}, scan, dict.fromkeys("abcde", -50)])
    assert list(fixes["status"]) == ["unknown", "ok", "unknown"]
    assert fixes.iloc[[0, 2], 2:].isna().all(axis=None)
    solo = locator.locate([scan])
    np.testing.assert_allclose(fixes.loc[[1], ["x", "y"]], solo[["x", "y"]], 0, 2e-3)


def test_the_distribution_over_places_peaks_near_the_truth(locator, tables):
    scans, site = [*as_dicts(tables[1].head(9)), {}], locator.site
    probability = np.exp(locator.place_log_probability(scans))
    np.testing.assert_allclose(probability.sum(axis=1), 1, atol=1e-4)
    assert np.ptp(probability[-1]) == 0
    likeliest = probability[:9].argmax(axis=1)
    assert set(site.place_floor[likeliest]) == {0}
    miss_m = site.origin_m + site.place_xy_m[likeliest] - tables[1][["x", "y"]][:9]
    assert np.linalg.norm(miss_m, axis=1).mean() < 4


@pytest.mark.parametrize(
    "change",
    [
        lambda scan: dict(sorted(scan.items(), key=lambda item: -item[1])[:6]),
        lambda scan: {name: dbm - 6 for name, dbm in scan.items()},
    ],
    ids=["only the six loudest", "a deafer phone"],
)
def test_the_radius_still_holds(locator, tables, change):
    fixes = locator.locate(map(change, as_dicts(tables[1])))
    error = np.linalg.norm(fixes[["x", "y"]] - tables[1][["x", "y"]], axis=1)
    assert (error <= fixes["radius"]).mean() >= 0.9


def test_another_run_is_refused_and_the_workdir_is_left_alone(run, small_flags, hytra):
    before = (run / "run/metrics.json").read_text()
    flags = [*small_flags, f"--config.data.path={run}/test.csv", f"--workdir={run}/run"]
    with pytest.raises(InputError, match=r"different run: its data\.path"):
        hytra(*flags)
    assert (run / "run/metrics.json").read_text() == before


def test_fine_tuning_admits_what_is_new_and_keeps_the_rest(run, tables, small_flags, hytra):
    def annex(table):
        """The south building's ground floor again, as a new building with its own network."""
        table = table[(table["building"] == "South") & (table["floor"] == 1)]
        table = table.assign(building="Annex", x=table["x"] + 100)
        return table.rename(columns=lambda name: name.replace("02:", "06:"))

    annex(tables[0]).to_csv(run / "annex.csv", index=False)
    data = [f"--config.data.path={run}/annex.csv", f"--config.init_from={run}/run"]
    hytra(*small_flags, *data, "--config.steps=200", f"--workdir={run}/tuned")
    tuned = Locator.load(run / "tuned")
    for table in (tables[1], annex(tables[1])):
        fixes, table = tuned.locate(as_dicts(table)), table.reset_index()
        assert (fixes["building"] == table["building"]).mean() > 0.97
        assert np.linalg.norm(fixes[["x", "y"]] - table[["x", "y"]], axis=1).mean() < 3
    assert not seen_before(Scans.from_dicts(as_dicts(tables[1])), tuned).any()
    assert seen_before(Scans.from_dicts(as_dicts(tables[0])), tuned).all()
    # A fresh network begins far above this.
    history = next((run / "tuned/training/final/checkpoints").glob("*/history/metadata"))
    assert json.loads(history.read_text())[0]["loss/floor"] < 0.5


def test_a_stored_model_survives_a_new_setting(run, locator, tables, tmp_path):
    shutil.copytree(run / "run/model", tmp_path / "model")
    stored = json.loads((tmp_path / "model/model.json").read_text())
    for setting in ("max_readings", "loudness_power", "pass_attention", "network"):
        del stored["parts"]["locator"]["config"][setting]
    (tmp_path / "model/model.json").write_text(json.dumps(stored))
    scans = as_dicts(tables[1].head(20))
    pd.testing.assert_frame_equal(Locator.load(tmp_path).locate(scans), locator.locate(scans))


@pytest.mark.parametrize(
    ("variant", "flags"),
    [
        ("paper_sao_1l", ["--config.model.sao_degree=8"]),
        ("hytra_2_2", ["--config.model.components=20", "--config.model.attention_heads=2"]),
    ],
)
def test_the_papers_models_learn_with_their_dropout_and_reload(run, hytra, variant, flags):
    sizes = ["--config.model.width=16", "--config.model.feed_forward_width=16"]
    sizes += ["--config.epochs=60"]
    sizes += ["--config.optimizer.learning_rate=0.01", "--config.optimizer.reports=1"]
    data = [f"--config.data.path={run}/train.csv", f"--config.data.test_path={run}/test.csv"]
    config = f"--config=configs/hytra_hf.py:{variant}"
    hytra(config, *sizes, *flags, *data, "--workdir", run / variant)
    scores = json.loads(hytra("evaluate", run / "test.csv", "--model", run / variant, "--json"))
    assert scores.items() <= json.loads((run / variant / "metrics.json").read_text()).items()
    assert scores["floor_accuracy"] > 0.9
