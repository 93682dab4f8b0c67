"""A signal on the unit interval with detail at every scale up to `frequency`, measured with noise.

It is a sum of sines at 1, 2, 4, ... cycles, of equal size, whose phases each seed draws.
"""

import functools

import jax
import jax.numpy as jnp

import jbench
from jbench.tracks import _shared

VERSION = 2
NOISE = 0.1


def generate(key: jax.Array, n: int, frequency: int) -> tuple[jax.Array, jax.Array]:
    cycles = 2.0 ** jnp.arange(frequency.bit_length())
    phases, x = jnp.split(jax.random.uniform(key, (len(cycles) + n, 1)), [len(cycles)])
    clean = (
        jnp.sin(2 * jnp.pi * (x * cycles[None] + phases.T)).sum(1, keepdims=True) * (2 / len(cycles)) ** 0.5
    )
    return 2 * x - 1, clean + NOISE * jax.random.normal(jax.random.fold_in(key, 1), (n, 1))


def track(frequency: int = 32) -> jbench.Track:
    _shared.at_least(1, frequency=frequency)
    return jbench.Track(
        name="signal",
        generate=functools.partial(generate, frequency=frequency),
        baseline=jbench.models.MLP(1, depth=3, name="mlp"),
        floors={"mse": NOISE**2},
        n_train=2000,
        n_test=2000,
        epochs=63,
        batch_size=128,
        domain="coordinate networks",
        structure="one coordinate in, and high frequencies out",
    )
