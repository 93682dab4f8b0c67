"""Class labels and groups that are given as text. Arrays are held to the rules of a table's columns."""

from typing import Any

import numpy as np

from jbench._data import spelling, suspects
from jbench._data.table_files import Column, is_categorical
from jbench._support.errors import InputError, warn


def is_text(values: np.ndarray) -> bool:
    return values.dtype.kind in "OU"


def require_classes(name: str, values: np.ndarray) -> None:
    if is_text(values) and len(np.unique(values)) > len(values) / 2:
        raise InputError(
            f"{name} is text that seldom repeats, so it is no class. If it is, pass task='classification'."
        )


def in_one_spelling(name: str, given: Any, values: np.ndarray) -> np.ndarray:
    """The `values` that were read from `given`, each in its commonest spelling. Categories stay apart."""
    text = values.astype(str)
    if (is_blank := np.char.strip(text) == "").any():
        raise InputError(f"{name} has {is_blank.sum():,} blank values. Drop those rows, or fill them.")
    merged, message = spelling.merged(text, is_categorical(given), "a pandas Categorical")
    if message:
        warn(f"{name} {message}.")
    return merged


def require_no_numbers(name: str, given: Any, values: np.ndarray) -> None:
    column = Column(values, np.ones(len(values), bool))
    if not is_categorical(given) and suspects.unparsed(column, is_file=False):
        raise InputError(
            f"{name} is text, but looks like numbers or dates, such as {str(values.flat[0])!r:.40}. "
            "Convert it. If they are codes, pass task='classification'."
        )
