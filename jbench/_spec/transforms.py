"""A recipe's `transform`, which may ask for the progress of the training."""

import contextlib
import contextvars
import inspect
from collections.abc import Iterator
from typing import Any

import jax

from jbench._data.batch import Batch
from jbench._spec.wrapper import Wrapper

_progress: contextvars.ContextVar[Any] = contextvars.ContextVar("progress", default=0.0)


class Transform(Wrapper):
    """It can be called with or without the progress, so any transform can wrap any other."""

    def __call__(self, key: jax.Array, batch: Batch, fitted: dict[str, Any], progress: Any = None) -> Batch:
        transform = self.__wrapped__
        if progress is None:
            progress = _progress.get()
        parameters = inspect.signature(transform).parameters
        required = [parameter for parameter in parameters.values() if _is_required_by_position(parameter)]
        with _at(progress):
            if len(required) == 4:
                return transform(key, batch, fitted, progress)
            if "progress" in parameters and "progress" not in getattr(transform, "keywords", ()):
                return transform(key, batch, fitted, progress=progress)
            return transform(key, batch, fitted)


def _is_required_by_position(parameter: inspect.Parameter) -> bool:
    is_positional = parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return is_positional and parameter.default is parameter.empty


@contextlib.contextmanager
def _at(progress: Any) -> Iterator[None]:
    """The progress for the transforms that are called in the block without one."""
    token = _progress.set(progress)
    try:
        yield
    finally:
        _progress.reset(token)
