import json

import numpy as np
import pytest

from indoor_core import InputError
from indoor_core.migrations import models
from indoor_core.migrations.runs import upgrade_run
from indoor_core.migrations.versions import format_version
from indoor_core.model_folder import ModelPart, load_part, save_model


@pytest.mark.parametrize(("version", "message"), [(3, "newer"), ("2", "damaged"), (-1, "damaged")])
def test_an_unknown_format_is_refused(version, message):
    with pytest.raises(InputError, match=message):
        format_version({"format_version": version}, 2, "a.json")


def test_only_an_older_part_passes_through_its_migration(tmp_path, monkeypatch):
    def to_metres(description, arrays):
        return description | {"unit": "m"}, {"x": arrays["x"] / 100}

    monkeypatch.setitem(models._STEPS[1], "part", to_metres)
    save_model(tmp_path, {"part": ModelPart({}, {"x": np.array([250.0])})})
    assert load_part(tmp_path, "part").arrays["x"] == [250]
    (tmp_path / "model/model.json").write_text(
        json.dumps({"format_version": 1, "parts": {"part": {}}})
    )
    description, arrays = load_part(tmp_path, "part")
    assert description == {"unit": "m"} and arrays["x"] == [2.5]


@pytest.mark.parametrize(
    ("experiment", "number", "key"),
    [
        ("wifi", {}, "data_sha256"),
        ("odometry", {}, "walks_sha256"),
        ("odometry", {"format_version": 1}, "data_sha256"),
    ],
)
def test_only_an_old_hash_of_parsed_walks_is_kept_apart(experiment, number, key):
    record = upgrade_run({"data_sha256": "abc", **number}, experiment, "config.json")
    assert record == {key: "abc", **number}
