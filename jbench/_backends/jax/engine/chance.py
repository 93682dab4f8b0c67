"""The score of a prediction that ignores the input, which a working model has to beat."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from jbench._backends.jax.engine.data import Data
from jbench._backends.jax.engine.stages import Output, Stage
from jbench._data.batch import Batch, Masked, PyTree, n_rows, target_of, unmasked, weights_of
from jbench._data.keys import Keys
from jbench._spec import metrics

# On these, nothing that ignores the input does better than the mean or the class frequencies.
_MEAN_IS_BEST = tuple(m.fn for m in (metrics.mse, metrics.r2, metrics.cross_entropy, metrics.accuracy))
Predict = Callable[[PyTree], jax.Array]


def score(data: Data, metric: metrics.Metric, prediction: PyTree, part: str = "test") -> Output | None:
    """That of the training mean or the class frequencies; or if better, of the median or a random class."""
    train, test = data.part("train"), data.part(part, metric.on)
    target = target_of(train.shapes.y)
    if not (metric.beats_constant and hasattr(prediction, "shape") and hasattr(target, "shape")):
        return None
    if not data.n_classes and prediction.shape[1:] != target.shape[1:]:
        return None

    def best_score(train: Batch, test: Batch, keys: Keys, hyper: Any) -> jax.Array:
        positions = target_of(test.y).shape[1:]
        guesses = _classes(train.y, positions, data.n_classes) if data.n_classes else _values(train.y)
        if metric.fn in _MEAN_IS_BEST:
            guesses = guesses[:1]
        found = [metric.fn(guess, test, keys["eval"]) for guess in guesses]
        scores = jnp.array(found, float).reshape(len(guesses))
        return jnp.nanmin(scores) if metric.direction == "lower" else jnp.nanmax(scores)

    try:
        program = data.traced_program("constant", best_score, {}, train=train, test=test)
    except Exception:  # the metric asks something of the model that a constant cannot give
        return None
    return Output(Stage(data.store, [program], {"train": train, "test": test}))


def _classes(y: PyTree, positions: tuple[int, ...], n_classes: int) -> list[Predict]:
    labels = unmasked(y)[0]
    weights = weights_of(y, labels.shape)
    shares = jnp.bincount(labels.ravel(), weights.ravel(), length=n_classes) / weights.sum()
    logits = jnp.broadcast_to(jnp.log(shares + 1e-9), (*positions, n_classes))

    def random_class(x: PyTree) -> jax.Array:
        """The labels of training rows, which have those frequencies."""
        drawn = jnp.resize(labels, (n_rows(x), *positions))
        return jax.nn.one_hot(drawn, n_classes)

    return [functools.partial(_always, logits), random_class]


def _values(y: PyTree) -> list[Predict]:
    labels, mean = unmasked(y)
    best = labels.mean(0)
    if isinstance(y, Masked):
        by_row = jnp.average(labels, 0, weights_of(y, labels.shape))
        best = by_row if y.mask.ndim == 1 else jnp.broadcast_to(mean(labels), best.shape)
    constants = [best]
    if labels.dtype == bool:
        constants = [jnp.log((best + 1e-9) / (1 - best + 1e-9))]
    elif not jnp.iscomplexobj(labels):
        constants.append(jnp.median(labels, 0))
    return [functools.partial(_always, constant) for constant in constants]


def _always(value: jax.Array, x: PyTree) -> jax.Array:
    return jnp.broadcast_to(value, (n_rows(x), *value.shape))
