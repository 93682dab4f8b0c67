"""Examples, as every other part passes them around."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jbench._support.errors import InputError

PyTree = Any


class Batch(NamedTuple):
    """Inputs and targets: arrays, or pytrees of arrays, with examples along the first axis."""

    x: PyTree
    y: PyTree


class Masked(NamedTuple):
    """Targets of which only some count, such as the answers among a sequence's tokens.

    The built-in losses and metrics take it as a `Batch.y`. `mask` is true where a target counts, or holds
    each one's weight. It has the first axes of `target`.

    Example:
        >>> y = jbench.Masked(tokens[:, 1:], is_answer)
        >>> y.mean(logits.argmax(-1) == y.target)
    """

    target: Any
    mask: Any

    def mean(self, values: Any) -> jax.Array:
        """The mean of `values`, weighted by the mask. They have the mask's axes first."""
        if values.shape[: self.mask.ndim] != self.mask.shape:
            raise InputError(
                f"a mask of shape {self.mask.shape} does not cover values of shape {values.shape}."
            )
        weights = weights_of(self, values.shape)
        total = weights.sum()
        return jnp.where(weights != 0, weights * values, 0).sum() / jnp.where(total > 0, total, 1)


def weights_of(y: PyTree, shape: tuple[int, ...]) -> jax.Array:
    """A weight for each value of an array of this shape. They are all 1 unless `y` is `Masked`."""
    if not isinstance(y, Masked):
        return jnp.ones(shape)
    return jnp.broadcast_to(jnp.expand_dims(y.mask, range(y.mask.ndim, len(shape))), shape).astype(float)


def with_target(y: PyTree, target: PyTree) -> PyTree:
    return y._replace(target=target) if isinstance(y, Masked) else target


def unmasked(y: PyTree) -> tuple[PyTree, Callable[[Any], jax.Array]]:
    """The targets, with 0 for those that do not count, and the function that averages over the others."""
    if not isinstance(y, Masked):
        return y, jnp.mean
    kept = jnp.expand_dims(y.mask, range(y.mask.ndim, y.target.ndim))
    return jnp.where(kept, y.target, jnp.zeros((), y.target.dtype)), y.mean


def target_of(y: PyTree) -> PyTree:
    return y.target if isinstance(y, Masked) else y


def example_spec(batch: Batch) -> Batch:
    """The shapes of one example of `batch`."""
    return jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), batch)


def n_rows(batch: PyTree) -> int:
    return len(jax.tree.leaves(batch)[0])


def take(batch: PyTree, rows: Any) -> PyTree:
    """Some examples of `batch`, by their indices or by a slice."""
    return jax.tree.map(lambda a: a[rows], batch)


def described_shapes(tree: PyTree, skipped_axes: int = 0) -> PyTree:
    return jax.tree.map(lambda a: {"shape": list(a.shape[skipped_axes:]), "dtype": str(a.dtype)}, tree)


def written_shapes(tree: PyTree) -> str:
    """`described_shapes`, as in `float32[8, 3]`."""

    def is_array(node: Any) -> bool:
        return isinstance(node, dict) and isinstance(node.get("dtype"), str)

    return str(jax.tree.map(lambda a: f"{a['dtype']}{a['shape']}", tree, is_leaf=is_array))
