"""What an idea changes: the `Recipe`."""

from __future__ import annotations

import dataclasses
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import optax

from jbench._data.batch import Batch, PyTree
from jbench._models.model import is_model, parts_of
from jbench._spec import losses
from jbench._spec.check import Check
from jbench._spec.learner import Grid, OnTrack, Shapes
from jbench._spec.logs import ScalarLoss
from jbench._spec.pretraining import Pretraining
from jbench._spec.step import Step
from jbench._spec.transforms import Transform
from jbench._support.errors import (
    InputError,
    NotApplicable,
    is_number,
    one_of,
    replaced,
    require_functions,
    whole_number,
)
from jbench._support.names import name_of


class Unset(float):
    """The weight decay of a recipe in which nobody has set one. It is 0, and tuning may try others."""


_UNSET = Unset(0)


def constant(progress: jax.Array) -> float:
    return 1.0


def fit_nothing(key: jax.Array, train: Batch) -> dict[str, Any]:
    return {}


def same_batch(key: jax.Array, batch: Batch, fitted: dict[str, Any], progress: Any = None) -> Batch:
    return batch


def same_init(key: jax.Array, params: PyTree, train: Batch) -> PyTree:
    return params


def last_params(params: PyTree, opt_state: PyTree) -> PyTree:
    return params


def same_params(params: PyTree, state: PyTree) -> PyTree:
    return params


def no_state(key: jax.Array, params: PyTree) -> PyTree:
    return {}


def same_state(step: Step) -> PyTree:
    return step.state


def all_trainable(path: tuple[str, ...]) -> bool:
    return True


_LOG_NOTHING = (losses.mse, losses.cross_entropy, losses.binary_cross_entropy)
_CALLS = {
    "loss": "loss(step)",
    "optimizer": "optimizer(lr), such as optax.lion or lambda lr: optax.sgd(lr, momentum=0.9)",
    "schedule": "schedule(progress)",
    "prepare": "prepare(key, train)",
    "transform": "transform(key, batch, fitted)",
    "init": "init(key, params, train)",
    "eval_params": "eval_params(params, opt_state)",
    "state": "state(key, params)",
    "update_state": "update_state(step)",
    "scored_params": "scored_params(params, state)",
    "trainable": "trainable(path)",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recipe(OnTrack):
    """How a model is trained. An idea is a function from one recipe to another.

    Attributes:
        model: A Flax Linen module, a function `rngs -> nnx.Module`, or a `Model`.
        loss: `loss(step)`, the scalar training loss, or `(loss, {"name": value})` to log some scalars too.
        optimizer: `optimizer(lr)`, an optax transformation.
        schedule: `schedule(progress)`, a multiplier on `lr`; progress runs from 0 to 1.
        prepare: `prepare(key, train)` fits something once per seed; its dict becomes `fitted`.
        transform: `transform(key, batch, fitted)` rewrites each training batch. It may also take `progress`.
        init: `init(key, params, train)` rewrites the initial parameters.
        eval_params: `eval_params(params, opt_state)`, the weights to score, if the optimizer holds them.
        checks: Mechanism checks, measured on the trained model of every test seed.
        grid: The default grid of the idea's hyperparameters.
        state: `state(key, params)` makes the idea's own state, which the loss sees as `step.state`.
        update_state: `update_state(step)`, the next state. `step.params` are those after the update.
        scored_params: `scored_params(params, state)`, the weights to score, if that state holds them.
        clip: The largest global norm of the gradient that the optimizer is given, or None. If an idea changes
            the loss and keeps this, it follows the size of the new loss's gradient at the start.
        weight_decay: Decoupled, as in AdamW. A value that you set, even 0, is never tuned. A grid
            that lists `weight_decay` takes its place.
        trainable: `trainable(path)`, whether to train the parameter at this tuple of names. The others are
            frozen: they get no gradient, no optimizer state and no decay.
        pretraining: `Pretraining` stages, which are trained first, and which its functions may then use.
        outside_data: Where arrays that were made outside the training come from, such as published weights.
            On a finite data set, a win with such arrays is trusted only with this statement.
        transductive: Says that a row's prediction is meant to depend on the other test rows.
        dtype: `"bfloat16"` for mixed precision: the model's matrix products and convolutions are computed in
            that type. The weights, the loss and the optimizer stay in float32.
        batch_size: In place of the track's. The run has the same examples, in fewer or more steps.

    Example:
        >>> def lion(base):
        ...     return base.replace(optimizer=optax.lion)
    """

    model: Any
    loss: Callable[[Step], Any] = losses.mse
    optimizer: Callable[[Any], optax.GradientTransformation] = optax.adam
    schedule: Callable[[jax.Array], Any] = constant
    prepare: Callable[[jax.Array, Batch], dict[str, Any]] = fit_nothing
    transform: Callable[..., Batch] = same_batch
    init: Callable[[jax.Array, PyTree, Batch], PyTree] = same_init
    eval_params: Callable[[PyTree, PyTree], PyTree] = last_params
    checks: Sequence[Check] = ()
    grid: Grid = dataclasses.field(default_factory=dict)
    _: dataclasses.KW_ONLY
    state: Callable[[jax.Array, PyTree], PyTree] = no_state
    update_state: Callable[[Step], PyTree] = same_state
    scored_params: Callable[[PyTree, PyTree], PyTree] = same_params
    clip: Any = None
    weight_decay: Any = _UNSET
    trainable: Callable[[tuple[str, ...]], bool] = all_trainable
    pretraining: Sequence[Pretraining] = ()
    outside_data: str = ""
    transductive: bool = False
    dtype: Any = "float32"
    batch_size: int | None = None
    _output_scale: Any = None
    _clip_loss: Callable[[Step], Any] | None = None  # the loss that an inherited `clip` was chosen for
    _track_loss: Callable[[Step], Any] | None = None  # the baseline's loss, if an idea has set another
    _set: frozenset[str] = frozenset()  # the fields that ideas have set
    _shapes: Shapes | None = None

    def __post_init__(self) -> None:
        if not is_model(self.model):
            raise InputError(
                "model must be a Flax Linen module, a function rngs -> nnx.Module, or a "
                f"jbench.Model(init, apply); got {self.model!r}."
            )
        require_functions(self, _CALLS.values())
        if not (self.loss in _LOG_NOTHING or isinstance(self.loss, ScalarLoss)):
            object.__setattr__(self, "loss", ScalarLoss(self.loss))
        if not (self.transform is same_batch or isinstance(self.transform, Transform)):
            object.__setattr__(self, "transform", Transform(self.transform))
        self._check_lists()
        if not (self.clip is None or _is_amount(self.clip)) or (is_number(self.clip) and not self.clip):
            raise InputError(f"clip must be a positive number, or None for no clipping; got {self.clip!r}.")
        if not _is_amount(self.weight_decay):
            raise InputError(f"weight_decay must be a number, 0 or more; got {self.weight_decay!r}.")
        object.__setattr__(self, "dtype", _dtype_name(self.dtype))
        if self.batch_size is not None:
            object.__setattr__(self, "batch_size", whole_number("batch_size", self.batch_size))

    def replace(self, **changes: Any) -> Recipe:
        """A copy with some fields changed."""
        if "lr" in changes:
            raise InputError("lr is tuned, not set. To list values, use replace(grid={'lr': [...]}).")
        if "clip" in changes:
            changes = {"_clip_loss": None} | changes
        return replaced(self, changes | {"_set": self._set.union(changes)})

    def swap(self, **parts: Any) -> Recipe:
        """A copy whose Linen model has some fields changed; `NotApplicable` if it lacks one.

        Example:
            >>> def silu(base):
            ...     return base.swap(activation=jax.nn.silu)
        """
        names = list(parts_of(self.model))
        if absent := parts.keys() - set(names):
            raise NotApplicable(
                f"needs a model with a part named {min(absent)!r}; {name_of(self.model)} has "
                f"{', '.join(names) or 'none'}"
            )
        return self.replace(model=self.model.clone(**parts))

    def _as_baseline(self, shapes: Shapes) -> Recipe:
        """As ideas are given it: they inherit every field, and have set none."""
        return replaced(self, {"_shapes": shapes, "_set": frozenset()})

    def __repr__(self) -> str:
        changed = [name for name in list(_CALLS)[2:] if getattr(self, name) is not getattr(Recipe, name)]
        parts = {
            name: inspect.unwrap(getattr(self, name)) for name in ("model", "loss", "optimizer", *changed)
        }
        shown = [f"{name}={name_of(part)}" for name, part in parts.items()]
        numbers = {name: getattr(self, name) for name in ("clip", "weight_decay", "batch_size")}
        shown += [f"{name}={value}" for name, value in numbers.items() if value]
        if self.dtype != Recipe.dtype:
            shown.append(f"dtype={self.dtype}")
        if self.checks:
            shown.append(f"checks={[check.name for check in self.checks]}")
        if self.grid:
            shown.append(f"grid={self.grid}")
        return f"Recipe({', '.join(shown)})"


def _dtype_name(dtype: Any) -> str:
    name = jnp.dtype(dtype).name if isinstance(dtype, type | jnp.dtype) else dtype
    if name == "float16":
        raise InputError("dtype cannot be float16, in which small gradients would vanish. Use 'bfloat16'.")
    return one_of("dtype", name, ("float32", "bfloat16"))


def _is_amount(value: Any) -> bool:
    return isinstance(value, jax.Array) or (is_number(value) and 0 <= value < math.inf)
