import dataclasses
import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from hytra_jax import Locator
from indoor_app import cli
from indoor_app.demo import simulated_site
from indoor_app.export import graphs, locator, odometer
from indoor_core.errors import InputError
from indoor_core.recording import Imu
from odometry_jax import Odometer

DOCS = Path(__file__).parents[3] / "docs" / "export.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", DOCS.read_text(), re.S)


@pytest.fixture(scope="module")
def exported(venue, tmp_path_factory):
    """A folder with the files that the examples open."""
    folder = tmp_path_factory.mktemp("onnx")
    cli.run(["export", f"--model={venue}", f"--out={folder / 'locator.onnx'}"])
    for suffix in ("onnx", "onnx.json"):
        (folder / f"locator.odometer.{suffix}").rename(folder / f"odometer.{suffix}")
    return folder


@pytest.fixture
def example(exported, monkeypatch):
    def load(index):
        monkeypatch.chdir(exported)
        exec(EXAMPLES[index], names := {})
        return names

    return load


@pytest.fixture(scope="module")
def walk():
    return simulated_site.DemoSite().walk(simulated_site.BUILDINGS[0], [2, 1], 2, seed=7)


def test_the_example_gives_the_locators_fixes(example, venue, walk):
    scans = [dict(scan.rss_dbm) for scan in walk.scans]
    names, others = list(scans[0]), {f"other {n}": -50 for n in range(600)}
    scans += [{}, {"other": -40}, {names[0]: -60, **others}, {names[0].upper(): -45}]
    scans += [dict.fromkeys(names, -70), dict.fromkeys(names, -100), scans[1] | {"other": -40}]
    scans += [{names[0]: -100, names[1]: -95}, {names[0]: 100, names[1]: np.nan, names[2]: -50}]
    for separator in ("-", ""):
        scans += [{name.upper().replace(":", separator): dbm for name, dbm in scans[2].items()}]
    scans += [{name.replace(":0", ":"): dbm for name, dbm in scans[2].items()}]
    scans += [{name: dbm - fainter for name, dbm in scans[3].items()} for fainter in (14, 18, 22)]
    want, locate = Locator.load(venue).locate(scans), example(0)["locate"]
    assert {"ok", "unknown"} == set(want["status"]) and want["radius"].max() > 40
    for scan, row in zip(scans, want.itertuples(), strict=True):
        fix = locate(scan)
        assert (fix is None) == (row.status == "unknown")
        if fix is not None:
            assert fix["floor"] == str(row.floor)
            got = [*fix["xy_m"], fix["sigma_m"], fix["radius_m"], fix["confidence"]]
            np.testing.assert_allclose(
                got, [row.x, row.y, row.sigma, row.radius, row.confidence], atol=2e-3
            )


def test_the_example_gives_the_odometers_track(example, venue, walk):
    rng, imu = np.random.default_rng(0), walk.imu
    kept = rng.random(len(imu.time_s)) < 0.9  # Uneven samples, a rest, and either sign of q.
    time_s, acc, gyro, wxyz = (
        x[kept] for x in (imu.time_s, imu.acc_mps2, imu.gyro_radps, imu.attitude_wxyz)
    )
    rest = np.flatnonzero(np.abs(time_s - time_s[0] - 20) < 2)
    acc[rest], gyro[rest], wxyz[rest] = acc[rest[0]], 0, wxyz[rest[0]]
    wxyz *= rng.choice([-1, 1], (len(wxyz), 1))
    changed = dataclasses.replace(walk, imu=Imu(time_s, acc, gyro, attitude_wxyz=wxyz))
    want, names = Odometer.load(venue).track(changed), example(1)
    at_s, xy_m, cov_m2 = names["track"](time_s, acc, gyro, wxyz)
    assert len(at_s) > names["size"] and (np.diff(xy_m, axis=0) == 0).any()
    np.testing.assert_allclose(at_s, want.time_s[1:], atol=1e-6)
    np.testing.assert_allclose(xy_m, want.xy_m[1:], atol=0.01)
    np.testing.assert_allclose(cov_m2, want.step_cov_m2[1:], rtol=0.02, atol=1e-4)


def test_the_examples_need_only_numpy_and_onnxruntime(exported):
    code = "\n".join([*EXAMPLES, "import sys", "assert not {'jax', 'onnx'} & set(sys.modules)"])
    ran = subprocess.run([sys.executable, "-c", code], cwd=exported, capture_output=True)
    assert ran.returncode == 0, ran.stderr
    for path in exported.glob("*.onnx"):
        assert not re.search(rb"site-packages|\.py\b", path.read_bytes())


def test_the_metadata_is_also_beside_each_model(exported):
    for part in ("locator", "odometer"):
        (inside,) = onnx.load(exported / f"{part}.onnx").metadata_props
        assert json.loads((exported / f"{part}.onnx.json").read_text()) == json.loads(inside.value)


def test_the_checks_notice_a_graph_that_differs(exported, venue):
    wifi, inertial = Locator.load(venue), Odometer.load(venue)
    run = graphs.runner((exported / "locator.onnx").read_bytes())
    wider = wifi.calibration._replace(radius_scale=1.1 * wifi.calibration.radius_scale)
    with pytest.raises(InputError, match="disagrees"):
        locator._check(dataclasses.replace(wifi, calibration=wider), run)
    run = graphs.runner((exported / "odometer.onnx").read_bytes())
    with pytest.raises(InputError, match="disagrees"):
        odometer._check(dataclasses.replace(inertial, heading_offset_rad=0.05), run)


@pytest.mark.parametrize("existing", ["a.odometer.onnx", "a.onnx.json"])
def test_mistakes_write_nothing(hytra, venue, tmp_path, existing):
    (mine := tmp_path / existing).write_text("mine")
    for flags, message in [
        ([f"--model={venue}"], "exists"),
        ([f"--model={tmp_path}"], "holds no model"),
        (["--part=locator"], "has no locator"),
        ([f"--out={tmp_path}"], "is a folder"),
    ]:
        with pytest.raises(InputError, match=message):
            hytra("export", f"--out={tmp_path / 'a.onnx'}", *flags)
    assert list(tmp_path.iterdir()) == [mine] and mine.read_text() == "mine"
