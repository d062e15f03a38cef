import subprocess
import sys

import pytest

from indoor_core import InputError

FUSE, TRACK = ("fuse", "--fixes=none.csv"), ("track", "none.csv", "--model=none")


@pytest.mark.parametrize(
    "argv",
    [
        (*TRACK, "--out=a.png", "--plot=a.png"),
        (*TRACK, "--out=a.png", "--plot=link.png", "--overwrite"),
        (*FUSE, "--out=n.csv", "--save_noise={folder}/n.csv"),
    ],
)
def test_two_outputs_cannot_be_one_file(hytra, tmp_path, monkeypatch, argv):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "link.png").symlink_to("a.png")
    with pytest.raises(InputError, match="are one file"):  # Before any input is missed.
        hytra(*(word.format(folder=tmp_path) for word in argv))


def test_nor_can_the_shell_make_them_one(tmp_path, pytestconfig):
    command = [sys.executable, pytestconfig.rootpath / "main.py", *FUSE, "--save_noise=n.csv"]
    with (tmp_path / "n.csv").open("w") as out:
        result = subprocess.run(command, stdout=out, stderr=subprocess.PIPE, cwd=tmp_path)
    assert b"Standard output and --save_noise are one file" in result.stderr
