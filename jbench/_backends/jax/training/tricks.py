"""The standard tricks: cheap changes to any recipe, of which a baseline may lack one."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._data.batch import Batch, PyTree
from jbench._spec import standard_training
from jbench._spec.recipe import Recipe
from jbench._spec.signature import Config
from jbench._spec.step import Step

_NONE = dict.fromkeys(("decaying", "steady", "clip", "averaging"), 0.0) | {"weights": 1.0, "output": 1.0}
_NO_LIMIT = 1e30


def trick_grid(decay: float) -> dict[str, Config]:
    """The settings of `with_tricks` by name, for a baseline with this weight decay. The first is no trick."""
    changes: dict[str, Config] = {
        "no trick": {},
        **{f"weight decay {d:g}": {"weight_decay": d} for d in (0.0, 0.03, 0.1, 0.3) if d != decay},
        "warm-up and decay": {"decaying": 1.0},
        "clipping at 0.1": {"clip": 0.1},
        "weight averaging": {"averaging": 0.1},
        "weight averaging at a constant rate": {"averaging": 0.1, "steady": 1.0},
        **{f"initial weights × {factor:g}": {"weights": factor} for factor in (0.5, 2.0)},
        **{f"output × {factor:g}": {"output": factor} for factor in (0.1, 0.3, 3.0, 10.0)},
    }
    return {name: {**_NONE, "weight_decay": decay, **change} for name, change in changes.items()}


def with_tricks(make: Callable[[Recipe], Recipe], steps: int) -> Callable[..., Recipe]:
    """The idea `make`, with every trick behind a float, so that all of them share one compilation."""

    def tricks(
        base: Recipe, *, decaying: Any, steady: Any, clip: Any, averaging: Any, weights: Any, output: Any
    ) -> Recipe:
        recipe = make(base)
        # `averaging` is the share of a run that is recalled.
        step_size = 1 / jnp.maximum(1, averaging * steps / 2)

        def schedule(progress: jax.Array) -> jax.Array:
            standard = standard_training.warm_up_and_decay(progress)
            others = jnp.where(decaying, standard, recipe.schedule(progress))
            return jnp.where(steady, 1.0, others)

        def init(key: jax.Array, params: PyTree, train: Batch) -> PyTree:
            return jax.tree.map(lambda p: p * weights if p.ndim > 1 else p, recipe.init(key, params, train))

        def update_state(step: Step) -> PyTree:
            mean = optax.incremental_update(step.params, step.state[1], step_size)
            return recipe.update_state(inner(step)), mean

        def scored_params(params: PyTree, state: PyTree) -> PyTree:
            usual = recipe.scored_params(params, state[0])
            return jax.tree.map(lambda mean, last: jnp.where(averaging, mean, last), state[1], usual)

        def inner(step: Step) -> Step:
            return dataclasses.replace(step, state=step.state[0])

        return recipe.replace(
            schedule=schedule,
            clip=jnp.where(clip, clip, _NO_LIMIT if recipe.clip is None else recipe.clip),
            init=init,
            loss=lambda step: recipe.loss(inner(step)),
            state=lambda key, params: (recipe.state(key, params), params),
            update_state=update_state,
            scored_params=scored_params,
            _output_scale=output,
            _clip_loss=recipe._clip_loss,
        )

    return tricks
