"""The adding problem, after Hochreiter and Schmidhuber (1997).

Each of `length` steps has a number from ±1 and a flag. One step in each half is flagged, and the target is
the sum of those two numbers, measured with noise.
"""

import functools

import jax
import jax.numpy as jnp

import jbench
from jbench.tracks import _shared

VERSION = 2
NOISE = 0.1


def generate(key: jax.Array, n: int, length: int) -> tuple[jax.Array, jax.Array]:
    numbers, where = jnp.split(jax.random.uniform(key, (n, length + 2)), [length], axis=1)
    places = ((where + jnp.arange(2)[None]) * (length // 2)).astype(int)
    numbers, flags = 2 * numbers - 1, jax.nn.one_hot(places, length).sum(1)
    noise = NOISE * jax.random.normal(jax.random.fold_in(key, 1), (n, 1))
    return jnp.stack([numbers, flags], axis=-1), (numbers * flags).sum(1, keepdims=True) + noise


def track(length: int = 96) -> jbench.Track:
    _shared.at_least(2, length=length)
    return jbench.Track(
        name="adding",
        generate=functools.partial(generate, length=length),
        baseline=jbench.models.Recurrent(1, width=16, name="rnn_small"),
        floors={"mse": NOISE**2},
        n_train=8000,
        n_test=2000,
        steps=200,
        batch_size=16,
        lrs=(0.03, 0.1, 0.3),
        domain="time series",
        structure="two numbers to hold over a long gap",
    )
