"""Whether a prediction uses what it must not: later inputs, or the other rows of the test set.

The test changes those inputs, and compares each output with its own usual spread. So no other output, however
large, can hide a change.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._data.batch import PyTree, n_rows, take
from jbench._jaxpr import mixed_precision
from jbench._spec.check import Trained
from jbench._support.errors import InputError

_ROWS = 8
_TOLERANCE = 1e-3  # of an output's spread: above the rounding of a causal convolution by FFT


def found(trained: Trained, seed: jax.Array, is_causal: bool) -> dict[str, jax.Array]:
    """Whether it reads other `rows` or the `future`, and whether NaN makes it `untestable`.

    It is tested at its own weights and at shaken ones, since a layer that is at zero hides its leak.
    """
    n = n_rows(trained.batch)
    x, others = (take(trained.batch.x, (first + jnp.arange(_ROWS)) % n) for first in (0, _ROWS))
    length = max((a.shape[1] for a in jax.tree.leaves(x) if a.ndim > 1), default=0) if is_causal else 1
    # A variant keeps some rows of `x` up to a position, and has `others` in the rest. Seeds take turns with
    # the positions.
    usual = [1, 2, 3, length // 2, length // 2 + 1, length - 1] if length > 1 else []
    cuts = 1 + (jnp.array(usual, int) - 1 + 3 * seed) % max(1, length - 1)
    positions = jnp.concatenate([jnp.full(3, length), cuts])
    # Each half of the rows is kept in turn: an expert that fills up reads only the rows before.
    rows = np.ones((len(positions), _ROWS), bool)
    rows[1, _ROWS // 2 :] = rows[2, : _ROWS // 2] = False

    def kept(like: jax.Array, rows: Any, position: jax.Array) -> jax.Array:
        mask = jnp.expand_dims(rows, range(1, like.ndim))
        if is_causal and like.shape[1:2] == (length,):
            mask &= jnp.expand_dims(jnp.arange(length) < position, (0, *range(2, like.ndim)))
        return mask

    def predicted(variant: tuple[jax.Array, ...]) -> list[jax.Array]:
        mixed = jax.tree.map(lambda a, other: jnp.where(kept(a, *variant[:2]), a, other), x, others)
        with mixed_precision.switched_off():  # its rounding is above the tolerance
            outputs = jax.tree.leaves(trained.predict_with(_shaken(trained, variant[2]), mixed))
        if is_causal and outputs[0].shape[1:2] != (length,):
            raise InputError(f"a causal track needs a prediction at each of its {length} positions.")
        return [jnp.asarray(a, jnp.float32) for a in outputs if jnp.shape(a)[:1] == (_ROWS,)]

    shakes = jnp.array([0.0, 0.1] if is_causal else [0.0])
    variants = jnp.tile(rows, (len(shakes), 1)), jnp.tile(positions, len(shakes)), shakes.repeat(len(rows))
    changed, untestable = jnp.zeros(len(rows), bool), jnp.array(False)
    for outputs in jax.lax.map(predicted, variants):
        outputs = outputs.reshape(len(shakes), len(rows), *outputs.shape[1:])
        masks = jax.vmap(kept, (None, 0, 0))(outputs[0, 0], rows, positions)
        changed_where_kept = jax.vmap(_has_changed)(outputs) & masks[None]
        changed |= changed_where_kept.reshape(len(shakes), len(rows), -1).any((0, 2))
        untestable |= jnp.isnan(outputs[0]).any()
    return {"rows": changed[1:3].any(), "future": changed[3:].any(), "untestable": untestable}


def _has_changed(outputs: jax.Array) -> jax.Array:
    """For variants × rows × ..., where a variant differs from the first."""
    usual = outputs[:1]
    samples = jnp.nan_to_num(usual).reshape(-1, usual.shape[-1] if usual.ndim > 2 else 1)
    spread = jnp.median(jnp.abs(samples - jnp.roll(samples, 1, 0)), 0)
    rounding = 1e-5 * jnp.abs(jnp.nan_to_num(usual))
    allowed = _TOLERANCE * jnp.expand_dims(spread, range(usual.ndim - 1)) + rounding
    return (jnp.abs(outputs - usual) > allowed) | (jnp.isnan(outputs) != jnp.isnan(usual))


def _shaken(trained: Trained, size: jax.Array) -> PyTree:
    """With a fixed irregular pattern, since random numbers are slow to compile."""

    def shake(leaf: jax.Array) -> jax.Array:
        pattern = jnp.sin(12.9898 * jnp.arange(1.0, leaf.size + 1)).reshape(leaf.shape)
        return jnp.where(size > 0, leaf + (size * pattern).astype(leaf.dtype), leaf)

    return jax.tree.map(shake, trained.params)
