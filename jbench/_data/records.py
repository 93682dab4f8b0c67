"""A file of JSON objects as a table. A nested field is named by its path, as in `config.optimizer.lr`."""

import json
import os
from collections.abc import Iterator
from typing import Any

from jbench._support.errors import InputError
from jbench._support.files import PathLike, read_text

ENDINGS = (".jsonl", ".ndjson", ".json")


def columns(path: PathLike) -> dict[str, list[Any]]:
    """From one object on each line, or from one list of objects."""
    text = read_text(path)
    pieces = [(1, text)] if text.lstrip().startswith("[") else enumerate(text.split("\n"), 1)
    rows = []
    for first_line, piece in pieces:
        try:
            found = json.loads(piece) if piece.strip() else []
        except json.JSONDecodeError as error:
            raise InputError(
                f"{os.fspath(path)} is not JSON at line {first_line + error.lineno - 1}: {error.msg}. "
                "It needs one object on each line, or one list of objects."
            ) from None
        rows += found if isinstance(found, list) else [found]
    if not rows or not all(isinstance(row, dict) for row in rows):
        raise InputError(f"{os.fspath(path)} needs one JSON object for each row of the table.")
    flat = [dict(_fields(row)) for row in rows]
    names = dict.fromkeys(name for row in flat for name in row)
    return {name: [row.get(name) for row in flat] for name in names}


def _fields(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _fields(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", json.dumps(value) if isinstance(value, list) else value
