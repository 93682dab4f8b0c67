"""Training losses: functions from a `Step` to a scalar."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp

from jbench._errors import InputError

if TYPE_CHECKING:
    from jbench._recipe import Step

__all__ = ["cross_entropy", "mse"]


def mse(step: Step) -> jax.Array:
    """Mean squared error. The prediction must have exactly the target's shape.

    Example:
        >>> jbench.Recipe(model, loss=jbench.losses.mse)
    """
    return _squared_error(step.prediction, step.batch.y)


def cross_entropy(step: Step) -> jax.Array:
    """Softmax cross-entropy, for integer labels or for class probabilities such as mixup makes.

    Example:
        >>> jbench.Recipe(model, loss=jbench.losses.cross_entropy)
    """
    return _log_loss(step.prediction, step.batch.y)


def _squared_error(prediction: Any, target: Any) -> jax.Array:
    found, wanted = (jax.tree.map(jnp.shape, tree) for tree in (prediction, target))
    if found != wanted:
        raise InputError(
            f"the prediction has shape {found} and the target {wanted}; they would broadcast or not "
            "match. Make the model's output the target's shape (its width is base.n_outputs)."
        )
    errors = jax.tree.leaves(jax.tree.map(lambda p, y: jnp.square(p - y), prediction, target))
    return jnp.asarray(sum(error.sum() for error in errors)) / sum(error.size for error in errors)


def _log_loss(logits: jax.Array, labels: jax.Array) -> jax.Array:
    log_p = jax.nn.log_softmax(logits)
    if jnp.issubdtype(labels.dtype, jnp.floating) and labels.shape == logits.shape:
        return -jnp.mean(jnp.sum(labels * log_p, axis=-1))
    _check_labels(logits, labels)
    chosen = jax.nn.one_hot(labels.astype(jnp.int32), logits.shape[-1], dtype=bool)
    return -jnp.mean(jnp.sum(jnp.where(chosen, log_p, 0), axis=-1))


def _check_labels(logits: jax.Array, labels: jax.Array) -> None:
    if not jnp.issubdtype(labels.dtype, jnp.integer) or labels.shape != logits.shape[:-1]:
        raise InputError(
            f"logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]}; got "
            f"{labels.dtype} of shape {labels.shape}. The model gives one logit for each class."
        )
