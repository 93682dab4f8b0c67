"""A description of a script's code and arguments that changes just when they do."""

import functools
import hashlib
import inspect
import itertools
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jbench._support.files import digest, file_digest
from jbench._support.places import is_installed, is_local, with_imports


def of_value(value: Any) -> str:
    """A hash of a value's contents. The user's functions and classes count with all that they refer to."""
    places: dict[int, int] = {}
    found: list[Any] = []

    def place(part: Any) -> Any:
        """Each object is taken apart once, and is named by its place in the order in which they were met."""
        if isinstance(part, str | bytes | int | float | complex | Path | None):
            return part
        if places.setdefault(id(part), len(found)) == len(found):
            found.append(part)
        return [places[id(part)]]

    described = [place(value)]
    for own in found:  # which grows
        described.append(list(map(place, _parts(own))))
    return digest(described)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict | types.MappingProxyType):
        return ["mapping", *itertools.chain(*sorted(_items(value), key=lambda item: repr(item[0])))]
    if isinstance(value, list | tuple):
        return [type(value).__name__, *value]
    if isinstance(value, set | frozenset):
        return ["set", *sorted(value, key=repr)]
    if isinstance(value, types.CodeType):
        return [value.co_code, *value.co_names, *value.co_consts]
    if isinstance(value, types.ModuleType):
        return _of_file(Path(value.__file__ or "")) if is_local(value.__name__, value) else [value.__name__]
    if isinstance(value, functools.partial):  # even with a __wrapped__, which lacks its arguments
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        if is_installed(value.__code__.co_filename):
            return [value.__module__, value.__qualname__, *cells]
        used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
        return [value.__code__, value.__defaults__, value.__kwdefaults__, used, *cells]
    if isinstance(value, type):
        if not _is_users(value):
            return [value.__module__, value.__qualname__]
        members = {name: item for name, item in vars(value).items() if callable(item) or name[:2] != "__"}
        return [value.__name__, value.__bases__, members]
    if callable(value) and hasattr(value, "__wrapped__"):
        return [value.__wrapped__]
    return [type(value), _state(value)]


def _items(mapping: Any) -> Iterable[tuple[Any, Any]]:
    """What it holds already: a library's lazy dict may import or download on `.items()`."""
    return dict.items(mapping) if isinstance(mapping, dict) else mapping.items()


def _state(value: Any) -> Any:
    """What an object holds, as pickle would take it apart. A lock or an open file holds nothing."""
    if hasattr(value, "detach") and hasattr(value, "cpu"):  # a tensor's own state has its address
        return str(value.dtype), value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    try:
        parts = value.__reduce_ex__(4)
    except Exception:
        return getattr(value, "__dict__", None) if _is_users(type(value)) else None
    return parts if isinstance(parts, str) else [list(p) if isinstance(p, Iterator) else p for p in parts]


def of_command(words: Sequence[Any]) -> Any:
    """The words, each file that they name, and the Python files beside those that they import."""
    names = [
        name for word in words for name in (word, word.partition("=")[2], f"{word.replace('.', '/')}.py")
    ]
    files = [
        Path(name) for name in names if len(name) < 250 and Path(name).is_file() and name != sys.executable
    ]
    return list(words), list(map(_of_file, files))


def _of_file(file: Path) -> list[str]:
    return [file_digest(own) for own in with_imports(file)]


def _names(code: types.CodeType) -> set[str]:
    nested = (_names(const) for const in code.co_consts if isinstance(const, types.CodeType))
    return set(code.co_names).union(*nested)


def _is_users(kind: type) -> bool:
    return kind.__module__ == "__main__" or is_local(kind.__module__, sys.modules.get(kind.__module__))
