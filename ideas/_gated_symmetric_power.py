"""Several learned copies of the symmetric-power representation, with equivariant gates.

A rotation turns each harmonic of the representation as a whole. So a real weight on a harmonic, a sum
over copies and a factor that depends only on invariants all commute with it. The head sees the norms
of the gated harmonics.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic
from jbench.ideas._symmetric_power import with_invariant_model


class GatedCopies(nn.Module):
    head: nn.Module
    degree: int
    copies: int

    @nn.compact
    def features(self, points: jax.Array) -> jax.Array:
        pairs = analytic.harmonics(analytic.symmetric_power_features(points, self.degree))[:, None]
        for layer in range(2):
            inputs, frequencies = pairs.shape[1:3]
            mix = self.param(
                f"mix_{layer}", nn.initializers.normal(inputs**-0.5), (frequencies, inputs, self.copies)
            )
            pairs = jnp.einsum("nimc,mio->nomc", pairs, mix)
            gates = nn.sigmoid(nn.Dense(self.copies * frequencies)(_log_norms(pairs)))
            pairs *= gates.reshape(-1, self.copies, frequencies, 1)
        return _log_norms(pairs)

    def __call__(self, points: jax.Array) -> jax.Array:
        return self.head(self.features(points))


def _log_norms(pairs: jax.Array) -> jax.Array:
    return jnp.log1p(jnp.sqrt(jnp.sum(pairs**2, axis=-1) + 1e-12)).reshape(len(pairs), -1)


def gated_symmetric_power(base: jbench.Recipe, degree: int = 4, copies: int = 4) -> jbench.Recipe:
    """Put gated, learned copies of the symmetric-power representation in front of the baseline's model.

    Example:
        >>> jbench.compare("gated_symmetric_power", "binary_symmetric_power_regression")
    """
    return with_invariant_model(base, GatedCopies(base.model, degree, copies), degree)
