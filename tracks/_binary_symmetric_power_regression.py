"""A rotation-invariant target of Gaussian points in the plane, with noise.

It is r/2 plus sharp circular ridges, a triangle wave in r.
"""

import jax
import jax.numpy as jnp

import jbench

VERSION = 3
NOISE = 0.1


def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    points, noise = jnp.split(jax.random.normal(key, (n, 3)), [2], axis=1)
    radius = jnp.linalg.norm(points, axis=1, keepdims=True)
    return points, 2 * jnp.abs(radius % 2 - 1) - 1 + radius / 2 + NOISE * noise


def track() -> jbench.Track:
    return jbench.Track(
        name="binary_symmetric_power_regression",
        generate=generate,
        baseline=jbench.models.MLP(1, depth=3, name="local_mlp_head"),
        floors={"mse": NOISE**2},
        n_train=2000,
        n_test=2000,
        epochs=63,
        batch_size=128,
        domain="geometry",
        structure="planar points, with a target that no rotation changes",
    )
