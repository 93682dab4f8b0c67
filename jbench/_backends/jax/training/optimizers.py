"""One calling convention for any optax optimizer."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._data.batch import PyTree
from jbench._jaxpr.traced import names
from jbench._jaxpr.tracing import leaves_read
from jbench._spec import standard_training
from jbench._spec.recipe import Recipe
from jbench._support import internals
from jbench._support.errors import InputError
from jbench._support.names import name_of

Optimizer = Callable[[Any], optax.GradientTransformation]


def make(optimizer: Optimizer, lr: Any) -> optax.GradientTransformationExtraArgs:
    try:
        made = optimizer(lr)
    except jax.errors.ConcretizationTypeError as error:
        raise InputError(
            "it needs lr as a Python number, as some of optax's schedules do, but lr changes with each step "
            "of the recipe's schedule. Pass lr to the optimizer as it is, and give the shape in fractions of "
            "the training, as in schedule=optax.warmup_cosine_decay_schedule(0, 1, 0.1, 1). Or switch the "
            "recipe's schedule off with schedule=lambda progress: 1.0."
        ) from error
    if not (hasattr(made, "init") and hasattr(made, "update")):
        raise InputError(f"optimizer(lr) must return an optax transformation; got a {type(made).__name__}.")
    if internals.is_lookahead(made):
        made = _with_slow_weights_in_state(made)
    return optax.with_extra_args_support(made)


def update(
    recipe: Recipe,
    state: PyTree,
    params: PyTree,
    grads: PyTree,
    loss: Any,
    loss_fn: Callable[..., Any],
    lr: Any,
) -> tuple[PyTree, PyTree]:
    """The optimizer's updates and next state. It is offered all it might need, less what it refuses."""
    made, grads = make(recipe.optimizer, lr), _descent(grads)
    offered = {
        "value": loss,
        "grad": grads,
        "value_fn": lambda p, **_: loss_fn(p),
        "obj_fn": lambda p, **_: loss_fn(p),
        "grad_fn": lambda p, *_, **__: _descent(jax.grad(loss_fn)(p)),
    }
    while True:
        try:
            return made.update(_clipped(grads, recipe.clip), state, params, **offered)
        except TypeError as error:  # only the call can tell: a chain hides its members' signatures
            refused = [name for name in offered if f"'{name}'" in str(error)]
            if not refused:
                raise
            offered = {name: value for name, value in offered.items() if name not in refused}


def decayed(updates: PyTree, params: PyTree, grads: PyTree, masked: PyTree, shrink: Any) -> PyTree:
    """The updates with weight decay, which leaves out frozen parameters. `masked` is from `masked_entries`.

    An entry with no gradient, such as a dead unit's, is not frozen. It decays as it does in AdamW.
    """

    def one(update: jax.Array, param: jax.Array, grad: jax.Array, is_masked: Any) -> jax.Array:
        is_still = update == 0
        is_frozen = is_still.all() | (is_still & ((grad != 0) | is_masked))
        return jnp.where(is_frozen, update, update - shrink * param)

    return jax.tree.map(one, updates, params, grads, masked or jax.tree.map(lambda _: False, params))


def masked_entries(recipe: Recipe, state: PyTree, params: PyTree) -> PyTree:
    """The entries that the optimizer holds still against any gradient, in arrays whose others it moves."""
    if is_from_optax(recipe.optimizer):
        return None

    def total(params: PyTree) -> Any:
        return sum(leaf.real.sum() for leaf in jax.tree.leaves(params))

    updates, _ = update(recipe, state, params, jax.grad(total)(params), total(params), total, 1.0)
    return jax.tree.map(lambda update: (update == 0) & update.any(), updates)


def is_adam(optimizer: Optimizer) -> bool:
    return optimizer is optax.adam or isinstance(optimizer, standard_training.Adam)


def is_from_optax(optimizer: Optimizer) -> bool:
    """Whether it is one of optax's standard optimizers, with none of the user's code around it."""
    return is_adam(optimizer) or optimizer is getattr(optax, name_of(optimizer), None)


def require_lr_is_read(
    optimizer: Optimizer, params: PyTree, update_at: Callable[[Any], Any], lr: Any
) -> None:
    """Refuse a schedule that would silently do nothing, for the whole optimizer or for a part of it."""

    def injected(lr: Any) -> list[Any]:
        leaves = jax.tree.leaves_with_path(make(optimizer, lr).init(params))
        return [leaf for path, leaf in leaves if "hyperparams" in names(path)]

    if is_adam(optimizer):
        return
    if any(leaves_read(injected, lr)) or not any(leaves_read(update_at, lr)):
        raise InputError(
            "it ignores the lr of each step, so the schedule would do nothing. optax.rprop and "
            "optax.inject_hyperparams, for example, read lr only at the start. Use an optimizer that takes "
            "lr directly, or switch the schedule off with schedule=lambda progress: 1.0."
        )


def norm(grads: PyTree) -> jax.Array:
    """In float32 or better, since the squares overflow in a narrower type."""
    return optax.tree.norm(jax.tree.map(lambda g: g.astype(jnp.promote_types(g.dtype, jnp.float32)), grads))


def finite_norm(grads: PyTree) -> jax.Array:
    """Of the finite entries. One NaN would otherwise reach all entries, before the optimizer can drop it."""
    return norm(jax.tree.map(lambda g: jnp.where(jnp.isfinite(g), g, 0), grads))


def _clipped(grads: PyTree, limit: Any) -> PyTree:
    if limit is None:
        return grads
    factor = jnp.minimum(1, limit / finite_norm(grads))
    return jax.tree.map(lambda g: (factor * g).astype(g.dtype), grads)


def _descent(grads: PyTree) -> PyTree:
    """JAX's gradient by a complex parameter is the conjugate of the direction that optax expects."""
    return jax.tree.map(lambda g: g.conj() if jnp.iscomplexobj(g) else g, grads)


def _with_slow_weights_in_state(lookahead: Any) -> optax.GradientTransformation:
    """`optax.lookahead` wants a pair of parameter trees. The state here is `(its state, slow weights)`."""

    def init(params: PyTree) -> PyTree:
        return lookahead.init(optax.LookaheadParams.init_synced(params)), params

    def step(grads: PyTree, state: PyTree, params: PyTree = None) -> tuple[PyTree, PyTree]:
        updates, inner = lookahead.update(grads, state[0], optax.LookaheadParams(params, state[1]))
        return updates.fast, (inner, optax.apply_updates(state[1], updates.slow))

    return optax.GradientTransformation(init, step)
