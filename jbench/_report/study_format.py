"""A study as JSON, version 1: an ordinary report for each row, and the findings that follow from them."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

from jbench._evidence.study import BASELINE, Corrected, Row, StudyEvidence
from jbench._report import read, recheck, write
from jbench._report.fields import items, number, series, table, tables, text
from jbench._report.find import strict
from jbench._report.read import Report
from jbench._runs.table import Neighbour, ResultWarning
from jbench._stats import trend
from jbench._support.errors import InputError

STUDY_VERSION = 1
KINDS = ("ablation", "suite", "scale")
_MISMATCH = ResultWarning(
    "mismatch", "The stated findings are not what the scores give. Run the study again.", True
)


def stored(study: StudyEvidence, call: Mapping[str, Any] | None = None) -> dict[str, Any]:
    rows = list(map(_entry, study.rows))
    head = {"study_version": STUDY_VERSION, "kind": study.kind, "axis": study.axis, "skipped": study.skipped}
    document = head | {"findings": findings(study), "warnings": [], "rows": rows}
    if call:
        document["call"] = call
    return strict(document)


def findings(study: StudyEvidence) -> dict[str, Any]:
    pairs = zip(study.rows, study.corrected, strict=True)
    rows = [{"label": row.label, **_corrected(test), "trusted": row.is_trusted} for row, test in pairs]
    found: dict[str, Any] = {"rows": rows}
    if study.parts:
        found["parts"] = [
            {"name": part.name, "alone": _corrected(part.alone), "among_all": _corrected(part.among_all)}
            for part in study.parts
        ]
    if study.kind == "suite":
        found["pooled"] = study.pooled._asdict()
    if study.kind == "scale":
        found["trend"] = _trend(study)
    return strict(found)


def reports(document: dict[str, Any]) -> list[Report]:
    found = [table(entry.get("report")) for entry in tables(document.get("rows"))]
    if not found or not all("bench_report" in report for report in found):
        raise InputError("a study needs rows, each with a report.")
    return found


def study(document: dict[str, Any]) -> StudyEvidence:
    version, kind = number(document.get("study_version")), document.get("kind")
    if (version or 0) > STUDY_VERSION:
        raise InputError(
            f"it is of a later version, {version:g}; this jbench reads {STUDY_VERSION}. Upgrade jbench."
        )
    if version != STUDY_VERSION or kind not in KINDS:
        raise InputError(
            f"its study_version or its kind is unknown; expected 1, and one of {', '.join(KINDS)}."
        )
    rows = list(map(_row, tables(document.get("rows")), reports(document)))
    _require_one_study(str(kind), rows)
    skipped = {name: text(reason) for name, reason in table(document.get("skipped")).items()}
    audit_warnings = list(map(read.warning, items(document.get("warnings"))))
    return StudyEvidence(str(kind), rows, text(document.get("axis"), "size"), skipped, audit_warnings)


def audited(document: dict[str, Any], stated: StudyEvidence) -> tuple[dict[str, Any], StudyEvidence]:
    """With every row audited, and a warning if the stated findings are not what the rows give."""
    entries, rows = [], []
    for entry, report, row in zip(tables(document["rows"]), reports(document), stated.rows, strict=True):
        found = recheck.audit(report, row.evidence)
        entries.append(entry | {"report": write.audited(report, found)})
        rows.append(row._replace(evidence=found))
    true = findings(stated)
    if "multipliers" not in table(table(document.get("findings")).get("trend")):
        true.pop("trend", None)  # before jbench 0.5 it was a test of slopes, which loading has replaced
    audit_warnings = [] if _agrees(document.get("findings"), true) else [_MISMATCH]
    checked = document | {"rows": entries, "warnings": list(map(dataclasses.asdict, audit_warnings))}
    return checked, StudyEvidence(stated.kind, rows, stated.axis, stated.skipped, audit_warnings)


def _entry(row: Row) -> dict[str, Any]:
    entry = {"label": row.label, "parts": row.parts, "size": row.size, "report": write.report(row.evidence)}
    if row.neighbour:
        entry["neighbour"] = {"flop": row.neighbour.flop, "per_seed": row.neighbour.scores.tolist()}
    return entry


def _row(entry: Mapping[str, Any], report: Report) -> Row:
    evidence, stated = read.evidence(report), table(entry.get("neighbour"))
    flop, scores = number(stated.get("flop")), series(stated.get("per_seed"))
    neighbour = Neighbour(flop, scores) if flop and flop > 0 and len(scores) == evidence.n else None
    parts = list(map(text, items(entry.get("parts"))))
    return Row(text(entry.get("label")), evidence, parts, number(entry.get("size")), neighbour)


def _corrected(corrected: Corrected) -> dict[str, Any]:
    figures = {"effect_pct": corrected.test.delta_rel_pct, "ci95_pct": corrected.test.ci95_rel_pct}
    return {"verdict": corrected.verdict, "p_value": corrected.p_value, **figures}


def _trend(study: StudyEvidence) -> dict[str, Any]:
    found = study.trend
    multipliers = [trend.as_factor(estimate) for estimate in (found.multipliers if found else ())]
    baseline, idea = trend.slopes(study.sizes, study.rungs)
    return {
        "gain": study.trend_word,
        "p_value": found and found.change.p_value,
        "ci95": found and found.change.ci95,
        "multipliers": [{"value": value, "ci95": ends} for value, ends, _ in multipliers],
        "baseline_slope": {"value": baseline.value, "ci95": baseline.ci95},
        "idea_slope": {"value": idea.value, "ci95": idea.ci95},
    }


def _require_one_study(kind: str, rows: Sequence[Row]) -> None:
    paired = [
        row.evidence.protocol.seeds for row in rows if row.evidence.test.is_paired or kind != "ablation"
    ]
    is_of_tables = kind == "suite" and all(row.evidence.task.source == "table" for row in rows)
    have_other_seeds = len(paired) < len(rows) or any(list(seeds) != list(paired[0]) for seeds in paired)
    if paired and have_other_seeds and not is_of_tables:
        raise InputError("its rows are not paired: they were run on different seeds.")
    if len({row.label for row in rows} - {BASELINE if kind == "ablation" else None}) < len(rows):
        raise InputError("it is ambiguous: two of its rows have one label.")
    sizes = {row.size for row in rows if row.size and row.size > 0}
    if kind == "scale" and (len(sizes) < max(2, len(rows)) or math.log(max(sizes)) == math.log(min(sizes))):
        raise InputError("a scale needs two rows or more, each with a positive size of its own.")


def _agrees(stated: Any, true: Any) -> bool:
    if isinstance(true, dict):
        # An older study may have a pooled interval where its scores give none, and has no `trusted`.
        checked = {key: value for key, value in true.items() if key != "ci95" or value is not None}
        if "trusted" not in table(stated):
            checked.pop("trusted", None)
        return all(_agrees(table(stated).get(key), value) for key, value in checked.items())
    if isinstance(true, list):
        return len(items(stated)) == len(true) and all(map(_agrees, stated, true))
    value = number(stated)
    return math.isclose(value, true, rel_tol=1e-6) if value and isinstance(true, float) else stated == true
