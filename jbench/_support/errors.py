"""The exceptions jbench raises, and the helpers that word them."""

import contextlib
import dataclasses
import difflib
import numbers
import sys
import traceback
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from jbench._support.places import is_hidden, users_line

T = TypeVar("T")


class Failure(Exception):
    """What jbench's errors share. `blame` sets `arm` and `part`; `spot` is the user's own file and line."""

    kind = "internal"
    arm: str | None = None
    part: str | None = None
    spot: tuple[str, int] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Its `kind`, `message`, `file`, `line`, `arm` and `part`; None where one is not known."""
        file, line = self.spot or (None, None)
        where = {"file": file, "line": line, "arm": self.arm, "part": self.part}
        return {"kind": self.kind, "message": str(self), **where}


def failure(kind: str, message: str) -> dict[str, Any]:
    """`Failure.to_dict`, for a failure that is no exception of ours."""
    return Failure(message).to_dict() | {"kind": kind}


class InputError(Failure, ValueError):
    """A request, a data set or a file that jbench refuses. The message names the cause and the fix."""

    kind = "input"


class NotApplicable(Failure):
    """Raised by an idea that cannot fit a track, with what it needs. A campaign records it as skipped.

    Example:
        >>> def needs_sequences(base):
        ...     if base.spec.x.ndim != 2:
        ...         raise jbench.NotApplicable("needs inputs of shape (time, features)")
        ...     return base
    """

    kind = "not_applicable"


class UserCodeError(Failure, RuntimeError):
    """An exception in an idea or a track. It names the arm and the part; `__cause__` is the original."""

    kind = "user_code"


@contextlib.contextmanager
def blame(part: str, source: Any = None, *, arm: str | None = None, place: str = "") -> Iterator[None]:
    """Attribute any exception in the block to `part`, whose code is `source`. The innermost block wins.

    The message calls it the `arm`'s part. Where no arm is at fault, `place` says where it happened.
    """
    try:
        with located(source):
            try:
                yield
            except Failure:
                raise
            except (Exception, SystemExit) as error:  # an exit would pass for a finished comparison
                raise UserCodeError(f"{type(error).__name__}: {error}") from error
    except Failure as error:
        if error.part is None:
            error.arm, error.part = arm, part
            if not isinstance(error, NotApplicable):
                place = place or f"the {arm}'s {part}"
                error.args = (f"In {place}: {error}",)
        raise


@contextlib.contextmanager
def located(source: Any) -> Iterator[None]:
    """Give a failure in the block a line of the user's, if it has none yet."""
    try:
        yield
    except Failure as error:
        cause = error.__cause__ if isinstance(error, UserCodeError) else None
        error.spot = error.spot or users_line(cause or error, source)
        raise


def warn(message: str) -> None:
    """A Python warning that points at the user's own line."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    level = next((depth for depth, frame in enumerate(frames, 1) if not is_hidden(frame.f_globals)), 1)
    warnings.warn(message, stacklevel=level)


def suggest(name: object, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: the nearest known one, and all of them."""
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0.5)
    return (f"Did you mean {nearest[0]!r}? " if nearest else "") + f"Choose from: {', '.join(names)}."


def whole_number(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    """`value` as an int, or an error if it is not a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < low:
        raise InputError(f"{name} must be a whole number, {low} or more; got {value!r}.")
    if high is not None and int(value) > high:
        raise InputError(f"{name} is {int(value):,}, past the limit of {high:,}. Ask for less.")
    return int(value)


def is_number(value: Any) -> bool:
    """Whether `value` is a real number. `True` is not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """`value`, or an error if it is not among `choices`."""
    choices = tuple(choices)
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {suggest(value, choices)}")
    return value


def require_functions(holder: Any, calls: Iterable[str]) -> None:
    """Refuse a field that is no function. Each call, such as `loss(step)`, starts with its field's name."""
    for call in calls:
        name = call.partition("(")[0]
        if not callable(value := getattr(holder, name)):
            raise InputError(f"{name} must be a function {call}; got a {type(value).__name__}.")


def replaced(original: T, changes: dict[str, Any]) -> T:
    """`dataclasses.replace`, with a suggestion for a field that does not exist."""
    fields = [field.name for field in dataclasses.fields(original)]  # type: ignore[arg-type]
    if unknown := changes.keys() - set(fields):
        name = min(unknown)
        public = [field for field in fields if not field.startswith("_")]
        raise InputError(f"A {type(original).__name__} has no field {name!r}. {suggest(name, public)}")
    return dataclasses.replace(original, **changes)  # type: ignore[type-var]
