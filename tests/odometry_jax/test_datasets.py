import numpy as np
import pandas as pd
import pytest
import tensorflow_datasets as tfds

from indoor_core import InputError, read_recording
from indoor_core.waypoints import cite_waypoints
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
    assert cite_waypoints(got.waypoints, np.array([1])).endswith("walk.waypoints.csv, line 3")
    assert got.truth is None and got.imu.mag_ut is None and not data.test


@pytest.mark.parametrize("path", ["", "ana/walk.csv"])
def test_edited_waypoints_are_noticed(folder, path):
    before = load_data(options(path=str(folder / path)))
    table = folder / "ana/walk.waypoints.csv"
    waypoints = pd.read_csv(table)
    waypoints.loc[1, "x"] += 0.01
    waypoints.to_csv(table, index=False)
    assert before.sha256 != load_data(options(path=str(folder / path))).sha256


def test_data_is_the_same_where_the_processor_rounds_differently(monkeypatch):
    config = options(sets=("simulated",), simulated_walks=3)
    before, simulate = load_data(config).sha256, datasets.simulate_walk

    def a_bit_off(*args, **settings):
        recording = simulate(*args, **settings)
        recording.imu.acc_mps2[:] = np.nextafter(recording.imu.acc_mps2, np.inf)
        return recording

    monkeypatch.setattr(datasets, "simulate_walk", a_bit_off)
    assert load_data(config).sha256 == before


def test_a_run_kept_among_the_walks_does_not_change_them(folder):
    before = load_data(options(path=str(folder))).sha256
    (folder / "runs").mkdir()
    (folder / "runs/config.json").write_text("{}")
    assert load_data(options(path=str(folder))).sha256 == before


def test_a_plugins_walks_are_known_by_their_arrays(make_walk):
    walk = make_walk(8, 0)
    datasets.DATASETS.register("mine")(lambda _: {"train": [datasets.Entry(walk, "ana", "hand")]})
    before = load_data(options(sets=("mine",))).sha256
    assert load_data(options(sets=("mine",))).sha256 == before
    walk = make_walk(8, 1)
    assert load_data(options(sets=("mine",))).sha256 != before


@pytest.fixture
def published_mall(tmp_path):
    """The SHA-256 of "a" ends in 9 in decimal, and that of "e" in 0."""
    for floor, trace in [("F1", "a"), ("F2", "e")]:
        rows = [f"{1000 * s}\tTYPE_WAYPOINT\t{s}\t{ord(trace)}" for s in (0, 2)]
        for ms in range(0, 2001, 20):
            rows.append(f"{ms}\tTYPE_ACCELEROMETER\t{ord(trace) / 1e3}\t0\t9.8\t3")
            rows.append(f"{ms}\tTYPE_GYROSCOPE\t0\t0\t0.01\t3")
        (traces := tmp_path / "ilc_site2" / floor / "path_data_files").mkdir(parents=True)
        (traces / f"{trace}.txt").write_text("\n".join(rows) + "\n")
        (traces.parent / "floor_info.json").write_text("{}")
    return tmp_path / "ilc_site2"


def test_the_mall_as_published_trains(published_mall, monkeypatch):
    monkeypatch.setenv("HYTRA_DATA", str(published_mall.parent))
    data = load_data(options())
    assert [entry.recording.name for entry in data.train] == ["a"]
    assert [entry.recording.name for entry in data.test] == ["e"]
    walks = [entry.recording for entry in load_data(options(path=str(published_mall))).train]
    assert [(len(walk.imu.time_s), len(walk.waypoints)) for walk in walks] == [(101, 2)] * 2


def test_tfds_prepares_walks_from_manual_dir(published_mall, tmp_path, monkeypatch):
    monkeypatch.delenv("HYTRA_DATA", raising=False)
    builder = tfds.builder("ilc_site2", data_dir=tmp_path / "tfds")
    with pytest.raises(InputError, match="There is no ilc_site2"):
        builder.download_and_prepare()
    builder.download_and_prepare(download_config=tfds.download.DownloadConfig(manual_dir=tmp_path))
    (walk,) = builder.as_data_source(split="test")
    assert walk["name"] == b"e" and walk["imu"]["acc_mps2"].tolist() == [[0.101, 0, 9.8]] * 101
    assert walk["waypoints"]["xy_m"].tolist() == [[0, 101], [2, 101]]
    assert walk["truth"]["xy_m"].shape == (0, 2)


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
