"""A function as the source of a file of its own, with all that it uses from its module or notebook."""

import ast
import contextlib
import inspect
import linecache
import symtable
import sys
import types
from collections.abc import Iterator
from typing import Any


class _NoSourceError(Exception):
    """Something that cannot be written as source, such as a closure or an array."""


def source_of(function: object) -> str | None:
    """None if that cannot be done. Values are those that the function sees now, and no program is run."""
    if not inspect.isfunction(function) or function.__globals__.get(function.__name__) is not function:
        return None
    statements: dict[str, str] = {}
    try:
        _add(function.__name__, function.__globals__, statements, set())
    except _NoSourceError:
        return None
    return "\n\n".join(statements.values()) + "\n"


def _add(name: str, scope: dict[str, Any], statements: dict[str, str], seen: set[str]) -> None:
    """Add the statement that gives `name` its value, after those that it needs."""
    if name in seen or name not in scope or name.startswith("__"):
        return
    seen.add(name)
    value = scope[name]
    is_definition = inspect.isfunction(value) or inspect.isclass(value)
    if not (is_definition and value.__module__ == scope["__name__"]):
        statements[name] = _reference(name, value)
        return
    text = ast.unparse(_definition(name, value))
    for used in sorted(_globals_in(symtable.symtable(text, "<idea>", "exec"))):
        _add(used, scope, statements, seen)
    statements[name] = text


def _globals_in(table: symtable.SymbolTable) -> set[str]:
    own = {
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    }
    return own.union(*map(_globals_in, table.get_children()))


def _reference(name: str, value: Any) -> str:
    """An import, or the assignment of a literal."""
    if isinstance(value, types.ModuleType):
        return f"import {value.__name__} as {name}"
    module, own_name = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module != "__main__" and getattr(sys.modules.get(module or ""), own_name, None) is value:
        return f"from {module} import {own_name} as {name}"
    with contextlib.suppress(SyntaxError, ValueError):
        if ast.literal_eval(repr(value)) == value:
            return f"{name} = {value!r}"
    raise _NoSourceError


def _definition(name: str, value: Any) -> ast.stmt:
    """The statement that defined a function or a class, if its file still says what was run."""
    for code in _codes(value):
        text = "".join(linecache.getlines(code.co_filename))
        try:
            tree = ast.parse(text)
        except SyntaxError:
            continue
        for node in tree.body:
            is_it = getattr(node, "name", None) == name and code.co_firstlineno <= (node.end_lineno or 0)
            if is_it and _says(node, code):
                return node
    raise _NoSourceError


def _codes(value: Any) -> Iterator[types.CodeType]:
    """The code of a function, or of a class's methods. A notebook's class has no other way to its cell."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    for member in members:
        if inspect.isfunction(member) and inspect.isfunction(inner := inspect.unwrap(member)):
            yield inner.__code__


def _says(definition: ast.stmt, code: types.CodeType) -> bool:
    compiled = compile(ast.Module([definition], []), "<idea>", "exec")
    return _outline(code) in map(_outline, _nested(compiled))


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for const in code.co_consts:
        if isinstance(const, types.CodeType):
            yield from _nested(const)


def _outline(code: types.CodeType) -> list[Any]:
    """Its names and constants. Its instructions depend on what else was compiled with it."""
    return [
        (own.co_names, [c for c in own.co_consts if not isinstance(c, types.CodeType)])
        for own in _nested(code)
    ]
