import json

import jax
import numpy as np
import pytest
from ml_collections import ConfigDict

from indoor_core import InputError
from indoor_core.model_folder import ModelPart, load_part, save_model
from indoor_core.training.config import default_optimizer_config
from indoor_core.training.loop import fit
from indoor_core.training.runs import open_run, refuse_other_settings


def regression(seen=None, **changes):
    from flax import nnx

    from indoor_core.training.loop import Task

    layer = nnx.Linear(2, 1, kernel_init=nnx.initializers.ones, rngs=nnx.Rngs(0))
    x = np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)
    options = default_optimizer_config()
    options.update(learning_rate=0.1, warmup_share=0.2, weight_decay=0.3, clip_norm=1e9)
    options.update(changes)

    def loss(layer, x, key):
        if seen is not None:
            seen.add(len(x))
        return (layer(x) ** 2).mean(), {}

    return x, fit(Task(layer, loss, lambda step: x, 10), options, 0).model


@pytest.mark.parametrize(("micro_batch", "piece"), [(3, 2), (12, 8)])
def test_pieces_are_as_large_as_micro_batch_allows(micro_batch, piece):
    regression(seen := set(), micro_batch=micro_batch)
    assert seen == {piece}


@pytest.mark.parametrize("micro_batch", [0, 2])
def test_steps_are_adamw_with_warm_up_and_cosine_decay(micro_batch):
    x, layer = regression(micro_batch=micro_batch)
    x, weights, mean, square = np.c_[x, np.ones(8)], np.array([1.0, 1, 0]), 0, 0
    for step in range(10):
        rate = 0.1 * (step / 2 if step < 2 else (1 + np.cos(np.pi * (step - 2) / 8)) / 2)
        gradient = 2 * x.T @ (x @ weights) / 8
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        move = mean / (1 - 0.9 ** (step + 1)) / np.sqrt(square / (1 - 0.999 ** (step + 1)))
        weights = weights - rate * (move + 0.3 * weights * [1, 1, 0])
    np.testing.assert_allclose(np.r_[layer.kernel[:, 0], layer.bias[...]], weights, atol=1e-4)


def test_bfloat16_reaches_layers_and_bare_products():
    from flax import nnx

    from indoor_core.training.loop import Task

    def loss(layer, x, key):
        found.extend([layer(x).dtype.name, str(jax.make_jaxpr(lambda x: x @ x.T)(x))])
        return layer(x).astype("f4").mean(), {}

    found, options = [], default_optimizer_config()
    options.dtype = "bfloat16"
    layer = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
    fit(Task(layer, loss, lambda step: np.ones((4, 2), "f4"), 1), options, 0)
    assert found[0] == "bfloat16" and "BF16_BF16_F32" in found[1]


def test_bad_learning_rates_are_named():
    with pytest.raises(InputError, match="diverged"):
        regression(learning_rate=1e30)
    with pytest.raises(InputError, match="must be positive"):
        regression(learning_rate=-1.0)
    with pytest.raises(InputError, match="parallel must be jit or pmap"):
        regression(parallel="vmap")


def test_a_run_from_before_a_setting_existed_had_its_default(tmp_path):
    with open_run(tmp_path, ConfigDict({"experiment": "x", "model": {"width": 8}})):
        defaults = ConfigDict({"experiment": "x", "model": {"width": 4, "new": {"gain": 1}}})
    config = ConfigDict({"experiment": "x", "model": {"width": 8, "new": {"gain": 2}}})
    with pytest.raises(InputError, match=r"model\.new\.gain is 1, not 2"):
        refuse_other_settings(tmp_path, config, defaults)
    config.model.new.gain = 1
    refuse_other_settings(tmp_path, config, defaults)
    with open_run(tmp_path, config):
        record = json.loads((tmp_path / "config.json").read_text())
    assert record["config"] == config.to_dict()

    (tmp_path / "config.json").write_text(json.dumps(record | {"format_version": 99}))
    with pytest.raises(InputError, match="newer"):
        open_run(tmp_path, config).__enter__()


def test_a_workdir_takes_only_its_own_run(tmp_path):
    config = ConfigDict({"experiment": "x", "model": {"sizes": (1, 2)}})
    with open_run(tmp_path, config, "data"), pytest.raises(InputError, match="Another process"):
        open_run(tmp_path, config, "data").__enter__()
    with open_run(tmp_path, config, "data") as workdir:
        assert workdir == tmp_path
    with pytest.raises(InputError, match="data has changed"):
        open_run(tmp_path, config, "other data").__enter__()
    config.model.sizes = (1, 3)
    with pytest.raises(InputError, match=r"model\.sizes is \[1, 2\]"):
        open_run(tmp_path, config, "data").__enter__()
    with pytest.raises(InputError, match="holds no run"):
        open_run(tmp_path.parent, config).__enter__()


def test_a_refused_run_does_not_block_its_correction(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError), open_run(tmp_path / "a", ConfigDict({"width": -1})):
        raise InputError("width")
    with open_run(tmp_path / "a", ConfigDict({"width": 1})):
        assert json.loads((tmp_path / "a/config.json").read_text())["config"] == {"width": 1}
    config = ConfigDict({"experiment": "x"})
    with open_run(None, config) as first, open_run(None, config) as second:
        assert first != second


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_model_folder_is_whole_or_refused(tmp_path):
    arrays = {"a.b": np.array([1e9 + 0.1]), "c": np.arange(5000, dtype=np.int32)}
    with pytest.raises(TypeError):
        save_model(tmp_path, {"part": ModelPart({"bad": object()}, arrays)})
    assert not list(tmp_path.iterdir())
    save_model(tmp_path, {"part": ModelPart({"name": "ü"}, arrays)})
    part = load_part(tmp_path, "part")
    assert (part.description, part.arrays["a.b"][0]) == ({"name": "ü"}, 1e9 + 0.1)
    with pytest.raises(InputError, match="already holds"):
        save_model(tmp_path, {})
    with pytest.raises(InputError, match="has no other, only: part"):
        load_part(tmp_path, "other")

    for file in (tmp_path / "model/part").rglob("d/*"):
        file.write_bytes(file.read_bytes()[:20])
    with pytest.raises(InputError, match="damaged"):
        load_part(tmp_path, "part")
    (tmp_path / "model/model.json").write_text('{"format_version": 99}')
    with pytest.raises(InputError, match="newer"):
        load_part(tmp_path, "part")
