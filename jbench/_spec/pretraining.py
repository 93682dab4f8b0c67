"""A stage before training: a teacher, a backbone, or self-supervised pretraining."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from jbench._data.batch import PyTree
from jbench._spec.check import Trained
from jbench._support.errors import InputError, is_number, whole_number


@dataclasses.dataclass(eq=False)
class Pretraining:
    """A training that comes first. A recipe or a learner lists it in `pretraining`, and can then use it.

    It is trained once for each seed, on that seed's training rows. Every rate, and every arm that asks for an
    equal stage, shares that run.

    Attributes:
        method: Any `Recipe` or `Learner`.
        steps: Its length; by default that of its track.
        lr: Its rate. By default a comparison tries three, around the middle of its track's rates.
        track: Another `Track` to train on, with the same seed.
        extra_work: Says that this arm is meant to get the stage's work on top of the other arm's.
        name: Its name in reports.

    Example:
        >>> def distilled(base):
        ...     teacher = jbench.Pretraining(base.swap(width=256), extra_work=True)
        ...     def loss(step):
        ...         return base.loss(step) + ((step.prediction - teacher.predict(step.batch.x)) ** 2).mean()
        ...     return base.replace(loss=loss, pretraining=[teacher])
    """

    method: Any
    _: dataclasses.KW_ONLY
    steps: int | None = None
    lr: float | None = None
    track: Any = None
    extra_work: bool = False
    name: str = "pretraining"

    def __post_init__(self) -> None:
        self._trained: Callable[[], Trained] | None = None
        if not hasattr(self.method, "pretraining"):
            raise InputError(f"Pretraining takes a Recipe or a Learner; got a {type(self.method).__name__}.")
        if self.steps is not None:
            whole_number("steps", self.steps)
        if self.lr is not None and not (is_number(self.lr) and 0 < self.lr < math.inf):
            raise InputError(f"The lr of a Pretraining must be a positive number; got {self.lr!r}.")

    @property
    def params(self) -> PyTree:
        """The parameters that it ended with on this seed. No gradient reaches them."""
        return self._result().params

    def predict(self, x: PyTree) -> PyTree:
        """Its prediction in evaluation mode, in the units of the targets that a loss sees."""
        return self._result().predict(x)

    def apply(self, *args: Any, **kwargs: Any) -> Any:
        """Any method of its model, as in `apply(x, method="features")`."""
        return self._result().apply(*args, **kwargs)

    def _result(self) -> Trained:
        if self._trained is None:
            raise InputError(
                f"{self.name!r} has no weights here. List it in base.replace(pretraining=[...]), and use it "
                "inside the recipe's functions, such as loss or init."
            )
        return self._trained()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trained": None}
