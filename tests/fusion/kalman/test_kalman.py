import jax
import jax.numpy as jnp
import numpy as np
import pytest
from filterpy.kalman import KalmanFilter
from scipy.stats import multivariate_normal

from fusion import LinearModel, kalman_filter, kalman_smoother, l5in_filter
from indoor_core import InputError

NAN, ONE, EYE = np.nan, np.eye(1), np.eye(2)
MOVE = np.eye(4) + np.eye(4, k=2)


def positive(rng, *shape):
    root = rng.normal(size=(*shape, shape[-1]))
    return root @ root.swapaxes(-1, -2) + 0.1 * np.eye(shape[-1])


def scalar_model(process, control=None):
    return LinearModel(np.zeros(1), ONE, ONE, np.reshape(process, (-1, 1, 1)), ONE, ONE, control)


def column(*rows):
    return np.array(rows, float)[..., None]


def by_filterpy(mean, cov, values):
    peer = KalmanFilter(4, 4)
    peer.x, peer.P, peer.F, peer.H, peer.Q = mean, cov, MOVE, np.eye(4), 0.01 * np.eye(4)
    rows = [None if np.isnan(row[0]) else row for row in values]
    filtered = peer.batch_filter(rows, update_first=True)[:2]
    return filtered, peer.rts_smoother(*filtered)[:2]


@pytest.mark.parametrize("tied_axes", [False, True])
def test_the_papers_filter_agrees_with_filterpy(tied_axes):
    rng = np.random.default_rng(0)
    values, mean = rng.normal(size=(3, 40, 4)), rng.normal(size=(3, 4))
    values[rng.random((3, 40)) < 0.2] = NAN
    cov = positive(rng, 4) if tied_axes else np.kron(positive(rng, 2), EYE) * [1, 2, 1, 2]
    for smooth in (False, True):
        got = l5in_filter(values, 0.1, 1.0, mean, cov, smooth=smooth)
        for k in range(3):
            want = by_filterpy(mean[k], cov, values[k])[smooth]
            np.testing.assert_allclose(got.mean[k], want[0], rtol=0, atol=1e-9)
            np.testing.assert_allclose(got.cov[k], want[1], rtol=0, atol=1e-9)


def test_the_general_filter_agrees_with_filterpy():
    values, eye = np.random.default_rng(1).normal(size=(1, 200, 4)), np.eye(4)
    got = kalman_filter(LinearModel(np.zeros(4), eye, MOVE, 0.01 * eye, eye, eye), values)
    mean, cov = by_filterpy(np.zeros(4), eye, values[0])[0]
    np.testing.assert_allclose(got.mean[0], mean, rtol=0, atol=1e-9)
    np.testing.assert_allclose(got.cov[0], cov, rtol=0, atol=1e-9)


@pytest.mark.parametrize("n", [3, 9], ids=["unrolled", "dense"])
def test_a_model_that_varies_everywhere_agrees_with_one_joint_gaussian(n):
    from scipy.linalg import block_diag

    rng, lengths = np.random.default_rng(2), [6, 4, 1]
    model = LinearModel(
        rng.normal(size=(3, n)),
        positive(rng, 3, n),
        rng.normal(size=(3, 6, n, n)) / n,
        positive(rng, 3, 6, n),
        rng.normal(size=(3, 6, 2, n)),
        positive(rng, 3, 6, 2),
        rng.normal(size=(3, 6, n)),
    )
    values = rng.normal(size=(3, 6, 2))
    values[0, 1, 0] = values[0, 2, 1] = values[1, 2] = NAN
    for field in model[2:]:
        field[1, 4:] = NAN
    got = kalman_smoother(model, values, lengths)
    for k, length in enumerate(lengths):
        start, start_cov, moves, process, rows, noise, control = (field[k] for field in model)
        chain = np.eye(n * length)
        for t in range(1, length):
            chain[n * t : n * t + n, n * t - n : n * t] = -moves[t]
        spread = np.linalg.inv(chain)
        mean = spread @ np.concatenate([start, *control[1:length]])
        cov = spread @ block_diag(start_cov, *process[1:length]) @ spread.T
        seen = ~np.isnan(flat := values[k, :length].ravel())
        look = block_diag(*rows[:length])[seen]
        total = look @ cov @ look.T + block_diag(*noise[:length])[np.ix_(seen, seen)]
        gain = np.linalg.solve(total, look @ cov).T
        want = mean + gain @ (flat[seen] - look @ mean)
        want_cov = np.einsum("titj->tij", (cov - gain @ look @ cov).reshape(length, n, length, n))
        np.testing.assert_allclose(got.mean[k, :length].ravel(), want, rtol=0, atol=1e-9)
        np.testing.assert_allclose(got.cov[k, :length], want_cov, rtol=0, atol=1e-9)
        density = multivariate_normal(look @ mean, total).logpdf(flat[seen])
        assert got.log_likelihood[k] == pytest.approx(density, abs=1e-9)
        np.testing.assert_array_equal(got.mean[k, -1], got.mean[k, length - 1])


def test_the_smoother_uses_the_control_input():
    got = kalman_smoother(scalar_model(1.0, np.ones(1)), column([NAN, 4]))
    np.testing.assert_allclose(got.mean.ravel(), [1, 3])
    np.testing.assert_allclose(got.cov.ravel(), [2 / 3, 2 / 3])


def test_the_smoother_takes_each_steps_own_noise():
    model = scalar_model(np.diff([0.0, 1, 4], prepend=0))
    np.testing.assert_allclose(
        kalman_smoother(model, column([NAN, NAN, 6])).mean.ravel(), [1, 2, 5]
    )


@pytest.mark.parametrize("steps", [1, 1000])
def test_process_noise_follows_uneven_time_steps(steps):
    time_s = np.r_[0, np.sort(np.random.default_rng(0).uniform(0, 10, steps - 1)), 10]
    got = kalman_filter(scalar_model(0.04 * np.diff(time_s, prepend=0)), column(time_s * NAN))
    assert got.cov[0, -1, 0, 0] == pytest.approx(1.4)


def test_a_missing_coordinate_keeps_the_other():
    model = LinearModel(np.zeros(2), EYE, EYE, EYE, EYE, EYE)
    got = kalman_filter(model, np.array([[[2, NAN]], [[NAN, NAN]]]))
    np.testing.assert_allclose(got.mean[:, 0], [[1, 0], [0, 0]])
    np.testing.assert_allclose(got.cov[:, 0], [np.diag([0.5, 1]), EYE])


def test_nan_padding_spoils_neither_results_nor_gradients():
    values = jnp.asarray(column([2, NAN, NAN], [2, 2, 2]))

    def score(variance, values):
        model = scalar_model(0.0)._replace(observation_cov=variance * ONE)
        got = kalman_smoother(model, values)
        return got.log_likelihood.sum() + got.mean.sum(), got

    slopes, got = jax.jit(jax.grad(score, (0, 1), has_aux=True))(1.0, values)
    np.testing.assert_allclose(got.mean[:, -1, 0], [1, 1.5], rtol=1e-6)
    np.testing.assert_allclose(got.cov[:, -1, 0, 0], [0.5, 0.25], rtol=1e-6)
    assert np.isfinite(slopes[1]).all()
    difference = (score(1.01, values)[0] - score(0.99, values)[0]) / 0.02
    assert float(slopes[0]) == pytest.approx(float(difference), rel=1e-2)


def test_the_papers_filter_works_under_vmap_and_grad():
    values = jnp.asarray(np.random.default_rng(0).normal(size=(2, 30, 4))).at[0, 3].set(NAN)

    def score(sigma):
        return l5in_filter(values, 0.1, sigma).log_likelihood.sum()

    scores, slopes = jax.jit(jax.vmap(jax.value_and_grad(score)))(jnp.array([0.49, 0.5, 0.51]))
    np.testing.assert_allclose(slopes[1], (scores[2] - scores[0]) / 0.02, rtol=1e-2)


def test_float32_covariances_survive_a_huge_prior():
    model = LinearModel(np.zeros(2), 1e8 * EYE, EYE, 0 * EYE, EYE, 0.01 * EYE)
    cov = kalman_filter(model, np.zeros((1, 1000, 2), np.float32)).cov[0]
    assert cov.dtype == np.float32
    np.testing.assert_allclose(cov[0], 0.01 * EYE, rtol=1e-5)
    np.testing.assert_allclose(cov[-1], 1e-5 * EYE, rtol=1e-3)


def test_float32_covariances_stay_positive_when_a_huge_prior_is_coupled():
    model = LinearModel(np.zeros(2), 1e8 * EYE, [[1, 1], [0, 1]], 0 * EYE, EYE[:1], 0.01 * ONE)
    cov = np.asarray(kalman_smoother(model, np.zeros((1, 300, 1), np.float32)).cov[0], float)
    np.testing.assert_array_equal(cov, cov.swapaxes(1, 2))
    assert (np.linalg.eigvalsh(cov) > 0).all()
    line = np.column_stack([np.ones(300), np.arange(300)])
    np.testing.assert_allclose(cov[0], 0.01 * np.linalg.inv(line.T @ line), rtol=1e-2)


def test_the_papers_filter_starts_at_its_first_observation_and_keeps_utm_precision():
    values = np.random.default_rng(0).normal(size=(2, 20, 4))
    values[1, :3] = NAN
    origin = np.array([566_000.0, 5_932_000.0, 0, 0])
    near, far = l5in_filter(values), l5in_filter(values + origin)
    np.testing.assert_allclose(near.mean[0, 0], values[0, 0])
    np.testing.assert_allclose(near.cov[0, 0], np.eye(4), atol=1e-6)
    np.testing.assert_allclose((far.mean - origin)[:, 3:], near.mean[:, 3:], atol=1e-5)


def test_wrong_shapes_are_named():
    with pytest.raises(InputError, match=r"observations\[None\]"):
        l5in_filter(np.zeros((5, 4)))
    with pytest.raises(InputError, match="process_cov has shape"):
        kalman_filter(scalar_model(np.ones(7)), column([1, 2, 3]))


def test_one_step_of_whole_numbers_keeps_its_precision():
    values = np.array([[[566_000_001, 593_200_001, 1, 0]]])
    np.testing.assert_allclose(l5in_filter(values, smooth=True).mean, values, rtol=0, atol=1e-6)


def test_covariances_are_right_under_vmap_jit_and_grad():
    values = np.random.default_rng(0).normal(size=(3, 2, 6, 4)).astype("f4")
    values[1, 0, 2] = NAN
    got, want = jax.jit(jax.vmap(l5in_filter))(values), l5in_filter(values.reshape(6, 6, 4))
    assert got.cov.shape == (3, 2, 6, 4, 4) and len(jax.tree.leaves(got)) == 3
    np.testing.assert_allclose(got.cov.reshape(want.cov.shape), want.cov, atol=1e-6)
    # After one observation, each variance is the observation's.
    slope = jax.grad(lambda sigma: l5in_filter(values[0, :, :1], 0.1, sigma).cov[0, 0, 0, 0])(3.0)
    assert float(slope) == pytest.approx(6, rel=1e-4)


def test_the_program_for_many_states_does_not_grow_with_their_number():
    def length(size):
        eye = np.eye(size)
        model = LinearModel(eye[0], eye, eye, eye, eye[:3], eye[:3, :3])
        return str(jax.make_jaxpr(kalman_smoother)(model, jnp.zeros((2, 5, 3)))).count("\n")

    assert length(15) < 1.2 * length(9) < 1500


def test_many_states_may_be_known_exactly():
    eye = np.eye(9, dtype="f4")
    model = LinearModel(eye[8], np.diag(eye[0]), eye, 0 * eye, eye[:1], ONE)
    got = kalman_smoother(model, column([2, 2, 2]).astype("f4"))
    np.testing.assert_allclose(got.mean[0, 0], 1.5 * eye[0] + eye[8], atol=1e-5)
    np.testing.assert_allclose(got.cov[0, 0], np.diag(eye[0]) / 4, atol=1e-5)
