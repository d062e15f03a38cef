import functools
import hashlib
import http.server
import pickle
import runpy
import socket
import sys
import threading
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds

from hytra_jax import default_config, read_survey
from hytra_jax.datasets import builder, load_data, uji
from indoor_core import InputError

HEADER = "WAP001,WAP002,LONGITUDE,LATITUDE,FLOOR,BUILDINGID,SPACEID,USERID,PHONEID,TIMESTAMP\n"
FILES = {
    "trainingData.csv": HEADER + "-50,100,-7500.5,4864900,1,0,106,2,23,1371713733\n" * 3,
    "validationData.csv": HEADER + "100,-60,-7510.5,4864910,2,1,0,0,4,1380872703\n",
}


def load(**settings):
    config = default_config().data
    config.update({name: str(value) for name, value in settings.items()})
    return load_data(config)


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A tiny stand-in for UJIIndoorLoc, and no other copy within reach."""
    hashes = {name: hashlib.sha256(text.encode()).hexdigest() for name, text in FILES.items()}
    monkeypatch.setattr(uji, "SHA256", hashes)
    monkeypatch.setattr(uji.UjiIndoorLoc, "ACCESS_POINTS", 2)
    monkeypatch.setenv("HYTRA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("HYTRA_DATA", raising=False)
    (folder := tmp_path / "served").mkdir()
    for name, edit in (("ujiindoorloc.zip", ""), ("edited.zip", "\n")):
        with zipfile.ZipFile(folder / name, "w") as archive:
            for file, text in FILES.items():
                archive.writestr(f"UJIndoorLoc/{file}", text + edit)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(uji, "URL", f"http://127.0.0.1:{closed.getsockname()[1]}/uji.zip")
        yield folder


@pytest.fixture
def server(published):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=published)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_download_is_checked_and_then_cached(server, monkeypatch, tmp_path):
    monkeypatch.setattr(uji, "URL", f"{server}/edited.zip")
    with pytest.raises(InputError, match="not the published file"):
        load()
    assert not list((tmp_path / "cache").iterdir())

    monkeypatch.setattr(uji, "URL", f"{server}/ujiindoorloc.zip")
    assert (len(load().train), len(load().test)) == (3, 1)
    monkeypatch.setattr(uji, "URL", f"{server}/gone.zip")
    assert load().title == "UJIIndoorLoc"


def test_offline_error_says_where_to_put_the_file(published, tmp_path):
    with pytest.raises(InputError, match="`hytra demo` needs no download") as error:
        load()
    assert str(tmp_path / "cache" / "ujiindoorloc.zip") in str(error.value)


def test_a_zip_a_folder_a_csv_and_hytra_data_give_the_same(published, tmp_path, monkeypatch):
    zipfile.ZipFile(published / "ujiindoorloc.zip").extractall(tmp_path / "out")
    monkeypatch.setenv("HYTRA_DATA", str(published))
    paths = ["served/ujiindoorloc.zip", "out", "out/UJIndoorLoc/trainingData.csv"]
    for data in (load(), *(load(path=tmp_path / path) for path in paths)):
        assert data.train.scans.access_points == ("WAP001", "WAP002")
        assert data.test.xy_m.tolist() == [[-7510.5, 4864910]]
        assert data.train.has("room") and not data.test.has("room")
    with pytest.raises(InputError, match="differs from the published"):
        load(path=published / "edited.zip")
    with pytest.raises(InputError, match="does not exist"):
        load(path=tmp_path / "nothing.csv")


def test_the_cache_keeps_every_row_and_notices_a_change(simulated, tmp_path, monkeypatch, caplog):
    path = tmp_path / "survey.csv"
    simulated[0].to_csv(path, index=False)
    first, direct = load(path=path), read_survey(path)
    np.testing.assert_array_equal(first.train.scans.tokens(40), direct.scans.tokens(40))
    assert first.train.labels[direct.labels.columns].equals(direct.labels)

    with monkeypatch.context() as patch:
        patch.setattr(builder, "read_survey", None)  # A second parse would fail.
        again = load(path=path)
    assert again.sha256 == first.sha256 and again.train.labels.equals(first.train.labels)
    np.testing.assert_array_equal(again.train.scans.tokens(40), direct.scans.tokens(40))
    path.write_text(path.read_text().replace("North", "Nordh"))
    assert load(path=path).train.labels["building"][0] == "Nordh"
    assert not [record for record in caplog.records if record.name == "absl"]


@pytest.fixture
def no_bucket(monkeypatch):
    def refuse(path):
        pytest.fail(f"TFDS asked for {path}")

    monkeypatch.setattr(tfds.core.utils.gcs_utils, "exists", refuse)


@pytest.mark.parametrize("given", ["download", "manual_dir"])
def test_tfds_finds_ujiindoorloc_by_name(
    given, published, server, no_bucket, tmp_path, monkeypatch
):
    data_dir, config = tmp_path / "tfds", tfds.download.DownloadConfig(manual_dir=published)
    if given == "download":
        monkeypatch.setattr(uji, "URL", f"{server}/ujiindoorloc.zip")
        config = None
    tfds.builder("uji_indoor_loc", data_dir=data_dir).download_and_prepare(download_config=config)

    splits = tfds.data_source("uji_indoor_loc", data_dir=data_dir)
    assert (len(splits["train"]), len(splits["test"])) == (3, 1)
    scan = pickle.loads(pickle.dumps(splits["test"]))[0]  # As a loader's workers get it.
    info = splits["test"].dataset_info
    assert info.metadata["access_points"] == ["WAP001", "WAP002"]
    assert scan["rss_dbm"].tolist() == [-110, -60]
    assert (scan["xy_m"].tolist(), scan["time_s"]) == ([-7510.5, 4864910], 1380872703)
    assert (info.features["floor"].int2str(scan["floor"]), scan["room"]) == ("2", -1)
    assert "tensorflow" not in sys.modules


def test_tfds_slices_a_users_survey_by_scans_and_notices_an_edit(no_bucket, tmp_path):
    def prepared(scans):
        rows = "".join(f"{row % 2 - 1},{row}.1,0,{-30 - row},\n" for row in range(scans))
        (tmp_path / "survey.csv").write_text(f"floor,x,y,a,b\n{rows}0,0,0,,-50\n")
        survey = tfds.builder("user_survey", source=tmp_path / "survey.csv", data_dir=tmp_path)
        survey.download_and_prepare()
        return survey

    survey = prepared(49)
    first, rest = (survey.as_data_source(split=s) for s in ("train[:10%]", "train[10%:]"))
    assert (len(first), len(rest)) == (5, 45)
    scans = sorted([*first, *rest], key=lambda scan: scan["row"])[:49]
    assert [scan["rss_dbm"].tolist() for scan in scans] == [[-30 - n, -110] for n in range(49)]
    assert [scan["xy_m"][0] for scan in scans] == [n + 0.1 for n in range(49)]
    assert survey.info.features["floor"].names == ["-1", "0"]
    assert len(prepared(9).as_data_source(split="train")) == 10


def test_an_edited_plugin_reads_again_and_leaves_no_second_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("HYTRA_CACHE", str(tmp_path / "cache"))
    (tmp_path / "survey.csv").write_text("room,a\nhall,-40\nlab,-50\n")
    for rows, room in [([0], "hall"), ([1], "lab")]:
        (tmp_path / "plugin.py").write_text(
            "import hytra_jax\n"
            "@hytra_jax.DATASETS.register('edited')\n"
            "class Edited(hytra_jax.SurveyBuilder):\n"
            "    def surveys(self):\n"
            f"        return {{'train': hytra_jax.read_survey(self.source).take(np.array({rows}))}}"
        )
        runpy.run_path(str(tmp_path / "plugin.py"), {"np": np})
        assert load(name="edited", path=tmp_path / "survey.csv").train.labels["room"][0] == room
    assert len(list((tmp_path / "cache/parsed").iterdir())) == 1


def test_real_ujiindoorloc(real_data):
    data = load()
    assert (len(data.train), len(data.test)) == (19937, 1111)
    assert len(data.train.scans.access_points) == 520
    assert len(data.train.labels[["building", "floor", "room"]].drop_duplicates()) == 735


def test_real_tampere(real_data):
    data = load(name="tampere2017")
    assert (len(data.train), len(data.test)) == (697, 3951)
    assert set(data.train.labels["floor"]) == set("01234")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("survey/test.csv", "floor,a\n1,-51\n", "part of the training data"),
        ("test.csv", "floor,b\n1,-51\n", "shares no access point"),
        ("test.csv", "room,a\nhall,-51\n", "none of the labels"),
        ("test.csv", "floor,a\nF1,-51\n", "No floor of .*'F1'"),
        ("test.csv", "lon,lat,a\n9,53,-51\n", "longitude and latitude"),
    ],
)
def test_a_test_set_that_would_mislead_is_refused(tmp_path, name, text, message):
    (tmp_path / "survey").mkdir()
    (tmp_path / "survey/train.csv").write_text("floor,x,y,a\n1,0,0,-50\n2,5,5,-60\n")
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        load(path=tmp_path / "survey", test_path=tmp_path / name)


def test_real_uci_rooms(real_data):
    data = load(path=real_data / "uci_wireless/wifi_localization.txt")
    assert data.test.labels["room"].value_counts().to_dict() == dict.fromkeys("1234", 150)
    assert set(data.train.scans.counts) == {7}
