"""Training on standardised targets, while everything outside the training sees the user's units."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from jbench._data.batch import Batch, PyTree, target_of, with_target
from jbench._spec.check import Trained
from jbench._spec.learner import Learner


class Scaled(NamedTuple):
    """A learner's state, with the mean and the deviation of its training targets."""

    state: PyTree
    mean: jax.Array
    std: jax.Array

    def standard(self, batch: Batch) -> Batch:
        return batch._replace(y=with_target(batch.y, (target_of(batch.y) - self.mean) / self.std))

    def restored(self, standard: PyTree) -> PyTree:
        fits = getattr(standard, "shape", (None,))[1:] == self.mean.shape[1:]  # or the metric refuses it
        return self.mean + self.std * standard if fits else standard


def on_scaled_targets(learner: Learner) -> Learner:
    """`learner`, given targets of mean 0 and deviation 1, with its predictions scaled back."""

    def scale_of(train: Batch) -> Scaled:
        y = target_of(train.y)
        std = y.std(0, keepdims=True)
        return Scaled(None, y.mean(0, keepdims=True), jnp.where(std > 0, std, 1))

    def init(key: jax.Array, train: Batch) -> Scaled:
        scale = scale_of(train)
        return scale._replace(state=learner.init(key, scale.standard(train)))

    def with_scales(scaled: Scaled, key: jax.Array, train: Batch) -> Scaled:
        measure: Any = learner._with_scales
        return scaled._replace(state=measure(scaled.state, key, scaled.standard(train)))

    def frozen(key: jax.Array, train: Batch) -> PyTree:
        return learner._frozen and learner._frozen(key, scale_of(train).standard(train))

    def step(scaled: Scaled, batch: Batch, key: jax.Array, lr: Any) -> Any:
        stepped = learner.step(scaled.state, scaled.standard(batch), key, lr)
        is_pair = type(stepped) is tuple and len(stepped) == 2  # the engine refuses anything else
        return (scaled._replace(state=stepped[0]), stepped[1]) if is_pair else stepped

    def finish(scaled: Scaled, train: Batch) -> Scaled:
        return scaled._replace(state=learner.finish(scaled.state, scaled.standard(train)))

    def predict(scaled: Scaled, x: PyTree) -> PyTree:
        return scaled.restored(learner.predict(scaled.state, x))

    def show(scaled: Scaled, batch: Batch, key: jax.Array) -> Trained:
        shown = learner._trained(scaled.state, batch, key)
        return dataclasses.replace(
            shown,
            predict=lambda x: predict(scaled, x),
            predict_with=lambda params, x: scaled.restored(shown.predict_with(params, x)),
        )

    return learner.replace(
        init=init,
        step=step,
        finish=finish,
        predict=predict,
        _show=show,
        _with_scales=learner._with_scales and with_scales,
        _frozen=learner._frozen and frozen,
        _tensors=lambda scaled: learner._tensors(scaled.state),
    )


def unscaled(state: PyTree) -> PyTree:
    """The state of the learner that the user wrote."""
    return state.state if isinstance(state, Scaled) else state
