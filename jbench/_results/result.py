"""`Result`: a report, and the ways to look at it and keep it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from jbench._evidence.challenges import Challenge, robust
from jbench._evidence.evidence import Evidence
from jbench._report import read, write
from jbench._report.fields import number
from jbench._results.document import Document
from jbench._runs.series import points, series_of
from jbench._runs.table import ResultWarning
from jbench._stats.paired import PairedTest
from jbench._support.errors import InputError, is_number, one_of
from jbench._views.summary import Summary, summarize

if TYPE_CHECKING:
    from jbench._spec.check import Trained
    from jbench._views.figures import Panel

Models = Mapping[int, Callable[[], "Trained"]]  # by seed


class Result(Document):
    """A verdict with its evidence. Print it, or leave it as the last line of a notebook cell.

    Example:
        >>> result = jbench.compare("fractional_memory", "dynamics")
        >>> result.verdict, result.trusted
        >>> result.save("report.json")
    """

    _on_card = ("pairs", "differences", "challenges")

    def __init__(
        self,
        report: dict[str, Any],
        models: Mapping[str, Models] | None = None,
        *,
        _evidence: Evidence | None = None,
    ) -> None:
        """A report is read, unless it comes with the `_evidence` from which it was written."""
        is_bare = "bench_report" not in report
        self._evidence = _evidence or read.evidence({"bench_report": report} if is_bare else report)
        self._report = write.around(report, self._evidence) if is_bare else report
        self._models = models or {}

    @property
    def verdict(self) -> str:
        """`idea better (significant)`, `idea worse (significant)` or `no significant win`."""
        return self._evidence.verdict

    @property
    def keep(self) -> bool | None:
        """After `judge`, whether to keep the edit. None for any other result."""
        edit = self._evidence.provenance.environment.edit
        return edit.keep if edit else None

    @property
    def p_value(self) -> float:
        """The two-sided p-value."""
        return self._evidence.conclusion.p_value

    @property
    def trusted(self) -> bool | None:
        """False if a warning undermines the verdict. None if an unaudited report does not say."""
        return self._evidence.conclusion.trusted

    @property
    def warnings(self) -> list[ResultWarning]:
        """Reasons for doubt, each with a `code` and a `message` that gives the remedy."""
        return list(self._evidence.conclusion.warnings)

    @property
    def mechanism_ok(self) -> int | None:
        """1 if every check was confirmed, 0 if one was not, None if unchecked or undecidable."""
        confirmed = self._evidence.conclusion.mechanism_ok
        return None if confirmed is None else int(confirmed)

    @property
    def comparison(self) -> PairedTest:
        """The statistics of the per-seed scores, as `paired_test` gives them."""
        return self._evidence.test

    @property
    def challenges(self) -> list[Challenge]:
        """After `challenge=True` and a win: each `name`, `outcome`, `effect_pct`, `ci95_pct` and `detail`."""
        return list(self._evidence.challenges)

    @property
    def robust(self) -> bool | None:
        """True if the win survived every challenge that applies, False if one explains it, else None."""
        return robust(self._evidence.challenges)

    def seeds_needed(self, effect: float | None = None) -> int | None:
        """The paired seeds that would find an effect 80% of the time, given the spread seen here.

        `effect` is a fraction of the baseline's mean; the default is the observed effect. On one finite
        data set it is None where more seeds are not known to be enough.

        Example:
            >>> result.seeds_needed(0.05)
        """
        test, mean = self._evidence.test, self._evidence.baseline.mean
        if effect is None:
            return test.seeds_needed
        if not is_number(effect) or not abs(effect) > 0:
            raise InputError(f"effect is a fraction of the baseline's mean, such as 0.05; got {effect!r}.")
        return None if mean is None else test.seeds_for(effect * mean)

    def model(self, arm: str = "idea", seed: int | None = None) -> Trained:
        """The trained model of `"idea"` or `"baseline"` on a test seed, by default the first.

        Example:
            >>> trained = result.model("idea", seed=3)
            >>> trained.params, trained.predict(trained.batch.x)
        """
        one_of("arm", arm, ("baseline", "idea"))
        if self._evidence.task.source != "track":
            raise InputError("jbench holds no weights of a training that it does not own.")
        if not self._models:
            raise InputError(
                "A saved report holds no weights. Run compare again: it finds them in the cache."
            )
        return model_of(self._models[arm], seed)

    def to_records(self) -> list[dict[str, Any]]:
        """One record for each metric, arm and test seed.

        Example:
            >>> pandas.DataFrame(result.to_records())
        """
        evidence = self._evidence
        metrics = [(evidence.task.metric, [arm.scores for arm in evidence.arms])]
        metrics += [(other.name, list(other.scores)) for other in evidence.secondary]
        seeds = evidence.protocol.baseline_seeds or evidence.protocol.seeds, evidence.protocol.seeds
        shared = {"track": evidence.task.name, "idea": evidence.idea.name}
        return [
            shared | {"metric": metric, "arm": arm.role, "seed": seed, "score": number(score), "lr": lr}
            for metric, columns in metrics
            for arm, of_arm, scores in zip(evidence.arms, seeds, columns, strict=False)
            for seed, score, lr in zip(of_arm, scores.tolist(), arm.seed_lrs, strict=False)
        ]

    def logs(self) -> list[dict[str, Any]]:
        """One record for each logged value of the tested runs: its `arm`, `seed`, `step`, `name` and `value`.

        The names are `loss`, `grad_norm`, those that your loss returns, and `validation` for the validation
        score, which is also a script's curve. A value that was not finite is NaN.

        Example:
            >>> pandas.DataFrame(result.logs())
        """
        protocol, records = self._evidence.protocol, []
        by_arm = protocol.baseline_seeds or protocol.seeds, protocol.seeds
        for arm, seeds in zip(self._evidence.arms, by_arm, strict=True):
            series = series_of(arm.details)
            for index, seed in enumerate(seeds):
                records += [{"arm": arm.role, "seed": seed, **point} for point in points(series, index)]
        return records

    def _findings(self) -> dict[str, Any]:
        """For programs: the effect as it is printed, and the warnings."""
        change, ends, unit = self._evidence.effect
        effect = {"metric": self._evidence.task.metric, "change": change, "ci95": ends, "unit": unit}
        return {"effect": effect, "warnings": [vars(warning) for warning in self.warnings]}

    def _summary(self) -> Summary:
        return summarize(self._evidence)

    def _panels(self) -> dict[str, Panel]:
        from jbench._views import panels

        return panels.of_evidence(self._evidence)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, p={self.p_value:.3g}>"


def model_of(models: Models, seed: int | None) -> Trained:
    """The model of a seed, by default the first."""
    if seed is not None and seed not in models:
        raise InputError(f"Seed {seed!r} was not trained here. Choose from: {list(models)[:32]}.")
    return models[next(iter(models)) if seed is None else seed]()
