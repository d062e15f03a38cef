import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from hytra_jax.models import sao
from indoor_core import InputError
from indoor_core.model_folder import weights_of
from indoor_core.training.config import default_optimizer_config
from indoor_core.training.loop import Task, fit, initialise

draw = jax.jit(sao.sparse_orthogonal, static_argnums=(1, 2, 3))


@pytest.mark.parametrize(("rows", "columns", "degree"), [(64, 64, 8), (64, 256, 32), (30, 12, 5)])
def test_degrees_are_exact_and_the_weight_is_orthogonal(rows, columns, degree):
    weight, mask = map(np.asarray, draw(jax.random.key(0), rows, columns, degree))
    assert weight.shape == (rows, columns)
    np.testing.assert_array_equal(weight != 0, mask)
    wide = weight if rows <= columns else weight.T
    assert set((wide != 0).sum(axis=1)) == {degree}
    assert set((wide != 0).sum(axis=0)) == {degree * len(wide) // wide.shape[1]}
    np.testing.assert_allclose(wide @ wide.T, np.eye(len(wide)), atol=1e-5)
    assert (draw(jax.random.key(1), rows, columns, degree)[1] != mask).any()


def test_an_impossible_degree_names_the_nearest_possible():
    with pytest.raises(InputError, match=r"64 x 320 .* degree 32.* 20 and 40"):
        sao.sparse_orthogonal(jax.random.key(0), 64, 320, 32)


def test_zeros_stay_zero_under_adamw_and_are_not_stored():
    layer = initialise(lambda rngs: sao.SparseLinear(6, 3, 2, rngs), seed=0)
    task = Task(
        layer,
        lambda layer, x, key: (jnp.mean((layer(x) - 1) ** 2), {}),
        lambda step: np.random.default_rng(step).normal(size=(8, 6)).astype(np.float32),
        steps=20,
    )
    trained = weights_of(fit(task, default_optimizer_config(), seed=0).model)
    mask, kernel = np.asarray(layer.mask[...]), trained["weights.kernel"]
    assert (kernel[~mask] == 0).all()
    assert (kernel[mask] != layer.kernel[...][mask]).all()
    assert sao.count_masked(layer) == 12

    packed = sao.pack(trained)
    assert packed["weights.kernel"].shape == (6,)
    for name, value in trained.items():
        np.testing.assert_array_equal(sao.unpack(packed)[name], value)


def test_a_degree_that_leaves_nothing_out_is_a_dense_layer():
    assert isinstance(nnx.eval_shape(lambda: sao.linear(8, 8, 8, nnx.Rngs(0))), nnx.Linear)
