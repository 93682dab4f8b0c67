"""Training losses, which users reach as `jbench.losses`."""

from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import Masked, target_of, unmasked
from jbench._spec.guards import have_same_shapes, shapes
from jbench._spec.step import Step
from jbench._support.errors import InputError


def mse(step: Step) -> jax.Array:
    """Mean squared error. The prediction must have exactly the target's shape.

    Example:
        >>> jbench.Recipe(model, loss=jbench.losses.mse)
    """
    return squared_error(step.prediction, step.batch.y)


def cross_entropy(step: Step) -> jax.Array:
    """Softmax cross-entropy, for integer labels or for class probabilities such as mixup makes.

    Example:
        >>> jbench.Recipe(model, loss=jbench.losses.cross_entropy)
    """
    return log_loss(step.prediction, step.batch.y)


def binary_cross_entropy(step: Step) -> jax.Array:
    """For multi-label targets: each output is the logit of a label of its own.

    Example:
        >>> jbench.Recipe(model, loss=jbench.losses.binary_cross_entropy)
    """
    return log_loss_by_label(step.prediction, step.batch.y)


def log_loss_by_label(logits: jax.Array, y: Any) -> jax.Array:
    labels, mean = unmasked(y)
    if logits.shape != labels.shape:
        raise InputError(f"logits of shape {logits.shape} need labels of that shape; got {labels.shape}.")
    return mean(jax.nn.softplus(logits) - labels * logits)


def squared_error(prediction: Any, y: Any) -> jax.Array:
    target, mean = unmasked(y)
    if not have_same_shapes(prediction, target):
        raise InputError(
            f"the prediction has shape {shapes(prediction)} and the target {shapes(target)}; they would "
            "broadcast or not match. Give the output the target's shape (its width is base.n_outputs). "
            "For class labels, use Recipe(model, loss=jbench.losses.cross_entropy)."
        )
    errors = jax.tree.leaves(jax.tree.map(lambda p, y: jnp.square(p - y), prediction, target))
    if isinstance(y, Masked):
        return mean(errors[0])
    return jnp.asarray(sum(error.sum() for error in errors)) / sum(error.size for error in errors)


def log_loss(logits: jax.Array, y: Any) -> jax.Array:
    if target_of(y).dtype == bool and target_of(y).shape == logits.shape:
        return log_loss_by_label(logits, y)
    log_p, (labels, mean) = jax.nn.log_softmax(logits), unmasked(y)
    if jnp.issubdtype(labels.dtype, jnp.floating) and labels.shape == logits.shape:
        return -mean(jnp.sum(labels * log_p, axis=-1))
    check_labels(logits, labels)
    chosen = jax.nn.one_hot(labels.astype(jnp.int32), logits.shape[-1], dtype=bool)
    return -mean(jnp.sum(jnp.where(chosen, log_p, 0), axis=-1))


def check_labels(logits: jax.Array, labels: jax.Array) -> None:
    if not jnp.issubdtype(labels.dtype, jnp.integer) or labels.shape != logits.shape[:-1]:
        raise InputError(
            f"logits of shape {logits.shape} need integer labels of shape {logits.shape[:-1]}; got "
            f"{labels.dtype} of shape {labels.shape}. The model gives one logit for each class."
        )
