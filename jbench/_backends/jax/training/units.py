"""Whether an optimizer's result depends on the units of its learning rate or of the loss.

Tuning `lr` undoes a change of units only if nothing else in the update has a unit. Weight decay has one,
since it is multiplied by `lr`. So has a constant that is added to a gradient, such as Adagrad's first sum.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np

from jbench._backends.jax.training import optimizers
from jbench._data.batch import PyTree
from jbench._jaxpr.traced import Traced
from jbench._jaxpr.tracing import leaves_read
from jbench._spec.recipe import Recipe

_TARGET = np.array([[0.3, -1.0], [2.0, 0.7]], np.float32)


def same_optimizer(first: Recipe, second: Recipe) -> bool:
    """Whether they are one function, or are traced to the same updates on a small problem."""
    if first.optimizer is second.optimizer:
        return True
    try:
        traced = [
            Traced(functools.partial(_updates, recipe, 3), scale=np.float32(1)) for recipe in (first, second)
        ]
    except Exception:  # one of them fits only its own model's parameters
        return False
    return traced[0].expression({}) == traced[1].expression({})


def response(recipe: Recipe, factor: float) -> str:
    """How the updates change if the loss is multiplied by `factor`: "none", "linear" or "other"."""
    if optimizers.is_adam(recipe.optimizer):
        return "none"
    try:
        updates = jax.jit(functools.partial(_updates, recipe, 8))  # RAdam adapts from its sixth
        usual, scaled = np.asarray(updates(1.0)), np.asarray(updates(factor))
    except Exception:
        return "other"
    if np.allclose(scaled, usual, rtol=0.01, atol=0):
        return "none"
    return "linear" if np.allclose(scaled, factor * usual, rtol=0.01, atol=0) else "other"


def keeps_weights(recipe: Recipe, params: PyTree) -> bool:
    """Whether the optimizer's state starts with a copy of the weights, which a later decay would miss."""
    if optimizers.is_adam(recipe.optimizer) or not jax.tree.leaves(params):
        return False
    return any(leaves_read(optimizers.make(recipe.optimizer, 1.0).init, params))


def _updates(recipe: Recipe, count: int, scale: jax.Array) -> jax.Array:
    """The first updates at one point of a quadratic loss whose gradients have a usual size."""

    def loss(params: PyTree) -> jax.Array:
        return 0.01 * scale * jnp.sum((params["w"] - _TARGET) ** 2)

    recipe, params, found = recipe.replace(clip=None), {"w": jnp.ones((2, 2))}, []
    state = optimizers.make(recipe.optimizer, 0.01).init(params)
    for _ in range(count):
        updates, state = optimizers.update(
            recipe, state, params, jax.grad(loss)(params), loss(params), loss, 0.01
        )
        found.append(updates["w"])
    return jnp.stack(found)
