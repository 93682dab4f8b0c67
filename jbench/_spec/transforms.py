"""A recipe's `transform`, which may ask for the progress of the training."""

import contextvars
import inspect
from typing import Any

import jax

from jbench._data.batch import Batch
from jbench._spec.signature import n_required_by_position
from jbench._spec.wrapper import Wrapper

# The progress of the transform that is running, for those that it calls without one.
_progress: contextvars.ContextVar[Any] = contextvars.ContextVar("progress", default=0.0)


class Transform(Wrapper):
    """It can be called with or without the progress, so any transform can wrap any other."""

    def __call__(self, key: jax.Array, batch: Batch, fitted: dict[str, Any], progress: Any = None) -> Batch:
        transform = self.__wrapped__
        if progress is None:
            progress = _progress.get()
        parameters = inspect.signature(transform).parameters
        token = _progress.set(progress)
        try:
            if n_required_by_position(transform) == 4:
                return transform(key, batch, fitted, progress)
            if "progress" in parameters and "progress" not in getattr(transform, "keywords", ()):
                return transform(key, batch, fitted, progress=progress)
            return transform(key, batch, fitted)
        finally:
            _progress.reset(token)
