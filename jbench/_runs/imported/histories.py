"""A log with a row for each epoch is no table of runs. Its rows would count as independent repeats."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._runs.imported import trackers
from jbench._runs.imported.cells import Cells
from jbench._support.errors import InputError, is_number

_PROGRESS = ("epoch", "step", "global step", "iteration", "training iteration")
_OF_A_RUN = ("method", "task", "repeat", "seed", "lr", "hyperparameter")


def refuse(cells: Cells, roles: Mapping[str, str]) -> None:
    """`roles` are those that are known so far, by column."""
    keys = list(zip(*(cells[name] for name in roles if roles[name] in _OF_A_RUN), strict=True))
    counters = [name for name in cells if " ".join(trackers.words(name)) in _PROGRESS]
    for name in counters:
        by_run = collections.defaultdict(list)
        for key, step in zip(keys, cells[name], strict=True):
            if is_number(step):
                by_run[key].append(step)
        if 2 * sum(len(steps) for steps in by_run.values() if _count_up(steps)) > len(keys):
            raise InputError(
                f"The table seems to have a row for each {name!r}, and not one for each run. "
                f"Keep the last row of each run, or pass hyperparameters=[{name!r}] to choose one by "
                "validation. If each row is a whole run, remove that column."
            )


def _count_up(steps: Sequence[Any]) -> bool:
    """Whether they are evenly spaced, but for the ends, and no later one is commoner than an earlier one."""
    distinct, counts = np.unique(steps, return_counts=True)
    gaps = np.diff(distinct)
    inner = gaps[1:-1] if len(gaps) > 4 else gaps
    return len(gaps) > 1 and bool(np.allclose(inner, inner[0]) and (np.diff(counts) <= 0).all())
