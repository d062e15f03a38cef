import numpy as np
import pandas as pd
import pytest

from indoor_core import InputError, read_recording
from indoor_core.training.runs import is_same_data, open_run
from odometry_jax import datasets
from odometry_jax.config import default_data_config
from odometry_jax.datasets import load_data


def options(**settings):
    config = default_data_config()
    config.update(settings)
    return config


@pytest.fixture
def folder(tmp_path, make_walk, write_walk):
    for seed, name in enumerate(["ana/walk", "ana/other", "bö/walk"]):
        write_walk(make_walk(8, seed), tmp_path / f"{name}.csv")
    return tmp_path


def test_a_folder_comes_back_as_the_reader_gives_it(folder):
    data = load_data(options(path=str(folder), split_by="person"))
    assert [(e.recording.name, e.person) for e in data.train] == [
        ("ana/other", "ana"),
        ("ana/walk", "ana"),
        ("bö/walk", "bö"),
    ]
    got, want = data.train[2].recording, read_recording(folder / "bö/walk.csv")
    np.testing.assert_array_equal(got.imu.gyro_radps, want.imu.gyro_radps)
    np.testing.assert_array_equal(got.waypoints.xy_m, want.waypoints.xy_m)
    assert got.truth is None and got.imu.mag_ut is None and not data.test


@pytest.mark.parametrize("path", ["", "ana/walk.csv"])
def test_edited_waypoints_are_noticed(folder, path):
    before = load_data(options(path=str(folder / path)))
    table = folder / "ana/walk.waypoints.csv"
    waypoints = pd.read_csv(table)
    waypoints.loc[1, "x"] += 0.01
    waypoints.to_csv(table, index=False)
    assert not is_same_data(before.sha256, load_data(options(path=str(folder / path))).sha256)


def test_a_run_resumes_where_the_processor_rounds_differently(tmp_path, monkeypatch):
    config = options(sets=("simulated",), simulated_walks=3)
    before, simulate = load_data(config).sha256, datasets.simulate_walk

    def a_bit_off(*args, **settings):
        recording = simulate(*args, **settings)
        recording.imu.acc_mps2[:] = np.nextafter(recording.imu.acc_mps2, np.inf)
        return recording

    monkeypatch.setattr(datasets, "simulate_walk", a_bit_off)
    elsewhere = load_data(config).sha256
    assert elsewhere != before
    for sha256 in (before.split("|")[0], before, elsewhere):  # 0.2.0 stored the first alone.
        with open_run(tmp_path, config, sha256) as workdir:
            assert workdir == tmp_path


@pytest.mark.parametrize("test_path", ["bö", "bö/walk.csv"])
def test_a_test_walk_never_trains(folder, test_path):
    assert len(load_data(options(path=str(folder / "ana"), test_path=str(folder / test_path))).test)
    with pytest.raises(InputError, match="would train too, as bö/walk"):
        load_data(options(path=str(folder), test_path=str(folder / test_path)))


def test_sets_mix_by_weight(folder):
    mixed = options(path=str(folder), mix_with=("simulated",), simulated_walks=2, weights=(3, 1))
    entries = load_data(mixed).train
    assert [(e.weight, e.mixed_in) for e in entries] == [(3, False)] * 3 + [(1, True)] * 2
    mixed.weights = (1,)
    with pytest.raises(InputError, match="one positive number for each"):
        load_data(mixed)


def test_a_missing_public_set_says_where_to_put_it(monkeypatch, tmp_path):
    monkeypatch.setenv("HYTRA_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"ilc_site2 in \$HYTRA_DATA"):
        load_data(options())


def test_oxiod_and_ridi_are_tested_on_other_people_and_floors(real_data):
    data = load_data(options(sets=("oxiod", "ridi")))
    assert (len(data.train), len(data.test)) == (27, 11)
    assert not {e.person for e in data.train} & {e.person for e in data.test}
    assert {"user3", "user5", "hao", "yajie"} < {e.person for e in data.test}
