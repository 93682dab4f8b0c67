"""What a function and its arguments hold in memory, where no record of files can see it."""

import contextlib
import functools
import hashlib
import inspect
import itertools
import random
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jbench._backends.script import clock
from jbench._support import bytecode
from jbench._support.files import digest
from jbench._support.places import is_installed, is_local

_MODULE_DEPTH = 4  # as in package.models.resnet.WIDTH


def of_value(value: Any) -> str:
    """A hash of a value's contents. The user's functions and classes count with all that they refer to."""
    return digest(_taken_apart(value)[1])


def of_function(function: Any) -> tuple[str, list[types.FunctionType]]:
    """Its hash, which leaves out any time that its program has noted, and the functions that it reaches."""
    found, described = _taken_apart(function, clock.without_readings)
    return digest(described), list(filter(inspect.isfunction, found))


def _taken_apart(value: Any, masked: Callable[[Any], Any] = lambda part: part) -> tuple[list[Any], list[Any]]:
    """The objects that it refers to, and a description of each in plain values."""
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
    for whole in found:  # which grows
        is_data = isinstance(whole, list | types.CodeType)  # a time is noted under a name
        described.append([place(part if is_data else masked(part)) for part in _parts(whole)])
    return found, described


def numbers_held(function: Any) -> dict[str, Any]:
    """The numbers and the hashes of arrays that a function can reach, under the names that lead to them."""
    held: dict[str, Any] = {}
    found, seen = [("", function)], {}
    for path, value in found:  # which grows
        if isinstance(value, int | float):
            held[path] = value
        elif not isinstance(value, str | bytes | types.CodeType | None) and id(value) not in seen:
            seen[id(value)] = value  # kept alive, so that its id is not given to another
            if isinstance(value, np.ndarray) or _is_tensor(value):
                held[path] = of_value(value)
            else:
                found += [(f"{path}/{name}", part) for name, part in _named_parts(value)]
    return held


def _named_parts(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return dict.items(value)
    if isinstance(value, set | frozenset | random.Random | np.random.Generator | np.random.RandomState):
        return ()  # a set has no places, and a generator's state favours no arm
    if inspect.isfunction(value) and not is_installed(value.__code__.co_filename):
        variables = _used(value.__globals__, _names(value.__code__)) | _cells(value) | vars(value)
        return [*sorted(variables.items()), ("a default", (value.__defaults__, value.__kwdefaults__))]
    return enumerate(_parts(value))


def _cells(function: Any) -> dict[str, Any]:
    cells = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            cells[name] = cell.cell_contents
    return cells


def _is_tensor(value: Any) -> bool:
    return hasattr(type(value), "detach") and hasattr(type(value), "cpu")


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
        return [value.__name__]
    if isinstance(value, functools.partial):  # even with a __wrapped__, which lacks its arguments
        return [value.func, value.args, value.keywords]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, classmethod | staticmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget]
    if inspect.isfunction(value):
        cells = list(_cells(value).values())
        if is_installed(value.__code__.co_filename):
            return [value.__module__, value.__qualname__, *cells]
        used = _used(value.__globals__, _names(value.__code__))
        return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), used, *cells]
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
    if _is_tensor(value):  # a tensor's own state has its address
        return str(value.dtype), value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    try:
        parts = value.__reduce_ex__(4)
    except Exception:
        return getattr(value, "__dict__", None) if _is_users(type(value)) else None
    return parts if isinstance(parts, str) else [list(p) if isinstance(p, Iterator) else p for p in parts]


def _used(namespace: Mapping[str, Any], names: set[str], depth: int = 0) -> dict[str, Any]:
    """Those of the names that a module has, and those that the user's modules among them have."""
    used = {name: namespace[name] for name in names if name in namespace}
    for name, value in list(used.items()):
        if isinstance(value, types.ModuleType) and is_local(value.__name__, value) and depth < _MODULE_DEPTH:
            used |= {f"{name}.{key}": item for key, item in _used(vars(value), names, depth + 1).items()}
    return used


def _names(code: types.CodeType) -> set[str]:
    return {name for inner in bytecode.nested(code) for name in inner.co_names}


def _is_users(kind: type) -> bool:
    return kind.__module__ == "__main__" or is_local(kind.__module__, sys.modules.get(kind.__module__))
