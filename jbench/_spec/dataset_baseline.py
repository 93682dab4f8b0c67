"""The baseline and the metrics of a track over one finite data set."""

import dataclasses
import math
from typing import Any

import numpy as np

from jbench._data.batch import Masked, target_of, with_target
from jbench._data.rows import Dataset, Rows
from jbench._models.networks import MLP
from jbench._spec import losses, metrics
from jbench._spec.forward import prediction_shape
from jbench._spec.learner import Learner, Shapes
from jbench._spec.recipe import Recipe
from jbench._support.errors import InputError

_METRICS = {
    "regression": (metrics.mse,),
    "classification": (metrics.accuracy, metrics.cross_entropy),
    "multilabel": (metrics.cross_entropy, metrics.macro_f1),
}
_LOSSES = {
    "regression": losses.mse,
    "classification": losses.cross_entropy,
    "multilabel": losses.binary_cross_entropy,
}


def track_fields(dataset: Dataset, model: Any) -> dict[str, Any]:
    """All the fields of the track. `model` is the user's model, recipe or learner, or None."""
    rows, baseline = dataset.rows, _baseline(dataset, model)
    shaped = baseline.replace(_shapes=Shapes(lambda: dataset.spec))
    predicted = prediction_shape(shaped, dataset.fields["n_train"])
    if hasattr(predicted, "shape"):
        rows = _for_prediction(rows, predicted.shape[1:])
    return {
        "generate": rows,
        "baseline": baseline,
        "metrics": _METRICS[rows.task],
        "scale_targets": rows.task == "regression" and _needs_scaling(model, rows.rows.y),
        **dataset.fields,
    }


def _baseline(dataset: Dataset, model: Any) -> Recipe | Learner:
    if isinstance(model, Learner):
        return model
    if model is None and _is_by_position(dataset.rows.rows.y):
        raise InputError("Masked targets need a model that predicts at each position. Pass model=.")
    classes = dataset.rows.classes
    if model is None:
        model = MLP(len(classes) or math.prod(target_of(dataset.spec.y).shape))
    recipe = model if isinstance(model, Recipe) else Recipe(model)
    return recipe.replace(loss=_LOSSES[dataset.rows.task]) if recipe.loss is losses.mse else recipe


def _for_prediction(rows: Rows, shape: tuple[int, ...]) -> Rows:
    """The rows, with a regression target in the shape that the model predicts."""
    y, n_classes = target_of(rows.rows.y), len(rows.classes)
    if shape and shape[-1] < n_classes:
        raise InputError(
            f"Labels out of range: y has {n_classes} classes and the model gives {shape[-1]} logits. "
            f"Widen its last layer to {n_classes}."
        )
    if n_classes or _is_by_position(rows.rows.y):
        return rows
    if math.prod(shape) != math.prod(y.shape[1:]) or min(len(shape), y.ndim - 1) > 1:
        return rows
    return dataclasses.replace(
        rows, rows=rows.rows._replace(y=with_target(rows.rows.y, y.reshape(-1, *shape)))
    )


def _needs_scaling(model: Any, y: np.ndarray) -> bool:
    """A user's model may bound its output, as a sigmoid does, so it keeps targets that are near unit size."""
    if isinstance(model, Recipe | Learner) or _is_by_position(y):
        return False
    y = target_of(y)
    return model is None or bool((y.std(0) < 0.1).any() or (np.square(y, dtype=float).mean(0) > 100).any())


def _is_by_position(y: Any) -> bool:
    """Whether it has a mask over positions, and not only a weight for each row."""
    return isinstance(y, Masked) and y.mask.ndim > 1
