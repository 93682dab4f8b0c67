"""`jbench.from_runs`: a verdict from runs that are already finished."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._api.outcomes import result, study_result
from jbench._data import delimited, table_files
from jbench._data.totals import totals
from jbench._evidence.evidence import assemble
from jbench._evidence.study import Row, StudyEvidence
from jbench._runs.imported import cells, directions, roles, rows, trackers, warnings
from jbench._runs.imported.lengths import Lengths, is_length
from jbench._runs.imported.pairing import Pairing, accounted
from jbench._runs.imported.rows import ImportedRun
from jbench._runs.table import PairedRuns, Provenance, RunTable
from jbench._runs.task import Environment, Task
from jbench._spec import describe
from jbench._stats.paired import NO_WIN, check_thresholds
from jbench._support.errors import InputError, one_of, suggest


def from_runs(
    source: Any,
    *,
    baseline: Any,
    direction: str,
    idea: Any = None,
    method: str = "method",
    seed: str | None = "seed",
    val: str | None = "val",
    test: str = "test",
    task: str | None = None,
    repeat: str | None = None,
    lr: str | None = None,
    hyperparameters: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    val_direction: str | None = None,
    extra_work: bool = False,
    margin: float | None = None,
    csv: Mapping[str, Any] | None = None,
) -> Any:
    """Judge finished runs, after choosing each method's setting by its validation scores.

    It gives a `Result` for two methods, an ablation for more, and a suite for several tasks. Exports of
    Weights & Biases, MLflow, Optuna and Ray Tune are read as they are. If the verdict depends on a column
    whose role is not plain, it asks.

    Args:
        source: A data frame, a dict of columns, or a table's file, with one row for each run.
        baseline: The method that the others are compared with.
        direction: `"lower"` or `"higher"`, whichever score is better.
        idea: The one method to compare; by default every other.
        method, seed, val, test: The names of those columns. `seed` and `val` may be missing.
        task: A column whose values are problems of their own, such as data sets.
        repeat: A column that counts repeats, such as folds. It pairs the runs, and its seeds are averaged.
        lr: The column of learning rates, if its name is not a usual one.
        hyperparameters: The other columns that were tuned.
        outputs: Columns that only describe a run.
        val_direction: Whichever validation score is better, if not as `direction` says.
        extra_work: Trust a winner that trained for more epochs or steps than its rival, since that is meant.
        margin: As in `compare`.
        csv: As in `Track.from_table`.

    Example:
        >>> print(jbench.from_runs("runs.csv", baseline="relu", direction="lower"))
    """
    one_of("direction", direction, ("lower", "higher"))
    one_of("val_direction", val_direction or direction, ("lower", "higher"))
    check_thresholds(margin, 0)
    if not isinstance(extra_work, bool):
        raise InputError(f"extra_work must be True or False; got {extra_work!r}.")
    table = table_files.read(source, csv, finite=False)
    columns = cells.of(table)
    named = roles.NamedColumns(
        method, seed, val, test, task, repeat, lr, _names(hyperparameters), _names(outputs)
    )
    found = roles.assign(columns, named)
    for name in [*found.single.values(), *filter(is_length, columns)]:
        if (ambiguity := table.ambiguities.get(name)) and delimited.GAP_WORDS not in ambiguity:
            raise InputError(f"Column {name!r} {ambiguity}.")
    if message := totals({found.single["method"]: table.columns[found.single["method"]]}):
        raise InputError(message)
    runs = directions.aligned(rows.read(columns, found), found.single, direction, val_direction)
    methods, metric = _methods(runs, baseline, idea), _metric(found.single["test"])
    by_task = _by_task(runs, methods) or {table_files.name_of_table(source, "a table"): runs}
    pairings = {
        name: Pairing(of_task, methods, Task(direction, name, metric, "table"))
        for name, of_task in by_task.items()
    }
    read = accounted(runs, list(pairings.values()), found.by_column)
    lengths = Lengths(columns, found)
    provenance = Provenance(environment=Environment(describe.versions()))

    def table_of(paired: PairedRuns, pooled_verdict: str = NO_WIN) -> RunTable:
        pairing = pairings[paired.task.name]
        return RunTable(warnings.added(paired, pairing, lengths, extra_work, pooled_verdict), provenance)

    comparisons = [pairing.runs(name, margin, read) for pairing in pairings.values() for name in methods[1:]]
    if len(comparisons) == 1:
        return result(table_of(comparisons[0]))
    if len(pairings) == 1:
        arms = [Row(paired.idea.name, assemble(table_of(paired))) for paired in comparisons]
        return study_result(StudyEvidence("ablation", arms))

    def suite(pooled_verdict: str) -> StudyEvidence:
        tasks = [Row(paired.task.name, assemble(table_of(paired, pooled_verdict))) for paired in comparisons]
        return StudyEvidence("suite", tasks)

    # Which warnings break trust depends on the pooled verdict.
    return study_result(suite(suite(NO_WIN).pooled.verdict))


def _names(given: str | Sequence[str] | None) -> Sequence[str]:
    return [given] if isinstance(given, str) else given or ()


def _methods(runs: Sequence[ImportedRun], baseline: Any, idea: Any) -> list[str]:
    """The baseline, and then those to compare with it."""
    known = list(dict.fromkeys(run.method for run in runs if run.method is not None))
    first = cells.label(baseline)
    others = [name for name in known if name != first] if idea is None else [cells.label(idea)]
    for name in (first, *others):
        if name not in known or not others or first in others:
            raise InputError(f"The table needs the method {name!r} and another. {suggest(name, known)}")
    return [first, *others]


def _by_task(runs: Sequence[ImportedRun], methods: Sequence[str]) -> dict[str, list[ImportedRun]]:
    """Empty if the table names no task."""
    found: dict[str, list[ImportedRun]] = {}
    for run in runs:
        if run.task is not None and run.method in methods:
            found.setdefault(run.task, []).append(run)
    if len(found) > 1 and len(methods) > 2:
        raise InputError(
            f"Over several tasks, one method is compared at a time. Pass idea= one of {list(methods[1:])}."
        )
    return found


def _metric(column: str) -> str:
    """The name of the metric in the column of test scores."""
    name = re.sub(r"(?i)^test[_/ .]", "", trackers.without_prefix(column))
    return "score" if name.lower() == "test" else name
