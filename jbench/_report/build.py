"""From the evidence of a comparison to a version 1 report."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._report import doubts, prose
from jbench._report.reader import strict
from jbench._report.study import BENCH_VERSION, Study
from jbench._stats.mechanism import all_confirmed, overall
from jbench._stats.paired import PairedTest, judge, mean_and_std

_CURVE_POINTS = 200


@dataclasses.dataclass
class ArmEvidence:
    name: str
    model: str
    defaults: dict[str, Any]
    configs: list[dict[str, Any]]
    validation: Sequence[np.ndarray]
    best: int
    scores: np.ndarray
    curves: np.ndarray
    n_params: int
    timings: dict[str, float]


@dataclasses.dataclass(frozen=True)
class Secondary:
    """Both arms' scores on another metric, or the reason there are none."""

    direction: str
    scores: tuple[np.ndarray, ...] | str


@dataclasses.dataclass(frozen=True)
class Evidence:
    arms: Sequence[ArmEvidence]
    test: PairedTest
    metric: str
    direction: str
    secondary: Mapping[str, Secondary]
    checks: list[dict[str, Any]]
    constant: np.ndarray | None
    same_program: bool
    test_seeds: list[int]
    tuning_seeds: list[int]
    looks: dict[int, float]
    context: dict[str, Any]
    timings: dict[str, Any]


def report(evidence: Evidence) -> dict[str, Any]:
    """The outer object, in strict JSON types, with its warnings and prose."""
    (baseline, idea), context, test = evidence.arms, evidence.context, evidence.test
    confirmed = all_confirmed(check["confirmed"] for check in evidence.checks)
    bench = {
        "bench_version": BENCH_VERSION,
        "track": context["track"],
        "model": baseline.model,
        "metric": evidence.metric,
        "metric_direction": f"{evidence.direction} is better",
        "n_seeds": test.n_pairs,
        "baseline": _arm(baseline) | {"full": _scores(baseline.scores)},
        "idea": _arm(idea) | _scores(idea.scores),
        "comparison": test.to_dict(),
        "mechanism_signature": {"checks": evidence.checks, "confirmed": confirmed},
        "secondary_metrics": [_secondary(name, found, test) for name, found in evidence.secondary.items()],
        "custom_track": context["custom_track"],
        "stage2_protocol": context["budget"]
        | {
            "baseline_grid": baseline.configs,
            "idea_grid": idea.configs,
            "paired_seeds": evidence.test_seeds,
            "tuning_seeds": evidence.tuning_seeds,
            "tuned_by": "validation",
            "looks": list(evidence.looks),
        },
        "constant_score": None if evidence.constant is None else mean_and_std(evidence.constant)[0],
        "same_program": evidence.same_program,
        "data_set_rows": context["data_set_rows"],
        "timings": evidence.timings | {"baseline": baseline.timings, "idea": idea.timings},
        **context["environment"],
    }
    verdicts = overall(test.verdict, confirmed)
    outer = strict({"worked": verdicts["worked"], "verdict": "", "metrics": {}, "bench_report": bench})
    outer |= {"how_to_run": context["how_to_run"], "files": context["files"], "limitations": ""}
    outer |= verdicts | {"system_judged": True}
    doubts.attach(outer["bench_report"], doubts.find(Study(outer)))
    study = Study(outer)
    return outer | {
        "verdict": prose.verdict(study),
        "metrics": {arm.role: prose.arm(study, arm) for arm in study.arms},
        "limitations": " ".join([prose.scope(study), *prose.notes(study)]),
    }


def _arm(arm: ArmEvidence) -> dict[str, Any]:
    sweep = [
        {"cfg": config, **_scores(scores), "diverged": int((~np.isfinite(scores)).sum())}
        for config, scores in zip(arm.configs, arm.validation, strict=True)
    ]
    return {
        "name": arm.name,
        "model": arm.model,
        "n_params": arm.n_params,
        "defaults": arm.defaults,
        "best_cfg": arm.configs[arm.best],
        "sweep": sweep,
        "curve": curve_band(arm.curves),
    }


def _scores(scores: np.ndarray) -> dict[str, Any]:
    mean, std = mean_and_std(scores)
    return {"mean": mean, "std": std, "per_seed": scores.tolist(), "n": len(scores)}


def curve_band(curves: np.ndarray) -> dict[str, list[float]]:
    """The median and the range over seeds of the training loss, at each epoch where any is finite."""
    epochs = np.unique(np.linspace(0, curves.shape[1] - 1, _CURVE_POINTS).round().astype(int))
    epochs = epochs[np.isfinite(curves[:, epochs]).any(axis=0)]
    finite = np.where(np.isfinite(curves), curves, np.nan)[:, epochs]
    band = {"epoch": (epochs + 1).tolist()}
    for name, reduce in (("median", np.nanmedian), ("low", np.nanmin), ("high", np.nanmax)):
        band[name] = [float(f"{value:.6g}") for value in reduce(finite, axis=0)]  # type: ignore[operator]
    return band


def _secondary(name: str, found: Secondary, test: PairedTest) -> dict[str, Any]:
    entry = {"name": name, "metric_direction": f"{found.direction} is better"}
    if isinstance(found.scores, str):
        return entry | {"unavailable": found.scores}
    baseline, idea = found.scores
    own = judge(baseline, idea, found.direction, None, test.min_effect, test.alpha_share)
    return entry | {"baseline": _scores(baseline), "idea": _scores(idea), "comparison": own.to_dict()}
