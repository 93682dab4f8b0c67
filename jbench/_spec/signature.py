"""An idea's hyperparameters: its keyword arguments."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from jbench._support.errors import InputError

Config = Mapping[str, Any]
# The keys of a grid that jbench applies itself, unless the idea has an argument of that name.
OF_TRAINING = ("weight_decay", "adam_b1", "adam_b2", "warm_up", "stage_lr_factor")
ALWAYS_FLOATS = ("lr", *OF_TRAINING)
ALWAYS_VALID = (*ALWAYS_FLOATS, "batch_size")


class Signature:
    """The hyperparameters an idea takes.

    Attributes:
        defaults: The default of each that has one.
        required: Those that have none.
        bound: Those that `functools.partial` has set.
    """

    always_valid: tuple[str, ...] = ALWAYS_VALID

    def __init__(self, idea: Callable[..., Any]) -> None:
        signature = inspect.signature(idea)
        try:
            signature.bind_partial(None)
        except TypeError:
            raise InputError("An idea takes the baseline's Recipe first: def idea(base, ...).") from None
        rest = list(signature.parameters.values())[1:]
        named = [p for p in rest if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
        self.names = [p.name for p in named]
        self.defaults = {p.name: p.default for p in named if p.default is not p.empty}
        of_parts = getattr(idea, "part_defaults", {})  # a stack of ideas takes them all through **config
        self.names += list(of_parts)
        self.defaults |= of_parts
        self.required = [p.name for p in named if p.default is p.empty]
        inner = inspect.unwrap(idea)
        self.bound = set(inner.keywords) if isinstance(inner, functools.partial) else set()
        self._open = any(p.kind is p.VAR_KEYWORD for p in rest)

    def takes(self, name: str) -> bool:
        """Whether to pass `name`. A `**kwargs` does not claim the keys that the engine applies."""
        return name in self.names or (self._open and name not in ALWAYS_VALID)

    def accepts(self, name: str) -> bool:
        """Whether a grid may have this key."""
        return self.takes(name) or name in self.always_valid

    def arguments(self, config: Config) -> dict[str, Any]:
        return {name: value for name, value in config.items() if self.takes(name)}


def n_required_by_position(fn: Callable[..., Any]) -> int:
    parameters = inspect.signature(fn).parameters.values()
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return sum(p.default is p.empty for p in positional)


def without_lr(config: Config) -> dict[str, Any]:
    """A configuration's setting: all of its hyperparameters but the learning rate."""
    return {name: value for name, value in config.items() if name != "lr"}


def distinct(configs: Iterable[Config]) -> list[Config]:
    return list({identity_of(config): config for config in configs}.values())


def identity_of(config: Config) -> Hashable:
    """Equal for equal configurations, in which 1, 1.0 and True all differ."""
    return frozenset((name, _identity(value)) for name, value in config.items())


def _identity(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return type(value), tuple(map(_identity, value))
    if isinstance(value, Mapping):
        return identity_of(value)
    return (type(value), value) if isinstance(value, str | int | float | None) else id(value)
