"""A training method as three pure functions. It is all that the engine knows."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from jbench._data.batch import Batch, PyTree
from jbench._jaxpr.tracing import leaves_read
from jbench._spec.check import Check, Trained
from jbench._spec.pretraining import Pretraining
from jbench._support.errors import InputError, NotApplicable, replaced, require_functions

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Shapes:
    """The shapes of a track's examples and predictions, worked out when first asked for."""

    def __init__(self, spec: Callable[[], Batch], n_outputs: Callable[[Batch], int] = lambda spec: 0) -> None:
        self._spec, self._n_outputs = spec, n_outputs

    @functools.cached_property
    def spec(self) -> Batch:
        return self._spec()

    @functools.cached_property
    def n_outputs(self) -> int:
        return self._n_outputs(self.spec)


class OnTrack:
    """What a recipe and a learner know of the track whose baseline they come from."""

    _shapes: Shapes | None

    @property
    def spec(self) -> Batch:
        """The shape and dtype of one example, as a `Batch` of `ShapeDtypeStruct`."""
        return self._track_shapes().spec

    @property
    def n_outputs(self) -> int:
        """The width of the prediction, or the number of classes."""
        return self._track_shapes().n_outputs

    def _track_shapes(self) -> Shapes:
        if self._shapes is None:
            raise InputError("spec and n_outputs come from a track: start from track.baseline.")
        return self._shapes

    def _check_lists(self) -> None:
        """One item may be given alone. Each list is kept as a tuple."""
        for name, kind in (("checks", Check), ("pretraining", Pretraining)):
            given = getattr(self, name)
            items = tuple(given) if isinstance(given, list | tuple) else (given,)
            if not all(isinstance(item, kind) for item in items):
                raise InputError(f"{name} must be a list of jbench.{kind.__name__}; got {given!r:.80}.")
            object.__setattr__(self, name, items)


def last_state(state: PyTree, train: Batch) -> PyTree:
    return state


def whole_state(state: PyTree) -> dict[str, PyTree]:
    return {"state": state}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Learner(OnTrack):
    """Any training method. An idea returns one when it is not gradient descent on one loss.

    jbench owns the loop: it calls `step` once for each batch, as often as for the baseline, and tunes
    the rate. The state is any pytree of arrays, and keeps its structure and shapes from step to step.

    Attributes:
        init: `init(key, train)`, the first state. `train` is the seed's whole training `Batch`.
        step: `step(state, batch, key, lr)`, the next state and a scalar loss. `lr` is the scheduled rate.
            To log some scalars too, return `state, (loss, {"name": value})`.
        predict: `predict(state, x)`, the prediction for a batch of inputs.
        schedule: `schedule(progress)`, a multiplier on `lr`. By default it is the baseline's.
        finish: `finish(state, train)`, the state that is kept and that `predict` gets.
        checks, grid, pretraining, outside_data, transductive: As in a `Recipe`.

    Example:
        >>> def delta_rule(base):
        ...     def step(w, batch, key, lr):
        ...         error = batch.x @ w - batch.y
        ...         return w - lr * batch.x.T @ error / len(error), (error**2).mean()
        ...     shape = base.spec.x.shape[0], base.n_outputs
        ...     return jbench.Learner(lambda key, train: jnp.zeros(shape), step, lambda w, x: x @ w)
    """

    init: Callable[[jax.Array, Batch], PyTree]
    step: Callable[[PyTree, Batch, jax.Array, Any], tuple[PyTree, Any]]
    predict: Callable[[PyTree, PyTree], PyTree]
    _: dataclasses.KW_ONLY
    schedule: Callable[[jax.Array], Any] | None = None
    finish: Callable[[PyTree, Batch], PyTree] = last_state
    checks: Sequence[Check] = ()
    grid: Grid = dataclasses.field(default_factory=dict)
    pretraining: Sequence[Pretraining] = ()
    outside_data: str = ""
    transductive: bool = False
    _frozen: Callable[[jax.Array, Batch], PyTree] | None = None
    _with_scales: Callable[[PyTree, jax.Array, Batch], PyTree] | None = None  # completes the first state
    _show: Callable[[PyTree, Batch, jax.Array], Trained] | None = None
    _tensors: Callable[[PyTree], dict[str, PyTree]] = whole_state  # where a divergence is looked for, by kind
    _shapes: Shapes | None = None

    def __post_init__(self) -> None:
        calls = [
            "init(key, train)",
            "step(state, batch, key, lr)",
            "predict(state, x)",
            "finish(state, train)",
        ]
        if self.schedule is not None:
            calls.append("schedule(progress)")
        require_functions(self, calls)
        self._check_lists()

    def replace(self, **changes: Any) -> Learner:
        """A copy with some fields changed."""
        return replaced(self, changes)

    def swap(self, **parts: Any) -> Learner:
        """Raises `NotApplicable`, since a learner has no model whose parts could be changed."""
        raise NotApplicable(f"needs a model with a part named {next(iter(parts))!r}; this is a Learner")

    def _as_baseline(self, shapes: Shapes) -> Learner:
        return self.replace(_shapes=shapes)

    def _trained(self, state: PyTree, batch: Batch, key: jax.Array) -> Trained:
        """What metrics, checks and `result.model` get. Its parameters are the floats that `predict` reads."""
        if self._show is not None:
            return self._show(state, batch, key)
        leaves, structure = jax.tree.flatten(state)
        read = leaves_read(lambda state: self.predict(state, batch.x), state)
        params = [
            leaf if is_read and jnp.issubdtype(leaf.dtype, jnp.inexact) else None
            for leaf, is_read in zip(leaves, read, strict=False)
        ]

        def apply(*args: Any, method: Any = None) -> PyTree:
            if method is not None:
                raise InputError(f"a Learner has no method {method!r:.40}. Use predict, or its state.")
            return self.predict(state, *args)

        def predict_with(other: PyTree, x: PyTree) -> PyTree:
            return self.predict(
                jax.tree.map(lambda kept, given: kept if given is None else given, state, other), x
            )

        shown = jax.tree.unflatten(structure, params)
        return Trained(shown, apply, apply, {}, batch, key, state, predict_with, lambda x: None)

    def __repr__(self) -> str:
        return (
            f"Learner({', '.join(getattr(f, '__name__', '?') for f in (self.init, self.step, self.predict))})"
        )
