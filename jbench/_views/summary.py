"""What every view of a result says, as plain text that each escapes in its own way."""

import dataclasses
import json
from collections.abc import Iterator
from typing import Any

from jbench._report import doubts, prose
from jbench._report.study import Study, flag, items, number, table, text
from jbench._stats.paired import BETTER, WORSE

_TONES = {BETTER: "better", WORSE: "worse"}


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclasses.dataclass(frozen=True)
class Summary:
    """A result in reading order. `metrics` has a row for each metric, the deciding one first."""

    verdict: str
    title: str
    tone: str
    untrusted: bool
    facts: list[tuple[str, str]]
    tuning: Table
    checks: Table
    metrics: Table
    warnings: list[doubts.Doubt]
    notes: list[str]

    @property
    def headline(self) -> str:
        return f"{self.verdict}{', NOT TRUSTED' if self.untrusted else ''}: {self.title}"

    @property
    def tables(self) -> list[Table]:
        """The tables worth showing beside the facts."""
        others = dataclasses.replace(self.metrics, title="Secondary metrics", rows=self.metrics.rows[1:])
        return [found for found in (self.tuning, self.checks, others) if found.rows]


def summarize(study: Study) -> Summary:
    facts = {
        "effect": f"{study.metric} {prose.effect(study)}; {study.direction} is better",
        "wins": prose.wins(study),
        "p": prose.p_value(study),
        "equivalence": prose.equivalence(study),
        "power": prose.power(study),
        "mechanism": prose.mechanism(study),
    }
    tuning = [
        [
            arm.role,
            f"{prose.figure(arm.mean)} ± {prose.figure(arm.std)}"
            if arm.mean is not None
            else f"{arm.diverged} diverged",
            prose.config(arm.config),
            f"{len(arm.tried)}" + (f", lr {arm.lrs[0]:g} to {arm.lrs[-1]:g}" if len(arm.lrs) > 1 else "")
            if arm.tried
            else "n/a",
            "n/a" if arm.n_params is None else f"{arm.n_params:,.0f}",
        ]
        for arm in study.arms
    ]
    main = {
        "name": study.metric,
        "metric_direction": study.direction,
        **{arm.role: {"mean": arm.mean} for arm in study.arms},
        "comparison": study.test.to_dict() | {"verdict": study.verdict, "p_value": study.p_value},
    }
    return Summary(
        verdict=study.verdict,
        title=prose.title(study),
        tone=tone(study.verdict, study.trusted),
        untrusted=study.trusted is False,
        facts=[(name, value) for name, value in facts.items() if value],
        tuning=Table("Tuning", ["arm", f"test {study.metric}", "chosen", "tried", "parameters"], tuning),
        checks=_checks(study),
        metrics=Table(
            "Metrics",
            ["metric", "baseline", "idea", "effect", "95% interval", "p", "idea is"],
            [_metric(entry) for entry in (main, *study.secondary)],
        ),
        warnings=doubts.stored(study),
        notes=prose.notes(study)
        + [
            f"{text(e.get('name'))} could not be measured. {e['unavailable']}"
            for e in study.secondary
            if "unavailable" in e
        ],
    )


def tone(verdict: str | None, trusted: bool | None) -> str:
    """The colour class of a verdict. An untrusted one never looks like a win."""
    return "doubt" if trusted is False else _TONES.get(verdict or "", "neutral")


def _metric(entry: dict[str, Any]) -> list[str]:
    test = table(entry.get("comparison"))
    p = number(test.get("p_value"))
    return [
        f"{text(entry.get('name'))} ({text(entry.get('metric_direction')).removesuffix(' is better')})",
        *(prose.figure(number(table(entry.get(role)).get("mean"))) for role in ("baseline", "idea")),
        prose.percent(number(test.get("delta_rel_pct"))),
        prose.interval([number(end) for end in items(test.get("ci95_rel_pct"))], relative=True),
        "n/a" if p is None else f"{p:.3g}",
        _TONES.get(text(test.get("verdict")), "unclear") if test else "n/a",
    ]


def _checks(study: Study) -> Table:
    if not study.checks:  # an older report names its measurements freely
        rows = [
            [key, value] for key, value in _flattened(study.signature) if key not in ("confirmed", "checks")
        ]
        return Table("Mechanism, as recorded", ["field", "value"], rows)
    rows = []
    for check in study.checks:
        observed = prose.figure(number(check.get("observed")))
        span = [number(end) for end in items(check.get("range"))]
        if "baseline_observed" in check:
            observed += f" against {prose.figure(number(check['baseline_observed']))}"
        elif len(span) == 2 and "near" not in check and prose.figure(span[0]) != prose.figure(span[1]):
            observed = " to ".join(map(prose.figure, span))
        outcome = {True: "confirmed", False: "NOT confirmed", None: "undecided"}[flag(check.get("confirmed"))]
        kind = "by construction" if check.get("by_construction") else "learned"
        rows.append(
            [
                text(check.get("name")),
                text(check.get("predicted")),
                observed.replace("n/a", "not finite"),
                outcome,
                kind,
            ]
        )
    return Table("Mechanism checks", ["check", "predicted", "observed", "outcome", "kind"], rows)


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key} ")
        else:
            shown = prose.figure(value) if isinstance(value, float) else text(value) or json.dumps(value)
            yield f"{prefix}{key}".replace("_", " "), shown
