"""The training that a careful practitioner would give a baseline."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._spec.recipe import Recipe, constant

STEPS = 1000
LRS = (0.003, 0.01, 0.03)
# Over this many epochs every usual rate may learn the noise by heart, so that a search among them finds no
# slope to follow. A low rate then does the job of early stopping. The search starts at the second rate.
MANY_EPOCHS, WIDE_LRS = 20, (0.0001, 0.0003, 0.001, *LRS)
_WARM_UP = 0.05


def warm_up_and_decay(progress: jax.Array) -> jax.Array:
    """Up over the first 5% of the steps, then down to 0, both in a straight line."""
    return jnp.minimum(0.01 + progress / _WARM_UP, (1 - progress) / (1 - _WARM_UP))


def adam(lr: Any) -> optax.GradientTransformation:
    """With b2 = 0.95: the usual 0.999 remembers the large early gradients for as long as a run lasts."""
    return optax.adam(lr, b2=0.95)


def strengthened(recipe: Recipe) -> Recipe:
    """What `recipe` has set for itself is kept."""
    return recipe.replace(
        optimizer=adam if recipe.optimizer is optax.adam else recipe.optimizer,
        schedule=warm_up_and_decay if recipe.schedule is constant else recipe.schedule,
        clip=1.0 if recipe.clip is None else recipe.clip,
    )
