"""A call as plain data for its report, and from that data again. No text of a report is ever evaluated."""

import ast
import dataclasses
import functools
import getpass
import inspect
import os
import re
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from jbench._spec.ranges import LogUniform, Uniform
from jbench._spec.registry import IDEAS, TRACKS, get_track, split_reference
from jbench._spec.script import Script
from jbench._support import secrets
from jbench._support.errors import InputError
from jbench._support.files import file_digest
from jbench._support.modules import files_used
from jbench._support.names import name_of, split_arguments
from jbench._support.places import with_imports

_HOW_IT_RAN = ("progress", "cache", "workers", "executor", "on_run")  # none of them changes a result


class Call:
    """A call of `function`, from its `locals()` on entry. It keeps what differs from the defaults."""

    def __init__(self, function: Callable[..., Any], local_names: Mapping[str, Any]) -> None:
        self._function = function.__name__
        self._arguments: dict[str, Any] = {}
        for name, parameter in inspect.signature(function).parameters.items():
            value = local_names[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                self._arguments |= value
            elif type(value) is not type(parameter.default) or value != parameter.default:
                self._arguments[name] = value

    def stored(self) -> dict[str, Any]:
        """With the hashes of the files that it has used, so it is to be asked for after the runs."""
        arguments = {name: value for name, value in self._arguments.items() if name not in _HOW_IT_RAN}
        return _Recorder().call(self._function, arguments)


class _LacksError(Exception):
    """Something in a call that a report cannot hold."""


class _Recorder:
    """It goes through the arguments twice: to find the files, and then to name them from their folder."""

    def __init__(self) -> None:
        self._files, self._folder = files_used(), Path.cwd().resolve()
        self._secrets: dict[str, list[Any]] = {}

    def call(self, function: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        try:
            self._value(arguments)
        except _LacksError as lack:
            return {"function": function, "lacks": str(lack)}
        files = sorted(
            {used.resolve() for file in self._files if file.is_file() for used in with_imports(file)}
        )
        if not all(file.is_relative_to(self._folder) for file in files):
            self._folder = Path(os.path.commonpath([file.parent for file in files]))
        hashes = {self._file(file): file_digest(file) for file in files}
        return {"function": function, "arguments": self._value(arguments)["dict"], "files": hashes}

    def _file(self, path: Path) -> str:
        self._files.append(path)
        return Path(os.path.relpath(path.resolve(), self._folder)).as_posix()

    def _value(self, value: Any) -> Any:
        """JSON's own types as they are, and anything else as an object whose one key says what it is."""
        if isinstance(value, str) and value.endswith(")") and secrets.hidden_in_call(value) != value:
            raise _LacksError("a secret that was written in its track's name")
        if isinstance(value, str) and (place := split_reference(split_arguments(value)[0])):
            return f"{self._file(place[0])}:{value.rpartition('.py:')[2]}"
        if isinstance(value, str) and (value in IDEAS.registered or value in TRACKS.registered):
            return self._value(IDEAS.registered.get(value) or TRACKS.registered[value])
        if isinstance(value, str | int | float | None):
            return value
        if isinstance(value, Path):
            return self._file(value)
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {"dict": {key: self._argument(key, item) for key, item in value.items()}}
        if isinstance(value, list | range | tuple):
            items = list(map(self._value, value))
            return {"tuple": items} if isinstance(value, tuple) else items
        if isinstance(value, Uniform):
            return {type(value).__name__: [value.low, value.high]}
        if isinstance(value, functools.partial) and not value.args:
            return {"partial": self._value([value.func, value.keywords])}
        if isinstance(value, Script):
            if not callable(value.train):
                raise _LacksError("its script's command, since jbench never starts one that a report names")
            fields = [field.name for field in dataclasses.fields(value) if field.name not in _HOW_IT_RAN]
            return {"Script": self._value({name: getattr(value, name) for name in fields})}
        if origin := getattr(value, "_origin", None):
            return {"Track": self._value(list(origin))}
        if inspect.isfunction(value):
            return {"function": self._function(value)}
        raise _LacksError(f"{name_of(value)}, a {type(value).__name__} that was built in Python")

    def _argument(self, name: str, value: Any) -> Any:
        """Of a secret only the name is kept, with a number if that name has had another value."""
        if not secrets.is_secret(name, value):
            return self._value(value)
        if isinstance(value, list | tuple):
            return [self._argument(name, item) for item in value]
        values = self._secrets.setdefault(name, [])
        if value not in values:
            values.append(value)
        return {"secret": f"{name}_{values.index(value) + 1}" if value != values[0] else name}

    def _function(self, function: Any) -> str:
        name, file = function.__name__, Path(function.__code__.co_filename)
        is_ours = str(function.__module__).startswith(IDEAS.package)  # listing the ideas imports JAX
        if is_ours and name in IDEAS.built_in and IDEAS.get(name) is function:
            return name
        if getattr(sys.modules.get(function.__module__), name, None) is not function or not file.is_file():
            raise _LacksError(f"the function {name}, which is not at the top level of a Python file")
        if function.__module__ == "__main__" and "__name__" not in ast.dump(ast.parse(file.read_bytes())):
            raise _LacksError(
                f"the function {name}, whose file would run its whole program when it is imported"
            )
        return f"{self._file(file)}:{name}"


def value_of(stored: Any) -> Any:
    """Undo `_Recorder._value`. Files are found from the current folder."""
    if isinstance(stored, list):
        return list(map(value_of, stored))
    if not isinstance(stored, dict):
        return stored
    makers: dict[str, Callable[[Any], Any]] = {
        "dict": lambda items: {key: value_of(item) for key, item in items.items()},
        "tuple": lambda items: tuple(value_of(items)),
        "Uniform": lambda ends: Uniform(*ends),
        "LogUniform": lambda ends: LogUniform(*ends),
        "partial": lambda pair: functools.partial(value_of(pair[0]), **value_of(pair[1])),
        "Script": lambda fields: Script(**value_of(fields)),
        "Track": lambda origin: _track(*value_of(origin)),
        "function": IDEAS.get,
        "secret": _asked_for,
    }
    try:
        [(kind, content)] = stored.items()
        return makers[kind](content)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"The report's call is damaged at {stored!r:.80}.") from error


def _asked_for(name: str) -> str:
    """A secret that a report leaves out, from the environment or from the user."""
    variable = "JBENCH_SECRET_" + re.sub(r"\W", "_", name).upper()
    if variable in os.environ:
        return os.environ[variable]
    if "ipykernel" in sys.modules or (sys.stdin and sys.stdin.isatty()):
        return getpass.getpass(f"The report does not hold {name!r}. Enter it: ")
    raise InputError(f"The report does not hold the secret {name!r}. Set {variable} to it.")


def _track(maker: str, source: str, options: Mapping[str, Any], changes: list[Mapping[str, Any]]) -> Any:
    from jbench._spec.track import Track

    makers: dict[str, Any] = {
        "get_track": get_track,
        "from_table": Track.from_table,
        "from_text": Track.from_text,
    }
    return functools.reduce(
        lambda track, change: track.replace(**change), changes, makers[maker](source, **options)
    )
