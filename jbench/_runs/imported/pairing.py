"""From the runs of a table to each method's comparison with the baseline, on each task."""

import collections
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from jbench._runs.imported.choice import Choice, choose_alike, key_of
from jbench._runs.imported.rows import Run
from jbench._runs.imported.trackers import FAILED, FINISHED
from jbench._runs.table import ArmRuns, Doubt, PairedRuns, Protocol, Rule, TableRead
from jbench._runs.task import Task
from jbench._support.errors import InputError
from jbench._support.names import listed

_SHARE_OF_COMMON_SEEDS = 0.75  # methods that share this much of their seeds were meant to be paired


class Pairing:
    """The methods on one task, of which the first is the baseline.

    Attributes:
        keys: The seeds on which each method is tested.
    """

    def __init__(self, runs: Sequence[Run], methods: Sequence[str], task: Task) -> None:
        self._task, self._methods = task, methods
        by_method = {name: [run for run in runs if run.method == name] for name in methods}
        self._choices = choose_alike(by_method, task.sign)
        for name in methods:
            if not self._choices[name].samples:
                raise InputError(
                    f"The method {name!r} has no finished run with a test score in {task.name}. Make one, or "
                    "remove the other methods' rows there."
                )
        shared = sorted(set.intersection(*(set(choice.samples) for choice in self._choices.values())))
        self._is_paired = self._are_paired(shared)
        self.keys = {
            name: shared if self._is_paired else list(choice.samples)
            for name, choice in self._choices.items()
        }

    def used(self) -> Iterator[Run]:
        for name, choice in self._choices.items():
            for key in self.keys[name]:
                yield from choice.samples[key]

    def runs(self, idea: str, margin: float | None, table: TableRead) -> PairedRuns:
        names = self._methods[0], idea
        arms = [
            ArmRuns(
                role,
                name,
                self._choices[name].scores(self.keys[name]),
                self._choices[name].tuning(self.keys[name], self._task.sign),
            )
            for role, name in zip(("baseline", "idea"), names, strict=True)
        ]
        protocol = Protocol(
            seeds=self.keys[idea],
            tuning_seeds=[],
            by_validation=all(run.val is not None for run in self.used() if run.method in names),
            baseline_seeds=[] if self._is_paired else self.keys[names[0]],
            by_halves=any(self._choices[name].n_choosing for name in names),
        )
        rule = Rule(margin, is_paired=self._is_paired)
        winner = PairedRuns(self._task, arms[0], arms[1], protocol, rule).winner
        noticed = [doubt for arm in arms for doubt in self._doubts(arm, winner)]
        return PairedRuns(self._task, arms[0], arms[1], protocol, rule, noticed=noticed, table=table)

    def _are_paired(self, shared: Sequence[int]) -> bool:
        """Whether the methods were run on the same seeds, of which some may be lost."""
        choices = list(self._choices.values())
        if not shared or any(key_of(run) is None for choice in choices for run in choice.samples[shared[0]]):
            return False
        planned = [{*choice.samples, *map(key_of, choice.lost)} for choice in choices]
        if len(set.intersection(*planned)) >= _SHARE_OF_COMMON_SEEDS * len(set.union(*planned)):
            return True
        # Seeds that only one method has must not turn round what their shared seeds show.
        return len(shared) > 1 and any(self._is_reversed(choice, shared) for choice in choices[1:])

    def _is_reversed(self, idea: Choice, shared: Sequence[int]) -> bool:
        baseline = self._choices[self._methods[0]]
        on_shared = idea.scores(shared).mean() - baseline.scores(shared).mean()
        on_all = idea.scores(idea.samples).mean() - baseline.scores(baseline.samples).mean()
        return bool(np.sign(on_shared) * np.sign(on_all) < 0)

    def _doubts(self, arm: ArmRuns, winner: ArmRuns | None) -> Iterator[Doubt]:
        choice = self._choices[arm.name]
        if lost := self._lost(choice):
            yield Doubt(
                "missing_runs",
                f"{arm.name} has no finished run {lost}. "
                f"If that run failed, leaving it out helps {arm.name}. Run it.",
                arm is winner,
            )
        if choice.passed_over:
            yield Doubt(
                "missing_runs",
                f"{arm.name} has better validation scores than the chosen ones in "
                f"{_rows(choice.passed_over)}, whose setting has no test score or no repeat. Add those runs.",
                winner is not None,
            )
        used = [run for run in self.used() if run.method == arm.name]
        if len(used) == 1 < choice.n_tried and not choice.is_by_seed:
            yield Doubt(
                "one_run_each",
                f"Each setting of {arm.name} was run on one seed, so only its best run counts. "
                "Repeat that setting on more seeds. If each seed's run was already tuned, pass those "
                "columns as outputs=.",
            )
        if choice.n_tried > 1 and any(run.val is None for run in used):
            message = (
                f"The runs of {arm.name} have no validation scores, so the test scores chose among them."
            )
            yield Doubt("tuned_on_test", f"{message} Name the validation column with val=.", True)
        elif all(run.val == run.test for run in used):
            message = f"Each test score of {arm.name} equals its validation score."
            remedy = "Name a held-out score with test=."
            yield Doubt("test_is_validation", f"{message} {remedy}", choice.n_tried > 1)

    def _lost(self, choice: Choice) -> str:
        """Where it lacks a run that would have counted, in words."""
        keys = {key_of(run) for run in choice.lost}
        if None in keys:
            return f"in {_rows(choice.lost)}"
        if self._is_paired:
            keys |= {
                key for choice in self._choices.values() for key in choice.samples
            } - choice.samples.keys()
        return f"on seed {_some(sorted(key or 0 for key in keys))}" if keys else ""


def accounted(runs: Sequence[Run], pairings: Sequence[Pairing], columns: Mapping[str, str]) -> TableRead:
    used = {run.row for pairing in pairings for run in pairing.used()}
    rows = collections.defaultdict(list)
    for run in runs:
        kind = {FINISHED: "not_chosen", FAILED: "failed"}.get(run.state, "unfinished")
        rows["used" if run.row in used else kind].append(run.row)
    return TableRead(columns, **rows)


def _rows(runs: Sequence[Run]) -> str:
    return f"{'row' if len(runs) == 1 else 'rows'} {_some([run.row for run in runs])}"


def _some(numbers: Sequence[int]) -> str:
    shown = list(map(str, numbers[:5]))
    return listed([*shown, f"{len(numbers) - 5} more"] if len(numbers) > 5 else shown)
