"""An arm's logs and its validation curve in one form, whether they come from a track or a script."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._runs.details import Details

VALIDATION = "validation"


class Series(NamedTuple):
    """One logged quantity. Its `values` are seeds × steps, and NaN where they were not finite."""

    steps: np.ndarray
    values: np.ndarray


def series_of(details: Details) -> dict[str, Series]:
    """By name: `loss` and `grad_norm`, the user's own, and then the validation score."""
    found = {}
    if logs := details.logs:
        usual = [name for name in ("loss", "grad_norm") if name in logs.values]
        for name in dict.fromkeys([*usual, *logs.values]):
            found[name] = _series(logs.steps, logs.values[name])
    if details.progress:
        found[VALIDATION] = _series(*details.progress)
    return found


def points(series: dict[str, Series], index: int) -> Iterator[dict[str, Any]]:
    """The `step`, `name` and `value` of each point of the run at this index."""
    for name, (steps, values) in series.items():
        if index < len(values):  # a report of very many seeds has the logs of the first ones
            for step, value in zip(steps.tolist(), values[index].tolist(), strict=True):
                yield {"step": step, "name": name, "value": value}


def _series(steps: np.ndarray, rows: Sequence[np.ndarray]) -> Series:
    values = np.array(rows, float)
    return Series(np.asarray(steps, int), np.where(np.isfinite(values), values, math.nan))
