"""Low-rank adaptation, after Hu et al. (2021), arXiv:2106.09685.

Each pretrained matrix W is frozen, and the model uses W + AB, of which only the thin A and B are trained.
"""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import traverse_util

import jbench

Adapter = dict[str, jax.Array]


def adapted(
    base: jbench.Recipe,
    start: Callable[[jax.Array, jax.Array], tuple[jax.Array, Adapter]],
    merged: Callable[[jax.Array, Adapter], jax.Array],
) -> jbench.Recipe:
    """The baseline with all its weights frozen, and an adapter on each matrix named `kernel`.

    `start(key, matrix)` gives the matrix to freeze and its adapter, and `merged(frozen, adapter)` the one to
    use.
    """
    if not isinstance(base.model, nn.Module):
        raise jbench.NotApplicable("needs a Linen model")

    def split(key: jax.Array, weights: Any) -> Any:
        frozen, adapters = traverse_util.flatten_dict(weights, sep="/"), {}
        for index, (name, matrix) in enumerate(sorted(frozen.items())):
            if name.endswith("kernel") and matrix.ndim == 2:
                frozen[name], adapters[name] = start(jax.random.fold_in(key, index), matrix)
        return {"frozen": frozen, "adapters": adapters}

    def weights(params: Any) -> Any:
        changed = {
            name: merged(params["frozen"][name], adapter) for name, adapter in params["adapters"].items()
        }
        return traverse_util.unflatten_dict(params["frozen"] | changed, sep="/")

    def apply(params: Any, x: Any, key: jax.Array) -> Any:
        return base.model.apply({"params": weights(params)}, x, rngs={"dropout": key})

    return base.replace(
        model=jbench.Model(
            lambda key, x: split(key, base.model.init(key, x)["params"]), apply, name="adapted"
        ),
        init=lambda key, params, train: split(key, base.init(key, weights(params), train)),
        trainable=lambda path: path[0] == "adapters",
    )


def low_rank(key: jax.Array, matrix: jax.Array, rank: int) -> Adapter:
    """A random A and a zero B, so that training starts from the pretrained model."""
    n_inputs, n_outputs = matrix.shape
    down = jax.random.uniform(key, (n_inputs, rank), minval=-1, maxval=1) / n_inputs**0.5
    return {"a": down, "b": jnp.zeros((rank, n_outputs))}


def plus_product(frozen: jax.Array, adapter: Adapter) -> jax.Array:
    return frozen + adapter["a"] @ adapter["b"]


def lora(base: jbench.Recipe, rank: int = 4) -> jbench.Recipe:
    """Freeze the model, and train a low-rank change to each of its matrices.

    Example:
        >>> jbench.compare("lora", "finetune", margin=0.05)
    """
    return adapted(base, lambda key, matrix: (matrix, low_rank(key, matrix, rank)), plus_product)
