"""Faster forms of some operations, for a CPU. Their results are equal to rounding.

The rewriting works on a traced program, after differentiation, so it covers any library's layers.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp

from jbench._jaxpr import convolutions
from jbench._jaxpr.walk import Jaxpr, bound, children, equations, interpret, opened

_ENTERED = ("jit", "closed_call", "eval_jaxpr", "scan", "while", "cond", "checkpoint", "remat2")
_FEW_VALUES = 2048  # a product of smaller arrays gains nothing


def applies_to(jaxpr: Jaxpr) -> bool:
    return convolutions.has_any(jaxpr) or any(map(_sums_over_leading_axes, equations(jaxpr)))


def evaluate(jaxpr: Jaxpr, *arguments: Any) -> list[Any]:
    """As `eval_jaxpr`, with the faster form of each operation that has one."""
    return interpret(jaxpr, arguments, _apply)


def _apply(eqn: Any, operands: list[Any]) -> Any:
    name, results = eqn.primitive.name, None
    if name == "conv_general_dilated":
        results = convolutions.faster(operands[0], operands[1], eqn.outvars[0].aval, **eqn.params)
    elif _sums_over_leading_axes(eqn):
        results = _as_matrices(*operands, **eqn.params)
    elif name in _ENTERED and any(map(applies_to, children(eqn))):
        eqn = eqn.replace(params={key: _rewritten(value) for key, value in eqn.params.items()})
    return bound(eqn, operands) if results is None else results


def _rewritten(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_rewritten, value))
    if not (hasattr(opened(value), "eqns") and applies_to(value)):
        return value
    made = jax.make_jaxpr(functools.partial(evaluate, value))(*(v.aval for v in opened(value).invars))
    return made if hasattr(value, "consts") else made.jaxpr


def _sums_over_leading_axes(eqn: Any) -> bool:
    """Whether it is a product like the gradient of a layer's weights, over a batch of sequences."""
    if eqn.primitive.name != "dot_general":
        return False
    left, right, out = (atom.aval for atom in (*eqn.invars, *eqn.outvars))
    (summed, _), (batch, _) = eqn.params["dimension_numbers"]
    is_plain = left.dtype == right.dtype == out.dtype == jnp.float32 and left.ndim > 2
    is_large = min(left.size, right.size) > _FEW_VALUES
    return (
        is_plain and is_large and any(min(summed, default=axis) < axis for axis in _free(left, summed, batch))
    )


def _as_matrices(left: Any, right: Any, *, dimension_numbers: Any, precision: Any, **_: Any) -> jax.Array:
    """Transpose the smaller operand alone. Without the barriers, XLA transposes both, and one twice."""
    sides = list(zip((left, right), *dimension_numbers, strict=True))
    is_swapped = left.size > right.size

    def matrices(array: jax.Array, batch: Any, rows: Any, columns: Any) -> jax.Array:
        shape = [math.prod(array.shape[axis] for axis in axes) for axes in (batch, rows, columns)]
        ordered = array.transpose(*batch, *rows, *columns)
        return jax.lax.optimization_barrier(ordered.reshape(shape if batch else shape[1:]))

    smaller, larger = sides[::-1] if is_swapped else sides
    (first, first_summed, first_batch), (second, second_summed, second_batch) = smaller, larger
    product = jnp.matmul(
        matrices(first, first_batch, _free(first, first_summed, first_batch), first_summed),
        matrices(second, second_batch, second_summed, _free(second, second_summed, second_batch)),
        precision=precision,
    )
    product = jax.lax.optimization_barrier(product)
    kept = [array.shape[axis] for array, summed, batch in sides for axis in _free(array, summed, batch)]
    leading = [first.shape[axis] for axis in first_batch]
    return (product.mT if is_swapped else product).reshape([*leading, *kept])


def _free(array: Any, summed: Any, batch: Any) -> list[int]:
    return [axis for axis in range(array.ndim) if axis not in (*summed, *batch)]
