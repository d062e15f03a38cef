import functools
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from scipy.special import softmax

from configs.hytra_hf import VARIANTS, get_config
from hytra_jax.config import check_config
from hytra_jax.data.augment import plain_batches
from hytra_jax.data.readers import survey_from_table
from hytra_jax.data.scans import SILENT_DBM, Scans, Tokens
from hytra_jax.data.site import Site
from hytra_jax.models import posterior
from hytra_jax.models.blocks import EXCLUDED
from hytra_jax.models.encoders import HierarchicalEncoder, SharedEncoder
from hytra_jax.models.hytra import HyTra, PrincipalComponents
from hytra_jax.models.registry import NETWORKS
from hytra_jax.models.sao import Mask
from indoor_core import read_table


def randomised(build, seed=0):
    """The model with every parameter drawn at a size that matters, without compiling anything."""
    graph, state = nnx.split(nnx.eval_shape(lambda: build(nnx.Rngs(0))))
    rng = np.random.default_rng(seed)
    state = jax.tree.map(lambda x: rng.normal(0, 0.4, x.shape).astype(x.dtype), state)
    return nnx.merge(graph, state)


@pytest.fixture(scope="module")
def survey(simulated):
    return survey_from_table(read_table(simulated[0].to_csv(index=False).encode()))


def model_config(**settings):
    config = get_config().model
    config.update(width=8, feed_forward_width=12, summary_width=4, head_width=8, **settings)
    return config


def dense(layer, x):
    return x @ np.asarray(layer.kernel[...], float) + np.asarray(layer.bias[...])


def finish_layer(layer, x, filtered):
    def norm(parameters, x):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * np.asarray(parameters.scale[...]) + np.asarray(parameters.bias[...])

    x = norm(layer.attention_norm, x + filtered)
    return norm(layer.feed_forward_norm, x + dense(layer.narrow, dense(layer.widen, x).clip(0)))


@pytest.mark.parametrize(("layers", "passed"), [(1, True), (2, True), (1, False)])
def test_attention_is_equation_3_over_three_levels(layers, passed):
    settings = {"width": 8, "feed_forward_width": 12, "layers": layers, "pass_attention": passed}
    encoder = randomised(lambda rngs: HierarchicalEncoder(3, **settings, rngs=rngs))
    tokens = jnp.asarray(np.random.default_rng(1).normal(size=(1, 7, 8)))
    padding = np.where(np.arange(7) < 5, 0, EXCLUDED)[None].astype(np.float32)
    got = nnx.jit(lambda encoder: encoder(tokens, padding))(encoder)

    x, a_prev = np.asarray(tokens[0, :5], float), np.eye(5)
    for level, stack in enumerate(encoder.stacks):
        for layer in stack:
            q, k, v = (dense(part, x) for part in (layer.query, layer.key, layer.value))
            a = a_prev @ softmax(q @ k.T / np.sqrt(8), axis=1)
            x = finish_layer(layer, x, a @ v)
        a_prev = a if passed else a_prev
        np.testing.assert_allclose(got.attention[level][0, :5, :5], a, atol=1e-5)
        np.testing.assert_allclose(got.features[level][0, :5], x, atol=1e-5)


def test_multi_head_attention_is_equation_2_in_each_head():
    settings = {"width": 8, "feed_forward_width": 12, "heads": 2}
    encoder = randomised(lambda rngs: SharedEncoder(2, **settings, rngs=rngs))
    tokens = jnp.asarray(np.random.default_rng(1).normal(size=(1, 5, 8)))
    got = nnx.jit(lambda encoder: encoder(tokens, np.zeros((1, 5))))(encoder)

    layer, x = encoder.stacks[0][0], np.asarray(tokens[0], float)
    parts = (np.split(dense(part, x), 2, axis=1) for part in (layer.query, layer.key, layer.value))
    heads = [softmax(q @ k.T / 2, axis=1) @ v for q, k, v in zip(*parts, strict=True)]
    want = finish_layer(layer, x, dense(layer.join, np.hstack(heads)))
    np.testing.assert_allclose(np.concatenate(got.features), [want, want], atol=1e-5)


@pytest.mark.parametrize("kind", ["default", "paper"])
def test_padding_and_token_order_change_nothing(survey, kind):
    config = model_config(network=kind)
    site = Site.of(survey, config)
    network = randomised(lambda rngs: NETWORKS[kind](config, site, rngs))
    rng = np.random.default_rng(2)
    access_point = np.tile(rng.permutation(len(site.access_points))[:12], (4, 1)).astype(np.int32)
    rss_dbm = np.tile(np.r_[rng.uniform(-90, -40, 7), [SILENT_DBM] * 5], (4, 1)).astype("f4")
    order = rng.permutation(12)
    access_point[1], rss_dbm[1] = access_point[1, order], rss_dbm[1, order]
    access_point[2, 7:] = 0  # Other names under the padding.
    rss_dbm[3] = SILENT_DBM

    run = nnx.jit(lambda network, tokens: network(tokens).logits)
    padded = run(network, Tokens(access_point, rss_dbm))
    for name, bare in run(network, Tokens(access_point[:1, :7], rss_dbm[:1, :7])).items():
        np.testing.assert_allclose(padded[name][:3], np.tile(bare, (3, 1)), atol=2e-4)
        assert np.isfinite(padded[name][3]).all()


def test_a_dense_model_is_built_without_a_config_and_returns_its_attention():
    sizes = {"width": 8, "feed_forward_width": 12}
    encoder, heads = functools.partial(HierarchicalEncoder, **sizes), {"building": 2, "floor": 5}
    network = randomised(lambda rngs: HyTra(9, heads, encoder, **sizes, rngs=rngs))
    tokens = Tokens(np.array([[4, 1]], np.int32), np.array([[-50, -70]], np.float32))
    attention = nnx.jit(lambda network: network(tokens).attention)(network)

    strength = np.zeros((9, 1))
    strength[[4, 1], 0] = 60 / 110, 40 / 110
    x = dense(network.out, dense(network.hidden, strength).clip(0))
    x, layer = x + network.embedding.embedding[...], network.encoder.stacks[0][0]
    want = softmax(dense(layer.query, x) @ dense(layer.key, x).T / np.sqrt(8), axis=1)
    np.testing.assert_allclose(attention["building"][0], want, atol=1e-5)
    np.testing.assert_allclose(attention["floor"].sum(axis=-1), np.ones((1, 9)), atol=1e-5)


def test_the_registries_are_complete_after_a_plain_import():
    code = "import hytra_jax as h; print(*h.NETWORKS, *h.ENCODERS)"
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed.split() == ["default", "paper", "resnet34", "hytra_hf", "hytra"]


def test_posterior_is_a_distribution_at_each_level(survey):
    site, rng = Site.of(survey, model_config()), np.random.default_rng(3)
    logits = {name: rng.normal(0, 20, (6, n)).astype("f4") for name, n in site.head_sizes.items()}
    floor, room, place = map(np.exp, jax.jit(lambda x: posterior.posterior(x, site))(logits))
    np.testing.assert_allclose(floor.sum(axis=1), 1, atol=1e-4)
    for index in range(len(site.floors)):
        np.testing.assert_allclose(room[:, site.room_floor == index].sum(axis=1), 1, atol=1e-4)
        np.testing.assert_allclose(place[:, site.place_floor == index].sum(axis=1), 1, atol=1e-4)


def test_principal_components_agree_with_scikit_learn(survey):
    from sklearn.decomposition import PCA

    scans = survey.scans
    strength = np.zeros((len(scans), len(scans.access_points)))
    strength[scans.scan, scans.access_point] = (scans.rss_dbm + 110) / 110
    pca = PrincipalComponents(strength.shape[1], 5)
    pca.fit(scans)
    want = PCA(5).fit_transform(strength)
    np.testing.assert_allclose(np.abs(pca(strength)), np.abs(want), atol=1e-4)


@pytest.fixture(scope="module")
def uji_shaped():
    """520 access points and 13 floors in 3 buildings, with made-up readings."""
    import pandas as pd

    from hytra_jax import Survey

    scans = Scans.from_dicts({f"ap{n}": -60 for n in range(k, 520, 13)} for k in range(13))
    labels = pd.DataFrame({"building": list("0000111122222"), "floor": list("0123012301234")})
    return Survey(scans, labels)


@functools.cache
def shapes_and_size(survey, variant):
    """The shapes of a variant's logits, and its count of parameters without SAO's zeros."""
    config = get_config(variant)
    check_config(config)
    site, degree = Site.of(survey, config.model), config.model.sao_degree
    build = NETWORKS[config.model.network]
    graph, state = nnx.split(nnx.eval_shape(lambda: build(config.model, site, nnx.Rngs(0))))
    batch = plain_batches(survey.scans, site.targets(survey), site, config)(0)

    def logits(state):
        return nnx.merge(graph, state, copy=True)(batch.tokens, jax.random.key(0)).logits

    size = sum(leaf.size for leaf in jax.tree.leaves(nnx.filter_state(state, nnx.Param)))
    for mask in jax.tree.leaves(nnx.filter_state(state, Mask)):
        size -= mask.size - degree * min(mask.shape)
    return {name: x.shape for name, x in jax.eval_shape(logits, state).items()}, size


# In thousands: our counts with 520 access points, and those of the paper's Table 9.
SIZES = {
    "sao": (91.4, None),
    "paper": (2460, 2420),
    "paper_64": (260, 261),
    "paper_sao_1l": (134, 198),
    "paper_sao_4l": (134, 198),
    "hytra_1_1": (1200, 1190),
    "hytra_1_2": (897, None),
    "hytra_2_2": (834, None),
    "hytra_2_3": (306, None),
    "transformer": (283, 284),
    "resnet34": (7230, 6350),
}
OVERPRUNED = "SAO masks the input net and the heads too; the paper seems to prune only the encoder."
MISSES = {
    "paper_sao_1l": OVERPRUNED,
    "paper_sao_4l": OVERPRUNED,
    "resnet34": "Ours is the standard ResNet-34 in 1-D, which is 14% larger than the paper's.",
}


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name not in ("knn", "forest")])
def test_every_variant_has_the_right_heads_and_keeps_its_size(uji_shaped, variant):
    shapes, size = shapes_and_size(uji_shaped, variant)
    assert shapes == {"building": (128, 3), "floor": (128, 13)}
    assert size / 1000 == pytest.approx(SIZES[variant][0], rel=0.005)


@pytest.mark.parametrize("variant", [name for name, sizes in SIZES.items() if sizes[1]])
def test_the_papers_variants_have_the_published_size(uji_shaped, variant, request):
    if variant in MISSES:
        request.applymarker(pytest.mark.xfail(strict=True, reason=MISSES[variant]))
    size = shapes_and_size(uji_shaped, variant)[1]
    assert size / 1000 == pytest.approx(SIZES[variant][1], rel=0.02)
