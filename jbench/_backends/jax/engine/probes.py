"""Which tensors stop being finite in a step. Only a run that is trained again to find that out has these."""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import PyTree
from jbench._jaxpr.traced import names
from jbench._spec.logs import Logged

# The kinds of probe, in the order in which a step computes them.
KINDS = ("initial weight", "loss", "gradient", "weight", "state")
Probe = tuple[str, str]  # its kind, and the name of its tensor


def probes(before: dict[str, PyTree], logged: Logged, after: dict[str, PyTree]) -> dict[Probe, jax.Array]:
    """For each tensor, NaN if this step made it NaN or infinite, and otherwise 0.

    A tensor may be infinite on purpose, as a mask is, so only a change counts. A logged value counts only
    beside a loss that is not finite, of which it may be the cause.

    Args:
        before, after: The learner's `_tensors` on each side of the step.
    """
    is_faulty = {("loss", name): ~jnp.isfinite(value) for name, value in logged.values.items()}
    is_faulty = {probe: flag & ~jnp.isfinite(logged.loss) for probe, flag in is_faulty.items()}
    if logged.gradients is not None:
        del is_faulty["loss", "grad_norm"]  # it is no term of the loss
    for name, weight in _floats(before.get("weight")):
        is_faulty["initial weight", name] = jnp.isnan(weight).any()
    for name, gradient in _floats(logged.gradients):
        is_faulty["gradient", name] = ~jnp.isfinite(gradient).all()
    for kind in before:
        for (name, old), (_, new) in zip(_floats(before[kind]), _floats(after[kind]), strict=True):
            is_faulty[kind, name] = (jnp.isfinite(old) & ~jnp.isfinite(new)).any()
    return {probe: jnp.where(flag, jnp.nan, 0.0) for probe, flag in is_faulty.items()}


def _floats(tree: PyTree) -> Iterator[tuple[str, Any]]:
    for path, leaf in jax.tree.leaves_with_path(tree):
        if jnp.issubdtype(leaf.dtype, jnp.inexact):
            yield "/".join(map(str, names(path))), leaf
