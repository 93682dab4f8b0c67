"""One calling convention for Linen and NNX models."""

import contextlib
import dataclasses
import functools
import inspect
import sys
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import flax
import flax.linen as nn
import jax
import jax.numpy as jnp

from jbench._engine.jaxprs import structure
from jbench._errors import InputError
from jbench._recipe import Batch, PyTree, Recipe

_MODAL = (nn.Dropout, nn.BatchNorm, nn.MultiHeadDotProductAttention)


class Output(NamedTuple):
    value: Any
    state: PyTree
    sown: PyTree


@dataclasses.dataclass(frozen=True)
class Mode:
    """What a model is told besides its input."""

    train: bool
    key: jax.Array
    fitted: dict[str, Any]

    @property
    def flags(self) -> dict[str, bool]:
        train = self.train
        return {"train": train, "training": train, "is_training": train, "deterministic": not train}

    def arguments(self, method: Callable[..., Any], besides: Collection[str] = ()) -> dict[str, Any]:
        """Those of the mode flags, and `fitted`, that `method` takes."""
        taken = inspect.signature(method).parameters.keys() - set(besides)
        return {name: value for name, value in {**self.flags, "fitted": self.fitted}.items() if name in taken}


class Linen:
    """A Linen module. Its state is every collection but `params` and what it sows."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, PyTree]:
        module = self._in(mode)
        with _layer_modes(mode.train):
            variables = flax.core.unfreeze(
                module.init(mode.key, x, **mode.arguments(module.__call__, self._fields(mode)))
            )
        params = variables.pop("params", {})
        return params, {name: tree for name, tree in variables.items() if not _is_sown(tree)}

    def apply(
        self, params: PyTree, state: PyTree, mode: Mode, *args: Any, method: Any = None, **kwargs: Any
    ) -> Output:
        module = self._in(mode)
        method = method or "__call__"
        told = mode.arguments(
            getattr(module, method) if isinstance(method, str) else method, self._fields(mode)
        )
        with _layer_modes(mode.train):
            value, changed = module.apply(
                {"params": params, **state},
                *args,
                method=method,
                rngs={"params": mode.key, "dropout": mode.key},  # other streams fall back on "params"
                mutable=flax.core.DenyList("params"),
                **{**told, **kwargs},
            )
        sown = {name: tree for name, tree in changed.items() if name not in state}
        return Output(value, {name: changed[name] for name in state}, sown or None)

    def _fields(self, mode: Mode) -> dict[str, Any]:
        """The mode flags that the module holds as fields, and so is not passed."""
        return {k: v for k, v in mode.flags.items() if isinstance(getattr(self.module, k, None), bool)}

    def _in(self, mode: Mode) -> nn.Module:
        return self.module.clone(**fields) if (fields := self._fields(mode)) else self.module


class Nnx:
    """An NNX module, rebuilt from its factory inside each program so that no tracer outlives its trace."""

    def __init__(self, factory: Callable[..., Any], key: jax.Array) -> None:
        from flax import nnx

        rngs = nnx.Rngs(key)
        module = factory(rngs=rngs) if _takes_rngs(factory) else factory(rngs)
        if not isinstance(module, nnx.Module):
            raise InputError(f"the function rngs -> nnx.Module returned a {type(module).__name__}.")
        self.nnx = nnx
        parts: Any = nnx.split(module, nnx.Param, nnx.RngKey, nnx.RngCount, ...)
        self.graph, self.params, self.keys, self.counts, self.rest = parts

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, PyTree]:
        return self.nnx.to_pure_dict(self.params), jax.tree.leaves(self.rest)

    def apply(
        self, params: PyTree, state: PyTree, mode: Mode, *args: Any, method: Any = None, **kwargs: Any
    ) -> Output:
        nnx = self.nnx
        streams = [
            jax.random.split(jax.random.fold_in(mode.key, i), old.shape)
            for i, old in enumerate(jax.tree.leaves(self.keys))
        ]
        module = nnx.merge(
            self.graph,
            _refilled(self.params, params),
            _refilled(self.keys, streams),
            _refilled(self.counts, self.counts),
            _refilled(self.rest, state),
        )
        module.train() if mode.train else module.eval()
        method = method or "__call__"
        call = getattr(module, method) if isinstance(method, str) else method.__get__(module)
        told = mode.arguments(call)
        if "rngs" in inspect.signature(call).parameters:
            told["rngs"] = nnx.Rngs(mode.key)
        value = call(*args, **{**told, **kwargs})
        after = dict(nnx.to_flat_state(nnx.state(module)))
        kept = [after[path] for path, _ in nnx.to_flat_state(self.rest)]
        sown = nnx.to_pure_dict(nnx.state(module, nnx.Intermediate))
        return Output(value, jax.tree.leaves(kept), sown or None)


def make_net(model: Any, key: jax.Array) -> Linen | Nnx:
    """The adapter for a recipe's model. `key` initialises an NNX model."""
    if isinstance(model, nn.Module):
        return Linen(model)
    if isinstance(model, type) and issubclass(model, nn.Module):
        raise InputError(f"the model is a class. Pass an instance: {model.__name__}(...).")
    if "flax.nnx" in sys.modules and isinstance(model, sys.modules["flax.nnx"].Module):
        raise InputError(
            "an NNX module that is already built would give every seed the same weights. "
            f"Pass a function: lambda rngs: {type(model).__name__}(..., rngs=rngs)."
        )
    return Nnx(model, key)


def split_aux(output: Output, target: PyTree) -> tuple[PyTree, PyTree]:
    """`(prediction, aux)`. A pair that has the target's own structure is all prediction."""
    value = output.value
    if type(value) is tuple and len(value) == 2 and structure(value) != structure(target):
        return value
    return value, output.sown


def prediction_shape(recipe: Recipe, spec: Batch, n: int) -> PyTree:
    """The shapes of the recipe's prediction for `n` examples, without computing anything."""

    def predict() -> PyTree:
        key = jax.random.key(0)
        batch = jax.tree.map(lambda s: jnp.zeros((n, *s.shape), s.dtype), spec)
        mode, net = Mode(False, key, recipe.prepare(key, batch)), make_net(recipe.model, key)
        return split_aux(net.apply(*net.init(batch.x, mode), mode, batch.x), batch.y)[0]

    return jax.eval_shape(predict)


def _takes_rngs(factory: Callable[..., Any]) -> bool:
    while isinstance(factory, functools.partial):
        factory = factory.func
    # An NNX class reports the signature of its metaclass.
    return "rngs" in inspect.signature(factory.__init__ if isinstance(factory, type) else factory).parameters  # type: ignore[misc]


def _refilled(like: PyTree, values: PyTree) -> PyTree:
    return jax.tree.unflatten(jax.tree.structure(like), jax.tree.leaves(values))


def _is_sown(tree: PyTree) -> bool:
    leaves = jax.tree.leaves(tree, is_leaf=lambda node: type(node) is tuple)
    return bool(leaves) and all(type(leaf) is tuple for leaf in leaves)


def _layer_modes(train: bool) -> contextlib.AbstractContextManager[None]:
    """Put Linen's dropout and BatchNorm in evaluation mode for scoring, and by default in training mode."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__" or not isinstance(layer, _MODAL):
            return call(*args, **kwargs)
        flag = "use_running_average" if isinstance(layer, nn.BatchNorm) else "deterministic"
        positional = len(args) > 1 and not isinstance(layer, nn.MultiHeadDotProductAttention)
        given = args[1] if positional else kwargs.get(flag)
        stored = getattr(layer, flag)
        if train and (given is not None or stored is not None):
            return call(*args, **kwargs)
        object.__setattr__(layer, flag, None)
        try:
            if positional:
                return call(args[0], not train, *args[2:], **kwargs)
            return call(*args, **{**kwargs, flag: not train})
        finally:
            object.__setattr__(layer, flag, stored)

    return nn.intercept_methods(intercept)
