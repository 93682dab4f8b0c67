"""`jbench.from_runs`: a verdict from runs that are already finished."""

from collections.abc import Mapping, Sequence
from typing import Any

from jbench._api.outcomes import result, study_result
from jbench._data import table_files
from jbench._evidence.evidence import assemble
from jbench._evidence.study import Row, StudyEvidence
from jbench._runs import imported
from jbench._runs.table import Provenance, RunTable
from jbench._runs.task import Environment, Task
from jbench._spec import describe
from jbench._stats.paired import check_thresholds
from jbench._support.errors import InputError, one_of, suggest


def from_runs(
    source: Any,
    *,
    baseline: Any,
    direction: str,
    method: str = "method",
    seed: str = "seed",
    val: str | None = "val",
    test: str = "test",
    hyperparameters: Sequence[str] | None = None,
    margin: float | None = None,
    csv: Mapping[str, Any] | None = None,
) -> Any:
    """Judge finished runs. Each method's run on each seed is the one with the best validation score.

    It gives a `Result` for two methods, and an ablation for more. Exports of Weights & Biases and MLflow are
    read as they are: a column may have a prefix such as `params.`, and unfinished runs are left out and
    named.

    Args:
        source: A data frame, a dict of columns, or a table's file, with one row for each run.
        baseline: The method that the others are compared with.
        direction: `"lower"` or `"higher"`, whichever score is better.
        method, seed, val, test: The names of those columns. `val` may be missing.
        hyperparameters: The columns that were tuned; by default `lr` and any others whose values repeat.
        margin: As in `compare`.
        csv: As in `Track.from_table`.

    Example:
        >>> print(jbench.from_runs("runs.csv", baseline="relu", direction="lower"))
    """
    one_of("direction", direction, ("lower", "higher"))
    check_thresholds(margin, 0)
    columns = {"method": method, "seed": seed, "val": val, "test": test}
    methods = imported.read(table_files.read(source, csv).columns, columns, hyperparameters)
    if str(baseline) not in methods or len(methods) < 2:
        raise InputError(
            f"The table needs the method {str(baseline)!r} and another. {suggest(baseline, methods)}"
        )
    task = Task(direction, table_files.name_of_table(source, "a table"), imported.metric_of(test), "table")
    provenance = Provenance(environment=Environment(describe.versions()))
    paired = imported.paired(methods, str(baseline), task, margin)
    tables = {name: RunTable(runs, provenance) for name, runs in paired.items()}
    if len(tables) == 1:
        [table] = tables.values()
        return result(table)
    return study_result(
        StudyEvidence("ablation", [Row(name, assemble(table)) for name, table in tables.items()])
    )
