"""Faster forms of some operations, for a CPU. Their results are equal to rounding.

The rewriting works on a traced program, after differentiation, so it covers any library's layers.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jbench._jaxpr import convolutions
from jbench._jaxpr.walk import Jaxpr, bound, equations, substituting

_FEW_VALUES = 2048  # a product of smaller arrays gains nothing


def applies_to(jaxpr: Jaxpr) -> bool:
    return any(map(_may_be_slow, equations(jaxpr)))


def evaluate(jaxpr: Jaxpr, *arguments: Any) -> list[Any]:
    """As `eval_jaxpr`, with the faster form of each operation that has one."""
    return substituting(_may_be_slow, _faster, jaxpr, *arguments)


def _may_be_slow(eqn: Any) -> bool:
    return eqn.primitive.name == "conv_general_dilated" or _sums_over_leading_axes(eqn)


def _faster(eqn: Any, operands: list[Any]) -> Any:
    if eqn.primitive.name == "dot_general":
        return _as_matrices(*operands, **eqn.params)
    result = convolutions.faster(operands[0], operands[1], eqn.outvars[0].aval, **eqn.params)
    return bound(eqn, operands) if result is None else result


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
    """Merge the summed axes into one. XLA would transpose both operands, and does so without the barriers."""
    (left_summed, right_summed), (left_batch, right_batch) = dimension_numbers

    def matrices(array: jax.Array, summed: Any, batch: Any) -> jax.Array:
        free = _free(array, summed, batch)
        shape = [math.prod(array.shape[axis] for axis in axes) for axes in (batch, summed, free)]
        ordered = array.transpose(*batch, *summed, *free)
        return jax.lax.optimization_barrier(ordered.reshape(shape if batch else shape[1:]))

    operands = matrices(left, left_summed, left_batch), matrices(right, right_summed, right_batch)
    product = jax.lax.optimization_barrier(jnp.einsum("...ki,...kj->...ij", *operands, precision=precision))
    shape = [left.shape[axis] for axis in (*left_batch, *_free(left, left_summed, left_batch))]
    return product.reshape(*shape, *(right.shape[axis] for axis in _free(right, right_summed, right_batch)))


def _free(array: Any, summed: Any, batch: Any) -> list[int]:
    return [axis for axis in range(array.ndim) if axis not in (*summed, *batch)]
