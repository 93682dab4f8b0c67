"""Each row of a table as one run."""

import math
from typing import Any, NamedTuple

from jbench._data.spelling import plain_spelling
from jbench._runs.imported import trackers
from jbench._runs.imported.cells import Cells, label
from jbench._runs.imported.roles import Roles
from jbench._runs.imported.trackers import FAILED, FINISHED
from jbench._support.errors import InputError


class ImportedRun(NamedTuple):
    """One row, counted from 1 below the header. A score is None unless the run finished with a finite one.

    Attributes:
        state: A run that finished with no finite score has failed.
        repeat: Its fold or the like, as a number.
    """

    row: int
    method: str | None
    task: str | None
    repeat: int | None
    seed: int | None
    config: dict[str, Any]
    state: str
    val: float | None
    test: float | None


def read(cells: Cells, roles: Roles) -> list[ImportedRun]:
    single, n = roles.single, len(cells[roles.single["method"]])
    column = {role: cells[name] for role, name in single.items()}
    tuned = {trackers.without_prefix(name): cells[name] for name in roles.hyperparameters}
    if len(tuned) < len(roles.hyperparameters) or "lr" in tuned:  # their short names would clash
        tuned = {f"column {name}": cells[name] for name in roles.hyperparameters}
    if "lr" in single:
        tuned = {"lr": column["lr"], **tuned}
    for role in ("method", "task"):
        if role in single:
            _require_one_spelling(single[role], column[role])
    if "repeat" in single:
        column["repeat"] = _numbered(column["repeat"])
    runs = []
    for index in range(n):
        cell = {role: values[index] for role, values in column.items()}
        config = {name: values[index] for name, values in tuned.items() if values[index] is not None}
        runs.append(_run(index + 1, cell, config, single))
    return runs


def _run(row: int, cell: dict[str, Any], config: dict[str, Any], names: dict[str, str]) -> ImportedRun:
    state = FINISHED if cell.get("state") is None else trackers.state(cell["state"]) or FINISHED
    val, test = (_score(cell.get(role)) if state == FINISHED else None for role in ("val", "test"))
    if state == FINISHED and val is None and test is None:
        state = FAILED
    for role in ("method", "task", "repeat", "seed"):
        if state == FINISHED and role in cell and cell[role] is None:
            raise InputError(
                f"Row {row} has scores, but nothing in the column {names[role]!r}. Fill it in. If the row "
                "is no run, as a row of totals is not, remove it."
            )
    if not (cell.get("seed") is None or type(cell["seed"]) is int):
        raise InputError(
            f"Row {row} has the seed {cell['seed']!r:.40}, which is no whole number. If the column names the "
            f"repeats in another way, pass seed=None, repeat={names['seed']!r}."
        )
    method, task = (None if cell.get(role) is None else label(cell[role]) for role in ("method", "task"))
    return ImportedRun(row, method, task, cell.get("repeat"), cell.get("seed"), config, state, val, test)


def _score(cell: Any) -> float | None:
    return float(cell) if cell is not None and math.isfinite(cell) else None


def _numbered(values: list[Any]) -> list[int | None]:
    present = [value for value in values if value is not None]
    if all(type(value) is int for value in present):
        return values
    numbers = {value: number for number, value in enumerate(sorted(set(present), key=str))}
    return [numbers.get(value) for value in values]


def _require_one_spelling(name: str, values: list[Any]) -> None:
    seen: dict[str, str] = {}
    for value in dict.fromkeys(label(value) for value in values if value is not None):
        if (other := seen.setdefault(plain_spelling(value), value)) != value:
            raise InputError(
                f"Column {name!r} has {other!r} and {value!r}, which differ only in case or spaces. "
                "Write them alike if they are one, or give them names that differ more."
            )
