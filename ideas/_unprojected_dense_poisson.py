"""A faulty dense solve, kept to show how a huge false win arises.

It makes the singular Laplacian invertible by adding εI and keeps the source's mean. That constant
mode, which a correct solve drops, is multiplied by 1/ε.
"""

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic


def unprojected_dense_poisson(base: jbench.Recipe, epsilon: float = 1e-6) -> jbench.Recipe:
    """Solve (A + εI)u = f densely without dropping the constant mode: a broken baseline, on purpose.

    Example:
        >>> jbench.compare("fft_poisson", "symmetric_periodic_poisson", baseline="unprojected_dense_poisson")
    """

    def solve(source: jax.Array, ndim: int) -> jax.Array:
        operator = analytic.periodic_laplacian(source.shape[-ndim:])
        rows = source.reshape(-1, len(operator))
        return jnp.linalg.solve(operator + epsilon * jnp.eye(len(operator)), rows.T).T.reshape(source.shape)

    return base.swap(solve=solve)
