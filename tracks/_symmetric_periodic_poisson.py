"""From a random field x on a periodic grid to the potential u, where −Δu = 2·tanh(x) less its mean.

The map commutes with translations. The baseline learns the source with an MLP and then solves the
equation densely, so the law tanh is the only thing unknown to it. The potential is measured with noise.
"""

import functools
from collections.abc import Callable

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic
from jbench.tracks import _shared

VERSION = 3
NOISE = 0.05


class ImplicitPoisson(nn.Module):
    """`trunk` gives a source at each grid point, and `solve(source, ndim)` turns it into a potential."""

    trunk: nn.Module
    solve: Callable[[jax.Array, int], jax.Array] = analytic.dense_poisson_solve

    def source(self, x: jax.Array) -> jax.Array:
        return self.trunk(x).reshape(x.shape)

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.solve(self.source(x), x.ndim - 1)


def generate(key: jax.Array, n: int, size: int) -> tuple[jax.Array, jax.Array]:
    x = jax.random.normal(key, (n, size, size))
    u = analytic.fft_poisson_solve(2 * jnp.tanh(x), ndim=2)
    return x, u + NOISE * jax.random.normal(jax.random.fold_in(key, 1), u.shape)


def track(size: int = 8) -> jbench.Track:
    _shared.at_least(2, size=size)
    trunk = jbench.models.MLP(size * size, width=128, depth=1, activation=jnp.tanh)
    return jbench.Track(
        name="symmetric_periodic_poisson",
        generate=functools.partial(generate, size=size),
        baseline=ImplicitPoisson(trunk, name="matched_mlp_implicit_poisson"),
        floors={"mse": NOISE**2},
        n_train=8000,
        epochs=20,
        batch_size=64,
        domain="pde",
        structure="a periodic grid, with a linear solve and translation symmetry",
    )
