"""What `ablate`, `suite` and `scale` return."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from jbench._evidence.study import BASELINE, StudyEvidence
from jbench._report import study_format
from jbench._results.document import Document
from jbench._results.result import Models, Result
from jbench._runs.table import ResultWarning
from jbench._stats import trend
from jbench._stats.paired import BETTER, WORSE, Interval, PairedTest
from jbench._stats.trend import Estimate
from jbench._support.errors import one_of
from jbench._views import study_summary
from jbench._views.summary import Summary

if TYPE_CHECKING:
    from jbench._views.figures import Panel

RowModels = Mapping[str, Mapping[str, Models]]  # by row, and then by arm


class Study(Document):
    """Several comparisons on the same seeds. It prints, plots and saves as a `Result` does."""

    def __init__(
        self, report: dict[str, Any], models: RowModels | None = None, *, _study: StudyEvidence | None = None
    ) -> None:
        """A report is read, unless it comes with the `_study` from which it was written."""
        self._report, self._models = report, models or {}
        self._study = _study or study_format.study(report)

    @functools.cached_property
    def results(self) -> dict[str, Result]:
        """Each row as a comparison on its own, whose verdict is not corrected for the others."""
        rows = zip(self._study.rows, study_format.reports(self._report), strict=True)
        return {
            row.label: Result(report, self._models.get(row.label), _evidence=row.evidence)
            for row, report in rows
        }

    @property
    def rows(self) -> list[dict[str, Any]]:
        """Each row's `label`, `effect_pct`, `ci95_pct`, corrected `verdict` and `p_value`, and `trusted`."""
        return study_format.findings(self._study)["rows"]

    @property
    def helps(self) -> list[str]:
        """The trusted rows in which the idea is better, after the correction."""
        return self._study.where(BETTER)

    @property
    def harms(self) -> list[str]:
        """Likewise, those in which it is worse."""
        return self._study.where(WORSE)

    @property
    def trusted(self) -> bool:
        """False if a warning undermines a row with a significant verdict, or what is said of the whole."""
        return self._study.trusts_headline and self._study.trusts_every_finding

    @property
    def warnings(self) -> list[ResultWarning]:
        return self._study.warnings

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each row, metric, arm and test seed, for `pandas.DataFrame`."""
        return [
            {"row": row.label} | ({"size": row.size} if row.size else {}) | record
            for row in self._study.rows
            for record in self.results[row.label].to_records()
        ]

    def _summary(self) -> Summary:
        return study_summary.summarize(self._study)

    def _panels(self) -> dict[str, Panel]:
        from jbench._views import intervals

        return intervals.of_study(self._study)


class Ablation(Study):
    """Named arms against one baseline."""

    @property
    def parts(self) -> list[dict[str, Any]]:
        """With `parts=True`, each part's `name`, and its figures `alone` and `among_all`."""
        return study_format.findings(self._study).get("parts", [])

    @property
    def ranking(self) -> list[dict[str, Any]]:
        """The trusted arms and the baseline, from the best down: `label`, `mean`, and `may_be_best`.

        That is true of the best, and of each arm that a corrected test cannot tell from it.
        """
        return [ranked._asdict() for ranked in self._study.ranking]

    def difference(self, arm: str, other: str) -> PairedTest:
        """`arm` against `other`, which may be `"baseline"`. It is not corrected for other comparisons.

        Example:
            >>> ablation.difference("all", "all but dropout").ci95_rel_pct
        """
        names = [BASELINE, *self.results]
        return self._study.difference(one_of("arm", arm, names), one_of("arm", other, names))

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each metric, arm and test seed, with the baseline's once."""
        first = self._study.rows[0].label
        return [
            record | ({"row": BASELINE, "idea": BASELINE} if record["arm"] == BASELINE else {})
            for record in super().to_records()
            if record["arm"] != BASELINE or record["row"] == first
        ]


class Suite(Study):
    """One idea on several tracks."""

    @property
    def verdict(self) -> str:
        """The pooled verdict, in the words of `Result.verdict`."""
        return self._study.pooled.verdict

    @property
    def p_value(self) -> float:
        return self._study.pooled.p_value

    @property
    def win_probability(self) -> float:
        """The chance that the idea wins a run on one of these tracks, with ties as half."""
        return self._study.pooled.win_probability

    @property
    def win_probability_ci95(self) -> Interval | None:
        return self._study.pooled.ci95

    @property
    def skipped(self) -> dict[str, str]:
        """The reason, for each track that the idea cannot fit."""
        return dict(self._study.skipped)


class Scaling(Study):
    """One idea on the rungs of a ladder of sizes."""

    @property
    def verdict(self) -> str:
        """That of the top rung, in the words of `Result.verdict`."""
        return self._study.corrected[-1].verdict

    @property
    def trend(self) -> str:
        """`"grows"`, `"holds"`, `"fades"`, `"reverses"`, `"no gain"` or `"undecided"`."""
        return self._study.trend_word

    @property
    def multipliers(self) -> dict[str, Estimate]:
        """By rung, the `value` and `ci95` of how many times its compute the baseline needs to match the idea.

        It is empty unless the baseline clearly gains from compute on each rung.
        """
        found = self._study.trend.multipliers if self._study.trend else []
        return {row.label: trend.as_factor(one) for row, one in zip(self._study.rows, found, strict=False)}

    @property
    def p_value(self) -> float | None:
        """Of the test that the multiplier is the same on the lowest and the top rung."""
        return self._study.trend.change.p_value if self._study.trend else None

    @property
    def slopes(self) -> dict[str, Estimate]:
        """The `value` and `ci95` of the slope of log error against the log of the first size, by arm."""
        baseline, idea = trend.slopes(self._study.sizes, self._study.rungs)
        return {"baseline": baseline, "idea": idea} if baseline.ci95 and idea.ci95 else {}


def of_kind(report: dict[str, Any], study: StudyEvidence, models: RowModels | None = None) -> Any:
    """The `Ablation`, `Suite` or `Scaling` that this study is."""
    kinds: dict[str, type[Study]] = {"ablation": Ablation, "suite": Suite, "scale": Scaling}
    return kinds[study.kind](report, models, _study=study)
