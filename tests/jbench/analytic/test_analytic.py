"""Each function against NumPy, SciPy or a closed form, and on a case that should fail."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, signal

import jbench
from jbench import analytic as an

LAGS = np.arange(1.0, 65)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def mapped(fn, *arrays):
    return jax.jit(jax.vmap(fn))(*arrays)


def test_log_slope():
    curves = np.stack([3 * LAGS**-0.5, np.exp(-LAGS / 8), LAGS - 2])
    power, exponential, negative = mapped(lambda y: an.log_slope(LAGS, y), curves)
    assert power == pytest.approx(-0.5, abs=1e-6)
    assert exponential == pytest.approx(np.polyfit(np.log(LAGS), -LAGS / 8, 1)[0], rel=1e-5)
    assert np.isnan(negative)


def test_impulse_response():
    a, (b, c) = 0.4 * normal(1, 3, 3), normal(2, 3, seed=1)
    expected = signal.dimpulse((a[0], b[:, None], c[None], 0, 1), n=11)[1][0][1:, 0]
    assert_allclose(mapped(lambda a: an.impulse_response(a, b, c, 10), a)[0], expected, atol=1e-5)
    assert_allclose(an.impulse_response(jnp.array([2.0]), jnp.ones(1), jnp.ones(1), 4), [1, 2, 4, 8])


def test_exponential_sum():
    def kernel(min_rate, modes=8):
        rates, weights = an.exponential_sum(0.5, modes, min_rate, 4.0 if modes == 8 else 30.0)
        return jnp.exp(-jnp.outer(LAGS, rates)) @ weights

    slopes = mapped(lambda rate: an.log_slope(LAGS, kernel(rate)), np.array([1e-4, 1 / 128]))
    assert_allclose(slopes, [-0.515, -0.72], atol=0.005)
    assert_allclose(kernel(1e-10, 40), LAGS**-0.5, rtol=1e-3)


def test_spectral_radius_and_cap():
    matrices = normal(30, 5, 5)
    assert_allclose(
        mapped(an.spectral_radius, matrices), np.abs(np.linalg.eigvals(matrices)).max(-1), rtol=1e-4
    )
    special = np.array(
        [[[0, 1], [0, 0]], [[0, 0], [0, 0]], [[0.5, 100], [0, 0.5]], [[0, -1], [1, 0]], [[np.nan, 0], [0, 1]]]
    )
    assert_allclose(mapped(an.spectral_radius, special), [0, 0, 0.5, 1, np.nan], atol=1e-4)
    capped = mapped(lambda a: an.spectral_cap(a, 0.95), matrices)
    assert_allclose(np.abs(np.linalg.eigvals(capped)).max(-1), 0.95, rtol=1e-4)
    np.testing.assert_array_equal(an.spectral_cap(matrices[0] / 10, 0.95), matrices[0] / 10)
    assert "eig" not in str(jax.make_jaxpr(an.spectral_cap)(matrices[0], 0.95))


def test_koopman_fit():
    a, b, x, u = normal(2, 2), normal(2, 1, seed=1), normal(1, 200, 2, seed=2), normal(1, 200, 1, seed=3)
    fitted_a, fitted_b = mapped(an.koopman_fit, x, x @ a.T + u @ b.T, u)
    assert_allclose(np.hstack([fitted_a[0], fitted_b[0]]), np.hstack([a, b]), atol=1e-5)
    curved = np.sin(3 * x[0])
    fitted_a, _ = an.koopman_fit(x[0], curved)
    assert_allclose(fitted_a, np.linalg.lstsq(x[0], curved)[0].T, atol=1e-5)
    assert an.relative_error(x[0] @ fitted_a.T, curved) > 0.9


@pytest.mark.parametrize("shape", [(7,), (4, 6), (2, 3, 4), (2, 3, 2, 3)])
def test_poisson_solves(shape):
    def ring(n):
        return 2 * np.eye(n) - np.roll(np.eye(n), 1, 0) - np.roll(np.eye(n), -1, 0)

    operator = functools.reduce(
        lambda a, b: np.kron(a, np.eye(len(b))) + np.kron(np.eye(len(a)), b), map(ring, shape)
    )
    np.testing.assert_array_equal(jax.jit(lambda: an.periodic_laplacian(shape))(), operator)
    f = normal(2, *shape) + 1
    expected = (f.reshape(2, -1) @ np.linalg.pinv(operator, 1e-9)).reshape(f.shape)
    for solve in (an.fft_poisson_solve, an.dense_poisson_solve):
        assert_allclose(mapped(solve, f), expected, atol=1e-5)
        assert_allclose(jax.jit(solve, static_argnums=1)(f, len(shape)), expected, atol=1e-5)
    residuals = mapped(
        lambda f: an.relative_residual(operator, expected[0], f), np.stack([f[0] - f[0].mean(), f[0]])
    )
    assert residuals[0] < 1e-5 < 0.1 < residuals[1]


def test_a_translation_commutes_and_rolling_the_flat_vector_does_not():
    shifts = np.stack([an.translation_matrix((8, 8), (0, 1)), np.roll(np.eye(64), 1, 0)])
    assert_allclose(mapped(lambda s: an.commutator_norm(an.periodic_laplacian((8, 8)), s), shifts), [0, 8])
    assert_allclose(shifts[0] @ np.arange(64), np.roll(np.arange(64).reshape(8, 8), 1, 1).ravel())


def test_equivariance_error():
    def error(fn, act_out=None):
        return mapped(
            lambda x: an.equivariance_error(fn, x, lambda v: jnp.roll(v, 1), act_out), normal(1, 9)
        )[0]

    assert error(an.fft_poisson_solve) < 1e-5 < 0.1 < error(jnp.cumsum)
    assert error(jnp.sort, lambda y: y) == 0
    assert np.isnan(error(jnp.zeros_like))


@pytest.mark.parametrize("degree", [0, 1, 4, 7])
def test_symmetric_power(degree):
    (a, b), points = normal(2, 2, 2), normal(9, 2, seed=1)
    rho = np.array(mapped(lambda m: an.symmetric_power(m, degree), np.stack([a, b, a @ b])))
    features = mapped(lambda p: an.symmetric_power_features(p, degree), np.stack([points, points @ a.T]))
    assert_allclose(features[0] @ rho[0].T, features[1], atol=1e-4)
    assert_allclose(rho[0] @ rho[1], rho[2], atol=1e-5)
    assert_allclose(features[0] @ features[0].T, (points @ points.T) ** degree, atol=1e-3, rtol=1e-4)
    assert np.linalg.det(an.symmetric_power(a + np.eye(2), degree)) == pytest.approx(
        np.linalg.det(a + np.eye(2)) ** (degree * (degree + 1) / 2), rel=1e-3
    )
    v = normal(degree + 1, seed=2)
    moves = np.array([np.eye(2), [[0.6, -0.8], [0.8, 0.6]], [[1, 1], [0, 1]]])
    still, rotated, sheared = mapped(
        lambda m: an.rotation_invariants(an.symmetric_power(m, degree) @ v), moves
    )
    assert_allclose(rotated, still, atol=1e-5)
    assert np.linalg.norm(an.harmonics(v)) == pytest.approx(np.linalg.norm(v), rel=1e-5)
    assert degree == 0 or not np.allclose(sheared, still, atol=0.01)


def test_optimal_transport():
    a, b = normal(4, 40, 2), 3 * normal(4, 40, 2, seed=1) + 5
    for x, y, order, distance in zip(
        a, b, mapped(an.ot_permutation, a, b), mapped(an.wasserstein2, a, b), strict=True
    ):
        cost = ((x[:, None] - y[None]) ** 2).sum(-1)
        rows, columns = optimize.linear_sum_assignment(cost)
        np.testing.assert_array_equal(order, columns)
        assert distance**2 == pytest.approx(cost[rows, columns].mean(), rel=1e-5)
        assert distance**2 < cost.diagonal().mean()
    same, diverged = mapped(an.wasserstein2, a[:2], np.stack([a[0, ::-1], a[1] * np.nan]))
    assert same == 0
    assert np.isnan(diverged)


def test_euler_and_curvature():
    start = normal(1, 5, 2)
    assert_allclose(
        mapped(lambda x: an.euler_sample(lambda x, t: -x, x, 8)[-1], start), start * (7 / 8) ** 8, rtol=1e-5
    )

    def curvature(velocity):
        return mapped(lambda x: an.trajectory_curvature(an.euler_sample(velocity, x, 8)), start)[0]

    assert curvature(lambda x, t: jnp.ones_like(x)) < 1e-10
    assert curvature(lambda x, t: jnp.full_like(x, t**2)) == pytest.approx((2 / 64) ** 2, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("log_slope", [(4,), (4, 1)]),
        ("relative_error", [(4,), (4, 1)]),
        ("spectral_radius", [(4,)]),
        ("ot_permutation", [(4, 2), (3, 2)]),
        ("trajectory_curvature", [(3, 5, 2)]),
    ],
)
def test_wrong_shapes_are_refused(name, shapes):
    with pytest.raises(ValueError, match="Chex"):
        getattr(jbench.analytic, name)(*map(jnp.ones, shapes))


def test_energy_drift_and_divergence_of_a_spiral():
    def spiral(x):
        return x @ jnp.array([[0.05, -1.0], [1.0, 0.05]])

    start, times = jnp.array([[1.0, 0.0]]), 0.1 * np.arange(1, 51)
    drift = an.energy_drift(spiral, lambda x: (x**2).sum(-1), start, 0.1, 50)
    assert drift == pytest.approx(np.mean((np.exp(0.1 * times) - 1) ** 2), rel=1e-3)
    assert an.divergence(spiral, start).tolist() == pytest.approx([0.1])


def test_gradients_by_depth_and_by_time():
    params = {"z first": jnp.full((1, 1), 2.0), "bias": jnp.ones(1), "a last": jnp.full((1, 1), 5.0)}
    norms = an.gradient_norms(lambda p: ((3 * p["z first"]) @ p["a last"] + p["bias"][None]).sum(), params)
    assert norms.tolist() == [15, 6]
    influence = an.input_influence(lambda x: x[:, 0] - 4 * x[:, 2], jnp.ones((2, 3, 1)))
    assert influence.tolist() == [1, 0, 4]
