"""Mechanism checks: what an idea predicts about its trained model."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax

from jbench._data.batch import Batch, PyTree
from jbench._support.errors import InputError, one_of


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """One seed's trained model, in evaluation mode.

    Attributes:
        params: The weights that were scored. For a `Learner`, the floats of its state that `predict` reads.
        predict: `predict(x)`, the prediction for a batch of inputs. From `result.model()` on a table, it
            also takes a data frame, and then answers in the target's own units or labels.
        apply: `apply(*args, method=)`, any method of the model, with its whole output.
        fitted: What `prepare` returned.
        batch: The seed's test set.
        key: A key that is the same in both arms.
        state: A recipe's own state, or a `Learner`'s whole state, at the end of training.
        predict_with: `predict_with(params, x)`, with other weights: for a gradient, or to cut a part out.
        aux: `aux(x)`, the second element of the model's `(prediction, aux)`; else what it sowed; else None.

    Example:
        >>> trained = result.model("idea", seed=0)
        >>> trained.predict(trained.batch.x[:5])
    """

    params: PyTree
    predict: Callable[[PyTree], PyTree]
    apply: Callable[..., Any]
    fitted: dict[str, Any]
    batch: Batch
    key: jax.Array
    state: PyTree = None
    predict_with: Any = None
    aux: Any = None

    @property
    def classes(self) -> list[Any]:
        """Of a result's classifier on a table: its labels, sorted, but with a `positive` one last."""
        return self._predictor().model.classes

    def predict_proba(self, rows: Any) -> Any:
        """Of a result's classifier on a table: for a data frame, the probability of each of `classes`."""
        return self._predictor().model.predict_proba(rows)

    def save(self, path: Any) -> None:
        """Write a result's model with `jax.export`, for `jbench.load_model` in any other process."""
        self._predictor().save(path)

    def _predictor(self) -> Any:
        if not hasattr(self.predict, "save"):
            raise InputError("Only a model from result.model() can do that.")
        return self.predict

    def __repr__(self) -> str:
        return f"Trained({sum(leaf.size for leaf in jax.tree.leaves(self.params)):,} parameters)"


@dataclasses.dataclass(frozen=True)
class Picture:
    """A check's own plot. It is stored as numbers, so a saved report can draw it.

    `fn(trained)` returns `{label: (x, y)}`. Arrays of shape `(points,)` make one line and arrays of
    shape `(lines, points)` make several. It is measured on the first test seed.

    Example:
        >>> jbench.Picture(lambda t: {"fit": (t.batch.y[:50, 0], t.predict(t.batch.x)[:50, 0])})
    """

    fn: Callable[[Trained], Mapping[str, tuple[Any, Any]]]
    xlabel: str = ""
    ylabel: str = ""
    log: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Check:
    """A prediction about the trained model, measured on every test seed.

    Args:
        name: What is measured.
        fn: `fn(trained)`, a scalar, from a `Trained`.
        near, tol: The mean over seeds lies within `tol` of `near`.
        at_most, at_least: Every seed respects the bound.
        vs_baseline: `"lower"` or `"higher"` than the baseline's, by the paired test. Both arms are
            given the idea's `fitted`.
        by_construction: True if the check would hold without training; it then verifies the code
            and says nothing about learning.
        picture: A `Picture` to draw beside the result.

    Example:
        >>> jbench.Check("weight norm", lambda t: optax.tree.norm(t.params), vs_baseline="lower")
    """

    name: str
    fn: Callable[[Trained], Any] = dataclasses.field(repr=False)
    _: dataclasses.KW_ONLY
    near: Any = None
    tol: Any = None
    at_most: Any = None
    at_least: Any = None
    vs_baseline: str | None = None
    by_construction: bool = False
    picture: Picture | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not callable(self.fn):
            raise InputError("A check takes a name and a function: Check('name', fn, at_most=1.0).")
        if (self.near is None) != (self.tol is None):
            raise InputError(f"Check {self.name!r} needs near= and tol= together.")
        if all(claim is None for claim in (self.near, self.at_most, self.at_least, self.vs_baseline)):
            raise InputError(
                f"Check {self.name!r} predicts nothing, so it could not fail. "
                "Give near= with tol=, at_most=, at_least= or vs_baseline=."
            )
        if self.vs_baseline is not None:
            one_of("vs_baseline", self.vs_baseline, ("lower", "higher"))
        if self.picture is not None and not isinstance(self.picture, Picture):
            raise InputError(f"The picture of check {self.name!r} must be a jbench.Picture(fn).")
