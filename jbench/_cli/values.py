"""Seeds, grids, tracks and sizes as they are typed on a command line."""

import ast
import json
import os
import re
from collections.abc import Sequence
from typing import Any

from jbench._spec.ranges import LogUniform, Uniform
from jbench._support.errors import InputError

_RANGE = re.compile(r"(?:jbench\.)?(log)?uniform(\(.*\))", re.IGNORECASE)


def seeds(text: str) -> int | list[int] | str:
    if text == "auto":
        return text
    try:
        parts = [int(part) for part in text.strip("[] ").split(",") if part.strip()]
    except ValueError:
        raise InputError(f"--seeds takes a count, a list such as 0,1,5, or auto; got {text!r}.") from None
    return parts if "," in text or "[" in text or not parts else parts[0]


def grid(texts: Sequence[str]) -> Any:
    if len(texts) == 1 and isinstance(whole := literal(texts[0]), dict | list):
        return _with_ranges(whole)
    columns: dict[str, list[Any]] = {}
    for text in re.split(r"[;,\s]\s*(?=\w+=)", ";".join(texts).strip()):
        name, equals, values = text.partition("=")
        if not equals or not name.isidentifier():
            raise InputError(
                f"""A grid is JSON, such as '{{"lr": [0.001, 0.01]}}', or lr=0.001,0.01; got {text!r}."""
            )
        if _RANGE.fullmatch(values):
            values = json.dumps(values)
        listed = literal(values if values.startswith("[") else f"[{values}]")
        found = (
            listed if isinstance(listed, list) else [literal(value.strip()) for value in values.split(",")]
        )
        columns.setdefault(name, []).extend(found)
    return _with_ranges(columns)


def tracks(texts: Sequence[str]) -> list[str]:
    """Commas separate them too, except in a path and among a track's arguments."""
    names: list[str] = []
    for text in texts:
        is_path = ".py:" in text or os.path.isfile(text)
        names += [text] if is_path else re.split(r",(?![^(]*\))", text)
    return names


def sizes(texts: Sequence[str]) -> dict[str, Any]:
    for text in texts:
        if not re.match(r"\w+=", text):
            raise InputError(f"Sizes are written as in width=16,32,64; got {text!r}.")
    return grid(texts) if texts else {}


def assignments(given: Sequence[str]) -> dict[str, Any]:
    return {name: literal(value) for name, value in named_texts(given).items()}


def named_texts(given: Sequence[str]) -> dict[str, str]:
    """The value of each NAME=VALUE, as it was typed."""
    for text in given:
        if "=" not in text:
            raise InputError(f"Write NAME=VALUE; got {text!r}.")
    return {name: value for name, _, value in (text.partition("=") for text in given)}


def _with_ranges(value: Any) -> Any:
    """Text such as `loguniform(1e-5,1e-2)` as its range, at any depth."""
    if isinstance(value, dict):
        return {key: _with_ranges(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_with_ranges, value))
    if not (isinstance(value, str) and (match := _RANGE.fullmatch(value))):
        return value
    if not (isinstance(ends := literal(match[2]), tuple) and len(ends) == 2):
        raise InputError(f"A range has two ends, as in loguniform(1e-5,1e-2); got {value!r}.")
    return (LogUniform if match[1] else Uniform)(*ends)


def literal(text: str) -> Any:
    """JSON or a Python literal, or else the text itself."""
    for parse in (json.loads, ast.literal_eval):
        try:
            return parse(text)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
    return text
