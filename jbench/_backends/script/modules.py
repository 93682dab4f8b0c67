"""The version of each module as this process imported it. After an edit, that is not the file's."""

import ast
import collections
import contextlib
import os
import struct
import sys
import types
import uuid
import warnings
from collections.abc import Iterable
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

from jbench._backends.script import clock, inputs
from jbench._support import bytecode

_NO_INPUTS = {"jbench", "__main__", "__mp_main__", *sys.stdlib_module_names}
# By file: the spec of its import, which a reload replaces, and the version that was imported.
_imported: dict[str, tuple[Any, str]] = {}


def versions() -> dict[str, str]:
    """Of every module that is loaded. `__main__` is left out, since it changes with each idea."""
    found = {}
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in _NO_INPUTS or not isinstance(module, types.ModuleType):
            continue
        attributes = object.__getattribute__(module, "__dict__")  # which does not wake a lazy module
        file, spec = attributes.get("__file__"), attributes.get("__spec__")
        if not isinstance(file, str) or spec is None:
            continue
        if file not in _imported or _imported[file][0] is not spec:
            # The text that was imported is gone, so no other process can have the same version.
            version = uuid.uuid4().hex if _is_edited(attributes) else inputs.version(f"file:{file}")
            _imported[file] = spec, version
        found[f"module:{file}"] = _imported[file][1]
    return found


def edited_files(functions: Iterable[types.FunctionType]) -> list[str]:
    """Those that no longer define these functions. A reload leaves the old ones wherever they were copied."""
    by_file = collections.defaultdict(list)
    for function in functions:
        module, file = function.__globals__, function.__code__.co_filename
        if module.get("__file__") == file and module.get("__name__") not in _NO_INPUTS and _is_new(module):
            by_file[file].append(function)
    return [file for file, defined in by_file.items() if not _defines(_parsed(file), defined)]


def _is_edited(module: dict[str, Any]) -> bool:
    """Whether the file differs from what is in memory, or from the bytecode that the import wrote."""
    if not _is_new(module):
        return False
    file, source = module["__file__"], _parsed(module["__file__"])
    functions = [function for value in list(module.values()) for function in bytecode.functions_in(value)]
    if not source or not _defines(source, [f for f in functions if f.__code__.co_filename == file]):
        return True
    if module["__spec__"].cached and not sys.dont_write_bytecode:
        with contextlib.suppress(OSError, struct.error), open(module["__spec__"].cached, "rb") as cached:
            _, is_hashed, *stamp = struct.unpack("<4I", cached.read(16))  # see PEP 552
            if not is_hashed:
                return stamp != [int(os.path.getmtime(file)), os.path.getsize(file)]
    return _has_other_constants(source, module)


def _is_new(module: dict[str, Any]) -> bool:
    """Whether its file was saved since this process started. Another loader may have rewritten the code."""
    with contextlib.suppress(OSError):
        is_plain = type(module.get("__loader__")) is SourceFileLoader
        return is_plain and os.path.getctime(module["__file__"]) >= clock.process_started()
    return False


def _parsed(file: str) -> ast.Module | None:
    with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings(action="ignore"):
        return ast.parse(Path(file).read_bytes())
    return None


def _defines(source: ast.Module | None, functions: list[types.FunctionType]) -> bool:
    with contextlib.suppress(SyntaxError):
        return source is not None and bytecode.is_compiled_from(source, [f.__code__ for f in functions])
    return False


def _has_other_constants(source: ast.Module, module: dict[str, Any]) -> bool:
    """Whether a constant that the file assigns once, or a function's default, has another value in memory."""
    names = [node for node in ast.walk(source) if isinstance(node, ast.Name)]
    assignments = collections.Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    pairs: list[tuple[ast.expr, Any]] = []
    for statement in source.body:
        match statement:
            case ast.Assign([ast.Name(name)], node) | ast.AnnAssign(ast.Name(name), value=node):
                if node and assignments[name] == 1:
                    pairs.append((node, module.get(name)))
            case ast.FunctionDef(name, arguments):
                for function in bytecode.functions_in(module.get(name)):
                    pairs += zip(arguments.defaults, function.__defaults__ or (), strict=False)
    constants = [(node.value, loaded) for node, loaded in pairs if isinstance(node, ast.Constant)]
    return any(type(loaded) is type(written) and loaded != written for written, loaded in constants)
