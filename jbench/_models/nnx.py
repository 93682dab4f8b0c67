"""Flax NNX modules."""

import contextlib
import functools
import inspect
import warnings
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import jax

from jbench._data.batch import PyTree
from jbench._models.adapter import Mode, refilled
from jbench._models.versions import fitting_flax
from jbench._support.errors import InputError

with fitting_flax():
    from flax import nnx

_FLAGS = ("deterministic", "use_running_average")


class Nnx:
    """The module is built again from its factory in each program, so that no tracer outlives its trace."""

    def __init__(self, factory: Callable[..., Any], key: jax.Array) -> None:
        if isinstance(factory, nnx.Module):
            raise InputError(
                "an NNX module that is already built would give every seed the same weights. "
                f"Pass a function: lambda rngs: {type(factory).__name__}(..., rngs=rngs)."
            )
        rngs = nnx.Rngs(key)
        with nnx.use_eager_sharding(False):  # a run has one device, so sharding annotations place nothing
            module = factory(rngs=rngs) if _takes_rngs(factory) else factory(rngs)
        if not isinstance(module, nnx.Module):
            raise InputError(f"the function rngs -> nnx.Module returned a {type(module).__name__}.")
        parts: Any = nnx.split(module, nnx.Param, nnx.RngKey, nnx.RngCount, nnx.BatchStat, ...)
        self.graph, self.params, self.keys, self.counts = parts[:4]
        self.buffers = {"batch_stats": parts[4], "other": parts[5]}

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, dict[str, PyTree]]:
        return nnx.to_pure_dict(self.params), {k: jax.tree.leaves(v) for k, v in self.buffers.items()}

    def apply(
        self, params: PyTree, buffers: Any, mode: Mode, /, *args: Any, method: Any = None, **kwargs: Any
    ) -> tuple[Any, dict[str, PyTree], PyTree]:
        streams = [
            jax.random.split(jax.random.fold_in(mode.key, i), old.shape)
            for i, old in enumerate(jax.tree.leaves(self.keys))
        ]
        module = nnx.merge(
            self.graph,
            refilled(self.params, params),
            refilled(self.keys, streams),
            refilled(self.counts, self.counts),
            *(refilled(like, buffers[name]) for name, like in self.buffers.items()),
        )
        _set_mode(module, mode)
        method = method or "__call__"
        call = getattr(module, method) if isinstance(method, str) else method.__get__(module)
        told = {**mode.arguments(call, rngs=nnx.Rngs(mode.key)), **kwargs}
        before = dict(nnx.to_flat_state(nnx.state(module)))
        with _noting_sown() as names:
            value = call(*args, **told)
        after = dict(nnx.to_flat_state(nnx.state(module)))
        kept = {
            name: jax.tree.leaves([after[path] for path, _ in nnx.to_flat_state(like)])
            for name, like in self.buffers.items()
        }

        def is_sown(path: tuple[Any, ...], variable: Any) -> bool:
            if isinstance(variable, nnx.Param | nnx.RngState):
                return False
            return path not in before or path[-1] in names or isinstance(variable, nnx.Intermediate)

        return value, kept, nnx.to_pure_dict(nnx.state(module, is_sown)) or None


@contextlib.contextmanager
def _noting_sown() -> Iterator[set[str]]:
    """Gives a set, which fills with the names that any layer sows under.

    Flax asks for `nnx.capture` around `sow`, but that changes what a model computes: it adds an item to
    every `nnx.Dict`, and drops what is sown into a buffer.
    """
    names, sow = set(), nnx.Module.sow

    def noted(layer: nnx.Module, variable_type: Any, name: str, *args: Any, **kwargs: Any) -> bool:
        names.add(name)
        return sow(layer, variable_type, name, *args, **kwargs)

    with mock.patch.object(nnx.Module, "sow", noted), warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*outside of 'nnx\.capture", DeprecationWarning)
        yield names


def _set_mode(module: nnx.Module, mode: Mode) -> None:
    """A layer that was built in evaluation mode is frozen, and stays so in training."""
    layers = [node for _, node in nnx.iter_graph(module) if isinstance(node, nnx.Module)]
    frozen = [(layer, flag) for layer in layers for flag in _FLAGS if getattr(layer, flag, None) is True]
    if mode.train:
        module.train()
    else:
        module.eval()
    for layer, flag in frozen:
        setattr(layer, flag, True)
    for layer in layers:
        if isinstance(layer, nnx.BatchNorm):
            layer.momentum = mode.momentum_for(layer.momentum)
        # A model may pass a layer its mode in each call, which then overrides the layer's own.
        if isinstance(layer, nnx.Dropout) and not mode.train:
            layer.rate = 0.0
        if isinstance(layer, nnx.MultiHeadAttention) and not mode.train:
            layer.dropout_rate = 0.0


def _takes_rngs(factory: Callable[..., Any]) -> bool:
    while isinstance(factory, functools.partial):
        factory = factory.func
    # An NNX class reports the signature of its metaclass.
    return "rngs" in inspect.signature(factory.__init__ if isinstance(factory, type) else factory).parameters  # type: ignore[misc]
