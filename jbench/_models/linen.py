"""Flax Linen modules."""

import contextlib
import zlib
from collections.abc import Callable
from typing import Any

import flax
import flax.linen as nn
import jax
from flax.traverse_util import flatten_dict, unflatten_dict

from jbench._data.batch import PyTree
from jbench._jaxpr.tracing import without_kept_traces
from jbench._models.adapter import Mode
from jbench._support import internals

_MODAL = (nn.Dropout, nn.BatchNorm, nn.MultiHeadDotProductAttention)
_STREAMS = "rng streams"
Path = tuple[str, ...]  # of a variable: its collection, its layers and its name


class Linen:
    """Its buffers are every collection but `params` and what it sows, and the names of its rng streams."""

    def __init__(self, module: nn.Module) -> None:
        self.module = module

    def init(self, x: PyTree, mode: Mode) -> tuple[PyTree, dict[str, PyTree]]:
        module, streams = self._in(mode), {"params": None, "dropout": None}
        told = mode.arguments(module.__call__, self._fields(mode))

        def initialised() -> dict[str, PyTree]:
            with _layer_modes(mode), _noting_streams(streams):
                return flax.core.unfreeze(module.init(mode.key, x, **told))

        variables = initialised()
        params = variables.pop("params", {})
        # What is sown starts afresh in each call, and so is no buffer.
        sown = _paths_sown(initialised) if variables else set()
        buffers = _where(variables, lambda path: not any(path[: len(start)] == start for start in sown))
        return params, buffers | {_STREAMS: streams}

    def apply(
        self, params: PyTree, buffers: Any, mode: Mode, /, *args: Any, method: Any = None, **kwargs: Any
    ) -> tuple[Any, dict[str, PyTree], PyTree]:
        module, method = self._in(mode), method or "__call__"
        collections = {name: tree for name, tree in buffers.items() if name != _STREAMS}
        # Flax tells streams apart by their keys alone, so each needs its own.
        rngs = {
            name: mode.key
            if name == "dropout"
            else jax.random.fold_in(mode.key, zlib.crc32(name.encode()) >> 1)
            for name in buffers[_STREAMS]
        }
        told = mode.arguments(
            getattr(module, method) if isinstance(method, str) else method, self._fields(mode)
        )
        with _layer_modes(mode):
            value, changed = module.apply(
                {"params": params, **collections},
                *args,
                method=method,
                rngs=rngs,
                mutable=flax.core.DenyList("params"),
                **{**told, **kwargs},
            )
        changed, carried = flax.core.unfreeze(changed), flatten_dict(collections)
        sown = _where(changed, lambda path: path not in carried)
        return value, buffers | _where(changed, lambda path: path in carried), sown or None

    def _fields(self, mode: Mode) -> dict[str, Any]:
        """The mode flags that the module holds as fields, and so is not passed."""
        return {k: v for k, v in mode.flags.items() if isinstance(getattr(self.module, k, None), bool)}

    def _in(self, mode: Mode) -> nn.Module:
        return self.module.clone(**fields) if (fields := self._fields(mode)) else self.module


def _where(variables: dict[str, PyTree], is_kept: Callable[[Path], bool]) -> dict[str, PyTree]:
    return unflatten_dict({path: value for path, value in flatten_dict(variables).items() if is_kept(path)})


def _paths_sown(fn: Callable[[], PyTree]) -> set[Path]:
    """Those of the variables that any layer sows in `fn()`."""
    paths = set()

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module

        def sow(col: str, name: str, *args: Any, **kwargs: Any) -> bool:
            paths.add((col, *layer.path, name))
            return type(layer).sow(layer, col, name, *args, **kwargs)

        if layer.scope is not None:
            internals.set_field(layer, "sow", sow)
        return call(*args, **kwargs)

    with nn.intercept_methods(intercept), without_kept_traces():
        jax.eval_shape(fn)
    return paths


def _noting_streams(streams: dict[str, None]) -> contextlib.AbstractContextManager[None]:
    """Add the name of each stream that a layer draws from.

    A stream that is not given falls back on `params`, which `nn.scan` and `nn.vmap` do not split.
    """

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        internals.watch_streams(context.module, streams.setdefault)
        return call(*args, **kwargs)

    return nn.intercept_methods(intercept)


def _layer_modes(mode: Mode) -> contextlib.AbstractContextManager[None]:
    """Put dropout and BatchNorm in evaluation mode for scoring, and by default in training mode."""

    def intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
        layer = context.module
        if context.method_name != "__call__" or not isinstance(layer, _MODAL):
            return call(*args, **kwargs)
        flag = "use_running_average" if isinstance(layer, nn.BatchNorm) else "deterministic"
        positional = len(args) > 1 and not isinstance(layer, nn.MultiHeadDotProductAttention)
        given = args[1] if positional else kwargs.get(flag)
        fields = {"momentum": mode.momentum_for(layer.momentum)} if isinstance(layer, nn.BatchNorm) else {}
        if not mode.train or (given is None and getattr(layer, flag) is None):
            fields[flag] = None
            if positional:
                args = (args[0], not mode.train, *args[2:])
            else:
                kwargs = {**kwargs, flag: not mode.train}
        with internals.with_fields(layer, **fields):
            return call(*args, **kwargs)

    return nn.intercept_methods(intercept)
