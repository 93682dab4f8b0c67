"""A table of runs that were made elsewhere."""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._data import table_files
from jbench._runs.table import ArmRuns, Doubt, PairedRuns, Protocol, Rule
from jbench._runs.task import Task
from jbench._runs.tuning import ConfigScores, Effort, Tuning
from jbench._spec.signature import identity_of
from jbench._support.errors import InputError, is_number, suggest
from jbench._support.names import listed

_PREFIX = re.compile(r"^(params|metrics|tags|config|summary)[./]")  # of MLflow, and of Weights & Biases
_RATES = ("lr", "learning_rate", "learning rate")
_FINISHED = ("finished", "completed", "done", "success", "ok")


class _Run(NamedTuple):
    seed: int
    config: dict[str, Any]
    val: float | None
    test: float | None


def metric_of(column: str) -> str:
    """The name of the metric in the column of test scores."""
    return re.sub(r"^test[_/ .]", "", _PREFIX.sub("", column)).replace("test", "score")


def paired(
    runs: Mapping[str, Sequence[_Run]], baseline: str, task: Task, margin: float | None
) -> dict[str, PairedRuns]:
    """Each other method against the baseline."""
    chosen = {name: _chosen(name, own, task.direction) for name, own in runs.items()}
    is_paired = len({tuple(own) for own in chosen.values()}) == 1
    found = {}
    for name in [name for name in runs if name != baseline]:
        arms = (
            _arm("baseline", baseline, runs[baseline], chosen[baseline]),
            _arm("idea", name, runs[name], chosen[name]),
        )
        by_validation = all(run.val is not None for own in (baseline, name) for run in chosen[own].values())
        protocol = Protocol(
            list(chosen[name]), [], [], by_validation, [] if is_paired else list(chosen[baseline])
        )
        rule = Rule(margin, is_paired=is_paired)
        winner = PairedRuns(task, *arms, protocol, rule).winner
        found[name] = PairedRuns(
            task, *arms, protocol, rule, noticed=list(_doubts(arms, winner, runs, chosen))
        )
    return found


def read(
    table: Mapping[str, table_files.Column], roles: Mapping[str, str | None], tuned: Sequence[str] | None
) -> dict[str, list[_Run]]:
    """The runs of each method. One that did not finish has no scores."""
    cells = {_PREFIX.sub("", name): column.cells() for name, column in table.items()}
    cells |= {name: column.cells() for name, column in table.items()}
    named = {role: name for role, name in roles.items() if name and (name != "val" or name in cells)}
    if absent := {*named.values(), *(tuned or ())} - cells.keys():
        name = min(absent)
        role = next((role for role in named if named[role] == name), "hyperparameters")
        raise InputError(
            f"The table has no column {name!r}. Name the right one with {role}=. {suggest(name, table)}"
        )
    status = next((cells[name] for name in cells if name.lower() in ("state", "status")), None)
    if tuned is None:
        short = dict.fromkeys(
            _PREFIX.sub("", name) for name in table if not name.startswith(("metrics.", "tags."))
        )
        taken = {_PREFIX.sub("", name) for name in named.values()} | {"State", "state", "Status", "status"}
        repeats = (name for name in short if 1 < len(set(cells[name])) <= len(cells[name]) / 4)
        tuned = [name for name in dict.fromkeys([*short.keys() & set(_RATES), *repeats]) if name not in taken]
    runs = collections.defaultdict(list)
    for row, (method, seed) in enumerate(zip(cells[named["method"]], cells[named["seed"]], strict=True)):
        if method is None or not isinstance(seed := _number(seed), int | float) or seed % 1:
            raise InputError(
                f"Run {row + 1} of the table needs a method and a whole seed; it has {method!r} and {seed!r}."
            )
        scores = [_number(cells[named[role]][row]) if role in named else None for role in ("val", "test")]
        if text := next((score for score in scores if isinstance(score, str)), None):
            raise InputError(
                f"Run {row + 1} of the table has the score {text!r}. Write it as a plain number."
            )
        if status and str(status[row]).lower() not in _FINISHED:
            scores = [None, None]
        config = {"lr" if name in _RATES else name: _number(cells[name][row]) for name in tuned}
        runs[str(method)].append(_Run(int(seed), {k: v for k, v in config.items() if v is not None}, *scores))
    return dict(runs)


def _chosen(name: str, runs: Sequence[_Run], direction: str) -> dict[int, _Run]:
    """Each seed's best run by validation, or by its test score where no run has a validation score."""
    sign, by_seed = 1 if direction == "lower" else -1, collections.defaultdict(list)
    for run in runs:
        if run.test is not None:
            by_seed[run.seed].append(run)
    if not by_seed:
        raise InputError(f"The method {name!r} has no finished run with a test score.")

    def rank(run: Any) -> tuple[bool, float]:
        return run.val is None, sign * (run.test if run.val is None else run.val)

    return {seed: min(by_seed[seed], key=rank) for seed in sorted(by_seed)}


def _arm(role: str, name: str, runs: Sequence[_Run], chosen: Mapping[int, _Run]) -> ArmRuns:
    configs, by_config = [run.config for run in chosen.values()], collections.defaultdict(list)
    for run in runs:
        if run.test is not None:
            by_config[identity_of(run.config)].append(run)
    sweep = [
        ConfigScores.of(own[0].config, np.array([r.val for r in own], float)) for own in by_config.values()
    ]
    most = max(collections.Counter(run.seed for run in runs).values())
    tuning = Tuning(
        config=max(configs, key=configs.count),
        configs=configs,
        sweep=[own for own in sweep if own.mean is not None],
        tried=[own.config for own in sweep],
        effort=Effort(most, most, True),
    )
    return ArmRuns(role, name, np.array([run.test for run in chosen.values()], float), tuning)


def _doubts(
    arms: Sequence[ArmRuns],
    winner: ArmRuns | None,
    runs: Mapping[str, Sequence[_Run]],
    chosen: Mapping[str, Mapping[int, _Run]],
) -> Iterator[Doubt]:
    for arm, other in (arms, arms[::-1]):
        own, theirs = chosen[arm.name], chosen[other.name]
        unscored = [run for run in runs[arm.name] if run.test is None]
        # Arms with no seed in common were meant to be unpaired.
        expected = {run.seed for run in unscored} | (theirs.keys() if own.keys() & theirs.keys() else set())
        if absent := sorted(expected - own.keys()):
            message = f"{arm.name} has no finished run on seed {listed(list(map(str, absent)))}."
            yield Doubt(
                "missing_runs",
                f"{message} If that run failed, leaving it out helps {arm.name}. Run it.",
                arm is winner,
            )
        elif unscored:
            named = [f"seed {run.seed} {run.config}" for run in unscored[:5]]
            yield Doubt(
                "missing_runs", f"{len(unscored)} runs of {arm.name} have no scores: {listed(named)}."
            )
        if arm.tuning.n_tried > 1 and any(run.val is None for run in own.values()):
            message = (
                f"The runs of {arm.name} have no validation scores, so the test scores chose among them."
            )
            yield Doubt("tuned_on_test", f"{message} Name the validation column with val=.", True)


def _number(cell: Any) -> Any:
    """MLflow keeps every parameter as text."""
    try:
        return cell if is_number(cell) or cell is None else float(cell)
    except (TypeError, ValueError):
        return str(cell)
