"""Equinox modules, which take one example at a time."""

import copy
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax

from jbench._data.batch import PyTree, n_rows
from jbench._models.adapter import Mode, refilled
from jbench._support import internals
from jbench._support.errors import InputError


class Equinox:
    """Its parameters are the module's floating-point arrays, and its buffers its `eqx.nn.State`, if any."""

    def __init__(self, factory: Callable[[jax.Array], Any], key: jax.Array) -> None:
        made = factory(key)
        self.state: Any
        module, self.state = made if isinstance(made, tuple) and len(made) == 2 else (made, None)
        if not isinstance(module, eqx.Module):
            raise InputError(f"the function key -> eqx.Module returned a {type(module).__name__}.")
        self.params, self.rest = eqx.partition(module, eqx.is_inexact_array)
        has_norm = any(isinstance(node, eqx.nn.BatchNorm) for node in jax.tree.leaves(module, _is_modal))
        self.collection = "batch_stats" if has_norm else "state"

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, dict[str, PyTree]]:
        return self.params, {self.collection: jax.tree.leaves(self.state)}

    def apply(
        self, params: PyTree, buffers: Any, mode: Mode, /, *args: Any, method: Any = None, **kwargs: Any
    ) -> tuple[Any, dict[str, PyTree], PyTree]:
        module = eqx.combine(refilled(self.params, params), self.rest)
        module = jax.tree.map(lambda layer: _in_mode(layer, mode), module, is_leaf=_is_modal)
        module = module if mode.train else eqx.nn.inference_mode(module)
        if method not in (None, "__call__"):  # called as it is written, with no vmap
            call = getattr(module, method) if isinstance(method, str) else method.__get__(module)
            return call(*args, **kwargs), buffers, None
        state = refilled(self.state, buffers[self.collection])

        def one(key: jax.Array, *example: Any) -> tuple[Any, Any]:
            told = {**mode.arguments(module.__call__, key=key), **kwargs}
            return (module(*example, **told), None) if state is None else module(*example, state, **told)

        keys = jax.random.split(mode.key, n_rows(args))
        value, after = jax.vmap(one, out_axes=(0, None), axis_name="batch")(keys, *args)
        return value, {self.collection: jax.tree.leaves(after)}, None


def _is_modal(node: Any) -> bool:
    return isinstance(node, eqx.nn.Dropout | eqx.nn.BatchNorm)


def _in_mode(layer: Any, mode: Mode) -> Any:
    """A model may pass `inference=False` to a layer in each call, so dropout is switched off by its rate."""
    if isinstance(layer, eqx.nn.Dropout) and not mode.train:
        return eqx.nn.Dropout(0)
    if isinstance(layer, eqx.nn.BatchNorm):
        # Recalibrated statistics need no correction for their start, so scoring takes the same momentum.
        recalibrated = mode._replace(is_recalibrating=mode.is_recalibrating or not mode.train)
        layer = copy.copy(layer)
        internals.set_field(layer, "momentum", recalibrated.momentum_for(layer.momentum))
    return layer
