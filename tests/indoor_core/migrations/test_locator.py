import numpy as np
import pytest

from indoor_core.migrations.locator import locator_from_v1


def test_two_stored_spellings_of_one_radio_become_one_slot():
    names = ["02:0a:11:22:33:01", "2:a:11:22:33:1", "2:a:11:22:33:2", "lobby"]
    description = {
        "config": {"network": "default"},
        "familiarity": {"power": 2 * (40 / 110) ** 4, "readings": 2.0},
        "site": {"access_points": names},
    }
    arrays = {
        "scans.starts": np.array([0, 2, 5, 6]),
        "scans.access_point": np.int32([1, 3, 1, 2, 0, 0]),
        "scans.rss": np.float32([-40, -50, -41, -51, -61, -42]),
        "weights.summary.embedding.embedding": np.float32([[1], [3], [5], [7]]),
    }
    before = {name: array.copy() for name, array in arrays.items()}
    new, merged = locator_from_v1(description, arrays)

    want = ["02:0a:11:22:33:01", "unused slot 1", "02:0a:11:22:33:02", "lobby"]
    assert new["site"]["access_points"] == want
    assert new["outside"] == pytest.approx({"fewest_readings": 2, "loudness_mean_dbm": -60})
    assert merged["scans.starts"].tolist() == [0, 2, 4, 5]
    assert merged["scans.access_point"].tolist() == [0, 3, 0, 2, 0]
    assert merged["scans.rss"].tolist() == [-40, -50, -41, -51, -42]
    assert merged["weights.summary.embedding.embedding"].ravel().tolist() == [2, 3, 5, 7]
    np.testing.assert_equal(arrays, before)
    assert "familiarity" in description and names[1] == "2:a:11:22:33:1"
