"""From `Evidence` to a version 1 report."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from jbench._evidence import challenges, progress
from jbench._evidence.evidence import Checked, Evidence, TestedMetric
from jbench._prose import sentences
from jbench._report import read
from jbench._report.fields import items
from jbench._report.find import strict
from jbench._report.mapping import stored
from jbench._report.read import BENCH_VERSION, Report
from jbench._runs.details import Curve, Logs
from jbench._runs.table import ArmRuns
from jbench._runs.tuning import ConfigScores
from jbench._stats.paired import BETTER, WORSE, mean_and_std

_MOST_LOGGED = 50_000  # values of an arm, so that a report stays small enough to open: about 1 MB


def report(
    evidence: Evidence, call: Mapping[str, Any] | None = None, marks: Mapping[str, str] | None = None
) -> Report:
    """The outer object, in strict JSON types.

    Args:
        call: What `rerun` needs to make it again.
        marks: A campaign's; see `read.stamp`.
    """
    origin = evidence.provenance
    outer = around(_bench(evidence) | dict(marks or {}), evidence) | {
        "metrics": {arm.role: sentences.arm(evidence, arm) for arm in evidence.arms},
        "how_to_run": origin.how_to_run,
        "files": origin.files,
        "limitations": sentences.limitations(evidence),
    }
    if call:
        outer["call"] = call
    return strict(outer)


def around(bench: dict[str, Any], evidence: Evidence) -> Report:
    """The outer object for a bare `bench_report`."""
    outer = {"worked": False, "verdict": sentences.verdict(evidence), "metrics": {}, "bench_report": bench}
    outer |= {"how_to_run": "", "files": [], "limitations": ""}
    return outer | verdicts(evidence.verdict, evidence.conclusion.mechanism_ok) | {"system_judged": True}


def with_confidence(report: Report, confidence: float) -> Report:
    return report | {"confidence": confidence}


def audited(report: Report, found: Evidence) -> Report:
    """With an audit's findings beside the stated figures. A warning that it kept stays as it was written."""
    bench, conclusion = report["bench_report"], found.conclusion
    written = {read.warning(entry): entry for entry in items(bench.get("warnings"))}
    findings = {
        "audit": {
            "comparison": found.test.to_dict(),
            **verdicts(conclusion.verdict, conclusion.mechanism_ok),
        },
        "warnings": [written.get(warning) or dataclasses.asdict(warning) for warning in conclusion.warnings],
        "trusted": conclusion.trusted,
    }
    return report | {"bench_report": bench | findings}


def verdicts(verdict: str, confirmed: bool | None) -> dict[str, Any]:
    """The outer verdicts."""
    return {
        "worked": verdict == BETTER,
        "system_verdict": "worked" if verdict == BETTER else "partial" if confirmed else "failed",
        "practical_verdict": {BETTER: "helps", WORSE: "harms"}.get(verdict, "inconclusive"),
        "mechanism_ok": None if confirmed is None else int(confirmed),
    }


def check(checked: Checked) -> dict[str, Any]:
    found, outcome = checked
    entry = {
        "name": found.name,
        "by_construction": found.by_construction,
        "predicted": str(found.claim),
        "observed": outcome.mean,
        "per_seed": found.values.tolist(),
        "confirmed": outcome.confirmed,
    }
    entry |= {name: value for name, value in vars(found.claim).items() if value is not None}
    if outcome.span:
        entry["range"] = list(map(float, outcome.span))
    if found.rival is not None:
        entry["baseline_observed"] = outcome.rival_mean
        entry["baseline_per_seed"] = found.rival.tolist()
        entry["p_value"] = outcome.p_value
    if found.drawing:
        entry["picture"] = stored(found.drawing)
    return entry


def secondary(found: TestedMetric) -> dict[str, Any]:
    entry = {"name": found.name, "metric_direction": f"{found.direction} is better"}
    if found.test is None:
        return entry | {"unavailable": found.unavailable}
    baseline, idea = map(_scores, found.scores)
    return entry | {"baseline": baseline, "idea": idea, "comparison": found.test.to_dict()}


def challenge(found: challenges.Challenge) -> dict[str, Any]:
    entry = {name: value for name, value in vars(found).items() if name != "rematch"}
    if found.rematch is None:
        return entry
    seeds, scores, test, faults = found.rematch
    baseline, idea = map(_scores, scores)
    return entry | {
        "seeds": seeds,
        "baseline": baseline,
        "idea": idea,
        "comparison": test.to_dict(),
        "doubts": faults,
    }


def _bench(evidence: Evidence) -> dict[str, Any]:
    (baseline, idea), conclusion = evidence.arms, evidence.conclusion
    environment, closed = evidence.provenance.environment, progress.gap_closed(evidence)
    return {
        "bench_version": BENCH_VERSION,
        **stored(evidence.task, "direction", "budget"),
        "metric_direction": f"{evidence.task.direction} is better",
        "model": baseline.details.model,
        "n_seeds": evidence.n,
        "baseline": _arm(baseline) | {"full": _scores(baseline.scores)},
        "idea": _arm(idea) | _scores(idea.scores),
        "comparison": evidence.test.to_dict(),
        "mechanism_signature": {
            "checks": list(map(check, evidence.checks)),
            "confirmed": conclusion.mechanism_ok,
        },
        "secondary_metrics": list(map(secondary, evidence.secondary)),
        "stage2_protocol": {
            **stored(evidence.task.budget),
            **stored(evidence.protocol, "by_validation"),
            "tuned_by": "validation" if evidence.protocol.by_validation else None,
            "baseline_grid": baseline.tuning.tried,
            "idea_grid": idea.tuning.tried,
        },
        "challenges": list(map(challenge, evidence.challenges)),
        "robust": challenges.robust(evidence.challenges),
        "other_lengths": evidence.other_lengths,
        "table": evidence.runs.table,
        "equivalent_training": evidence.equivalent_training,
        "gap_closed": closed and {"share": closed[0], "ci95": closed[1]},
        **stored(evidence.runs.controls),
        **stored(environment, "timings"),
        "timings": {
            **environment.timings,
            "baseline": baseline.details.timings,
            "idea": idea.details.timings,
        },
        "warnings": list(map(dataclasses.asdict, conclusion.warnings)),
        "trusted": conclusion.trusted,
    }


def _arm(arm: ArmRuns) -> dict[str, Any]:
    tuning, details = arm.tuning, arm.details
    return {
        "name": arm.name,
        **stored(details._replace(logs=details.logs and of_first_seeds(details.logs)), "timings"),
        **stored(tuning, "tried"),
        "training": sentences.training(arm),
        "curve": stored(details.curve or Curve(*np.zeros((4, 0)))),
        "sweep": list(map(_trial, tuning.sweep)),
        "pilot_sweep": list(map(_trial, tuning.settings)),
        "per_seed_sweep": [stored(rates, "chosen") for rates in tuning.rates],
        "lr_sensitivity": {"third": tuning.sensitivity(1 / 3), "triple": tuning.sensitivity(3)},
    }


def of_first_seeds(logs: Logs) -> Logs:
    """The logs of as many seeds as fit."""
    n = max(1, _MOST_LOGGED // (len(logs.steps) * len(logs.values)))
    return logs._replace(values={name: rows[:n] for name, rows in logs.values.items()})


def _trial(trial: ConfigScores) -> dict[str, Any]:
    return {"cfg": trial.config, **_scores(trial.scores), "diverged": int((~np.isfinite(trial.scores)).sum())}


def _scores(scores: np.ndarray) -> dict[str, Any]:
    mean, std = mean_and_std(scores)
    return {"mean": mean, "std": std, "per_seed": scores.tolist(), "n": len(scores)}
