"""Following a vector field, and what it fails to conserve."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Field = Callable[[Array], Array]


def runge_kutta_step(field: Field, state: Array, dt: float) -> Array:
    """One classical fourth-order step of state' = field(state).

    Example:
        >>> runge_kutta_step(lambda x: -x, jnp.ones(()), 0.1)  # about exp(-0.1)
    """
    k1 = field(state)
    k2 = field(state + dt / 2 * k1)
    k3 = field(state + dt / 2 * k2)
    return state + dt / 6 * (k1 + 2 * k2 + 2 * k3 + field(state + dt * k3))


def energy_drift(
    field: Field, energy: Field, start: Float[Array, "n d"], dt: float, steps: int
) -> Float[Array, ""]:
    """The mean squared change in `energy(state)` since `start`, along `steps` steps of a field.

    Example:
        >>> energy_drift(trained.predict, lambda x: (x**2).sum(-1), trained.batch.x[:16], 0.1, 1000)
    """

    def step(state: Array, _: None) -> tuple[Array, Array]:
        state = runge_kutta_step(field, state, dt)
        return state, jnp.mean((energy(state) - energy(start)) ** 2)

    return jax.lax.scan(step, start, length=steps)[1].mean()


def divergence(field: Field, states: Float[Array, "n d"]) -> Float[Array, " n"]:
    """The rate at which a field of batches changes volume at each state. It is 0 for a Hamiltonian one.

    Example:
        >>> divergence(lambda x: -x, jnp.ones((5, 2)))  # -2 each
    """
    return jax.vmap(lambda x: jnp.trace(jax.jacfwd(lambda point: field(point[None])[0])(x)))(states)
