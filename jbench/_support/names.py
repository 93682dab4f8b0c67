"""Names for people: of a function, and of a track with its version and arguments, as `recall@3(pairs=6)`."""

import ast
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._support import secrets
from jbench._support.errors import InputError


def track_label(name: str, version: int | None, arguments: Mapping[str, Any]) -> str:
    listed = ", ".join(f"{key}={value!r}" for key, value in secrets.hidden(arguments).items())
    return name + (f"@{version}" if version else "") + (f"({listed})" if listed else "")


def split_arguments(text: str) -> tuple[str, dict[str, Any]]:
    """The two halves of `name(a=1, b=2)`. Any other text has no arguments."""
    if not (match := re.fullmatch(r"(.*\w)(\([^/\\]*\))", text)):
        return text, {}
    try:
        call: Any = ast.parse(f"f{match[2]}", mode="eval").body
        if call.args:
            raise ValueError
        return match[1], {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    except (SyntaxError, ValueError):
        raise InputError(f"A track's arguments are written as in recall(pairs=6); got {text!r}.") from None


def name_of(thing: Any) -> str:
    """A short name for a function, a partial or a model."""
    if isinstance(thing, functools.partial):
        keywords = secrets.hidden(thing.keywords)
        bound = ", ".join(f"{k}={name_of(v) if callable(v) else v}" for k, v in keywords.items())
        return name_of(thing.func) + (f"({bound})" if bound else "")
    name = getattr(thing, "__name__", None) or getattr(thing, "name", None)
    return name.strip("<>") if isinstance(name, str) else type(thing).__name__


def plural(count: int, noun: str) -> str:
    """As in "1 line" and "2,000 lines"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
