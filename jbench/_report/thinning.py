"""An arm's logs in a report, which must stay small enough to open."""

from typing import Any

import numpy as np

from jbench._report.fields import items, series, table
from jbench._runs.details import Logs

_MOST_VALUES = 50_000  # of an arm: about 1 MB


def of_first_seeds(logs: Logs | None) -> Logs | None:
    """The logs of as many seeds as fit."""
    if logs is None:
        return None
    n = max(1, _MOST_VALUES // (len(logs.steps) * len(logs.values)))
    return logs._replace(values={name: rows[:n] for name, rows in logs.values.items()})


def fitting(stored: dict[str, Any], n: int) -> dict[str, Any] | None:
    """Stored logs, without the names whose values do not fit their steps and the arm's `n` seeds."""
    steps = series(stored.get("step"))
    if not (len(steps) and steps[0] >= 0 and steps[-1] < 2**53 and (np.diff(steps) > 0).all()):
        return None
    values = {
        name: rows
        for name, rows in table(stored.get("per_seed")).items()
        if len(items(rows)) <= n and {len(items(row)) for row in items(rows)} == {len(steps)}
    }
    return stored | {"per_seed": values} if values else None
