"""The evidence for one idea against one baseline, and how it follows from the table of runs."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jbench._evidence import faults
from jbench._evidence.challenges import NOT_APPLICABLE, UNDECIDED, Challenge, Rematch
from jbench._evidence.figures import Effect
from jbench._runs.details import CheckRuns
from jbench._runs.table import (
    ArmRuns,
    ChallengeRuns,
    OtherLengths,
    PairedRuns,
    Protocol,
    Provenance,
    ResultWarning,
    RunTable,
)
from jbench._runs.task import Task
from jbench._stats.equivalent import Equivalent
from jbench._stats.mechanism import CheckOutcome, all_confirmed, judge_check
from jbench._stats.paired import BETTER, PairedTest, mean_and_std

# A challenge with one of these shows nothing.
_REMATCH_FAULTS = ("diverged", "baseline_broken", "grid_edge", "coarse_tuning")


class Checked(NamedTuple):
    """A mechanism check, and whether its claim held."""

    check: CheckRuns
    outcome: CheckOutcome


class TestedMetric(NamedTuple):
    """The baseline's and the idea's scores on a metric with their test, or the reason that there are none."""

    name: str
    direction: str
    scores: Sequence[np.ndarray] = ()
    test: PairedTest | None = None
    unavailable: str = ""

    @property
    def means(self) -> list[float | None]:
        return [mean_and_std(scores)[0] for scores in self.scores] or [None, None]


class Conclusion(NamedTuple):
    """What the runs show. In a report that has not been audited, it is what that report states.

    Attributes:
        mechanism_ok: None if there are no checks, or they are undecided.
        trusted: None if a report does not state it.
    """

    verdict: str
    p_value: float
    mechanism_ok: bool | None
    warnings: Sequence[ResultWarning]
    trusted: bool | None

    @staticmethod
    def of(test: PairedTest, mechanism_ok: bool | None, warnings: Sequence[ResultWarning]) -> "Conclusion":
        trusted = not any(warning.breaks_trust for warning in warnings)
        return Conclusion(test.verdict, test.p_value, mechanism_ok, warnings, trusted)


@dataclasses.dataclass(frozen=True, eq=False)
class Evidence:
    """Everything that a comparison found.

    Attributes:
        recorded_mechanism: Measurements under a report's own names, if it has no `checks`.
    """

    runs: PairedRuns
    conclusion: Conclusion
    checks: Sequence[Checked]
    challenges: Sequence[Challenge]
    other_lengths: OtherLengths | None
    provenance: Provenance
    recorded_mechanism: Sequence[tuple[str, Any]] = ()

    @property
    def task(self) -> Task:
        return self.runs.task

    @property
    def protocol(self) -> Protocol:
        return self.runs.protocol

    @property
    def baseline(self) -> ArmRuns:
        return self.runs.baseline

    @property
    def idea(self) -> ArmRuns:
        return self.runs.idea

    @property
    def arms(self) -> tuple[ArmRuns, ArmRuns]:
        return self.runs.arms

    @property
    def n(self) -> int:
        return self.runs.n

    @property
    def test(self) -> PairedTest:
        return self.runs.test

    @property
    def verdict(self) -> str:
        return self.conclusion.verdict

    @functools.cached_property
    def effect(self) -> Effect:
        return Effect.of(self.test, self.task.metric, [arm.scores for arm in self.arms])

    @functools.cached_property
    def equivalent_training(self) -> Equivalent | None:
        return self.other_lengths.equivalent_to(self.runs) if self.other_lengths else None

    @functools.cached_property
    def secondary(self) -> list[TestedMetric]:
        rule, tested = self.runs.rule._replace(margin=None), []
        for name, direction, scores, shared, unavailable in self.runs.secondary:
            test = rule.judge(scores, direction, shared) if scores else None
            tested.append(TestedMetric(name, direction, scores, test, unavailable))
        return tested

    def label(self, arm: ArmRuns) -> str:
        """An arm's name, or its role if the name tells nothing."""
        return arm.role if arm.name == "lambda" or self.baseline.name == self.idea.name else arm.name


def assemble(table: RunTable) -> Evidence:
    """The evidence of a finished table of runs."""
    runs = table.main
    checks = [
        Checked(check, judge_check(check.claim, check.values, check.rival, runs.test))
        for check in runs.checks
    ]
    challenges = [_challenge(challenge, runs.test) for challenge in table.challenges]
    mechanism_ok = all_confirmed(checked.outcome.confirmed for checked in checks)
    conclusion = Conclusion.of(runs.test, mechanism_ok, faults.find(runs, challenges))
    return Evidence(runs, conclusion, checks, challenges, table.other_lengths, table.provenance)


def _challenge(played: ChallengeRuns, win: PairedTest) -> Challenge:
    if (runs := played.runs) is None:
        return Challenge(played.name, UNDECIDED if played.applies else NOT_APPLICABLE, played.detail)
    grave = [warning.code for warning in faults.find(runs) if warning.breaks_trust]
    codes = [code for code in grave if code in _REMATCH_FAULTS]
    if played.is_partial and runs.test.verdict == BETTER:
        codes.append("more_work")
    rematch = Rematch(runs.protocol.seeds, [arm.scores for arm in runs.arms], runs.test, codes)
    return Challenge.of(played.name, played.detail, win, rematch)
