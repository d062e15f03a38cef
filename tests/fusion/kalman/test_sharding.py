import os
import runpy
import subprocess
import sys
from types import SimpleNamespace

import jax
import numpy as np

import fusion
from fusion.kalman import loop, sharding
from indoor_core import Track

SCRIPT = """
import sys
import jax, numpy as np
import fusion
from fusion.kalman import loop
from indoor_core import InputError, Track

def results():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(7, 5, 4))
    values[rng.random(values.shape) < 0.2] = np.nan
    odd = fusion.l5in_filter(values, list(rng.uniform(0.1, 1, 7)), 2.0, initial_mean=np.ones(4))
    even = fusion.l5in_filter(values[:4].astype("f4"))
    one = np.eye(1)
    model = fusion.LinearModel(rng.normal(size=(7, 1)), one, one, one, one, one)
    smoothed = fusion.kalman_smoother(model, values[..., :1], np.arange(7) % 5 + 1)
    pairs = [(Track(np.arange(9.0), rng.normal(size=(9, 2))), None) for _ in range(2)]
    fused = [result.track.xy_m for result in fusion.fuse_all(pairs, online=True)]
    found = [odd.mean, odd.cov, odd.log_likelihood, even.mean, smoothed.mean, smoothed.cov, fused]
    return found, even, model, values

if __name__ == "__main__":
    used, scan_chunk = set(), loop._scan_chunk

    def spy(*arguments):
        result = scan_chunk(*arguments)
        used.update(jax.tree.leaves(result)[0].devices())
        return result

    loop._scan_chunk = spy
    found, even, model, values = results()
    assert [shard.data.shape for shard in even.mean.addressable_shards] == [(1, 5, 4)] * 4
    assert len(used) == 2
    try:
        fusion.kalman_filter(model._replace(initial_mean=np.ones((2, 1))), values[..., :1])
    except InputError:
        np.savez(sys.argv[1], *found)
"""


def test_four_devices_give_the_results_of_one_for_any_count(tmp_path):
    (script := tmp_path / "shares.py").write_text(SCRIPT)
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4"}
    subprocess.run([sys.executable, script, tmp_path / "four.npz"], env=four, check=True)
    alone = runpy.run_path(str(script))["results"]()[0]
    for got, want in zip(np.load(tmp_path / "four.npz").values(), alone, strict=True):
        assert got.dtype == np.asarray(want).dtype
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6)


def test_fuse_runs_on_the_cpu_if_the_default_device_has_no_complex128(monkeypatch):
    cpu, used, scan_chunk = jax.devices("cpu"), set(), loop._scan_chunk

    def spy(*arguments):
        used.add(jax.config.jax_default_device)
        return scan_chunk(*arguments)

    monkeypatch.setattr(loop, "_scan_chunk", spy)
    pretend = SimpleNamespace(
        default_backend=lambda: "tpu",
        local_devices=lambda backend=None: cpu if backend == "cpu" else ["a TPU core"],
        default_device=jax.default_device,
    )
    monkeypatch.setattr(sharding, "jax", pretend)
    fixes, fuser = Track(np.arange(5.0), np.outer(np.arange(5.0), (1, 0))), fusion.OnlineFuser()
    fuser.add_fix(0.0, (3.0, 4.0))
    np.testing.assert_allclose(fuser.estimate().xy_m, (3, 4))
    for online in (False, True):
        track = fusion.fuse(fixes, fixes, online=online).track
        np.testing.assert_allclose(track.xy_m, fixes.xy_m, atol=0.1)
    assert used == {cpu[0]}
