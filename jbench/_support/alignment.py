"""Refusing NumPy and pandas objects that would be misread as plain arrays."""

import itertools
from typing import Any

import numpy as np

from jbench._support.errors import InputError


def require_aligned(**named: Any) -> None:
    """Rows are paired by position, so pandas objects must agree in their labels.

    An index that only counts the rows from 0 may stand beside other labels, which it cannot contradict.
    """
    indexes = {name: value.index for name, value in named.items() if hasattr(value, "iloc")}
    for (first, ours), (second, theirs) in itertools.combinations(indexes.items(), 2):
        if len(ours) != len(theirs) or ours.equals(theirs):
            continue
        is_reordered = set(ours) == set(theirs)
        if is_reordered or not any(
            np.array_equal(labels, np.arange(len(labels))) for labels in (ours, theirs)
        ):
            fault = "the same index in different orders" if is_reordered else "different indexes"
            raise InputError(
                f"{first} and {second} hold {fault}. Align them with {second}.loc[{first}.index], or pass "
                ".to_numpy() to pair by position."
            )


def missing(values: Any) -> np.ndarray | None:
    """Where a pandas object or a masked array, or a list of those, says that it has no value."""
    if hasattr(values, "isna"):
        return np.asarray(values.isna())
    if isinstance(values, list | tuple) and any(map(np.ma.isMaskedArray, values)):
        return np.array([np.ma.getmaskarray(row) for row in values])
    return np.ma.getmaskarray(values) if np.ma.isMaskedArray(values) else None
