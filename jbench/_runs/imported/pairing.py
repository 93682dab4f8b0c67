"""From the runs of a table to each method's comparison with the baseline, on each task."""

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from jbench._runs.imported.choice import Choice, choose_alike, key_of
from jbench._runs.imported.rows import ImportedRun
from jbench._runs.imported.trackers import FAILED, FINISHED
from jbench._runs.table import ArmRuns, PairedRuns, Protocol, Rule, TableRead
from jbench._runs.task import Task
from jbench._support.errors import InputError

_SHARE_OF_COMMON_SEEDS = 0.75  # methods that share this much of their seeds were meant to be paired


class Pairing:
    """The methods on one task, of which the first is the baseline.

    Attributes:
        choices: Each method's runs, and those of them that can be tested.
        keys: The seeds on which each method is tested.
    """

    def __init__(self, runs: Sequence[ImportedRun], methods: Sequence[str], task: Task) -> None:
        self._task, self._methods = task, methods
        by_method = {name: [run for run in runs if run.method == name] for name in methods}
        self.choices = choose_alike(by_method, task.sign)
        for name in methods:
            if not self.choices[name].samples:
                raise InputError(
                    f"The method {name!r} has no finished run with a test score in {task.name}. Make one, or "
                    "remove the other methods' rows there."
                )
        shared = sorted(set.intersection(*(set(choice.samples) for choice in self.choices.values())))
        self._is_paired = self._are_paired(shared)
        self.keys = {
            name: shared if self._is_paired else list(choice.samples) for name, choice in self.choices.items()
        }

    def tested(self, method: str) -> list[ImportedRun]:
        return [run for key in self.keys[method] for run in self.choices[method].samples[key]]

    def lost_seeds(self, method: str) -> list[int]:
        """Those on which it lacks a run that would have counted."""
        choice = self.choices[method]
        keys = {key_of(run) or 0 for run in choice.lost}
        if self._is_paired:
            of_any_method = {key for other in self.choices.values() for key in other.samples}
            keys |= of_any_method - choice.samples.keys() - choice.tuning_keys
        return sorted(keys)

    def runs(self, idea: str, margin: float | None, table: TableRead) -> PairedRuns:
        names = self._methods[0], idea
        arms = [
            ArmRuns(
                role,
                name,
                self.choices[name].scores(self.keys[name]),
                self.choices[name].tuning(self.keys[name], self._task.sign),
            )
            for role, name in zip(("baseline", "idea"), names, strict=True)
        ]
        protocol = Protocol(
            seeds=self.keys[idea],
            tuning_seeds=sorted({key for name in names for key in self.choices[name].tuning_keys}),
            by_validation=all(run.val is not None for name in names for run in self.tested(name)),
            baseline_seeds=[] if self._is_paired else self.keys[names[0]],
            by_halves=any(self.choices[name].n_choosing for name in names),
        )
        rule = Rule(margin, is_paired=self._is_paired)
        return PairedRuns(self._task, arms[0], arms[1], protocol, rule, table=table)

    def _are_paired(self, shared: Sequence[int]) -> bool:
        """Whether the methods were run on the same seeds, of which some may be lost."""
        choices = list(self.choices.values())
        if not shared or any(key_of(run) is None for choice in choices for run in choice.samples[shared[0]]):
            return False
        planned = [{*choice.samples, *choice.tuning_keys, *map(key_of, choice.lost)} for choice in choices]
        if len(set.intersection(*planned)) >= _SHARE_OF_COMMON_SEEDS * len(set.union(*planned)):
            return True
        # Seeds that only one method has must not turn round what their shared seeds show.
        return len(shared) > 1 and any(self._is_reversed(choice, shared) for choice in choices[1:])

    def _is_reversed(self, idea: Choice, shared: Sequence[int]) -> bool:
        baseline = self.choices[self._methods[0]]
        on_shared = idea.scores(shared).mean() - baseline.scores(shared).mean()
        on_all = idea.scores(idea.samples).mean() - baseline.scores(baseline.samples).mean()
        return bool(np.sign(on_shared) * np.sign(on_all) < 0)


def accounted(
    runs: Sequence[ImportedRun], pairings: Sequence[Pairing], columns: Mapping[str, str]
) -> TableRead:
    used = {run.row for pairing in pairings for method in pairing.keys for run in pairing.tested(method)}
    rows = collections.defaultdict(list)
    for run in runs:
        kind = {FINISHED: "not_chosen", FAILED: "failed"}.get(run.state, "unfinished")
        rows["used" if run.row in used else kind].append(run.row)
    return TableRead(columns, **rows)
