"""Nonlinear regression on 8 Gaussian features, with a teacher network that each seed draws.

The teacher has 256 tanh units whose weights in the target fall as a power law, so there is always a next
small thing to learn.
"""

from typing import Any

import jax
import jax.numpy as jnp

import jbench
from jbench.tracks import _shared

VERSION = 3
FEATURES, UNITS, NOISE = 8, 256, 0.03


def generate(key: jax.Array, n: int, epoch: Any = 0) -> tuple[jax.Array, jax.Array]:
    task, examples = _shared.task_and_examples(key, epoch)
    # One draw, cut up: each call to jax.random adds to the time to compile.
    weights, biases = jnp.split(jax.random.normal(task, (FEATURES + 1, UNITS)), [FEATURES])
    weights *= 2 / jnp.linalg.norm(weights, axis=0, keepdims=True)
    x, errors = jnp.split(jax.random.normal(examples, (n, FEATURES + 1)), [FEATURES], axis=1)
    readout = jnp.asarray(_shared.power_law(UNITS, 0.4)[:, None], x.dtype)
    return x, 1.25 * jnp.tanh(x @ weights + biases) @ readout + NOISE * errors


def track() -> jbench.Track:
    return jbench.Track(
        name="tabular",
        generate=generate,
        baseline=jbench.models.MLP(1, width=160, name="mlp"),
        floors={"mse": NOISE**2},
        fresh_data=True,
        n_train=500 * 128,
        n_val=4000,
        n_test=16_000,
        steps=500,
        batch_size=128,
        domain="tabular regression",
        structure="a smooth nonlinear function with no symmetry, new for each seed",
    )
