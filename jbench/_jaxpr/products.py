"""Forms of a matrix product that XLA runs faster on a CPU."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.lax import optimization_barrier

_FEW_VALUES = 2048  # a product of smaller arrays gains nothing
_TINY_SIDE = 32  # up to here, XLA's call for each matrix of a batch takes longer than its arithmetic
_LANES = 16  # of the widest vector unit


def may_be_slow(eqn: Any) -> bool:
    if eqn.primitive.name != "dot_general":
        return False
    left, right, out = (atom.aval for atom in (*eqn.invars, *eqn.outvars))
    if not (left.dtype == right.dtype == out.dtype == jnp.float32 and left.ndim > 2):
        return False
    if min(left.size, right.size) <= _FEW_VALUES:
        return False
    left_axes, right_axes = _axes(left, right, eqn.params["dimension_numbers"])
    _, summed, free = left_axes
    is_weights_gradient = any(min(summed, default=axis) < axis for axis in free)
    return is_weights_gradient or _are_tiny(_sizes(left, left_axes), _sizes(right, right_axes))


def faster(left: Any, right: Any, *, dimension_numbers: Any, precision: Any, **_: Any) -> jax.Array:
    """As one product of matrices. The barriers keep XLA from undoing their layout."""
    left_axes, right_axes = _axes(left, right, dimension_numbers)
    a, b = _as_matrices(left, left_axes), _as_matrices(right, right_axes)
    is_tiny = _are_tiny(a.shape, b.shape)
    # The columns of the second operand are what is vectorised.
    merit = _share_of_lanes if is_tiny else int
    is_swapped = merit(a.shape[-1]) > merit(b.shape[-1])
    if is_swapped:
        a, b = b, a
    b = optimization_barrier(b)
    if is_tiny:
        product = sum(a[:, k, :, None] * b[:, k, None, :] for k in range(a.shape[1]))
    else:
        product = jnp.einsum("...ki,...kj->...ij", optimization_barrier(a), b, precision=precision)
    product = optimization_barrier(product)
    if is_swapped:
        product = product.mT
    (batch, _, left_free), (_, _, right_free) = left_axes, right_axes
    shape = [left.shape[axis] for axis in (*batch, *left_free)] + [right.shape[axis] for axis in right_free]
    return product.reshape(shape)


def _axes(left: Any, right: Any, dimension_numbers: Any) -> list[tuple[Any, Any, Any]]:
    """For each operand: its batch axes, its summed axes, and the others."""
    return [
        (batch, summed, [axis for axis in range(array.ndim) if axis not in (*batch, *summed)])
        for array, summed, batch in zip((left, right), *dimension_numbers, strict=True)
    ]


def _sizes(array: Any, axes: tuple[Any, Any, Any]) -> list[int]:
    """With each kind of axis merged into one. There is no batch axis if the product has none."""
    kinds = axes if axes[0] else axes[1:]
    return [math.prod(array.shape[axis] for axis in kind) for kind in kinds]


def _as_matrices(array: jax.Array, axes: tuple[Any, Any, Any]) -> jax.Array:
    batch, summed, free = axes
    return array.transpose(*batch, *summed, *free).reshape(_sizes(array, axes))


def _are_tiny(left_sizes: Any, right_sizes: Any) -> bool:
    """Whether they are a batch of tiny matrices, as in attention over a short sequence."""
    return len(left_sizes) == 3 and max(*left_sizes[1:], *right_sizes[1:]) <= _TINY_SIDE


def _share_of_lanes(columns: int) -> float:
    return columns / (_LANES * math.ceil(columns / _LANES))
