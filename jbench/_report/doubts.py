"""Reasons to doubt a verdict, each with its remedy. `compare` and `audit` find them the same way."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from jbench._report.study import ArmRecord, Study, flag, items, number, table, text
from jbench._stats.paired import ALPHA, BETTER, WORSE, outlier_side


@dataclasses.dataclass(frozen=True)
class Doubt:
    """A warning on a result.

    Attributes:
        code: What kind it is; docs/protocol.md lists them.
        message: What was seen, and what to do about it.
        breaks_trust: Whether it makes `Result.trusted` false.
    """

    code: str
    message: str
    breaks_trust: bool = False

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


def find(study: Study) -> list[Doubt]:
    """The warnings that a report's own contents call for."""
    finders = (_diverged, _broken_baseline, _implausible_gap, _grid_edge, _unequal_tuning, _minor, _skewed)
    return [doubt for finder in finders for doubt in finder(study)]


def attach(bench: dict[str, Any], doubts: Iterable[Doubt]) -> None:
    """Write warnings, and the trust that follows from them, into a `bench_report`."""
    bench["warnings"] = [dataclasses.asdict(doubt) for doubt in doubts]
    bench["trusted"] = not any(warning["breaks_trust"] for warning in bench["warnings"])


def stored(study: Study) -> list[Doubt]:
    """The warnings written in a report."""
    return [
        Doubt(
            text(table(w).get("code"), "note"),
            text(w) or text(table(w).get("message")),
            bool(table(w).get("breaks_trust")),
        )
        for w in items(study.bench.get("warnings"))
    ]


def _loser(study: Study) -> ArmRecord | None:
    return {BETTER: study.baseline, WORSE: study.idea}.get(study.test.verdict)


def _diverged(study: Study) -> Iterator[Doubt]:
    if counts := [f"the {arm.role} on {arm.diverged}" for arm in study.arms if arm.diverged]:
        yield Doubt(
            "diverged",
            f"Training diverged: {' and '.join(counts)} of {study.n} test seeds. Each loses its pair, and "
            "there is no mean effect. Try a lower lr or gradient clipping.",
            True,
        )


def _broken_baseline(study: Study) -> Iterator[Doubt]:
    constant, mean = number(study.bench.get("constant_score")), study.baseline.mean
    if (
        constant is not None
        and mean is not None
        and (mean >= constant if study.direction == "lower" else mean <= constant)
    ):
        yield Doubt(
            "baseline_broken",
            f"The baseline ({mean:.3g}) is no better than a constant prediction ({constant:.3g}), so beating "
            "it shows little. Fix it, or train for more epochs.",
            True,
        )


def _implausible_gap(study: Study) -> Iterator[Doubt]:
    means = sorted(arm.mean for arm in study.arms if arm.mean is not None and arm.scores.min() >= 0)
    if study.direction == "lower" and len(means) == 2 and means[1] >= 100 * means[0] and means[1] > 0:
        yield Doubt(
            "implausible_gap",
            f"The means, {means[0]:.3g} and {means[1]:.3g}, differ by 100 times or more. That is more often "
            "a fault in one arm, or a leak, than a finding. Check that both solve the same problem.",
            study.test.verdict == BETTER,
        )


def _grid_edge(study: Study) -> Iterator[Doubt]:
    for arm in study.arms:
        if arm.lr is not None and arm.lrs and not arm.lrs[0] < arm.lr < arm.lrs[-1]:
            side = "only one" if len(arm.lrs) == 1 else "smallest" if arm.lr <= arm.lrs[0] else "largest"
            yield Doubt(
                "grid_edge",
                f"The {arm.role}'s chosen lr, {arm.lr:g}, is the {side} tried, so it may be undertuned. "
                f"Give {'grid' if arm.role == 'idea' else 'baseline_grid'} a wider range of lr.",
                arm is _loser(study),
            )


def _unequal_tuning(study: Study) -> Iterator[Doubt]:
    baseline, idea = study.baseline.tried, study.idea.tried
    if baseline and idea and len(baseline) < len(idea):
        yield Doubt(
            "unequal_tuning",
            f"The idea tried {len(idea)} configurations and the baseline {len(baseline)}. "
            "Leave out baseline_grid, or make it as large.",
            study.test.verdict == BETTER,
        )


def _minor(study: Study) -> Iterator[Doubt]:
    if flag(study.bench.get("same_program")):
        yield Doubt(
            "no_change", "The idea is the same program as the baseline. Check that it returns its changes."
        )
    sizes = study.baseline.n_params, study.idea.n_params
    if (
        sizes[0] is not None
        and sizes[1] is not None
        and max(sizes[0], sizes[1]) > 1.5 * min(sizes[0], sizes[1])
    ):
        yield Doubt(
            "size_mismatch",
            f"The idea has {sizes[1]:,.0f} parameters and the baseline {sizes[0]:,.0f}, so size may explain "
            "the result. Match their widths.",
        )
    if study.test.smallest_p >= ALPHA:
        tied = f", {study.test.ties} of them tied," if study.test.ties else ""
        remedy = "Use a finer metric or more seeds." if study.test.ties else "Use 8 seeds or more."
        yield Doubt("underpowered", f"With {study.n} seeds{tied} no outcome could reach p < 0.05. {remedy}")


def _skewed(study: Study) -> Iterator[Doubt]:
    """A far outlier against the verdict, on the test seeds or on the chosen configurations' tuning seeds."""
    if study.test.is_rounding:
        return
    pairs = [(study.baseline.scores, study.idea.scores)]
    baseline, idea = study.baseline.chosen, study.idea.chosen
    if baseline and idea and len(baseline.scores) == len(idea.scores) and "tuning_seeds" in study.protocol:
        pairs.append((baseline.scores, idea.scores))
    with np.errstate(all="ignore"):
        gains = np.concatenate([b - i if study.direction == "lower" else i - b for b, i in pairs])
    against = {BETTER: {-1}, WORSE: {1}}.get(study.test.verdict, {-1, 1})
    if sides := outlier_side(gains) & against:
        who = "Each arm" if len(sides) == 2 else "The idea" if -1 in sides else "The baseline"
        yield Doubt(
            "skewed",
            f"{who} did far worse than usual on a test or tuning seed. With rare failures the p-value and "
            "the interval are too confident about the mean. Use 32 seeds or more.",
        )
