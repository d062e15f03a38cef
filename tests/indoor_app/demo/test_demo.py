import pytest

import indoor_core
from hytra_jax import read_survey
from indoor_app.demo import pipeline
from indoor_app.tracking.walks import read_plans, read_walks


def test_the_simulated_site_is_written_as_a_users_files(tmp_path):
    pipeline.write_site(tmp_path, seed=0)
    survey, scans = read_survey(tmp_path / "survey.csv"), read_survey(tmp_path / "scans.csv")
    assert survey.labels.groupby("building")["floor"].nunique().to_dict() == {
        "North": 3,
        "South": 2,
    }
    assert scans.scans.access_points == survey.scans.access_points
    assert not scans.has("room")
    walks = read_walks(tmp_path / "walks")
    assert all(walk.imu and walk.scans and walk.pressure for walk in walks)
    assert set(read_plans(tmp_path / "walks", walks)) == {"1", "2", "3"}


def test_the_demo_leaves_a_users_folder_alone(tmp_path, hytra):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(indoor_core.InputError, match="holds no run"):
        hytra("demo", "--workdir", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
