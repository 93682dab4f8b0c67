"""How far a gradient reaches, through layers and through time."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def gradient_norms(fn: Callable[[Any], Array], params: Any) -> Float[Array, " matrices"]:
    """The root mean square of a scalar's gradient by each weight matrix, from the first used to the last.

    Example:
        >>> gradient_norms(lambda p: (trained.predict_with(p, x) ** 2).mean(), trained.params)
    """
    program = jax.make_jaxpr(fn)(params).jaxpr
    uses = [id(atom) for equation in program.eqns for atom in equation.invars]
    gradients = zip(map(id, program.invars), jax.tree.leaves(jax.grad(fn)(params)), strict=True)
    ordered = {
        uses.index(name): gradient for name, gradient in gradients if gradient.ndim > 1 and name in uses
    }
    return jnp.stack([jnp.sqrt(jnp.mean(ordered[place] ** 2)) for place in sorted(ordered)])


def input_influence(
    predict: Callable[[Array], Array], x: Float[Array, "n time ..."]
) -> Float[Array, " time"]:
    """The mean size of the summed prediction's gradient by the input at each step.

    Example:
        >>> input_influence(trained.predict, trained.batch.x)[0]  # how much the first step still counts
    """
    gradient = jax.grad(lambda inputs: predict(inputs).sum())(x)
    return jnp.abs(gradient).reshape(*x.shape[:2], -1).mean((0, 2))
