"""A pendulum without friction, whose energy is p²/2 + 1 − cos q.

The input is its state (q, p), and the target that state's rate of change, measured with noise.
`energy_drift` follows the predicted rates for 100 s, and is the mean squared change in the true energy.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic

VERSION = 2
NOISE, DT, STEPS, ROLLOUTS = 0.1, 0.25, 400, 16


def energy(state: jax.Array) -> jax.Array:
    return state[..., 1] ** 2 / 2 + 1 - jnp.cos(state[..., 0])


def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    state = jax.random.uniform(key, (n, 2), minval=-2, maxval=2)
    rate = jnp.stack([state[:, 1], -jnp.sin(state[:, 0])], axis=1)
    return state, rate + NOISE * jax.random.normal(jax.random.fold_in(key, 1), (n, 2))


def energy_drift(predict: Callable[[jax.Array], jax.Array], batch: jbench.Batch, key: jax.Array) -> jax.Array:
    """From states at 0.6 of their size, whose true orbits stay where the training data is."""
    return analytic.energy_drift(predict, energy, 0.6 * batch.x[:ROLLOUTS], DT, STEPS)


def track() -> jbench.Track:
    """With 64 examples, since on twice as many the baseline is at the floor."""
    return jbench.Track(
        name="pendulum",
        generate=generate,
        baseline=jbench.models.MLP(2, width=32, activation=jax.nn.silu, name="mlp"),
        metrics=(jbench.metrics.mse, jbench.Metric("energy_drift", energy_drift, beats_constant=False)),
        floors={"mse": NOISE**2},
        n_train=64,
        n_test=2000,
        steps=500,
        batch_size=64,
        domain="dynamics and control",
        structure="a vector field that conserves an energy",
    )
