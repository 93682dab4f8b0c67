"""Ready-made metrics.

Example:
    >>> jbench.Track(name=..., generate=..., baseline=..., metrics=[jbench.metrics.accuracy])
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jbench import losses
from jbench._recipe import Batch
from jbench._track import Metric

__all__ = ["accuracy", "cross_entropy", "mse"]


def _mse(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    return losses._squared_error(predict(batch.x), batch.y)


def _cross_entropy(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    return losses._log_loss(predict(batch.x), batch.y)


def _accuracy(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    logits = predict(batch.x)
    losses._check_labels(logits, batch.y)
    return jnp.mean(jnp.argmax(logits, axis=-1) == batch.y)


mse = Metric("mse", _mse)
cross_entropy = Metric("cross_entropy", _cross_entropy)
accuracy = Metric("accuracy", _accuracy, "higher")
