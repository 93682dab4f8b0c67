"""What an idea changes: the `Recipe`, and the `Step` its loss sees."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import optax

from jbench import losses
from jbench._errors import InputError, NotApplicable, suggest

if TYPE_CHECKING:
    from jbench._check import Check

PyTree = Any
Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class Batch(NamedTuple):
    """Inputs and targets: arrays, or pytrees of arrays, with examples along the first axis."""

    x: PyTree
    y: PyTree


@dataclasses.dataclass(frozen=True, eq=False)
class Step:
    """One training step, as a loss sees it.

    Attributes:
        params: The parameters being differentiated.
        batch: The batch, after the recipe's `transform`.
        prediction: The model's output on `batch.x`, in training mode.
        aux: The second element of a model's `(prediction, aux)`; else what it sowed; else None.
        fitted: What the recipe's `prepare` returned for this seed.
        key: A fresh key for this step, for the idea's own randomness.
        progress: The fraction of training done, from 0 towards 1.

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

    def predict(self, x: PyTree) -> PyTree:
        """The model on other inputs, with this step's parameters and dropout key."""
        return self._forward(self.params, x)[0]

    def replace(self, *, params: PyTree = None, batch: Batch | None = None) -> Step:
        """This step with other parameters or another batch, and the prediction that goes with them."""
        params = self.params if params is None else params
        batch = self.batch if batch is None else Batch(*batch)
        prediction, aux = self._forward(params, batch.x)
        return dataclasses.replace(self, params=params, batch=batch, prediction=prediction, aux=aux)


class Facts:
    """What a track tells its recipes about itself, worked out when first asked for."""

    def __init__(self, spec: Callable[[], Batch], n_outputs: Callable[[Batch], int]) -> None:
        self._spec, self._n_outputs = spec, n_outputs

    @functools.cached_property
    def spec(self) -> Batch:
        return self._spec()

    @functools.cached_property
    def n_outputs(self) -> int:
        return self._n_outputs(self.spec)


def constant(progress: jax.Array) -> float:
    return 1.0


def fit_nothing(key: jax.Array, train: Batch) -> dict[str, Any]:
    return {}


def same_batch(key: jax.Array, batch: Batch, fitted: dict[str, Any]) -> Batch:
    return batch


def same_init(key: jax.Array, params: PyTree, train: Batch) -> PyTree:
    return params


def last_params(params: PyTree, opt_state: PyTree) -> PyTree:
    return params


_CALLS = {
    "loss": "loss(step)",
    "optimizer": "optimizer(lr), such as optax.lion or lambda lr: optax.sgd(lr, momentum=0.9)",
    "schedule": "schedule(progress)",
    "prepare": "prepare(key, train)",
    "transform": "transform(key, batch, fitted)",
    "init": "init(key, params, train)",
    "eval_params": "eval_params(params, opt_state)",
}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Recipe:
    """How a model is trained. An idea is a function from one recipe to another.

    Attributes:
        model: A Flax Linen module, or a function `rngs -> nnx.Module`.
        loss: `loss(step)`, the scalar training loss.
        optimizer: `optimizer(lr)`, an optax transformation.
        schedule: `schedule(progress)`, a multiplier on `lr`; progress runs from 0 to 1.
        prepare: `prepare(key, train)` fits something once per seed; its dict becomes `fitted`.
        transform: `transform(key, batch, fitted)` rewrites each training batch.
        init: `init(key, params, train)` rewrites the initial parameters.
        eval_params: `eval_params(params, opt_state)`, the weights that are scored.
        checks: Mechanism checks, measured on the trained model of every test seed.
        grid: The default grid; empty means the track's learning rates.

    Example:
        >>> def lion(base):
        ...     return base.replace(optimizer=optax.lion)
    """

    model: Any
    loss: Callable[[Step], Any] = losses.mse
    optimizer: Callable[[Any], optax.GradientTransformation] = optax.adam
    schedule: Callable[[jax.Array], Any] = constant
    prepare: Callable[[jax.Array, Batch], dict[str, Any]] = fit_nothing
    transform: Callable[[jax.Array, Batch, dict[str, Any]], Batch] = same_batch
    init: Callable[[jax.Array, PyTree, Batch], PyTree] = same_init
    eval_params: Callable[[PyTree, PyTree], PyTree] = last_params
    checks: Sequence[Check] = ()
    grid: Grid = dataclasses.field(default_factory=dict)
    _facts: Facts | None = None

    def __post_init__(self) -> None:
        from jbench._check import Check

        if not callable(self.model) and not hasattr(self.model, "apply"):
            raise InputError(
                f"model must be a Flax Linen module or a function rngs -> nnx.Module; got {self.model!r}."
            )
        for name, call in _CALLS.items():
            if not callable(value := getattr(self, name)):
                raise InputError(f"{name} must be a function {call}; got a {type(value).__name__}.")
        checks = tuple(self.checks) if isinstance(self.checks, list | tuple) else (self.checks,)
        if not all(isinstance(check, Check) for check in checks):
            raise InputError(f"checks must be a list of jbench.Check; got {self.checks!r}.")
        object.__setattr__(self, "checks", checks)

    @property
    def spec(self) -> Batch:
        """The shape and dtype of one example, as a `Batch` of `ShapeDtypeStruct`."""
        return self._track_facts().spec

    @property
    def n_outputs(self) -> int:
        """The width of the prediction, or the number of classes."""
        return self._track_facts().n_outputs

    def replace(self, **changes: Any) -> Recipe:
        """A copy with some fields changed."""
        fields = [field.name for field in dataclasses.fields(self) if field.name != "_facts"]
        for name in changes.keys() - {*fields, "_facts"}:
            if name in ("lr", "weight_decay"):
                raise InputError(f"{name} is tuned, not set: use replace(grid={{{name!r}: [...]}}).")
            raise InputError(f"A Recipe has no field {name!r}. {suggest(name, fields)}")
        return dataclasses.replace(self, **changes)

    def swap(self, **parts: Any) -> Recipe:
        """A copy whose Linen model has some fields changed; `NotApplicable` if it lacks one.

        Example:
            >>> def silu(base):
            ...     return base.swap(activation=jax.nn.silu)
        """
        fields = dataclasses.fields(self.model) if dataclasses.is_dataclass(self.model) else ()
        names = [field.name for field in fields if field.name not in ("name", "parent")]
        for name in parts.keys() - set(names):
            raise NotApplicable(
                f"needs a model with a part named {name!r}; {name_of(self.model)} has "
                f"{', '.join(names) or 'none'}"
            )
        return self.replace(model=self.model.clone(**parts))

    def _track_facts(self) -> Facts:
        if self._facts is None:
            raise InputError("spec and n_outputs come from a track: start from track.baseline.")
        return self._facts

    def __repr__(self) -> str:
        shown = [f"{name}={name_of(getattr(self, name))}" for name in ("model", "loss", "optimizer")]
        shown += [
            f"{name}={name_of(getattr(self, name))}"
            for name in list(_CALLS)[2:]
            if getattr(self, name) is not getattr(Recipe, name)
        ]
        shown += [f"checks={[check.name for check in self.checks]}"] if self.checks else []
        shown += [f"grid={self.grid}"] if self.grid else []
        return f"Recipe({', '.join(shown)})"


def name_of(thing: Any) -> str:
    """A short name for a function, a partial or a model."""
    if isinstance(thing, functools.partial):
        bound = ", ".join(f"{k}={name_of(v) if callable(v) else v}" for k, v in thing.keywords.items())
        return name_of(thing.func) + (f"({bound})" if bound else "")
    name = getattr(thing, "__name__", None) or getattr(thing, "name", None)
    return name.strip("<>") if isinstance(name, str) else type(thing).__name__
