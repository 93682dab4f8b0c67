"""A Kolmogorov–Arnold network (Liu et al. 2024), as Yu et al. (2024), arXiv:2407.16674, test it.

Each edge applies a function of its own: a multiple of SiLU, plus a cubic B-spline on a fixed grid.
"""

import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

import jbench

REACH = 3.0  # the grid spans ±REACH


def splines(x: jax.Array, intervals: int) -> jax.Array:
    """The cubic B-splines of a uniform grid at `(batch, features)`, along a new last axis."""
    distance = jnp.abs((x[..., None] / REACH + 1) * intervals / 2 - jnp.arange(-1, intervals + 2)[None, None])
    return (nn.relu(2 - distance) ** 3 - 4 * nn.relu(1 - distance) ** 3) / 6


class KAN(nn.Module):
    n_outputs: int
    width: int
    depth: int
    intervals: int

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for layer, width in enumerate([self.width] * self.depth + [self.n_outputs]):
            basis = splines(x, self.intervals).reshape(len(x), -1)
            weights = self.param(f"spline_{layer}", nn.initializers.normal(0.1), (basis.shape[1], width))
            x = nn.Dense(width)(nn.silu(x)) + basis @ weights
        return x


def kan(base: jbench.Recipe, width: int = 16, depth: int = 1, intervals: int = 5) -> jbench.Recipe:
    """Replace the model by layers of learned splines.

    Example:
        >>> jbench.compare("kan", "tabular", match="params")
    """
    if getattr(base.spec.x, "ndim", 0) != 1 or not isinstance(base.model, jbench.models.MLP):
        raise jbench.NotApplicable("needs an MLP on a vector of features")

    def spline_share(trained: jbench.Trained) -> jax.Array:
        def cut(path: Any, leaf: jax.Array) -> jax.Array:
            return jnp.zeros_like(leaf) if path[0].key.startswith("spline") else leaf

        without = functools.partial(trained.predict_with, jax.tree.map_with_path(cut, trained.params))
        whole = trained.predict(trained.batch.x)
        return jnp.var(whole - without(trained.batch.x)) / jnp.var(whole)

    check = jbench.Check("share of the output that is the splines'", spline_share, at_least=0.25)
    return base.replace(model=KAN(base.n_outputs, width, depth, intervals), checks=(*base.checks, check))
