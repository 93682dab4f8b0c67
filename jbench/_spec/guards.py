"""Checks on what a user's function returns. They run while tracing, so they cost a run nothing."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import PyTree
from jbench._jaxpr.tracing import broadcasts_to
from jbench._jaxpr.walk import is_key
from jbench._support.errors import InputError


def shapes(tree: PyTree) -> PyTree:
    return jax.tree.map(jnp.shape, tree)


def have_same_shapes(first: PyTree, second: PyTree) -> bool:
    if jax.tree.structure(first) != jax.tree.structure(second):  # type: ignore[operator]
        return False
    return shapes(jax.tree.leaves(first)) == shapes(jax.tree.leaves(second))


def arrays(tree: PyTree) -> PyTree:
    """`tree` with its numbers as arrays. Nothing else can be carried from step to step."""

    def convert(path: Any, leaf: Any) -> Any:
        if not (hasattr(leaf, "dtype") or isinstance(leaf, int | float | complex)):
            raise InputError(
                f"it must return arrays and numbers only; {jax.tree_util.keystr(path) or 'its result'} is a "
                f"{type(leaf).__name__}. Keep anything else in a closure."
            )
        return leaf if is_key(leaf) else jnp.asarray(leaf)

    return jax.tree.map_with_path(convert, tree)


def like(old: PyTree, new: PyTree) -> PyTree:
    """`new` in the dtypes of `old`, whose structure and shapes it must have."""
    if new is old:
        return old
    new = arrays(new)
    if not have_same_shapes(old, new):
        raise InputError(
            f"it must keep the structure and shapes it is given, {shapes(old)}; got {shapes(new)}."
        )

    def cast(a: Any, b: Any) -> Any:
        if is_key(a) or a.dtype == b.dtype:
            return b
        if jnp.issubdtype(b.dtype, jnp.inexact) and not jnp.issubdtype(a.dtype, jnp.inexact):
            raise InputError(f"a value that starts as {a.dtype} becomes {b.dtype}. Start it as a float.")
        return b.astype(a.dtype)

    return jax.tree.map(cast, arrays(old), new)


def scalar(value: Any, what: str = "it must return") -> jax.Array:
    """`value` as a float, unless it is no scalar."""
    if not isinstance(value, int | float) and getattr(value, "shape", None) != ():
        found = f"shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
        raise InputError(f"{what} a scalar; got {found}. Reduce it, for example with .mean().")
    return jnp.asarray(value).astype(float)


def without_broadcast(fn: Callable[[], Any], prediction: PyTree, target: PyTree) -> Any:
    """`fn()`, unless it broadcasts the prediction against the target to a shape larger than either."""
    try:
        given = {prediction.shape, target.shape}
        shape = jnp.broadcast_shapes(*given)
    except (AttributeError, ValueError):
        return fn()
    if shape not in given and broadcasts_to(shape, fn, given):
        raise InputError(
            f"the prediction of shape {prediction.shape} and the target of shape {target.shape} "
            f"broadcast to {shape}. Give them one shape."
        )
    return fn()


@contextlib.contextmanager
def read_only(**trees: PyTree) -> Iterator[None]:
    """Refuse a write into these containers, which no later step would see."""
    before: Any = {name: jax.tree.flatten(tree) for name, tree in trees.items()}
    yield
    for name, (leaves, structure) in before.items():
        now, changed = jax.tree.flatten(trees[name])
        if structure != changed or any(a is not b for a, b in zip(leaves, now, strict=True)):
            raise InputError(
                f"it writes into {name}, and the write would be lost. To keep a value from step to step, "
                "make it in the recipe's state(key, params), read it as step.state, and return the next "
                "one from update_state(step)."
            )
