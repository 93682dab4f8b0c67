"""What a loss or a learner's step logs: it returns `(loss, {"name": value})` in place of the loss."""

import contextlib
import contextvars
import itertools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.extend.core import get_opaque_trace_state

from jbench._data.batch import PyTree
from jbench._spec import guards
from jbench._spec.step import Step
from jbench._spec.wrapper import Wrapper
from jbench._support.errors import InputError

Values = dict[str, jax.Array]

# While a step's loss is traced: that trace, and what has been logged in it.
_collected: contextvars.ContextVar[tuple[Any, Values] | None] = contextvars.ContextVar("logs", default=None)


class Logged(NamedTuple):
    """A step's loss, the values that it logs, and its gradients if jbench took them."""

    loss: Any
    values: Values
    gradients: PyTree = None


class ScalarLoss(Wrapper):
    """A recipe's loss. A call gives the scalar alone, so that an idea can add to a loss that logs."""

    def __call__(self, step: Step) -> Any:
        logged = split(self.__wrapped__(step))
        _collect(logged.values)
        return logged.loss


def split(returned: Any) -> Logged:
    """From a loss, or from a pair of a loss and its logs."""
    if isinstance(returned, Logged):
        return returned
    if not isinstance(returned, tuple):
        return Logged(returned, {})
    if len(returned) != 2 or not isinstance(returned[1], Mapping):
        kinds = ", ".join("array" if hasattr(item, "shape") else type(item).__name__ for item in returned)
        raise InputError(f'the loss must be a scalar, or a pair (loss, {{"name": value}}); got ({kinds}).')
    loss, values = returned
    return Logged(loss, {name: _checked(name, value) for name, value in values.items()})


@contextlib.contextmanager
def collecting() -> Iterator[Values]:
    """Gives a dict, which fills with the logs of each recipe's loss that is called in the block."""
    values: Values = {}
    token = _collected.set((get_opaque_trace_state(), values))
    try:
        yield values
    finally:
        _collected.reset(token)


def _collect(values: Values) -> None:
    """A value from inside a further `jax.grad` or `lax.cond` cannot leave it, so it is not kept."""
    trace, collected = _collected.get() or (None, {})
    if trace is None or trace != get_opaque_trace_state():
        return
    for name, value in values.items():
        numbered = (f"{name}_{number}" for number in itertools.count(2))
        free = next(
            candidate for candidate in itertools.chain([name], numbered) if candidate not in collected
        )
        collected[free] = value


def _checked(name: Any, value: Any) -> jax.Array:
    if not isinstance(name, str) or not name:
        raise InputError(f"a logged value needs a name, as text; got {name!r:.40}.")
    if name in ("loss", "validation"):
        raise InputError(f"jbench logs {name!r} itself. Give your value another name.")
    if hasattr(value, "dtype") and jnp.iscomplexobj(value):
        raise InputError(f"the logged value {name!r} is complex. Log its abs, or its two parts.")
    return guards.scalar(value, f"the logged value {name!r} must be")
