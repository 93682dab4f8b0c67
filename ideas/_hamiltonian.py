"""A Hamiltonian neural network, after Greydanus et al. (2019), arXiv:1906.01563.

The network gives one number H(q, p), and the prediction is (∂H/∂p, −∂H/∂q). Whatever it learns, its flow
conserves H, so its errors cannot feed energy in or drain it.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench
from jbench import analytic


class Hamiltonian(nn.Module):
    energy: nn.Module

    def __call__(self, state: jax.Array) -> jax.Array:
        slopes = nn.grad(lambda energy, point: energy(point).sum(), self.energy, state)[0]
        by_position, by_momentum = jnp.split(slopes, 2, axis=-1)
        return jnp.concatenate([by_momentum, -by_position], axis=-1)


def hamiltonian(base: jbench.Recipe) -> jbench.Recipe:
    """Predict the symplectic gradient of a learned energy.

    Example:
        >>> jbench.compare("hamiltonian", "pendulum", metric="energy_drift")
    """
    x, y = base.spec
    if getattr(x, "ndim", 0) != 1 or x != y or x.shape[0] % 2:
        raise jbench.NotApplicable("needs states (q, p) as inputs, and their rates of change as targets")
    check = jbench.Check(
        "divergence of the field",
        lambda trained: jnp.abs(analytic.divergence(trained.predict, trained.batch.x[:256])).mean(),
        vs_baseline="lower",
        by_construction=True,
    )
    return base.replace(model=Hamiltonian(base.swap(n_outputs=1).model), checks=(*base.checks, check))
