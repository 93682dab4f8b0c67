"""What the training step asks of a model, whichever library it is written in."""

import inspect
from collections.abc import Callable, Collection
from typing import Any, NamedTuple, Protocol

import jax

from jbench._data.batch import PyTree

_TRAINING = ("train", "training", "is_training", "is_train")
_SCORING = ("deterministic", "inference")


class Mode(NamedTuple):
    """What a model is told besides its input.

    Attributes:
        is_recalibrating: Whether each BatchNorm keeps this batch's statistics, and not a running average.
    """

    train: bool
    key: jax.Array
    fitted: dict[str, Any]
    is_recalibrating: bool = False

    @property
    def flags(self) -> dict[str, bool]:
        """The mode under each name by which models take it."""
        return dict.fromkeys(_TRAINING, self.train) | dict.fromkeys(_SCORING, not self.train)

    def momentum_for(self, momentum: Any) -> Any:
        """A BatchNorm whose own momentum is 1 was meant to keep its statistics."""
        return 1.0 * (momentum == 1) if self.is_recalibrating else momentum

    def arguments(self, fn: Callable[..., Any], besides: Collection[str] = (), **more: Any) -> dict[str, Any]:
        """Those of the mode flags, `fitted` and `more` that `fn` takes."""
        taken = inspect.signature(fn).parameters.keys() - set(besides)
        offered = {**self.flags, "fitted": self.fitted, **more}
        return {name: value for name, value in offered.items() if name in taken}


class Adapter(Protocol):
    """A model as pure functions. Its buffers are the arrays that change but get no gradient.

    The running statistics of BatchNorm are under `batch_stats`.
    """

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, dict[str, PyTree]]:
        """The parameters and the buffers."""

    def apply(
        self, params: PyTree, buffers: dict[str, PyTree], mode: Mode, /, *args: Any, **kwargs: Any
    ) -> tuple[Any, dict[str, PyTree], PyTree]:
        """The output, the next buffers, and what the model sowed. `method=` names another method."""


def refilled(like: PyTree, values: PyTree) -> PyTree:
    """The arrays of `values` in the structure of `like`."""
    return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(values))
