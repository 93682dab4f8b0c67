"""The uncertainty of a mean difference when the seeds are tested on rows of one finite data set.

Seeds that share test rows are not independent samples: a difference that those rows happen to favour shows
on all of them. docs/reference/statistics.md has the method and its measured error rates.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MIN_FOLDS = 8
MAX_BLOCKS = 20


class SharedRows(NamedTuple):
    """How the seeds share test rows: by `folds`, or on a fixed test set that was cut into `blocks`.

    Attributes:
        rows: Of the data set, or of the fixed test set.
        test_rows: Of one seed.
        folds: Each seed's fold.
        row_sd: On a fixed test set, the standard error that its rows give to every seed's difference alike.
    """

    rows: int
    test_rows: int
    folds: Sequence[int] | None = None
    blocks: int | None = None
    row_sd: float | None = None


class Spread(NamedTuple):
    """A standard error, its degrees of freedom, and the differences of the independent samples behind it.

    `from_rows` is the share of its square that no number of seeds removes, or None where that is unknown.
    """

    error: float
    freedom: float
    samples: np.ndarray
    from_rows: float | None


def n_folds(rows: int, test_rows: int) -> int:
    """As many disjoint test sets as fit, or else eight that overlap. They start `rows // n_folds` apart."""
    return max(MIN_FOLDS, rows // test_rows)


def row_sd(left_out: np.ndarray, test_rows: int) -> float:
    """The block jackknife, from seeds × blocks differences that were each scored without that block.

    What the seeds do not have in common is taken out, since the spread over seeds counts it already.
    """
    left_out = left_out[:, np.isfinite(left_out).all(axis=0)]  # a metric may be undefined without a block
    n, blocks = left_out.shape
    if blocks < 2:
        return math.inf
    size = test_rows // min(test_rows, MAX_BLOCKS)
    centred = left_out - left_out.mean(axis=1, keepdims=True)
    of_seeds = centred.var(axis=0, ddof=1).mean() / n if n > 1 else 0.0
    return math.sqrt((test_rows - size) / size * max(0.0, np.mean(centred.mean(axis=0) ** 2) - of_seeds))


def spread(diffs: np.ndarray, shared: SharedRows | None) -> Spread:
    if shared is None:
        return Spread(float(diffs.std(ddof=1)) / math.sqrt(len(diffs)), len(diffs) - 1.0, diffs, None)
    return _over_rows(diffs, shared) if shared.folds is None else _over_folds(diffs, shared)


def _over_rows(diffs: np.ndarray, shared: SharedRows) -> Spread:
    """The variance over seeds plus that over rows, with Satterthwaite's degrees of freedom."""
    n, rows = len(diffs), math.inf if shared.row_sd is None else shared.row_sd * shared.row_sd
    seeds = float(diffs.var(ddof=1)) / n if n > 1 else math.inf
    if not 0 < seeds + rows < math.inf:
        return Spread(math.sqrt(seeds + rows), 1.0, diffs, None)
    share = rows / (seeds + rows)
    freedom = 1 / ((1 - share) ** 2 / (n - 1) + share**2 / max(1, (shared.blocks or 0) - 1))
    return Spread(math.sqrt(seeds + rows), freedom, diffs, share)


def _over_folds(diffs: np.ndarray, shared: SharedRows) -> Spread:
    """The folds are the samples. Those that overlap are taken to be as correlated as they could be."""
    folds, fold_of, counts = np.unique(np.asarray(shared.folds), return_inverse=True, return_counts=True)
    means, weights = np.bincount(fold_of, diffs) / counts, counts / len(diffs)
    if shared.test_rows * MIN_FOLDS <= shared.rows:
        common = float(weights @ weights)
        unevenness = common - 2 * float(np.sum(weights**3)) + common**2
    else:
        apart = np.abs(folds[:, None] - folds[None]) * (shared.rows // MIN_FOLDS)
        overlap = np.maximum(0, 1 - np.array([apart, shared.rows - apart]) / shared.test_rows).sum(0)
        common = float(weights @ overlap @ weights)
        centring = (np.diag(weights) - np.outer(weights, weights)) @ overlap
        unevenness = float(np.trace(centring @ centring))
    if not (common < 1 - 1e-9 and unevenness > 0):
        return Spread(math.inf, 1.0, means, None)
    variance = float(weights @ (means - diffs.mean()) ** 2) * common / (1 - common)
    from_rows = None
    if (repeats := len(diffs) - len(folds)) >= len(folds) and variance:
        within = float(np.sum((diffs - means[fold_of]) ** 2)) / repeats
        from_rows = max(0.0, 1 - within / len(diffs) / variance)
    elif n_folds(shared.rows, shared.test_rows) >= 4 * len(diffs):
        from_rows = 0.0  # further seeds get rows of their own
    return Spread(math.sqrt(variance), (1 - common) ** 2 / unevenness, means, from_rows)
