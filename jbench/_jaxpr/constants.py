"""Telling a program's arrays that follow from a formula from those that may have been fitted to data."""

from typing import Any

import numpy as np

from jbench._jaxpr.properties import to_numpy
from jbench._jaxpr.walk import is_key

_FEWEST = 6  # numbers in an array that is worth a warning


def is_formula(array: Any) -> bool:
    """Whether it is tiny, evenly spaced on a linear or a log scale, or the same along each diagonal."""
    if is_key(array) or np.size(array) < _FEWEST:
        return True
    values = np.squeeze(to_numpy(array).real.astype(np.float32))
    if values.ndim == 2 and np.array_equal(values[1:, 1:], values[:-1, :-1]):
        return True
    flat = values.ravel()
    scales = [flat, np.log(flat)] if flat.min() > 0 else [flat]
    return any(
        np.ptp(np.diff(scaled)) <= 1e-4 * np.abs(scaled).max() / min(len(scaled), 100) for scaled in scales
    )
