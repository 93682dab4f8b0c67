"""Splits for rows that are not independent: those of one group, or those in order of time.

Each of eight folds has its own test rows, so the folds are the samples of the paired test. Programs have
fixed shapes, so each part is cut to the size that it has in its smallest fold.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._data import inputs
from jbench._stats.rows import MIN_FOLDS
from jbench._support.errors import InputError
from jbench._support.seeding import permutation

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]  # whether each row trains, validates, tests


class Folds(NamedTuple):
    """The rows of each part, folds × rows. Fewer training rows are taken from the start."""

    train: np.ndarray
    val: np.ndarray
    test: np.ndarray
    unit: str


def interleaved(order: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """The same rows, with each class spread evenly, so that any stretch has the classes in proportion."""
    if strata is None:
        return order
    labels = strata[order]
    by_class, counts = np.argsort(labels, kind="stable"), np.bincount(labels)
    places = np.arange(len(order)) - (np.cumsum(counts) - counts)[labels[by_class]]
    return order[by_class[np.argsort((places + 0.5) / counts[labels[by_class]], kind="stable")]]


def of(n: int, groups: Any, time: Any, strata: np.ndarray | None = None, gap: int = 0) -> Folds | None:
    """With `gap`, that many rows are left out before the validation rows, and before the test rows."""
    if gap and time is None:
        raise InputError("gap leaves rows out of a split by time. Give time too.")
    if groups is None and time is None:
        return None
    fold = None if groups is None else _balanced(ranks(groups, "groups", n), strata)
    time_rank = None if time is None else ranks(time, "time", n)
    if time_rank is None:
        parts = _by_group(fold)
    elif fold is None:
        # The later half is nine blocks. A fold validates on one, tests on the next, and trains on the past.
        period = _periods(time_rank, np.linspace(0.5, 1, MIN_FOLDS + 2)[:-1].tolist())
        parts = [_in_time(time_rank, period, f, gap) for f in range(MIN_FOLDS)]
    else:
        early, middle, late = _in_time(time_rank, _periods(time_rank, [0.5, 0.7]), 0, gap)
        parts = [(train & early, val & middle, test & late) for train, val, test in _by_group(fold)]
    shuffled = permutation(0, "folds", n)
    latest_first = (
        shuffled if time_rank is None else shuffled[np.argsort(-time_rank[shuffled], kind="stable")]
    )
    tables = []
    for order, members in zip((latest_first, shuffled, shuffled), zip(*parts, strict=True), strict=True):
        rows = [
            interleaved(order[member[order]], strata if time_rank is None else None) for member in members
        ]
        if not (size := min(map(len, rows))):
            raise InputError(
                "Some fold has no rows for training, validation or test. Give more groups or more different "
                "times, spread over the rows, or a smaller gap, or leave one of groups and time out."
            )
        tables.append(np.stack([of_fold[:size] for of_fold in rows]))
        tables[-1].flags.writeable = False
    unit = "groups" if time_rank is None else "blocks of time" if fold is None else "groups, in their future"
    return Folds(tables[0], tables[1], tables[2], unit)


def _by_group(fold: Any) -> list[Parts]:
    pairs = [(fold == (f + 1) % MIN_FOLDS, fold == f) for f in range(MIN_FOLDS)]
    return [(~(val | test), val, test) for val, test in pairs]


def _in_time(time_rank: np.ndarray, period: np.ndarray, last: int, gap: int) -> Parts:
    """Training ends with the period `last`, and the next two validate and test."""
    rows_so_far = np.cumsum(np.bincount(time_rank))[time_rank]
    train, val = (rows_so_far + gap <= np.count_nonzero(period <= end) for end in (last, last + 1))
    return train, val & (period == last + 1), period == last + 2


def _periods(time_rank: np.ndarray, shares: Sequence[float]) -> np.ndarray:
    """Cut near these shares of the rows, never between equal times, and with a time in every period."""
    before = np.cumsum(np.bincount(time_rank)) / len(time_rank)
    if len(before) <= len(shares):
        raise InputError(f"time has {len(before)} different values, and needs {len(shares) + 1} or more.")
    steps = np.arange(len(shares))
    last = np.minimum(np.searchsorted(before, shares) - steps, len(before) - len(shares) - 1)
    return np.searchsorted(np.maximum.accumulate(last) + steps, time_rank)


def _balanced(group: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
    """Each row's fold. From the largest share down, each group goes to the fold with least of its classes."""
    if (n_groups := group.max() + 1) < MIN_FOLDS:
        raise InputError(
            f"groups has {n_groups} different values, and needs {MIN_FOLDS} or more: one a fold."
        )
    labels = np.zeros(len(group), int) if strata is None else strata
    counts = np.zeros((n_groups, labels.max() + 1))
    np.add.at(counts, (group, labels), 1)
    weighted, shuffled = counts / np.maximum(1, counts.sum(0)) ** 2, permutation(0, "groups", int(n_groups))
    fold, loads = np.zeros(n_groups, int), np.zeros((MIN_FOLDS, counts.shape[1]))
    for member in shuffled[np.argsort(-(weighted * counts).sum(1)[shuffled], kind="stable")].tolist():
        fold[member] = (loads @ weighted[member]).argmin()
        loads[fold[member]] += counts[member]
    return fold[group]


def ranks(values: Any, name: str, n: int) -> np.ndarray:
    found = inputs.array(values, name)
    if found.shape != (n,):
        raise InputError(f"{name} must have one value for each of the {n:,} rows; got shape {found.shape}.")
    if (found != found).any():
        raise InputError(f"{name} has missing values. Drop those rows, or fill them.")
    is_text = found.dtype.kind in "US" or any(isinstance(item, str) for item in found[:1000])
    if is_text and name == "time":  # "10/1/2024" sorts before "9/1/2024"
        raise InputError(
            f"time must hold numbers or dates; it holds the text {str(found[0])!r:.40}. Parse it first."
        )
    return np.unique(found.astype(str) if is_text else found, return_inverse=True)[1]
