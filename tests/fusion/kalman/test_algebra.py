import jax
import jax.numpy as jnp
import numpy as np
import pytest

from fusion.kalman import algebra, factored


@pytest.mark.parametrize("size", [1, 3, 5])
def test_the_factored_steps_agree_with_the_matrix_algebra(size):
    rng = np.random.default_rng(size)
    F, (mean, u, h), z, r = rng.normal(size=(size, size)), rng.normal(size=(3, size)), 0.7, 0.3
    P, Q = (root @ root.T for root in rng.normal(size=(2, size, size)))

    def assert_same(fast, dense):
        np.testing.assert_allclose(np.array(fast.mean), dense.mean, atol=1e-9)
        np.testing.assert_allclose(
            np.array(factored.covariance(fast.factors)), dense.cov, atol=1e-9
        )

    with jax.enable_x64():
        motion = jnp.array(F), jnp.array(Q), jnp.array(u)
        dense = algebra.Gaussian(jnp.array(mean), jnp.array(P))
        fast = factored.factor(list(mean), P.tolist())
        listed = F.tolist(), factored.factor([], Q.tolist()).factors, list(u)
        fast_next, dense_next = factored.predict(fast, *listed), algebra.predict(dense, *motion)
        assert_same(fast_next, dense_next)

        fast_next, got = factored.update(fast_next, list(h), z, r, jnp.array(True))
        observation = map(jnp.array, ([h], [[r]], [z], [True]))
        dense_next, want = algebra.update(dense_next, *observation)
        assert_same(fast_next, dense_next)
        assert float(got) == pytest.approx(float(want))
        assert_same(
            factored.smooth(fast, fast_next, *listed), algebra.smooth(dense, dense_next, *motion)
        )
