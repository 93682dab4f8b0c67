"""What each column of a table of runs is. Where that is not plain and the verdict depends on it, it asks."""

import collections
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from jbench._runs.imported import histories, trackers
from jbench._runs.imported.cells import Cells, require_numbers
from jbench._spec.metric_names import direction_by_ending
from jbench._support.errors import InputError, is_number, suggest
from jbench._support.names import listed

_TASKS = ("dataset", "data set", "dataset name", "task", "task name", "benchmark", "env", "environment")
_HYPERPARAMETERS = (
    *("weight decay", "wd", "dropout", "dropout rate", "momentum", "batch size", "beta1", "beta2", "eps"),
    *("epsilon", "warmup", "warmup steps", "warmup ratio", "label smoothing", "clip", "max grad norm"),
)
# A column of numbers whose name ends in a metric's, or in one of these, is a measurement.
_MEASUREMENTS = ("score", "time", "runtime", "seconds", "duration", "memory")


class NamedColumns(NamedTuple):
    """The columns as the user names them; see `from_runs`."""

    method: str
    seed: str | None
    val: str | None
    test: str
    task: str | None
    repeat: str | None
    lr: str | None
    hyperparameters: Sequence[str]
    outputs: Sequence[str]


class Roles(NamedTuple):
    """The column of each role that only one can have; the hyperparameters but `lr`; every column's role."""

    single: dict[str, str]
    hyperparameters: list[str]
    by_column: dict[str, str]


def assign(cells: Cells, named: NamedColumns) -> Roles:
    single = _named_columns(cells, named)
    for role in ("method", "test"):
        if all(cell is None for cell in cells[single[role]]):
            raise InputError(f"Column {single[role]!r} is empty. Fill it in, or name another with {role}=.")
    roles = dict.fromkeys(_columns(cells, "hyperparameters", named.hyperparameters), "hyperparameter")
    roles |= dict.fromkeys(_columns(cells, "outputs", named.outputs), "output")
    for role, name in single.items():
        if name in roles and (role, roles[name]) != ("lr", "hyperparameter"):
            raise InputError(
                f"Column {name!r} is both the {role} and in {roles[name]}s=. Leave it out of one."
            )
    free = [name for name in cells if name not in roles and name not in single.values()]
    for role in ("val", "test"):
        if role in single:
            require_numbers(cells, single[role])
    single |= _columns_known_by_name(cells, free, roles, single)
    if "lr" in single:
        require_numbers(cells, single["lr"])
    roles |= {name: role for role, name in single.items()}

    histories.refuse(cells, roles | {name: "hyperparameter" for name in free if _is_hyperparameter(name)})

    if "val" in single:  # a search may vary a hyperparameter only in runs that were never tested
        validated = _rows_with(cells, single["val"])
        for name in filter(_is_hyperparameter, free):
            if _evident_role(name, validated[name], validated[single["method"]]) == "hyperparameter":
                roles.setdefault(name, "hyperparameter")

    cells = _rows_with(cells, single["test"])
    for name in cells:
        if name not in roles and (evident := _evident_role(name, cells[name], cells[single["method"]])):
            roles[name] = evident
    unknown = [name for name in cells if name not in roles]
    if unclear := _unclear(cells, unknown, roles, single):
        raise _ask(unclear, cells)
    roles |= dict.fromkeys(unknown, "output")
    tuned = [name for name in cells if roles[name] == "hyperparameter"]
    return Roles(single, tuned, {name: roles[name] for name in cells})


def _rows_with(cells: Cells, score: str) -> Cells:
    rows = [row for row, cell in enumerate(cells[score]) if cell is not None]
    return {name: [column[row] for row in rows] for name, column in cells.items()}


def _named_columns(cells: Cells, named: NamedColumns) -> dict[str, str]:
    found = {}
    for role in ("method", "seed", "val", "test", "task", "repeat", "lr"):
        name = getattr(named, role)
        may_be_absent = role in ("seed", "val") and name == role  # as by default
        if name is not None and (_matches(cells, name) or not may_be_absent):
            [found[role]] = _columns(cells, role, [name])
    return found


def _columns(cells: Cells, argument: str, names: Sequence[str]) -> list[str]:
    found = []
    for name in names:
        if not (matches := _matches(cells, name)):
            raise InputError(_absent(cells, argument, name))
        if any(cells[other] != cells[matches[0]] for other in matches):
            raise InputError(f"{name!r} may be any of {matches}. Give the whole name with {argument}=.")
        found.append(matches[0])
    return found


def _matches(cells: Cells, name: str) -> list[str]:
    """The column of this name, or else those that have it under a prefix or in another spelling."""
    if name in cells:
        return [name]
    wanted = trackers.all_words(name)
    unprefixed = {column: trackers.all_words(trackers.without_prefix(column)) for column in cells}
    whole = [column for column in cells if unprefixed[column] == wanted]
    return whole or [
        column for column in cells if trackers.is_input(column) and trackers.words(column) == wanted
    ]


def _absent(cells: Cells, argument: str, name: str) -> str:
    if any(name in column[:5] for column in cells.values()):
        return (
            f"The table has no column {name!r}, but a later row has that name. So a title may stand above "
            "the header. Remove it, or skip it with csv={'skip': 1}."
        )
    return f"The table has no column {name!r}. Name the right one with {argument}=. {suggest(name, cells)}"


def _columns_known_by_name(
    cells: Cells, free: Sequence[str], roles: dict[str, str], single: dict[str, str]
) -> dict[str, str]:
    """The state, the task and the learning rate, where their names say so."""
    found = {}
    for name in free:
        if trackers.all_words(name) in (("state",), ("status",)) and any(map(trackers.state, cells[name])):
            _require_known_states(name, cells[name])
            found["state"] = name
    tasks = [name for name in free if " ".join(trackers.words(name)) in _TASKS and _varies(cells[name])]
    if len(tasks) == 1 and "task" not in single:
        found["task"] = tasks[0]
    candidates = [name for name in cells if name in free or roles.get(name) == "hyperparameter"]
    if "lr" not in single and (lr := _lr_column(cells, candidates)):
        found["lr"] = lr
    return found


def _require_known_states(name: str, values: Sequence[Any]) -> None:
    for row, cell in enumerate(values, 1):
        if cell is not None and not trackers.state(cell):
            raise InputError(
                f"Row {row} has the unknown word {cell!r:.40} in the column {name!r}. "
                "Write finished, failed, pruned or running."
            )


def _lr_column(cells: Cells, names: Sequence[str]) -> str | None:
    lr_columns = [name for name in names if _is_lr(name) and not trackers.is_output(name)]
    varying = [name for name in lr_columns if _varies(cells[name])]
    if any(cells[name] != cells[varying[0]] for name in varying):
        raise InputError(f"Which of {varying} is the learning rate? Name it with lr=.")
    return min(varying or lr_columns, key=len, default=None)


def _is_lr(name: str) -> bool:
    words = trackers.words(name)
    return words[-1:] in (("lr",), ("learningrate",)) or words[-2:] == ("learning", "rate")


def _is_hyperparameter(name: str) -> bool:
    return " ".join(trackers.words(name)) in _HYPERPARAMETERS or _is_lr(name)


def _evident_role(name: str, values: Sequence[Any], methods: Sequence[Any]) -> str | None:
    by_method = collections.defaultdict(set)
    for method, value in zip(methods, values, strict=True):
        by_method[method].add(value)
    if all(len(distinct) == 1 for distinct in by_method.values()):
        return "constant" if len(set(values)) == 1 else "differs between methods"
    if trackers.is_output(name):
        return "output"
    if trackers.is_bookkeeping(name) and not _is_shared_label(name, by_method.values()):
        return "output"
    words, is_numeric = trackers.words(name), all(is_number(value) for value in values if value is not None)
    if _is_hyperparameter(name):
        return "hyperparameter"
    is_measurement = direction_by_ending(words) or (words and words[-1] in _MEASUREMENTS)
    if is_numeric and is_measurement and not trackers.is_input(name):
        return "output"
    return None


def _is_shared_label(name: str, by_method: Iterable[set[Any]]) -> bool:
    """A column called name or id may be a task's, if the methods share its values."""
    return trackers.all_words(name) in (("name",), ("id",)) and len(set.intersection(*by_method) - {None}) > 1


def _unclear(
    cells: Cells, unknown: Sequence[str], roles: dict[str, str], single: dict[str, str]
) -> list[str]:
    """Those on whose role the verdict depends.

    One whose values repeat may be a task. One with a new number in each run may come from a random search.
    That makes no difference only if each seed chooses among its runs, and the known columns tell those apart.
    """
    is_chosen_by_seed = False
    if "seed" in single or "repeat" in single:
        seed = [single[role] for role in ("method", "task", "repeat", "seed") if role in single]
        setting = [name for name in roles if roles[name] in ("lr", "hyperparameter")]
        n_rows = len(cells[single["method"]])
        n_seeds, n_runs = (
            len(set(zip(*(cells[name] for name in key), strict=True))) for key in (seed, seed + setting)
        )
        is_chosen_by_seed = n_seeds < n_runs == n_rows
    unclear = []
    for name in unknown:
        values = [cell for cell in cells[name] if cell is not None]
        repeats = len(set(values)) <= 0.75 * len(values) or 2 * len(values) < len(cells[name])
        if repeats or (all(map(is_number, values)) and not is_chosen_by_seed):
            unclear.append(name)
    return unclear


def _ask(unclear: list[str], cells: Cells) -> InputError:
    shown = []
    for name in unclear[:8]:
        values = list(dict.fromkeys(cell for cell in cells[name] if cell is not None))
        shown.append(f"{name!r} (such as {', '.join(f'{value!r:.30}' for value in values[:3])})")
    if len(unclear) > 8:
        shown.append(f"{len(unclear) - 8} more")
    are_outputs = f" If none of them was set by you, that is outputs={unclear}."
    return InputError(
        f"The verdict depends on the role of {listed(shown)}. For each such column, pass one of: "
        "hyperparameters=[...] if it was tuned; task= if each value is a problem of its own, such as a data "
        "set; seed= or repeat= if it counts the repeats of a run, as a fold does; or outputs=[...] if it "
        f"only describes a run.{'' if any(map(trackers.is_input, unclear)) else are_outputs}"
    )


def _varies(values: Sequence[Any]) -> bool:
    return len(set(values) - {None}) > 1
