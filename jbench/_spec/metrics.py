"""Scores of a trained model. Users reach the ready-made ones as `jbench.metrics`."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jbench._data.batch import Batch, PyTree, unmasked, weights_of
from jbench._spec import classification, losses
from jbench._spec.classification import OneVsRest
from jbench._spec.host_metrics import on_host, takes_arrays, takes_probabilities
from jbench._support.errors import InputError, blame, one_of
from jbench._support.names import name_of


@dataclasses.dataclass(frozen=True, eq=False)
class Metric:
    """A score of a trained model.

    Args:
        name: Its name in reports and in `compare(metric=...)`.
        fn: `fn(predict, batch, key)`, a scalar. Or a NumPy or scikit-learn function `fn(targets,
            predictions)`. For classes it gets probabilities if it calls them `y_score` or `y_prob`, and
            otherwise labels.
        direction: `"lower"` or `"higher"`, whichever is better.
        on: The name of one of the track's `extra_tests`, to be scored on that set.
        beats_constant: Whether a working model must beat a constant prediction. Set it to False for
            a metric that a constant satisfies, such as a symmetry error.

    Example:
        >>> jbench.Metric("mae", lambda predict, batch, key: abs(predict(batch.x) - batch.y).mean())
    """

    name: str
    fn: Callable[[Callable[[PyTree], PyTree], Batch, jax.Array], Any] = dataclasses.field(repr=False)
    direction: str = "lower"
    _: dataclasses.KW_ONLY
    on: str | None = None
    beats_constant: bool = dataclasses.field(default=True, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.fn):
            raise InputError("A metric takes a name and a function: Metric('name', fn).")
        one_of("direction", self.direction, ("lower", "higher"))
        if takes_arrays(self.fn):
            object.__setattr__(self, "fn", on_host(self.fn))


def _mse(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    return losses.squared_error(predict(batch.x), batch.y)


def _cross_entropy(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    return losses.log_loss(predict(batch.x), batch.y)


def _accuracy(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    logits, (labels, mean) = predict(batch.x), unmasked(batch.y)
    if labels.dtype == bool and labels.shape == logits.shape:
        return mean((logits > 0) == labels)
    losses.check_labels(logits, labels)
    return mean(jnp.argmax(logits, axis=-1) == labels)


def _mae(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    losses.squared_error(prediction := predict(batch.x), batch.y)  # it refuses other shapes
    target, mean = unmasked(batch.y)
    return mean(jnp.abs(prediction - target))


def _r2(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
    """The mean over the outputs."""
    losses.squared_error(prediction := predict(batch.x), batch.y)
    target = unmasked(batch.y)[0]
    mean = functools.partial(jnp.average, axis=0, weights=weights_of(batch.y, target.shape), keepdims=True)
    variance = mean((target - mean(target)) ** 2)
    return jnp.where(variance > 0, 1 - mean((prediction - target) ** 2) / variance, jnp.nan).mean()


def _of_classes(score: Callable[[OneVsRest], jax.Array], direction: str = "higher") -> Metric:
    def fn(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
        return score(OneVsRest.of(predict(batch.x), batch.y))

    return Metric(score.__name__, fn, direction, beats_constant=direction == "higher")


def as_metric(given: Any) -> Metric:
    """From a `Metric`, the name of a ready-made one, or a function of targets and predictions."""
    if isinstance(given, Metric):
        return given
    if isinstance(given, str):
        return NAMED[one_of("metric", given, NAMED)]
    if not (callable(given) and takes_arrays(given)):
        raise InputError(
            "A metric is a jbench.Metric, a name, or a function of targets and predictions; got "
            f"{given!r:.60}."
        )
    right = np.array([0, 1, 1, 0, 1, 0, 0, 1])
    wrong = np.array([1, 0, 1, 1, 0, 0, 1, 0])
    with blame("track", given, place=f"the metric {name_of(given)}"):
        good, bad = (
            float(given(right, 0.1 + 0.8 * labels if takes_probabilities(given) else labels))
            for labels in (right, wrong)
        )
    if not (good < bad or good > bad):
        raise InputError(
            f"Is a lower or a higher {name_of(given)} better? Pass jbench.Metric(name, fn, direction)."
        )
    return Metric(name_of(given), given, "lower" if good < bad else "higher")


mse = Metric("mse", _mse)
mae = Metric("mae", _mae)
r2 = Metric("r2", _r2, "higher")
cross_entropy = Metric("cross_entropy", _cross_entropy)
accuracy = Metric("accuracy", _accuracy, "higher")
auroc = _of_classes(classification.auroc)
average_precision = _of_classes(classification.average_precision)
balanced_accuracy = _of_classes(classification.balanced_accuracy)
macro_f1 = _of_classes(classification.macro_f1)
calibration_error = _of_classes(classification.calibration_error, "lower")
NAMED = {metric.name: metric for metric in list(vars().values()) if isinstance(metric, Metric)}
