"""Any JAX model, and the adapter for each kind that a recipe may hold."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax

from jbench._data.batch import PyTree
from jbench._models.adapter import Adapter, Mode
from jbench._models.linen import Linen
from jbench._models.plain import Plain
from jbench._support.errors import InputError, require_functions


@dataclasses.dataclass(frozen=True, eq=False)
class Model:
    """A model as two pure functions. It goes wherever a Flax module does.

    Attributes:
        init: `init(key, x)`, the parameters: any pytree of floating-point arrays.
        apply: `apply(params, x)`, the prediction for a batch. It is also passed whichever it takes of
            `key`, `train` and `fitted`.
        name: Its name in reports.

    Example:
        >>> linear = jbench.Model(lambda key, x: jnp.zeros((x.shape[1], 1)), lambda w, x: x @ w)
    """

    init: Callable[[jax.Array, PyTree], PyTree]
    apply: Callable[..., PyTree]
    _: dataclasses.KW_ONLY
    name: str = "Model"
    _adapter: Callable[[jax.Array], Adapter] | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        require_functions(self, ["init(key, x)", "apply(params, x)"])

    @staticmethod
    def from_equinox(make: Callable[[jax.Array], Any]) -> Model:
        """A model from `make(key)`, which builds an Equinox module for one example.

        It is mapped over the batch, on the axis named `"batch"`. For stateful layers, return the pair
        that `eqx.nn.make_with_state` gives.

        Example:
            >>> jbench.Model.from_equinox(lambda key: eqx.nn.MLP(8, 1, 64, 2, key=key))
        """
        try:
            from jbench._models.equinox import Equinox
        except ImportError as error:
            raise InputError("Model.from_equinox needs Equinox: pip install equinox") from error
        if not callable(make) or _is_equinox(make):
            raise InputError(
                "from_equinox takes a function, so that each seed gets its own weights: "
                "lambda key: eqx.nn.MLP(..., key=key)."
            )

        def apply(params: PyTree, x: PyTree) -> PyTree:
            mode = Mode(False, jax.random.key(0), {})
            adapter = Equinox(make, mode.key)
            return adapter.apply(params, adapter.init(x, mode)[1], mode, x)[0]

        adapter = functools.partial(Equinox, make)
        return Model(lambda key, x: adapter(key).params, apply, name="equinox", _adapter=adapter)


def adapt(model: Any, key: jax.Array) -> Adapter:
    """The adapter for a recipe's model. `key` initialises a model that is built by a function."""
    if isinstance(model, Model):
        return model._adapter(key) if model._adapter else Plain(model.init, model.apply)
    if isinstance(model, nn.Module):
        return Linen(model)
    if isinstance(model, type) and issubclass(model, nn.Module):
        raise InputError(f"the model is a class. Pass an instance: {model.__name__}(...).")
    if _is_equinox(model):
        raise InputError("for an Equinox module, pass jbench.Model.from_equinox(lambda key: ...).")
    from jbench._models.nnx import Nnx  # slow to import, so only for those who use it

    return Nnx(model, key)


def _is_equinox(value: Any) -> bool:
    return any(kind.__module__.startswith("equinox.") for kind in type(value).__mro__)


def parts_of(model: Any) -> dict[str, Any]:
    """The fields of a Linen model."""
    fields = dataclasses.fields(model) if isinstance(model, nn.Module) else ()
    return {
        field.name: getattr(model, field.name) for field in fields if field.name not in ("name", "parent")
    }


def is_model(thing: Any) -> bool:
    return callable(thing) or hasattr(thing, "apply")
