import os

import numpy as np
import pytest

from indoor_app import compilation_cache
from indoor_core import cache
from indoor_core.notes import collect_notes, note


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HYTRA_CACHE", str(tmp_path))


def test_pruning_deletes_what_was_used_longest_ago(tmp_path):
    for name, (read_s, written_s) in {"read": (9, 1), "stale": (2, 2), "new": (3, 8)}.items():
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (read_s, written_s))
    cache.prune(tmp_path, 29)
    assert {path.name for path in tmp_path.iterdir()} == {"read", "new"}


def test_a_copy_repeats_its_notes_and_a_damaged_one_is_replaced(tmp_path):
    calls = []

    def parse():
        calls.append(note("Left out a row."))
        return {"x": np.array([1e9 + 0.1]), "labels": ["ü", None]}

    for _ in range(2):
        with collect_notes() as notes:
            data = cache.parsed_once("walk", "1", parse)
        assert (data["x"][0], data["labels"]) == (1e9 + 0.1, ["ü", None])
        assert notes == ["Left out a row."] and len(calls) == 1
    (copy,) = (tmp_path / "parsed").iterdir()
    for count, damaged in enumerate([copy.read_bytes()[:-9], b"", b"7"], start=2):
        copy.write_bytes(damaged)
        assert cache.parsed_once("walk", "1", parse)["labels"] and len(calls) == count


def test_parsed_copies_keep_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MAX_PARSED_BYTES", 2000)
    for key in "abcd":
        cache.parsed_once(key, "1", lambda: {"x": np.zeros(100)})
    assert len(list((tmp_path / "parsed").iterdir())) == 2


def test_compiled_programs_keep_to_the_limit_but_not_in_the_users_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(compilation_cache, "MAX_COMPILED_BYTES", 25)
    for folder, kept in [(tmp_path / "mine", 4), (tmp_path / "compiled", 2)]:
        monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(folder))
        with compilation_cache.compilation_cache():
            folder.mkdir()
            for name in "abcd":
                (folder / f"{name}-cache").write_bytes(bytes(10))
        assert len(list(folder.iterdir())) == kept
