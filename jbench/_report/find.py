"""Finding the report in a file as people and pipelines really save them. Nothing is executed."""

import json
import math
import os
import re
from pathlib import Path
from typing import Any

from jbench._support.errors import InputError
from jbench._support.files import PathLike, format_size

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 64
_MAX_CANDIDATES = 200
_OBJECT = re.compile(r'\{\s*(?:"|$)')
_REPORT_KEY = re.compile(r"""["'](?:worked|verdict|bench_report|bench_version|study_version|per_seed)["']""")


class NoReport(InputError):
    """The file is readable text with no report in it."""


def read_file(path: PathLike) -> dict[str, Any]:
    """The outer object or the bare `bench_report` in a file."""
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise InputError("it is a folder. Name a report in it, or audit the folder.")
        with path.open("rb") as file:
            content = file.read(min(os.fstat(file.fileno()).st_size or MAX_BYTES, MAX_BYTES) + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from error
    return read_bytes(content)


def read_bytes(content: bytes) -> dict[str, Any]:
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {format_size(MAX_BYTES)} for a report.")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise InputError("it is cut short, or is not text in UTF-8 or UTF-16. Save it as UTF-8.") from None
    if not text.strip():
        raise InputError("it is empty.")
    reports: list[dict[str, Any]] = []
    position = 0
    for _ in range(_MAX_CANDIDATES):
        if not (match := _OBJECT.search(text, position)):
            break
        found, position = _parse(text, match.start())
        if isinstance(found, dict) and found.keys() & {"bench_report", "bench_version", "study_version"}:
            found = strict(found)
            if found not in reports:
                reports.append(found)
    else:
        raise InputError(f"it holds more than {_MAX_CANDIDATES} JSON objects. Keep one report in a file.")
    reports = [r for r in reports if not any(r == other.get("bench_report") for other in reports)]
    if len(reports) > 1:
        raise InputError(f"it is ambiguous: it holds {len(reports)} different reports. Keep one in a file.")
    if not reports:
        raise NoReport("it holds no report: no JSON object in it has a bench_report or a bench_version.")
    return reports[0]


def is_study(stored: dict[str, Any]) -> bool:
    return "study_version" in stored and not stored.keys() & {"bench_report", "bench_version"}


def strict(value: Any, depth: int = 0) -> Any:
    """A copy in strict JSON, where a named tuple is an object and what is not finite is null."""
    if depth > MAX_DEPTH:
        raise _too_deep()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: strict(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item, depth + 1) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _parse(text: str, start: int) -> tuple[Any, int]:
    """The JSON value at `start` and its end. Stray braces in prose give None."""
    try:
        return json.JSONDecoder(object_pairs_hook=_unique, strict=False).raw_decode(text, start)
    except RecursionError:
        raise _too_deep() from None
    except json.JSONDecodeError as error:
        rest = text[error.pos :]
        if "}" not in rest or error.msg.startswith("Unterminated"):
            raise InputError(f"it is cut short: its JSON stops unfinished at line {error.lineno}.") from None
        line_end = text.find("\n", error.pos)
        if _REPORT_KEY.search(text, start, len(text) if line_end < 0 else line_end):
            raise InputError(
                f"its JSON is damaged at line {error.lineno}, column {error.colno}: {error.msg}."
            ) from None
        return None, max(error.pos, start + 1)
    except InputError:
        raise
    except ValueError:
        raise InputError("it holds a number with thousands of digits.") from None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if found.setdefault(key, value) is not value and found[key] != value:
            raise InputError(f"it is ambiguous: the key {key!r:.60} appears twice with different values.")
    return found


def _too_deep() -> InputError:
    return InputError(f"its JSON is nested deeper than the limit of {MAX_DEPTH} levels.")
