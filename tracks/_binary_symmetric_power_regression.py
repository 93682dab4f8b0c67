"""A rotation-invariant target of Gaussian points in the plane: cos 2r + r/2, with noise of 0.05."""

import jax
import jax.numpy as jnp

import jbench


def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    points, noise = jnp.split(jax.random.normal(key, (n, 3)), [2], axis=1)
    radius = jnp.linalg.norm(points, axis=1, keepdims=True)
    return points, jnp.cos(2 * radius) + radius / 2 + 0.05 * noise


track = jbench.Track(
    name="binary_symmetric_power_regression",
    generate=generate,
    baseline=jbench.Recipe(jbench.models.MLP(1, name="local_mlp_head")),
    domain="geometry",
    structure="planar points, with a target that no rotation changes",
)
