"""Correcting for many comparisons."""

from collections.abc import Sequence

import numpy as np

from jbench._stats import signflip
from jbench._stats.paired import PairedTest


def corrected(tests: Sequence[PairedTest]) -> list[float]:
    """P-values that allow for all these tests on the same seeds. None is below its own test's."""
    uncorrected = [test.p_value for test in tests]
    if not uses_max_t(tests):
        return holm(uncorrected)
    return np.maximum(uncorrected, max_t(np.array([test.per_seed_diffs for test in tests]))).tolist()


def uses_max_t(tests: Sequence[PairedTest]) -> bool:
    """Signs cannot be flipped where a run diverged, where seeds share test rows, or on too few seeds."""
    return all(test.test.startswith("sign-flip") for test in tests)


def max_t(diffs: np.ndarray) -> np.ndarray:
    """Westfall and Young's step-down test, from comparisons × seeds.

    A seed's sign is flipped in all comparisons at once, which keeps their correlation: arms that move
    together, as those with one baseline do, pay less than they would under Holm's method. A sum over the
    root of its squares orders the flips as the t statistic does.
    """
    scaled = diffs / np.maximum(np.abs(diffs).max(1, keepdims=True), 1e-300)
    scaled /= np.maximum(np.linalg.norm(scaled, axis=1, keepdims=True), 1e-300)
    observed = np.abs(scaled.sum(1))
    order, largest, p = np.argsort(observed, kind="stable"), 0.0, np.zeros(len(diffs))
    for i in order:
        flipped, kept = signflip.subset_sums(scaled[i : i + 1])
        largest = np.maximum(largest, np.abs(kept - flipped))
        p[i] = np.mean(largest >= observed[i] - 1e-9)
    p[order[::-1]] = np.maximum.accumulate(p[order[::-1]])
    return p


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted p-values in the order given. They control the chance of any false rejection."""
    order, n = np.argsort(p_values, kind="stable"), len(p_values)
    stepped = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(n, 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)].tolist()
