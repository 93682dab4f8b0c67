"""Which code is installed, and which is the user's own."""

import ast
import contextlib
import functools
import inspect
import os
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

_SITES = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"), *site.getsitepackages())
# Resolved, because Homebrew's standard library is reached through a link.
_STANDARD = (sysconfig.get_path("stdlib"), os.path.dirname(os.__file__))
_INSTALLED = [Path(place).resolve() for place in (*_SITES, *_STANDARD)]
# The built-in ideas and tracks are written as a user's are, so their frames stay.
_HIDDEN = re.compile(
    r"jbench(?!\.(ideas|tracks))\b|(jax|jaxlib|flax|optax|equinox|chex|contextlib|functools|concurrent)\b"
    r"|_?(frozen_)?importlib\b"
)


def is_hidden(namespace: dict[str, Any]) -> bool:
    """Whether code with these globals is jbench's, or that of a library which it runs on."""
    return bool(
        _HIDDEN.match(getattr(namespace.get("__spec__"), "name", None) or namespace.get("__name__") or "")
    )


def users_line(error: BaseException, source: Any = None) -> tuple[str, int] | None:
    """The last file and line of the user's that ran before an error, or else where `source` is defined."""
    fn = inspect.unwrap(getattr(source, "func", source))
    fn = fn if inspect.isfunction(fn) else inspect.unwrap(type(fn).__call__)
    spots = [(fn.__globals__, fn.__code__, fn.__code__.co_firstlineno)] if inspect.isfunction(fn) else []
    spots += [(frame.f_globals, frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    found = [(code.co_filename, line) for namespace, code, line in spots if not is_hidden(namespace)]
    if isinstance(error, SyntaxError):
        found.append((error.filename or "", error.lineno or 1))
    return next((spot for spot in found[::-1] if not is_installed(spot[0])), None)


@functools.lru_cache(maxsize=4096)
def is_installed(place: str) -> bool:
    """Whether a file or a folder is Python's, or an installer's."""
    path = Path(place).resolve()
    in_site = any(map(path.is_relative_to, _INSTALLED)) or any(p.endswith("-packages") for p in path.parts)
    return in_site or any(path.glob("*.dist-info"))


def is_installed_module(module: Any) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and (not file.endswith(".py") or is_installed(file))


def is_local(name: str, module: Any) -> bool:
    """Whether a module is the user's own."""
    attributes, top = getattr(module, "__dict__", {}), name.partition(".")[0]
    is_file = attributes.get("__name__") == name and isinstance(attributes.get("__file__"), str)
    return is_file and top not in ("jbench", *sys.stdlib_module_names) and not is_installed_module(module)


def is_editable(entry: str) -> bool:
    """Whether an entry of `sys.path` is there through `pip install -e`."""
    return entry in _editable()


def find(top: str, first: Sequence[str], installed: Sequence[str], others: Sequence[str]) -> Path | None:
    """The user's file or folder for a top-level module, or None if it is installed, or is nowhere."""
    found = _first_with(top, first)
    if not found and not PathFinder.find_spec(top, [e for e in installed if is_installed(str(e))]):
        found = _first_with(top, others)
    return found if found and not is_installed(str(found.parent)) else None


def _first_with(top: str, entries: Sequence[str]) -> Path | None:
    """Unlike in Python, a folder of sources needs no `__init__.py` to come before a later entry's package."""
    for folder in (Path(entry).resolve() for entry in entries):
        package, file = folder / top, folder / f"{top}.py"
        if file.is_file() and not (package / "__init__.py").is_file():
            return file
        if package.is_dir() and any(package.rglob("*.py")):
            return package
    return None


def with_imports(file: Path) -> list[Path]:
    """A file, and if it is Python the files beside it that it imports, directly or not."""
    files, searched = [file], set()
    for importer in files:
        if importer.suffix != ".py" or not os.access(importer, os.R_OK):
            continue
        for top in _imported(importer.read_bytes()):
            if (package := importer.with_name(top)) not in searched:
                searched.add(package)
                found = [importer.with_name(f"{top}.py"), *sorted(package.rglob("*.py"))]
                files += filter(Path.is_file, found)
    return list(dict.fromkeys(files))


@functools.lru_cache(maxsize=1024)
def _imported(source: bytes) -> list[str]:
    nodes: list[ast.AST] = []
    with contextlib.suppress(SyntaxError):  # running it will say so
        nodes = list(ast.walk(ast.parse(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return sorted({name.partition(".")[0] for name in names} - {"", "jbench"})


@functools.cache
def _editable() -> set[str]:
    files = (file for folder in _SITES for file in Path(folder).glob("*.pth"))
    return {line for file in files for line in file.read_text(errors="replace").splitlines() if line}
