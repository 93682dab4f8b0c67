"""Pair each minibatch's endpoints by exact optimal transport, so that the learned flow is straighter.

The model then fits another velocity field than the one `mse` scores, so it must lose on `mse`. Sample
quality after few Euler steps is what it is for.
"""

from typing import Any

import jax
import jax.numpy as jnp

import jbench
from jbench import analytic

STEPS = 8


def ot_pairing(base: jbench.Recipe) -> jbench.Recipe:
    """Re-pair the endpoints of every training batch by exact optimal transport.

    Example:
        >>> jbench.compare("ot_pairing", "potential_transport", metric="w2_1")
    """
    x, y = base.spec
    if getattr(y, "ndim", 0) != 1 or y.shape[0] < 2 or getattr(x, "shape", None) != (y.shape[0] + 1,):
        raise jbench.NotApplicable(
            "needs flow-matching examples: a point and its time as input, a velocity as target"
        )

    def transform(key: jax.Array, batch: jbench.Batch, fitted: dict[str, Any]) -> jbench.Batch:
        t, start = batch.x[:, -1:], _start(batch)
        end = start + batch.y
        velocity = end[analytic.ot_permutation(start, end)] - start
        return base.transform(
            key, jbench.Batch(jnp.concatenate([start + t * velocity, t], axis=1), velocity), fitted
        )

    def paths(trained: jbench.Trained) -> jax.Array:
        def velocity(points: jax.Array, t: jax.Array) -> jax.Array:
            return trained.predict(jnp.pad(points, ((0, 0), (0, 1)), constant_values=t))

        return analytic.euler_sample(velocity, _start(trained.batch), STEPS)

    def lines(trained: jbench.Trained) -> dict[str, tuple[jax.Array, jax.Array]]:
        shown = paths(trained)[:, :24]
        return {"paths": (shown[..., 0].T, shown[..., 1].T)}

    curvature = jbench.Check(
        f"curvature over {STEPS} steps",
        lambda trained: analytic.trajectory_curvature(paths(trained)),
        vs_baseline="lower",
        picture=jbench.Picture(lines, "first coordinate", "second coordinate"),
    )
    return base.replace(transform=transform, checks=(*base.checks, curvature))


def _start(batch: jbench.Batch) -> jax.Array:
    return batch.x[:, :-1] - batch.x[:, -1:] * batch.y
