"""A function as the source of a file of its own, with all that it uses from its module or notebook."""

import ast
import contextlib
import inspect
import linecache
import symtable
import sys
import types
from typing import Any

from jbench._support.bytecode import functions_in, is_compiled_from
from jbench._support.places import is_local


class _NoSourceError(Exception):
    """Something that cannot be written as source, such as a closure or an array."""


def source_of(function: object) -> str | None:
    """None if that cannot be done. Values are those that the function sees now, and no program is run."""
    if not isinstance(function, types.FunctionType):
        return None
    name, scope = function.__name__, function.__globals__
    if scope.get(name) is not function:
        return None
    statements: dict[str, str] = {}
    try:
        _add(name, scope, statements, set())
    except (_NoSourceError, NameError, AttributeError, ValueError):  # a name is gone, or arrays were compared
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
    definition = _definition(name, value)
    _require_same_values(definition, value, scope)
    text = ast.unparse(definition)
    for used in sorted(_globals_in(symtable.symtable(text, "<idea>", "exec"))):
        _add(used, scope, statements, seen)
    statements[name] = text


def _globals_in(table: symtable.SymbolTable) -> set[str]:
    names = {
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    }
    return names.union(*map(_globals_in, table.get_children()))


def _reference(name: str, value: Any) -> str:
    """An import of something installed, or the assignment of a literal."""
    if isinstance(value, types.ModuleType) and _is_lasting(value.__name__):
        return f"import {value.__name__} as {name}"
    module, defined_as = getattr(value, "__module__", None), getattr(value, "__name__", "")
    if module and _is_lasting(module) and getattr(sys.modules[module], defined_as, None) is value:
        return f"from {module} import {defined_as} as {name}"
    with contextlib.suppress(SyntaxError, ValueError):
        if ast.literal_eval(repr(value)) == value:
            return f"{name} = {value!r}"
    raise _NoSourceError


def _is_lasting(module: str) -> bool:
    """Whether a later import gives the same module. The user's own files may be edited, or be gone."""
    return module != "__main__" and module in sys.modules and not is_local(module, sys.modules[module])


def _require_same_values(definition: ast.stmt, value: Any, scope: dict[str, Any]) -> None:
    """Defaults and class attributes were computed once, so their expressions may now give other values."""
    match definition:
        case ast.FunctionDef(args=arguments):
            function = inspect.unwrap(value)
            written = [*arguments.defaults, *filter(None, arguments.kw_defaults)]
            defaults = [p.default for p in inspect.signature(function).parameters.values()]
            actual = [default for default in defaults if default is not inspect.Parameter.empty]
            if [_value_of(node, scope) for node in written] != actual:
                raise _NoSourceError
        case ast.ClassDef(body=body):
            for member in body:
                _require_same_member(member, value, scope)


def _require_same_member(member: ast.stmt, owner: type, scope: dict[str, Any]) -> None:
    match member:
        case ast.FunctionDef(name=name) if callable(method := getattr(owner, name, None)):
            _require_same_values(member, method, scope)
        case ast.Assign(targets=[ast.Name(id=name)], value=node) | ast.AnnAssign(
            ast.Name(id=name), value=node
        ):
            if node and _value_of(node, scope) != getattr(owner, name, None):
                raise _NoSourceError


def _value_of(expression: ast.expr, scope: dict[str, Any]) -> Any:
    """Of an expression that calls nothing, since a call may have effects."""
    if any(isinstance(node, ast.Call) for node in ast.walk(expression)):
        raise _NoSourceError
    return eval(ast.unparse(expression), dict(scope))


def _definition(name: str, value: Any) -> ast.stmt:
    """The statement that defined a function or a class, if its file still says what was run."""
    # A notebook's class has no other way to its cell than the code of its methods.
    codes = [function.__code__ for function in functions_in(value)]
    for file in dict.fromkeys(code.co_filename for code in codes):
        try:
            tree = ast.parse("".join(linecache.getlines(file)))
        except SyntaxError:
            continue
        in_file = [code for code in codes if code.co_filename == file]
        for node in tree.body:
            is_it = getattr(node, "name", None) == name and in_file[0].co_firstlineno <= (
                node.end_lineno or 0
            )
            # A file is compiled whole, and a notebook's cell a statement at a time. The instructions differ.
            if is_it and any(is_compiled_from(source, in_file) for source in (tree, ast.Module([node], []))):
                return node
    raise _NoSourceError
