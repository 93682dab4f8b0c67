"""What a recipe's loss sees."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import jax

from jbench._data.batch import Batch, PyTree


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One training step, as `loss` and `update_state` see it.

    Attributes:
        params: The parameters being differentiated; in `update_state`, those after the update.
        batch: The batch, after the recipe's `transform`.
        prediction: The model's output on `batch.x`, in training mode.
        aux: The second element of a model's `(prediction, aux)`; else what it sowed; else None.
        fitted: What the recipe's `prepare` returned for this seed. It is read-only.
        key: A fresh key for this step, for the idea's own randomness.
        progress: The fraction of training done, from 0 towards 1.
        state: The recipe's own state, as `update_state` last returned it. No gradient flows into it.

    Example:
        >>> def loss(step):
        ...     noisy = step.batch.x + 0.1 * jax.random.normal(step.key, step.batch.x.shape)
        ...     return jbench.losses.mse(step.replace(batch=step.batch._replace(x=noisy)))
    """

    params: PyTree
    batch: Batch
    prediction: PyTree
    aux: PyTree
    fitted: dict[str, Any]
    key: jax.Array
    progress: jax.Array
    _forward: Callable[[PyTree, PyTree], tuple[PyTree, PyTree]] = dataclasses.field(repr=False)
    state: PyTree = None

    def predict(self, x: PyTree) -> PyTree:
        """The model on other inputs, with this step's parameters and dropout key."""
        return self._forward(self.params, x)[0]

    def replace(self, *, params: PyTree = None, batch: Batch | None = None) -> Step:
        """This step with other parameters or another batch, and the prediction that goes with them."""
        params = self.params if params is None else params
        batch = self.batch if batch is None else Batch(*batch)
        prediction, aux = self._forward(params, batch.x)
        return dataclasses.replace(self, params=params, batch=batch, prediction=prediction, aux=aux)
