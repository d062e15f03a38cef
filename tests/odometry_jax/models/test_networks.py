import subprocess
import sys

import jax
import numpy as np
import pytest
from flax import nnx

from indoor_core.training.loop import count_parameters
from odometry_jax import default_config
from odometry_jax.imu.features import ROTATION, rotation_of, segments_of
from odometry_jax.labels.headings import turned
from odometry_jax.models.networks import build_network
from odometry_jax.models.resnet18 import repair_velocities


def abstract(**options):
    return nnx.eval_shape(lambda: build_network(options))


@pytest.fixture(scope="module")
def predict():
    """The default network with random weights: its symmetry must not rest on training."""
    graph, state = nnx.split(abstract(**default_config().model))
    rng = np.random.default_rng(0)
    state = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype("f4"), state)
    call = jax.jit(lambda state, features: nnx.merge(graph, state)(features[None]))
    return lambda features: [np.asarray(part[0]) for part in call(state, features)]


@pytest.fixture(scope="module", params=["hand", "pocket"])
def features(make_walk, request):
    return segments_of(make_walk(40, placement=request.param), 50)[0].features


@pytest.mark.parametrize("angle", [0.7, -2.9])
def test_turning_the_world_turns_velocity_and_covariance(predict, features, angle):
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    (velocity, spread), got = predict(features), predict(turned(features, angle))
    assert np.abs(velocity).mean() > 0.05 and np.linalg.eigvalsh(spread).min() > 0
    np.testing.assert_allclose(got[0], velocity @ turn.T, atol=1e-3)
    np.testing.assert_allclose(got[1], turn @ spread @ turn.T, atol=1e-3)


def test_a_mirrored_walk_has_the_mirrored_velocity(predict, features):
    mirror, mirrored = np.diag([-1, 1, 1]), features.copy()
    mirrored[:, :6] *= [-1, 1, 1, 1, -1, -1]
    mirrored[:, ROTATION] = (mirror @ rotation_of(features) @ mirror).reshape(-1, 9)
    np.testing.assert_allclose(predict(mirrored)[0], predict(features)[0] * [-1, 1], atol=1e-3)


def test_a_step_depends_only_on_the_declared_context(predict, features):
    network, step = abstract(**default_config().model), 380
    first, end = step - network.context_steps, step + 1 + network.lookahead_steps
    cut = np.zeros_like(features)
    cut[: (end - first) * 5] = features[first * 5 : end * 5]
    assert network.lookahead_steps * network.step_s <= 0.5
    np.testing.assert_allclose(predict(cut)[0][step - first], predict(features)[0][step], atol=1e-4)


def test_the_ronin_layout_has_the_published_size():
    assert count_parameters(abstract(name="ronin", window=200, stride=10)) == 4_634_882


def test_the_papers_weights_take_any_window():
    networks = [abstract(name="l5in", window=window, stride=10) for window in (200, 75, 400)]
    assert len(set(map(count_parameters, networks))) == 1
    for network in networks[1:]:
        network.eval()
        motion = nnx.eval_shape(lambda n, x: n(x), network, np.zeros((2, 600, 15), "f4"))
        assert motion.velocity_mps.shape == (2, 60, 2)


def test_injected_spikes_are_repaired_and_the_rest_is_untouched():
    angle = np.arange(400) / 40
    clean = np.c_[np.cos(angle), np.sin(angle)].astype("f4") * 1.4
    faulty, hit = clean.copy(), [30, 90, 91, 92, 200, 260, 330]
    faulty[hit] += [[3, 0], [0, -2.5], [0, -2.5], [0, -2.5], [80, 80], [np.nan, 0], [np.inf, 0]]
    repaired = np.asarray(jax.jit(repair_velocities)(faulty))
    np.testing.assert_array_equal(np.delete(repaired, hit, 0), np.delete(clean, hit, 0))
    assert np.abs(repaired[hit] - clean[hit]).max() < 0.3


def test_a_lasting_change_of_velocity_is_accepted():
    about_turn = np.repeat(np.float32([[1.4, 0], [-1.4, 0]]), 200, axis=0)
    repaired = np.asarray(jax.jit(repair_velocities)(about_turn))
    np.testing.assert_array_equal(repaired[203:], about_turn[203:])


def test_the_registry_is_complete_after_a_plain_import():
    code = "import odometry_jax; print(*odometry_jax.NETWORKS)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert names == ["equivariant", "l5in", "ronin"]
