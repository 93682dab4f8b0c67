"""Several comparisons on the same seeds, and what they show together."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jbench._evidence.evidence import Evidence
from jbench._runs.table import Doubt
from jbench._stats import multiple, pooled, trend
from jbench._stats.paired import ALPHA, BETTER, NO_WIN, WORSE, PairedTest, outcomes
from jbench._support.seeding import permutation

BASELINE = "baseline"


class Row(NamedTuple):
    """One comparison: of an arm with these `parts`, on a track, or at a `size`."""

    label: str
    evidence: Evidence
    parts: Sequence[str] = ()
    size: float | None = None


class Corrected(NamedTuple):
    """A test among several, with the verdict and the p-value that allow for the others."""

    test: PairedTest
    verdict: str
    p_value: float

    @staticmethod
    def family(tests: Sequence[PairedTest]) -> list["Corrected"]:
        pairs = zip(tests, multiple.corrected(tests), strict=True)
        return [Corrected(test, test.verdict if p < ALPHA else NO_WIN, p) for test, p in pairs]


class Part(NamedTuple):
    """One part of an idea: alone against the baseline, and all parts against all but this one."""

    name: str
    alone: Corrected
    among_all: Corrected


@dataclasses.dataclass(frozen=True, eq=False)
class StudyEvidence:
    """`kind` is "ablation", "suite" or "scale".

    Attributes:
        axis: What a scale varies.
        skipped: Why, for each track that a suite's idea cannot fit.
        doubts: An audit's warnings about the whole.
    """

    kind: str
    rows: Sequence[Row]
    axis: str = ""
    skipped: Mapping[str, str] = dataclasses.field(default_factory=dict)
    doubts: Sequence[Doubt] = ()

    @property
    def first(self) -> Evidence:
        return self.rows[0].evidence

    @functools.cached_property
    def corrected(self) -> list[Corrected]:
        return Corrected.family([row.evidence.test for row in self.rows])

    def where(self, verdict: str) -> list[str]:
        return [
            row.label for row, own in zip(self.rows, self.corrected, strict=True) if own.verdict == verdict
        ]

    @property
    def warnings(self) -> list[Doubt]:
        """Each row's, under its label."""
        return [*self.doubts] + [
            dataclasses.replace(doubt, message=f"{row.label}: {doubt.message}")
            for row in self.rows
            for doubt in row.evidence.conclusion.warnings
        ]

    @property
    def trusted(self) -> bool:
        return not any(doubt.breaks_trust for doubt in self.warnings)

    def difference(self, arm: str, other: str) -> PairedTest:
        """In an ablation, `arm` against `other`."""
        scores = {row.label: row.evidence.idea.scores for row in self.rows} | {
            BASELINE: self.first.baseline.scores
        }
        shared = self.first.test.shared_rows
        if shared and shared.folds is None:  # the rows' part in a difference is at most the sum of both parts
            own = [row.evidence.test.shared_rows for row in self.rows if row.label in (arm, other)]
            sds = [rows.row_sd if rows else None for rows in own]
            shared = shared._replace(row_sd=None if None in sds else sum(filter(None, sds)))
        rule = self.first.runs.rule._replace(margin=None, alpha_share=1.0)
        return rule.judge([scores[other], scores[arm]], self.first.task.direction, shared)

    @functools.cached_property
    def parts(self) -> list[Part]:
        rows = {frozenset(row.parts): i for i, row in enumerate(self.rows)}
        names = max((row.parts for row in self.rows), key=len)
        whole, without = frozenset(names), [frozenset(names) - {name} for name in names]
        if len(names) < 2 or not all(key in rows for key in [*without, *(whole - rest for rest in without)]):
            return []
        removals = Corrected.family(
            [self.difference(self.rows[rows[whole]].label, self.rows[rows[rest]].label) for rest in without]
        )
        return [
            Part(name, self.corrected[rows[frozenset([name])]], removal)
            for name, removal in zip(names, removals, strict=True)
        ]

    @functools.cached_property
    def pooled(self) -> pooled.Pooled:
        votes = list(map(_votes, self.rows, self.corrected))
        seeds = list(dict.fromkeys(seed for own in votes for seed in own))
        return pooled.of(np.array([[own.get(seed, np.nan) for seed in seeds] for own in votes]))

    @functools.cached_property
    def errors(self) -> np.ndarray | None:
        """Arms × rows × seeds, if every one is positive."""
        found = np.array([as_errors(row.evidence) for row in self.rows]).swapaxes(0, 1)
        return found if ((found > 0) & (found < np.inf)).all() else None

    @functools.cached_property
    def trend(self) -> trend.Trend | None:
        """None if an arm diverged, or its scores have no logarithm."""
        sizes, shared = [row.size or 0 for row in self.rows], self.first.test.shared_rows
        if self.errors is None:
            return None
        if shared and shared.folds is None:  # likewise at most the sum of each size's part
            sds = [rows.row_sd if (rows := row.evidence.test.shared_rows) else None for row in self.rows]
            relative = np.array(sds, float) / self.errors.mean(2).min(0)
            shared = shared._replace(
                row_sd=None if None in sds else float(np.abs(trend.weights(sizes)) @ relative)
            )
        return trend.of(sizes, self.errors, shared)


def as_errors(evidence: Evidence) -> list[np.ndarray]:
    """Each arm's scores as distances from perfect. A score where higher is better is taken to end at 1.

    It is then given half a test row more, so that a perfect accuracy has a logarithm.
    """
    if evidence.task.direction == "lower":
        return [arm.scores for arm in evidence.arms]
    half_a_row = 0.5 / max(1, evidence.task.budget.n_test or 1000)
    return [np.where(arm.scores <= 1, 1 - arm.scores + half_a_row, np.nan) for arm in evidence.arms]


def reuses_rows(test: PairedTest) -> bool:
    """Whether its seeds were tested on the same rows, so that their votes are not independent."""
    shared = test.shared_rows
    is_disjoint = shared and shared.folds and len(set(shared.folds)) * shared.test_rows <= shared.rows
    return shared is not None and not (is_disjoint and len(set(shared.folds or ())) == test.n_pairs)


def _votes(row: Row, own: Corrected) -> dict[int, float]:
    """By the idea's seed. Runs that are not paired are paired at random, whatever their order in a table."""
    evidence = row.evidence
    baseline, idea, seeds = evidence.baseline.scores, evidence.idea.scores, list(evidence.protocol.seeds)
    if not own.test.is_paired:
        n = min(len(baseline), len(idea))
        first, second = (permutation(0, arm.role, len(arm.scores))[:n] for arm in evidence.arms)
        baseline, idea, seeds = baseline[first], idea[second], [seeds[index] for index in second]
    votes = outcomes(baseline, idea, evidence.task.direction)
    if own.test.is_rounding or (reuses_rows(own.test) and own.verdict not in (BETTER, WORSE)):
        votes = np.zeros_like(votes)
    return dict(zip(seeds, votes.tolist(), strict=True))
