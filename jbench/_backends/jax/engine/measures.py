"""Metrics and checks on one trained model."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import PyTree, n_rows
from jbench._spec import guards
from jbench._spec.check import Check, Trained
from jbench._spec.metrics import Metric
from jbench._support.errors import blame
from jbench._support.seeding import permutation

UNDEFINED = -math.inf  # the score of a model with finite predictions, for which the metric has no value


def score(owner: str, metric: Metric, trained: Trained, prediction: PyTree = None) -> jax.Array:
    """A diverged model scores NaN, even on a metric such as accuracy. See also `UNDEFINED`."""
    batch = trained.batch._replace(y=_widened(trained.batch.y))
    prediction = _widened(trained.predict(batch.x) if prediction is None else prediction)

    other_inputs = []

    def predict(x: PyTree) -> PyTree:
        other_inputs.extend([] if x is batch.x else [x])
        return prediction if x is batch.x else _widened(trained.predict(x))

    with blame(f"metric {metric.name!r}", metric.fn, arm=owner):
        value = guards.scalar(
            guards.without_broadcast(lambda: metric.fn(predict, batch, trained.key), prediction, batch.y)
        )
    floats = [a for a in jax.tree.leaves(prediction) if jnp.issubdtype(jnp.result_type(a), jnp.floating)]
    sound = [jnp.all(leaf < jnp.inf) for leaf in floats]  # a masked logit may be -inf
    sound += [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(trained.params)]
    # On inputs of its own, as in a rollout, a metric can be NaN because the model ran away.
    if_nan = jnp.nan if other_inputs else UNDEFINED
    value = jnp.select([jnp.isnan(value), jnp.isinf(value)], [if_nan, jnp.nan], value)
    return jnp.where(jnp.array(sound, bool).all(), value, jnp.nan)


def _widened(tree: PyTree) -> PyTree:
    """Half-precision floats as float32, so that no score is rounded to a model's type."""

    def widen(a: Any) -> Any:
        is_float = jnp.issubdtype(jnp.result_type(a), jnp.floating)
        return jnp.asarray(a, jnp.promote_types(jnp.result_type(a), jnp.float32)) if is_float else a

    return jax.tree.map(widen, tree)


def scores_left_out(owner: str, metric: Metric, trained: Trained, blocks: int) -> jax.Array:
    """The score without each of `blocks` random blocks of rows in turn. It suits any metric."""
    n, prediction = n_rows(trained.batch), trained.predict(trained.batch.x)
    by_row = all(jnp.shape(leaf)[:1] == (n,) for leaf in jax.tree.leaves(prediction))
    order, size = jnp.asarray(permutation(0, "blocks", n)), n // blocks

    def without(block: jax.Array) -> jax.Array:
        rows = jnp.sort(jnp.roll(order, -block * size)[size:])
        batch, kept = jax.tree.map(lambda a: a[rows], (trained.batch, prediction if by_row else None))
        return score(owner, metric, dataclasses.replace(trained, batch=batch), kept)

    return jax.lax.map(without, jnp.arange(blocks))


def check(owner: str, checks: Sequence[Check], trained: Trained) -> list[dict[str, Any]]:
    """Each check's value, and the lines of its picture."""
    measured = []
    for one in checks:
        with blame(f"check {one.name!r}", one.fn, arm=owner):
            drawn = one.picture.fn(trained) if one.picture else {}
            lines = {str(k): jnp.broadcast_arrays(*map(jnp.atleast_2d, xy)) for k, xy in drawn.items()}
            measured.append({"value": guards.scalar(one.fn(trained)), "lines": lines})
    return measured
