"""Reading a JSON value that may be anything. A value of the wrong type counts as absent."""

from typing import Any

import numpy as np

from jbench._support.errors import is_number


def number(value: Any) -> float | None:
    return float(value) if is_number(value) and abs(value) <= 1.7976931348623157e308 else None


def count(value: Any) -> int | None:
    return None if number(value) is None else int(value)


def table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def tables(value: Any) -> list[dict[str, Any]]:
    return [item for item in items(value) if isinstance(item, dict)]


def text(value: Any, default: str = "") -> str:
    return value if isinstance(value, str) and value else default


def series(value: Any) -> np.ndarray:
    """A list of numbers, with NaN for anything else in it."""
    return np.array([number(item) for item in items(value)], dtype=float)


def flag(value: Any) -> bool | None:
    return bool(value) if isinstance(value, int | float) and value in (0, 1) else None
