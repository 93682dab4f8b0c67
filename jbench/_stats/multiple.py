"""Corrections for many comparisons. Both return adjusted p-values in the order given."""

from collections.abc import Sequence

import numpy as np


def holm(p_values: Sequence[float]) -> list[float]:
    """Controls the chance of any false rejection, under any dependence."""
    order, n = np.argsort(p_values, kind="stable"), len(p_values)
    stepped = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(n, 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)].tolist()


def benjamini_hochberg(p_values: Sequence[float]) -> list[float]:
    """Controls the expected share of false rejections."""
    order, n = np.argsort(p_values, kind="stable"), len(p_values)
    scaled = np.asarray(p_values)[order] * n / np.arange(1, n + 1)
    return np.minimum(np.minimum.accumulate(scaled[::-1])[::-1], 1.0)[np.argsort(order)].tolist()
