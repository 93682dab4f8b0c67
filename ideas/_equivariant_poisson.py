"""The FFT solve behind a trunk that commutes with translations, so that the whole model does."""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic
from jbench.ideas._fft_poisson import with_poisson_checks


class PeriodicStencil(nn.Module):
    """One small network, applied at every grid point to its value and its neighbours'."""

    width: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        neighbours = [jnp.roll(x, shift, axis) for axis in range(1, x.ndim) for shift in (-1, 1)]
        hidden = nn.relu(nn.Dense(self.width)(jnp.stack([x, *neighbours], axis=-1)))
        return nn.Dense(1, use_bias=False)(hidden)[..., 0]


def equivariant_poisson(base: jbench.Recipe, width: int = 16) -> jbench.Recipe:
    """Replace the trunk by a periodic convolution, and the dense solve by an FFT solve.

    Example:
        >>> jbench.compare("equivariant_poisson", "symmetric_periodic_poisson")
    """
    recipe = base.swap(solve=analytic.fft_poisson_solve).swap(trunk=PeriodicStencil(width))
    return with_poisson_checks(recipe, equivariant_trunk=True)
