"""Associative recall: 8 (key, value) pairs, then one of the keys; name its value.

A position holds two tokens. Keys are tokens 0 to 63, distinct within an example; the 16 values are
tokens 64 to 79; the query's second token is the blank, 80.
"""

import jax
import jax.numpy as jnp

import jbench

PAIRS, KEYS, VALUES = 8, 64, 16
BLANK = KEYS + VALUES


def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    draws = jax.random.uniform(key, (n, KEYS + PAIRS + 1))
    keys = jax.lax.top_k(draws[:, :KEYS], PAIRS)[1]
    values = (draws[:, KEYS:-1] * VALUES).astype(keys.dtype)
    asked = (draws[:, -1:] * PAIRS).astype(keys.dtype)
    query = jnp.stack([jnp.take_along_axis(keys, asked, 1), jnp.full_like(asked, BLANK)], axis=-1)
    tokens = jnp.concatenate([jnp.stack([keys, KEYS + values], axis=-1), query], axis=1)
    return tokens, jnp.take_along_axis(values, asked, 1)[:, 0]


track = jbench.Track(
    name="recall",
    generate=generate,
    baseline=jbench.Recipe(
        jbench.models.Transformer(VALUES, BLANK + 1, name="transformer_small"),
        loss=jbench.losses.cross_entropy,
    ),
    metrics=(jbench.metrics.accuracy, jbench.metrics.cross_entropy),
    n_train=4000,
    epochs=8,
    domain="token sequences",
    structure="lookup by content: the answer sits at a position that the query decides",
)
