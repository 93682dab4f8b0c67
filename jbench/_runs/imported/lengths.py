"""How long each run trained, by a table's columns of epochs, steps or tokens."""

import collections
import math
import re
from collections.abc import Sequence

import numpy as np

from jbench._runs.imported import trackers
from jbench._runs.imported.cells import Cells
from jbench._runs.imported.roles import Roles
from jbench._runs.imported.rows import ImportedRun
from jbench._runs.imported.trackers import FINISHED
from jbench._support.errors import InputError, is_number

_LENGTH = re.compile(
    r"((n|num|number of|max|total|global|last|final|stop|stopped|train|training) )*"
    r"(n?epochs?|n?steps?|n?iters?|iterations?|updates|timesteps|tokens|(samples|examples)(?= seen))"
    r"( (total|seen|trained|completed|run))?"
)
_OF_SOMETHING_ELSE = {"warmup", "best", "eval", "logging", "save", "accumulation", "scheduler", "sampling"}
_TOLERANCE = 0.01  # one log counts its steps from 0, and another from 1


class Lengths:
    """The columns that say how long a run trained, whichever role they have otherwise."""

    def __init__(self, cells: Cells, roles: Roles) -> None:
        names = [name for name in cells if is_length(name) and name not in roles.single.values()]
        self._columns = {name: _numbers(name, cells) for name in names if len(set(cells[name])) > 1}
        self._tuned = [cells[name] for name in roles.hyperparameters if name in names or _is_batch_size(name)]

    def excess(
        self,
        tested: Sequence[ImportedRun],
        rival_tested: Sequence[ImportedRun],
        rival_runs: Sequence[ImportedRun],
    ) -> str:
        """Both lengths, if `tested` trained longer than the rival's runs did, or could have by its tuning."""
        rival_groups = [rival_tested, *self._by_tuned_length(rival_runs)]
        for name, column in self._columns.items():
            lengths = _known(column, tested)
            rival_lengths = [found for group in rival_groups if len(found := _known(column, group))]
            if not len(lengths) or not rival_lengths:
                continue
            longest = max(rival_lengths, key=np.mean)
            if _is_longer(lengths, longest):
                longer, shorter = round(lengths.mean(), 2), round(longest.mean(), 2)
                return f"{name!r} is {longer:,.10g} against {shorter:,.10g}"
        return ""

    def _by_tuned_length(self, runs: Sequence[ImportedRun]) -> list[list[ImportedRun]]:
        """The finished runs at each length or batch size that was tried. Empty unless there was a choice."""
        groups = collections.defaultdict(list)
        for run in runs:
            if run.state == FINISHED:
                groups[tuple(column[run.row - 1] for column in self._tuned)].append(run)
        return list(groups.values()) if len(groups) > 1 else []


def is_length(name: str) -> bool:
    is_of_training = _OF_SOMETHING_ELSE.isdisjoint(trackers.all_words(name))
    return is_of_training and bool(_LENGTH.fullmatch(" ".join(trackers.words(name))))


def _is_batch_size(name: str) -> bool:
    return trackers.words(name)[-2:] == ("batch", "size")


def _numbers(name: str, cells: Cells) -> np.ndarray:
    """NaN for a gap, and for what trainers write when there is no limit, such as None or -1."""
    for row, cell in enumerate(cells[name], 1):
        if isinstance(cell, str) and re.search(r"\d", cell):
            raise InputError(
                f"Row {row} has {cell!r:.40} in the column {name!r}. Write it as a plain number."
            )
    return np.array([cell if is_number(cell) and 0 <= cell < math.inf else math.nan for cell in cells[name]])


def _known(column: np.ndarray, runs: Sequence[ImportedRun]) -> np.ndarray:
    lengths = column[[run.row - 1 for run in runs]]
    return lengths[~np.isnan(lengths)]


def _is_longer(lengths: np.ndarray, others: np.ndarray) -> bool:
    """Under early stopping both vary by chance, so two standard errors are allowed.

    They come from the smaller deviation. If one method always ran to the end, any shortfall counts.
    """
    standard_error = min(lengths.std(), others.std()) * math.sqrt(1 / len(lengths) + 1 / len(others))
    return bool(lengths.mean() - others.mean() > max(2 * standard_error, _TOLERANCE * others.mean()))
