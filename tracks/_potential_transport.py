"""Flow matching in the plane, from a Gaussian to its image under the gradient of a convex potential.

The endpoints a and b are drawn independently. The input is the point (1 − t)·a + t·b followed by t,
and the target is the velocity b − a, so both endpoints can be recovered from an example. `mse` is the
baseline's own objective; `w2_k` is the squared Wasserstein-2 distance of samples after k Euler steps.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic

VERSION = 3
SAMPLES = 256  # for the Wasserstein distance, whose cost is cubic
FLOOR = 2.48  # the velocity's variance given the input: by quadrature over b and t, to ±0.01


def potential(z: jax.Array) -> jax.Array:
    """A positive-definite quadratic plus two log-cosh ridges, which split the mass into four lobes."""
    return 0.4 * z[0] ** 2 + 0.3 * z[1] ** 2 + 0.2 * z[0] * z[1] + 0.4 * jnp.logaddexp(3 * z, -3 * z).sum()


def generate(key: jax.Array, n: int) -> tuple[jax.Array, jax.Array]:
    start, other, level = jnp.split(jax.random.normal(key, (n, 5)), [2, 4], axis=1)
    end, t = jax.vmap(jax.grad(potential))(other), jax.scipy.special.ndtr(level)
    return jnp.concatenate([(1 - t) * start + t * end, t], axis=1), end - start


def squared_w2(
    predict: Callable[[jax.Array], jax.Array], batch: jbench.Batch, key: jax.Array, steps: int
) -> jax.Array:
    batch = jax.tree.map(lambda a: a[:SAMPLES], batch)
    start = batch.x[:, :-1] - batch.x[:, -1:] * batch.y
    path = analytic.euler_sample(
        lambda x, t: predict(jnp.pad(x, ((0, 0), (0, 1)), constant_values=t)), start, steps
    )
    return analytic.wasserstein2(path[-1], start + batch.y) ** 2


def track() -> jbench.Track:
    distances = [
        jbench.Metric(f"w2_{steps}", functools.partial(squared_w2, steps=steps)) for steps in (1, 4, 16)
    ]
    return jbench.Track(
        name="potential_transport",
        generate=generate,
        baseline=jbench.models.MLP(2, width=32, activation=jax.nn.silu, name="mlp_tiny"),
        metrics=(jbench.metrics.mse, *distances),
        floors={"mse": FLOOR},
        n_train=4096,
        n_val=1024,
        n_test=4096,
        epochs=32,
        batch_size=128,
        lrs=(0.001, 0.003, 0.009),
        domain="continuous transport / flow matching",
        structure="bridges between independent endpoints, which can be paired again",
    )
