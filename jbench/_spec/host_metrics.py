"""A NumPy or scikit-learn function of targets and predictions as a metric, which calls the host."""

import inspect
import re
import warnings
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from jbench._data.batch import Batch, Masked, target_of
from jbench._spec.signature import n_required_by_position
from jbench._support.errors import InputError
from jbench._support.names import name_of


def takes_arrays(fn: Callable[..., Any]) -> bool:
    return n_required_by_position(fn) == 2 or "y_true" in inspect.signature(fn).parameters


def takes_probabilities(fn: Callable[..., Any]) -> bool:
    second = [*inspect.signature(fn).parameters, ""][1]
    return bool(re.search("score|prob", second)) or name_of(fn).startswith("log_loss")


def on_host(fn: Callable[..., Any]) -> Callable[..., jax.Array]:
    """scikit-learn raises `ValueError` both for a wrong call and for rows on which a metric is undefined.

    So `fn` is first tried on made-up rows that have every class. An error after that means "undefined".
    """

    def call(target: Any, output: Any, weights: Any) -> np.float32:
        try:
            return np.float32(_called(fn, np.asarray(target), np.asarray(output), np.asarray(weights)))
        except InputError:
            raise
        except ValueError:
            return np.float32(np.nan)

    def metric(predict: Callable[[Any], Any], batch: Batch, key: jax.Array) -> jax.Array:
        output, target = predict(batch.x), target_of(batch.y)
        rows = target.shape if output.ndim > target.ndim else target.shape[:1]
        weights = batch.y.mask if isinstance(batch.y, Masked) else jnp.ones(rows)
        with warnings.catch_warnings(action="ignore"):
            _called(fn, *_made_up(target, output), np.ones(weights.shape))
        result = jax.ShapeDtypeStruct((), np.float32)
        return jax.pure_callback(call, result, target, output, weights, vmap_method="sequential")

    return metric


def _called(fn: Callable[..., Any], target: np.ndarray, output: np.ndarray, weights: np.ndarray) -> Any:
    """Probabilities are worked out in float64, since a confident model's would tie in float32."""
    if output.ndim > target.ndim:
        chances = special.softmax(output.astype(float), axis=-1)
        chances = chances[..., 1] if chances.shape[-1] == 2 else chances
        output = chances if takes_probabilities(fn) else output.argmax(-1)
    elif target.dtype == bool:
        output = special.expit(output.astype(float)) if takes_probabilities(fn) else output > 0
    elif target.shape[1:] == (1,):
        target, output = target[:, 0], output[:, 0]
    kept, options = weights > 0, {}
    if np.ptp(weights[kept].astype(float)) > 0:
        if "sample_weight" not in inspect.signature(fn).parameters:
            raise InputError(f"{name_of(fn)} has no argument sample_weight, and the rows have weights.")
        options["sample_weight"] = weights[kept]
    return fn(target[kept], output[kept], **options)


def _made_up(target: jax.Array, output: jax.Array) -> tuple[np.ndarray, np.ndarray]:
    """Targets and outputs of these shapes. The outputs are positive, and the labels take turns."""
    outputs = np.random.default_rng(0).uniform(0.1, 0.9, output.shape)
    if output.ndim > target.ndim:
        return np.arange(target.size).reshape(target.shape) % output.shape[-1], outputs
    if target.dtype == bool:
        return np.indices(target.shape).sum(0) % 2 == 0, outputs
    return np.random.default_rng(1).uniform(0.1, 0.9, target.shape), outputs
