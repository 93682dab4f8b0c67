"""What the user wrote, as plain data for a report."""

import functools
import importlib.metadata
import inspect
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from jbench._spec.ranges import Uniform
from jbench._spec.signature import Config
from jbench._support import secrets
from jbench._support.names import name_of
from jbench._version import VERSION


def config(values: Config) -> dict[str, Any]:
    return {name: plain(value) for name, value in secrets.hidden(values).items()}


def idea_name(idea: Any) -> str:
    if not idea:
        return "baseline"
    if isinstance(idea, Mapping):
        return ", ".join(f"{name}={value}" for name, value in config(idea).items())
    return idea.rpartition(":")[2] if isinstance(idea, str) else name_of(idea)


def versions(*libraries: str) -> dict[str, str]:
    always = {"jbench": VERSION, "python": platform.python_version()}
    return always | {name: importlib.metadata.version(name) for name in (*libraries, "numpy", "scipy")}


def file_of(fn: Any) -> str | None:
    """The name of the user's file that defines `fn`, without the folders of this machine."""
    if isinstance(fn, str):
        return Path(fn.rpartition(":")[0]).name or None
    while isinstance(fn := inspect.unwrap(fn), functools.partial):
        fn = fn.func
    if (getattr(fn, "__module__", None) or "").startswith("jbench."):
        return None
    code = getattr(fn, "__code__", None)
    return Path(code.co_filename).name if code and code.co_filename.endswith(".py") else None


def plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in secrets.hidden(value).items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if hasattr(value, "tolist") and not isinstance(value, type):
        return plain(value.tolist()) if np.size(value) <= 1000 else f"array of shape {value.shape}"
    if isinstance(value, str | int | float | Uniform | None):
        return value
    if callable(value) or " at 0x" in repr(value):
        return name_of(value)
    return secrets.hidden_in_call(repr(value))  # a dataclass of settings may have a token too
