"""Matrix products and convolutions in a narrower type, as under PyTorch's autocast.

It works on the traced model, so it covers any library's layers. Casting the weights and the inputs would not:
one float32 constant, such as a table of positions or a recurrent cell's first state, widens all that follows.
"""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jbench._jaxpr.walk import PyTree, bound, substituting

_PRODUCTS = ("dot_general", "conv_general_dilated", "ragged_dot_general")
_is_on = contextvars.ContextVar("mixed precision", default=True)


def in_dtype(dtype: str, fn: Callable[[], PyTree]) -> PyTree:
    """`fn()`, with its products in this type, and so those of its gradient. All else keeps its type."""
    if dtype == "float32" or not _is_on.get():
        return fn()
    with jax.default_matmul_precision("default"):  # so that a product which asks for more stands out
        jaxpr, shapes = jax.make_jaxpr(fn, return_shape=True)()
        leaves = substituting(_is_narrowed, functools.partial(_narrowed, dtype), jaxpr)
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


@contextlib.contextmanager
def switched_off() -> Iterator[None]:
    token = _is_on.set(False)
    try:
        yield
    finally:
        _is_on.reset(token)


def _is_narrowed(eqn: Any) -> bool:
    if eqn.primitive.name not in _PRODUCTS:
        return False
    is_real = all(jnp.issubdtype(atom.aval.dtype, jnp.floating) for atom in eqn.invars[:2])
    return is_real and eqn.params["precision"] in (None, (jax.lax.Precision.DEFAULT,) * 2)


def _narrowed(dtype: str, eqn: Any, operands: list[Any]) -> jax.Array:
    factors = [jnp.asarray(operand).astype(dtype) for operand in operands[:2]]
    product = eqn.replace(params={**eqn.params, "preferred_element_type": jnp.dtype(dtype)})
    return bound(product, [*factors, *operands[2:]]).astype(eqn.outvars[0].aval.dtype)
