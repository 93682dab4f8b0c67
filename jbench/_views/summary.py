"""What every view of a result says, as plain text that each escapes in its own way."""

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence

from jbench._evidence.challenges import Challenge, sentence
from jbench._evidence.evidence import Checked, Evidence, TestedMetric
from jbench._evidence.figures import Effect, figure, operations, percent
from jbench._prose import methods, sentences, worth
from jbench._runs.details import Work
from jbench._runs.table import ArmRuns, ResultWarning, TableRead
from jbench._runs.task import Edit, ScriptRuns
from jbench._stats.paired import BETTER, WORSE
from jbench._support.names import plural

_TONES = {BETTER: "better", WORSE: "worse"}


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


@dataclasses.dataclass(frozen=True)
class Summary:
    """A result in reading order. The terminal leaves out `details`. `paper` and `caption` are for LaTeX."""

    verdict: str
    title: str
    tone: str
    untrusted: bool
    facts: list[tuple[str, str]]
    tables: list[Table]
    paper: list[Table]
    caption: str
    warnings: list[ResultWarning]
    notes: list[str]
    methods: str
    details: Sequence[Table] = ()

    @property
    def headline(self) -> str:
        return f"{self.verdict}{', NOT TRUSTED' if self.untrusted else ''}: {self.title}"


def summarize(evidence: Evidence) -> Summary:
    rows, columns = of_table(evidence.runs.table)
    facts = {
        "effect": f"{evidence.task.metric} {sentences.effect(evidence)}; {evidence.task.direction} is better",
        "worth": worth.line(evidence),
        "saves": sentences.savings(evidence),
        "equivalence": sentences.equivalence(evidence),
        "seeds": sentences.seeds(evidence),
        "risk": sentences.rare_failures(evidence),
        "tuning": sentences.tuning(evidence),
        "power": sentences.power(evidence),
        "limit": worth.blunt_line(evidence),
        "rows": rows,
        **_script_runs(evidence.provenance.environment.script_runs),
        "scope": sentences.coverage(evidence),
        "mechanism": sentences.mechanism(evidence) if _checks(evidence).rows else None,
        "challenge": sentence(evidence.challenges) if evidence.challenges else None,
        **_training(evidence),
        "trusted": sentences.trust(evidence.conclusion.trusted, evidence.conclusion.warnings),
        "next": sentences.next_step(evidence),
    }
    stated = dataclasses.replace(evidence.test, verdict=evidence.verdict, p_value=evidence.conclusion.p_value)
    main = TestedMetric(
        evidence.task.metric, evidence.task.direction, [arm.scores for arm in evidence.arms], stated
    )
    metrics = Table(
        "Other metrics",
        ["metric", "baseline", "idea", "effect", "95% interval", "p", "idea is"],
        [_metric(entry) for entry in (main, *evidence.secondary)],
    )
    challenges = Table(
        "Challenges",
        ["the win", "effect", "95% interval", "p", "what was run"],
        [_challenge(challenge, evidence.task.metric) for challenge in evidence.challenges],
    )
    arms = [
        [evidence.label(arm), spread(arm, evidence.arms), str(len(arm.scores)), chosen(arm)]
        for arm in evidence.arms
    ]
    shown = (
        _arms(evidence),
        challenges,
        _checks(evidence),
        dataclasses.replace(metrics, rows=metrics.rows[1:]),
        *columns,
    )
    paper = (
        Table("Arms", ["arm", f"{evidence.task.scored_on} {evidence.task.metric}", "seeds", "chosen"], arms),
        metrics,
        challenges,
    )
    mechanism = f" Mechanism: {facts['mechanism']}." if facts["mechanism"] else ""
    seeds = sentences.capital(sentences.seeds(evidence))
    summary = Summary(
        verdict=evidence.verdict,
        title=sentences.title(evidence),
        tone=tone(evidence.verdict, evidence.conclusion.trusted),
        untrusted=evidence.conclusion.trusted is False,
        facts=[(name, value) for name, value in facts.items() if value],
        tables=[table for table in shown if table.rows],
        details=[known_columns("Tuning", list(map(_tuning, evidence.arms)))],
        paper=[table for table in paper if table.rows],
        caption=f"Mean ± standard deviation over seeds. {seeds}.{mechanism}",
        methods=methods.of_comparison(evidence),
        warnings=list(evidence.conclusion.warnings),
        notes=sentences.notes(evidence)
        + [f"{m.name} could not be measured. {m.unavailable}" for m in evidence.secondary if m.unavailable],
    )
    edit = evidence.provenance.environment.edit
    return _of_edit(summary, edit) if edit else summary


def _of_edit(summary: Summary, edit: Edit) -> Summary:
    """The decision takes the verdict's place."""
    shown = ("runs", "logs") if edit.failure else ("effect", "runs", "logs")
    errors = [[line] for line in (edit.failure or "").splitlines()]
    return dataclasses.replace(
        summary,
        verdict="keep" if edit.keep else "discard",
        tone="better" if edit.keep else "neutral",
        facts=[("reason", edit.reason), *(fact for fact in summary.facts if fact[0] in shown)],
        tables=[Table("Error", errors[0], errors[1:])] if errors else summary.tables,
    )


def tone(verdict: str, trusted: bool | None) -> str:
    """The colour class of a verdict. An untrusted one never looks like a win."""
    return "doubt" if trusted is False else _TONES.get(verdict, "neutral")


def spread(arm: ArmRuns, among: Iterable[ArmRuns]) -> str:
    """Its mean and deviation, with the digits that tell it from the arms that it is shown `among`."""
    if arm.mean is None:
        return f"{arm.diverged} diverged"
    return f"{figure(arm.mean, (other.mean for other in among))} ± {arm.std:.2g}"


def of_table(table: TableRead | None) -> tuple[str | None, list[Table]]:
    """For runs that were made elsewhere: what became of the rows, and each column's role."""
    if table is None:
        return None, []
    counts = {
        "used": len(table.used),
        "not chosen": len(table.not_chosen),
        "unfinished": len(table.unfinished),
        "failed": len(table.failed),
    }
    rows = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
    by_role: dict[str, list[str]] = {}
    for name, role in table.columns.items():
        by_role.setdefault(role, []).append(name)
    columns = [[role, ", ".join(names)] for role, names in by_role.items()]
    return f"{sum(counts.values()):,} in all: {rows}", [Table("Columns", ["role", "columns"], columns)]


def chosen(arm: ArmRuns) -> str:
    if not (arm.tuning.rates and arm.tuning.lr) or len(set(arm.seed_lrs)) == 1:
        return sentences.config(arm.tuning.config)
    return sentences.config({**arm.tuning.config, "lr": f"{arm.tuning.lr:.2g}"}).replace("lr=", "lr≈", 1)


def _script_runs(runs: ScriptRuns | None) -> dict[str, str | None]:
    if runs is None:
        return {}
    reasons = [f"{count:,} not reused: {reason}" for reason, count in runs.not_reused.items()]
    return {"runs": "; ".join([f"{runs.made:,} made, {runs.reused:,} reused", *reasons]), "logs": runs.logs}


def _training(evidence: Evidence) -> dict[str, str]:
    baseline, idea = (
        "; ".join([sentences.training(arm), *sentences.statements(arm)]) for arm in evidence.arms
    )
    return {"training": baseline} if baseline == idea else {"baseline": baseline, "idea": idea}


def known_columns(title: str, rows: Sequence[dict[str, str]]) -> Table:
    """A table without the columns of which nothing is known."""
    header = [name for name in rows[0] if any(row[name] for row in rows)]
    return Table(title, header, [[row[name] or "n/a" for name in header] for row in rows])


def _arms(evidence: Evidence) -> Table:
    freezes = any(arm.details.n_trainable for arm in evidence.arms)
    first, second = (arm.details.work or Work(0, 0) for arm in evidence.arms)
    predictions_differ = first.predicts_with_more_than(second) or second.predicts_with_more_than(first)

    def row(arm: ArmRuns) -> dict[str, str]:
        work = arm.details.work or Work(0, 0)
        flop = operations(arm.details.counted_work)
        if work.is_partial:
            flop = f"over {flop}"
        return {
            "arm": arm.role,
            f"{evidence.task.scored_on} {evidence.task.metric}": spread(arm, evidence.arms),
            "chosen": chosen(arm) if arm.tuning.config else "",
            "parameters": "" if arm.details.n_params is None else f"{arm.details.n_params:,}",
            "trainable": f"{arm.details.n_trainable or arm.details.n_params or 0:,}" if freezes else "",
            "steps": f"{work.n_steps:,}" if evidence.runs.steps_differ else "",
            "FLOP": flop if work.total else "",
            "of which to predict": operations(work.prediction) if predictions_differ else "",
            "ms a step here": f"{1000 * work.step_seconds:.3g}" if work.step_seconds else "",
        }

    return known_columns("Arms", list(map(row, evidence.arms)))


def _tuning(arm: ArmRuns) -> dict[str, str]:
    noun = "setting" if arm.tuning.rates else "configuration"
    tried = [plural(arm.tuning.n_tried, noun)] if arm.tuning.n_tried else []
    if len(arm.tuning.lrs) > 1:
        tried.append(f"at learning rates from {arm.tuning.lrs[0]:.2g} to {arm.tuning.lrs[-1]:.2g}")

    def change(factor: float) -> str:
        found = arm.tuning.sensitivity(factor)
        return "" if found is None else "diverges" if found == math.inf else percent(100 * found)

    sensitivity = {"at a third of lr": change(1 / 3), "at 3 times lr": change(3)}
    return {"arm": arm.role, "tried": ", ".join(tried), **sensitivity}


def _metric(metric: TestedMetric) -> list[str]:
    has_direction, test = metric.direction in ("lower", "higher"), metric.test
    name = f"{metric.name} ({metric.direction})" if has_direction else metric.name
    cells = [name, *(figure(mean, metric.means) for mean in metric.means)]
    if test is None:
        return cells + ["n/a"] * 4
    # Without a direction, the test takes higher for better.
    words = _TONES if has_direction else {BETTER: "higher", WORSE: "lower"}
    effect = Effect.of(test, metric.name, metric.scores)
    return [*cells, effect.size, effect.interval, f"{test.p_value:.3g}", words.get(test.verdict, "unclear")]


def _challenge(found: Challenge, metric: str) -> list[str]:
    if found.rematch is None:
        return [str(found), "", "", "", found.detail]
    effect = Effect.of(found.rematch.test, metric, found.rematch.scores)
    ran = "; ".join([found.detail, *found.rematch.faults])
    return [str(found), effect.size, effect.interval, f"{found.p_value:.3g}", ran]


def _checks(evidence: Evidence) -> Table:
    if evidence.checks:
        header = ["check", "predicted", "observed", "outcome", "kind"]
        return Table("Mechanism checks", header, list(map(_check, evidence.checks)))
    rows = [
        [name, figure(v) if isinstance(v, float) else v if v and isinstance(v, str) else json.dumps(v)]
        for name, v in evidence.recorded_mechanism
    ]
    return Table("Mechanism, as recorded", ["field", "value"], rows)


def _check(checked: Checked) -> list[str]:
    check, outcome = checked
    observed, ends = figure(outcome.mean), list(map(figure, outcome.span or ()))
    if check.rival is not None:
        observed += f" against {figure(outcome.rival_mean)}"
    elif check.claim.near is None and len(set(ends)) == 2:
        observed = " to ".join(ends)
    return [
        check.name,
        str(check.claim),
        observed.replace("n/a", "not finite"),
        {True: "confirmed", False: "NOT confirmed", None: "undecided"}[outcome.confirmed],
        "by construction" if check.by_construction else "learned",
    ]
