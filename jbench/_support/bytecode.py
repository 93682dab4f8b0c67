"""Whether the functions in memory are still what their source says."""

import ast
import inspect
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any


def is_compiled_from(source: ast.Module, codes: Iterable[types.CodeType]) -> bool:
    """Whether the source defines each of these, wherever in it they stand."""
    with warnings.catch_warnings(action="ignore"):
        compiled = compile(source, "<source>", "exec", dont_inherit=True)
    written = set(map(_outline, nested(compiled)))
    return written.issuperset(map(_outline, codes))


def functions_in(value: Any) -> Iterator[types.FunctionType]:
    """A function or the methods of a class, from under their decorators."""
    for member in vars(value).values() if issubclass(type(value), type) else [value]:
        if type(member) in (staticmethod, classmethod, property):
            member = member.fget if type(member) is property else member.__func__
        inner = inspect.getattr_static(member, "__wrapped__", member)  # which wakes no lazy object
        if type(inner) is types.FunctionType and inspect.isfunction(inner := inspect.unwrap(inner)):
            yield inner


def nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in filter(inspect.iscode, code.co_consts):
        yield from nested(constant)


def _outline(code: types.CodeType) -> tuple[Any, ...]:
    """What it does, without its line numbers."""
    constants = [_outline(item) if inspect.iscode(item) else (type(item), item) for item in code.co_consts]
    return code.co_name, code.co_code, code.co_names, *constants
