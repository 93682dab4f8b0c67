"""What every view of an ablation, a suite or a scale says."""

import numpy as np

from jbench._evidence import ladder
from jbench._evidence.figures import Effect, operations, percent
from jbench._evidence.study import BASELINE, Corrected, Row, StudyEvidence, reuses_rows
from jbench._prose import methods, sentences
from jbench._stats import trend
from jbench._stats.paired import BETTER, NO_WIN, WORSE
from jbench._views.summary import Summary, Table, chosen, known_columns, of_table, spread, tone

Facts = dict[str, str | None]
_WORDS = {BETTER: "helps", WORSE: "harms", NO_WIN: "unclear"}
_TRENDS = {
    trend.GROWS: "the gain grows",
    trend.HOLDS: "the gain holds",
    trend.FADES: "the gain fades",
    trend.REVERSES: "the effect reverses",
    trend.NO_GAIN: "no significant gain on any rung",
    trend.UNDECIDED: "the trend is undecided",
}
_MARK = "* marks the best arm, and those that cannot be told from it."


def summarize(study: StudyEvidence) -> Summary:
    of_kind = {"ablation": _ablation, "suite": _suite, "scale": _scale}[study.kind]
    told, title, verdict, facts, notes = of_kind(study)
    tables = _rows(study), _sizes(study), _parts(study)
    ways = {sentences.training(arm): None for row in study.rows for arm in row.evidence.arms}
    facts["training"] = "; or ".join(filter(None, ways))
    facts["rows"], columns = of_table(study.first.runs.table)
    facts["scope"] = sentences.coverage(study.first) if study.kind != "suite" else None
    facts["trusted"] = _trust(study)
    caption = "Mean ± standard deviation over seeds. Only the p-values are corrected for the other rows."
    return Summary(
        verdict=told,
        title=title,
        tone=tone(verdict, study.trusts_headline),
        untrusted=not study.trusts_headline,
        facts=[(name, value) for name, value in facts.items() if value],
        tables=[table for table in (*tables, *columns) if table.rows],
        paper=[table for table in (*tables, _settings(study)) if table.rows],
        caption=f"{caption} {_MARK}" if study.kind == "ablation" else caption,
        warnings=study.warnings,
        notes=notes,
        methods=methods.of_study(study),
    )


def _ablation(study: StudyEvidence) -> tuple[str, str, str, Facts, list[str]]:
    helps, first = study.where(BETTER), study.first
    useful = []
    for part in study.parts:
        if part.among_all.verdict == BETTER and part.is_trusted:
            useful.append(part.name)
        elif part.name in helps:
            useful.append(f"{part.name} (alone, but not shown to add to the others)")
    facts: Facts = {"useful parts": sentences.listed(useful) or "none shown"} if study.parts else {}
    facts |= _where(study) | {
        "metric": f"{first.task.metric}; {first.task.direction} is better",
        "seeds": str(first.n),
    }
    told = f"{len(helps)} of {len(study.rows)} arms better"
    return told, f"ablation on {first.task.label}", BETTER if helps else NO_WIN, facts, [_MARK]


def _suite(study: StudyEvidence) -> tuple[str, str, str, Facts, list[str]]:
    pooled, first, noun = study.pooled, study.first, _unit(study)
    n_seeds = len({seed for row in study.rows for seed in row.evidence.protocol.seeds})
    span = " (95% interval {:.0%} to {:.0%})".format(*pooled.ci95) if pooled.ci95 else ""
    with np.errstate(all="ignore"):
        ratios = [
            idea.mean() / baseline.mean()
            for baseline, idea in (ladder.as_errors(row.evidence) for row in study.rows)
        ]
    typical = np.median(ratios) if all(ratio > 0 for ratio in ratios) else None
    facts: Facts = {
        "pooled": f"the idea wins {pooled.win_probability:.0%} of runs{span}, each {noun} counting alike",
        "p": f"{pooled.p_value:.3g} (sign-flip over {n_seeds} seeds)",
        "error": typical and f"{percent(100 * (float(typical) - 1))} on the median {noun}",
    }
    notes = [f"The idea does not fit {name}: {reason}" for name, reason in study.skipped.items()]
    notes += [
        f"The seeds of {row.label} share test rows, so it counts only if its own verdict is significant."
        for row in study.rows
        if reuses_rows(row.evidence.test)
    ]
    facts |= _where(study) | {"cannot fit": sentences.listed(list(study.skipped))}
    return pooled.verdict, f"{first.idea.name} on {len(study.rows)} {noun}s", pooled.verdict, facts, notes


def _scale(study: StudyEvidence) -> tuple[str, str, str, Facts, list[str]]:
    found, first, top, verdict = study.trend, study.rows[0], study.rows[-1], study.corrected[-1].verdict
    task = study.first.task
    effects = (f"{row.evidence.effect.size} at {row.label}" for row in (first, top))
    facts: Facts = {
        "top rung": f"{verdict}, at {top.label}",
        "effect": f"{task.metric} {', '.join(effects)}; {task.direction} is better",
    }
    notes = [
        f"Nothing was run outside {study.axis} {first.size:g} to {top.size:g}, and a trend may turn there."
    ]
    notes += [
        f"{label} was not run: {reason}. Pass stop_early=False." for label, reason in study.skipped.items()
    ]
    if found is None:
        notes.append("The trend cannot be tested: a run diverged, or an error is not above the floor.")
    elif found.multipliers:
        unit = "compute" if ladder.flops([row.evidence for row in study.rows]) else study.axis
        needed = _factor(found.multipliers[-1])
        facts["multiplier"] = (
            f"on the top rung, the baseline needs {needed} times its {unit} to match the idea"
        )
        change = f"{_factor(found.change)} times that on the lowest rung; p = {found.change.p_value:.2g}"
        facts["trend"] = f"the multiplier on the top rung is {change}"
    else:
        notes.append(
            f"There are no multipliers, since the baseline does not clearly gain from more {study.axis}."
        )
        way = {1: "towards the idea", 0: "no clear change", -1: "towards the baseline"}[found.direction]
        facts["trend"] = f"{way} in the ratio of the errors; p = {found.change.p_value:.2g}"
    title = f"{study.first.idea.name} on {task.label.partition('(')[0]}"
    return _TRENDS[study.trend_word], title, verdict, facts | _where(study), notes


def _factor(logarithm: trend.Estimate) -> str:
    value, ends, _ = trend.as_factor(logarithm)
    return f"{value:.3g} ({ends[0]:.3g} to {ends[1]:.3g})" if ends else f"{value:.3g}"


def _trust(study: StudyEvidence) -> str:
    untrusted = [row.label for row in study.rows if not row.is_trusted]
    if study.trusts_headline and untrusted:
        return f"all rows but {sentences.listed(untrusted)}; read the warnings below"
    return sentences.trust(study.trusts_headline, study.warnings)


def _unit(study: StudyEvidence) -> str:
    """What each row of a suite is."""
    return "task" if study.first.task.source == "table" else "track"


def _where(study: StudyEvidence) -> Facts:
    return {_WORDS[verdict]: ", ".join(study.where(verdict)) for verdict in (BETTER, WORSE)}


def _rows(study: StudyEvidence) -> Table:
    everyone = [arm for row in study.rows for arm in row.evidence.arms]

    def cells(row: Row, corrected: Corrected) -> list[str]:
        named = [row.label, row.evidence.task.metric] if study.kind == "suite" else [row.label]
        arms = [row.evidence.idea] if study.kind == "ablation" else row.evidence.arms
        among = everyone if study.kind == "ablation" else arms
        effect, scores = row.evidence.effect, [spread(arm, among) for arm in arms]
        outcome = _WORDS[corrected.verdict] if row.is_trusted else "not trusted"
        return [*named, *scores, effect.size, effect.interval, f"{corrected.p_value:.2g}", outcome]

    rows = list(map(cells, study.rows, study.corrected))
    figures = ["effect", "95% interval", "corrected p", "outcome"]
    if study.kind == "ablation":
        rows.insert(0, [study.first.baseline.name, spread(study.first.baseline, everyone), "", "", "", ""])
        ranks = {arm.label: f"{place}{'*' * arm.may_be_best}" for place, arm in enumerate(study.ranking, 1)}
        for label, row in zip([BASELINE, *(row.label for row in study.rows)], rows, strict=True):
            row.append(ranks.get(label, ""))
        scores = f"{study.first.task.scored_on} {study.first.task.metric}"
        return Table("Arms", ["arm", scores, *figures, "rank"], rows)
    if study.kind == "suite":
        noun = _unit(study)
        return Table(f"{noun.title()}s", [noun, "metric", "baseline", "idea", *figures], rows)
    return Table("Rungs", ["rung", "baseline", "idea", *figures], rows)


def _sizes(study: StudyEvidence) -> Table:
    if study.kind != "scale":
        return Table("", [], [])
    multipliers, rows = study.trend.multipliers if study.trend else [], []
    for index, row in enumerate(study.rows):
        arms = row.evidence.arms
        by_arm = {
            "parameters": [f"{arm.details.n_params:,}" for arm in arms if arm.details.n_params],
            "FLOP": [operations(arm.details.counted_work) for arm in arms if arm.details.work],
            "lr": [f"{arm.tuning.lr:.2g}" for arm in arms if arm.tuning.lr],
        }
        cells = {name: " / ".join(dict.fromkeys(values)) for name, values in by_arm.items()}
        rows.append(
            {"rung": row.label, **cells, "multiplier": _factor(multipliers[index]) if multipliers else ""}
        )
    return known_columns("Sizes (baseline / idea, where they differ)", rows)


def _parts(study: StudyEvidence) -> Table:
    scores = [row.evidence.idea.scores for row in study.rows]
    trusted = {row.label for row in study.rows if row.is_trusted}

    def cell(corrected: Corrected, is_trusted: bool) -> str:
        effect = Effect.of(corrected.test, study.first.task.metric, scores)
        outcome = _WORDS[corrected.verdict] if is_trusted else "not trusted"
        return f"{outcome}: {effect.size}, p = {corrected.p_value:.2g}"

    rows = [
        [part.name, cell(part.alone, part.name in trusted), cell(part.among_all, part.is_trusted)]
        for part in study.parts
    ]
    return Table("Parts", ["part", "added to the baseline", "added to the others"], rows)


def _settings(study: StudyEvidence) -> Table:
    if study.kind == "ablation":
        arms = [(study.first.baseline.name, study.first.baseline)]
        arms += [(row.label, row.evidence.idea) for row in study.rows]
        rows = [[name, str(len(arm.scores)), chosen(arm)] for name, arm in arms]
        return Table("Chosen", ["arm", "seeds", "chosen"], rows)
    rows = [[row.label, str(row.evidence.n), *map(chosen, row.evidence.arms)] for row in study.rows]
    return Table("Chosen", ["", "seeds", "baseline", "idea"], rows)
