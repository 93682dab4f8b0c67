"""One calling convention for any optax optimizer."""

import re
from collections.abc import Callable
from typing import Any

import jax
import optax
from jax.interpreters import partial_eval

from jbench._errors import InputError
from jbench._recipe import PyTree, Recipe


def make(recipe: Recipe, lr: Any) -> optax.GradientTransformationExtraArgs:
    made = recipe.optimizer(lr)
    if not (hasattr(made, "init") and hasattr(made, "update")):
        raise InputError(f"optimizer(lr) must return an optax transformation; got a {type(made).__name__}.")
    if getattr(made.init, "__qualname__", "").startswith("lookahead."):
        made = _with_slow_weights_in_state(made)
    return optax.with_extra_args_support(made)


def update(
    recipe: Recipe,
    lr: Any,
    state: PyTree,
    params: PyTree,
    loss: jax.Array,
    grads: PyTree,
    loss_fn: Callable[[PyTree], jax.Array],
) -> tuple[PyTree, PyTree]:
    """The updates and the next state. The optimizer is offered all it might need, less what it refuses."""
    optimizer, grads = make(recipe, lr), _descent(grads)
    offered = {
        "value": loss,
        "grad": grads,
        "value_fn": lambda p, **_: loss_fn(p),
        "obj_fn": lambda p, **_: loss_fn(p),
        "grad_fn": lambda p, *_, **__: _descent(jax.grad(loss_fn)(p)),
    }
    while True:
        try:
            return optimizer.update(grads, state, params, **offered)
        except TypeError as error:
            refused = [name for name in offered if re.search(f"'{name}'", str(error))]
            if not refused:
                raise
            offered = {name: value for name, value in offered.items() if name not in refused}


def require_lr_is_read(update_at: Callable[[Any], Any], lr: Any) -> None:
    """Refuse a schedule that would silently do nothing."""
    jaxpr = jax.make_jaxpr(update_at)(lr).jaxpr
    if not partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))[1][-1]:
        raise InputError(
            "its update ignores the lr of each step, so the schedule would do nothing. Pass lr to the "
            "optimizer directly, without optax.inject_hyperparams."
        )


def _descent(grads: PyTree) -> PyTree:
    """JAX's gradient by a complex parameter is the conjugate of the direction that optax expects."""
    return jax.tree.map(lambda g: g.conj() if jax.numpy.iscomplexobj(g) else g, grads)


def _with_slow_weights_in_state(lookahead: Any) -> optax.GradientTransformation:
    """`optax.lookahead` wants a pair of parameter trees. The state here is `(its state, slow weights)`."""

    def init(params: PyTree) -> PyTree:
        return lookahead.init(optax.LookaheadParams.init_synced(params)), params

    def step(grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        updates, inner = lookahead.update(grads, state[0], optax.LookaheadParams(params, state[1]))
        return updates.fast, (inner, optax.apply_updates(state[1], updates.slow))

    return optax.GradientTransformation(init, step)
