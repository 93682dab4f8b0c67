"""Several comparisons on the same seeds, and what they show together."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jbench._evidence import ladder
from jbench._evidence.evidence import Evidence
from jbench._runs.table import Neighbour, ResultWarning
from jbench._stats import multiple, pooled, trend
from jbench._stats.paired import ALPHA, BETTER, NO_WIN, WORSE, PairedTest, outcomes, rank
from jbench._stats.pooled import Pooled
from jbench._stats.trend import Rung, Trend
from jbench._support.seeding import permutation

BASELINE = "baseline"


class Row(NamedTuple):
    """One comparison: of an arm with these `parts`, on a track, or on the rung of this `size`."""

    label: str
    evidence: Evidence
    parts: Sequence[str] = ()
    size: float | None = None
    neighbour: Neighbour | None = None

    @property
    def is_trusted(self) -> bool:
        return not any(warning.breaks_trust for warning in self.evidence.conclusion.warnings)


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
    """One part of an idea: alone against the baseline, and all parts against all but this one.

    `is_trusted` is about the two arms of the second comparison.
    """

    name: str
    alone: Corrected
    among_all: Corrected
    is_trusted: bool


class Ranked(NamedTuple):
    label: str
    mean: float | None
    may_be_best: bool


@dataclasses.dataclass(frozen=True, eq=False)
class StudyEvidence:
    """`kind` is "ablation", "suite" or "scale".

    Attributes:
        axis: What a scale varies.
        skipped: Why, for each track that a suite's idea cannot fit, or each rung that was not climbed.
        audit_warnings: An audit's warnings about the whole.
    """

    kind: str
    rows: Sequence[Row]
    axis: str = ""
    skipped: Mapping[str, str] = dataclasses.field(default_factory=dict)
    audit_warnings: Sequence[ResultWarning] = ()

    @property
    def first(self) -> Evidence:
        return self.rows[0].evidence

    @functools.cached_property
    def corrected(self) -> list[Corrected]:
        return Corrected.family([row.evidence.test for row in self.rows])

    def where(self, verdict: str) -> list[str]:
        """The rows that have this verdict, and are trusted."""
        pairs = zip(self.rows, self.corrected, strict=True)
        return [row.label for row, found in pairs if found.verdict == verdict and row.is_trusted]

    @property
    def warnings(self) -> list[ResultWarning]:
        """Those about the whole, and each row's under its label."""
        return [*self.audit_warnings, *self._pooled_warnings()] + [
            dataclasses.replace(warning, message=f"{row.label}: {warning.message}")
            for row in self.rows
            for warning in row.evidence.conclusion.warnings
        ]

    @property
    def trusts_every_finding(self) -> bool:
        """Whether each row with a significant verdict is trusted."""
        pairs = zip(self.rows, self.corrected, strict=True)
        return all(row.is_trusted or found.verdict == NO_WIN for row, found in pairs)

    @property
    def trusts_headline(self) -> bool:
        """Whether what is said of the whole rests on trusted rows alone."""
        if any(warning.breaks_trust for warning in [*self.audit_warnings, *self._pooled_warnings()]):
            return False
        if self.kind == "scale":
            return self.rows[-1].is_trusted and self.trusts_every_finding
        return any(row.is_trusted for row in self.rows)

    def difference(self, arm: str, other: str) -> PairedTest:
        """In an ablation, `arm` against `other`."""
        scores = {row.label: row.evidence.idea.scores for row in self.rows}
        scores[BASELINE] = self.first.baseline.scores
        shared = self.first.test.shared_rows
        if shared and shared.folds is None:  # the rows' part in a difference is at most the sum of both parts
            of_both = [row.evidence.test.shared_rows for row in self.rows if row.label in (arm, other)]
            sds = [rows.row_sd if rows else None for rows in of_both]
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
        trusted = {parts for parts, index in rows.items() if self.rows[index].is_trusted}
        return [
            Part(name, self.corrected[rows[frozenset([name])]], removal, {whole, rest} <= trusted)
            for name, rest, removal in zip(names, without, removals, strict=True)
        ]

    @functools.cached_property
    def ranking(self) -> list[Ranked]:
        """An ablation's trusted arms, with the baseline, from the best down."""
        arms = {BASELINE: self.first.baseline}
        arms |= {row.label: row.evidence.idea for row in self.rows if row.is_trusted}
        best, *others = sorted(arms, key=lambda label: rank(arms[label].scores, self.first.task.direction))
        ranking = [Ranked(best, arms[best].mean, True)]
        tests = [self.difference(label, best) for label in others]
        for label, found in zip(others, Corrected.family(tests) if tests else [], strict=True):
            possible_gain, gap = arms[label].tuning.possible_gain, abs(found.test.delta_mean or np.inf)
            is_behind = found.verdict == WORSE and not (possible_gain and possible_gain.exceeds(gap))
            ranking.append(Ranked(label, arms[label].mean, not is_behind))
        return ranking

    @functools.cached_property
    def pooled(self) -> Pooled:
        return _pool([_votes(row, found, {}) for row, found in zip(self.rows, self.corrected, strict=True)])

    @functools.cached_property
    def rungs(self) -> list[Rung]:
        comparisons, neighbours = [row.evidence for row in self.rows], [row.neighbour for row in self.rows]
        return ladder.rungs(comparisons, self.sizes, neighbours)

    @property
    def sizes(self) -> list[float]:
        return [row.size or 0 for row in self.rows]

    @functools.cached_property
    def trend(self) -> Trend | None:
        return trend.of(self.rungs)

    @property
    def trend_word(self) -> str:
        return trend.word(self.trend, [found.verdict for found in self.corrected])

    @property
    def is_hopeless(self) -> bool:
        """Whether the idea has lost on the two highest rungs, and is not catching up."""
        highest = StudyEvidence(self.kind, self.rows[-2:])
        return len(highest.where(WORSE)) == 2 and not (highest.trend and highest.trend.direction > 0)

    def _pooled_warnings(self) -> list[ResultWarning]:
        """A pooled verdict must stand on the trusted rows, with the loser tuned as well as it could be."""
        if self.kind != "suite" or self.pooled.verdict == NO_WIN:
            return []
        loser = "baseline" if self.pooled.verdict == BETTER else "idea"
        votes = [
            _votes(row, corrected, {loser: gain})
            for row, corrected in zip(self.rows, self.corrected, strict=True)
            if row.is_trusted and (gain := _gain_between_listed_rates(row.evidence, loser)) < np.inf
        ]
        if votes and _pool(votes).verdict == self.pooled.verdict:
            return []
        message = (
            f"The pooled verdict rests on rows that are not trusted, or on too few of the {loser}'s learning "
            "rates. Mend the rows' warnings, or try finer learning rates."
        )
        return [ResultWarning("pooled_in_doubt", message, True)]


def _gain_between_listed_rates(evidence: Evidence, role: str) -> float:
    """It is 0 after a search, which refines a study's arms for the pooled verdict."""
    tuning = getattr(evidence, role).tuning
    is_listed = not tuning.rates and tuning.possible_gain and tuning.possible_gain.by_neighbours
    return tuning.possible_gain.bound if is_listed else 0.0


def _pool(votes: Sequence[Mapping[int, float]]) -> Pooled:
    seeds = list(dict.fromkeys(seed for of_row in votes for seed in of_row))
    return pooled.of(np.array([[of_row.get(seed, np.nan) for seed in seeds] for of_row in votes]))


def reuses_rows(test: PairedTest) -> bool:
    """Whether its seeds were tested on the same rows, so that their votes are not independent."""
    shared = test.shared_rows
    is_disjoint = shared and shared.folds and len(set(shared.folds)) * shared.test_rows <= shared.rows
    return shared is not None and not (is_disjoint and len(set(shared.folds or ())) == test.n_pairs)


def _votes(row: Row, corrected: Corrected, gains: Mapping[str, float]) -> dict[int, float]:
    """By the idea's seed. Runs that are not paired are paired at random, whatever their order in a table.

    An arm's scores are first improved by its entry in `gains`.
    """
    evidence = row.evidence
    baseline, idea = (arm.scores - evidence.task.sign * gains.get(arm.role, 0) for arm in evidence.arms)
    seeds = list(evidence.protocol.seeds)
    if not corrected.test.is_paired:
        n = min(len(baseline), len(idea))
        first, second = (permutation(0, arm.role, len(arm.scores))[:n] for arm in evidence.arms)
        baseline, idea, seeds = baseline[first], idea[second], [seeds[index] for index in second]
    votes = outcomes(baseline, idea, evidence.task.direction)
    is_significant = corrected.verdict in (BETTER, WORSE)
    if corrected.test.is_rounding or (reuses_rows(corrected.test) and not is_significant):
        votes = np.zeros_like(votes)
    return dict(zip(seeds, votes.tolist(), strict=True))
