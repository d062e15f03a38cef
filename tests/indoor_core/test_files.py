import os
from pathlib import Path

import pytest

from indoor_core import InputError
from indoor_core.files import refuse_same_file


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("real").mkdir()
    Path("real/old.csv").write_text("kept")
    Path("linked").symlink_to("real")
    Path("dangling.csv").symlink_to("real/new.csv")
    Path("hard.csv").hardlink_to("real/old.csv")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("new.csv", "./real/../new.csv"),
        ("real/deep/new.csv", "linked/deep/new.csv"),
        ("real/new.csv", "dangling.csv"),
        ("real/old.csv", "hard.csv"),
    ],
)
def test_one_file_under_two_names_is_refused(first, second):
    with pytest.raises(InputError, match="--out and --plot are one file"):
        refuse_same_file({"--out": first, "--log": None, "--plot": second})
    with pytest.raises(InputError, match="--out would replace the input"):
        refuse_same_file({"--out": first}, [None, second])


def test_different_files_and_devices_pass():
    outputs = {"a": "new.csv", "b": "real/new.csv", "c": os.devnull, "d": os.devnull}
    refuse_same_file(outputs, ["real/old.csv", "hard.csv"])
    assert [path.name for path in Path("real").iterdir()] == ["old.csv"]


def test_letter_case_counts_as_the_file_system_counts_it(monkeypatch):
    outputs = {"--out": "Track.csv", "--plot": "track.csv"}
    if not Path("REAL").exists():
        refuse_same_file(outputs)

    def exists_in_any_case(path):
        return any(path.name.lower() == other.name.lower() for other in path.parent.iterdir())

    monkeypatch.setattr(Path, "exists", exists_in_any_case)
    with pytest.raises(InputError, match="are one file"):
        refuse_same_file(outputs)
