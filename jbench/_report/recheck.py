"""Holding a report's stated figures against its own scores."""

import dataclasses
import math
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from jbench._evidence import challenges, faults
from jbench._evidence.evidence import Checked, Conclusion, Evidence
from jbench._report import read, spellings, write
from jbench._report.fields import flag, items, number, table, tables, text
from jbench._report.read import Report
from jbench._runs.table import ArmRuns, ResultWarning
from jbench._stats import signflip
from jbench._stats.mechanism import all_confirmed, judge_check
from jbench._stats.paired import ALPHA, BETTER, NO_WIN, WORSE, mean_and_std
from jbench._stats.plateau import safest

Differences = Iterator[tuple[str, Any, Any]]  # a figure's name, its stated value and its true one
_ROUNDED_FACTOR = 1e-3  # the harness before jbench rounds the t factor of mde to 2.365
_NEAR = math.log(6)  # a little over the step of the coarse search in jbench 0.4
_FIGURES = ("delta_mean", "delta_rel_pct", "sd_diff", "mde", "mde_rel_pct", "mde_80", "mde_80_rel_pct")
_COUNTS = (
    "idea_wins",
    "n_pairs",
    "ties",
    "baseline_diverged",
    "idea_diverged",
    "seeds_needed",
    "win_probability",
)


def audit(report: Report, stated: Evidence) -> Evidence:
    """The evidence with the verdict that its scores give, and every warning that it calls for."""
    found = [
        *_mismatches(report, stated),
        *_tuned_on_test(stated),
        *faults.find(stated.runs, stated.challenges),
    ]
    codes = {warning.code for warning in found}
    kept = [warning for warning in stated.conclusion.warnings if warning.code not in codes]
    conclusion = Conclusion.of(stated.test, stated.conclusion.mechanism_ok, found + kept)
    return dataclasses.replace(stated, conclusion=conclusion)


def _mismatches(report: Report, evidence: Evidence) -> list[ResultWarning]:
    """One warning that lists every stated figure or verdict that the scores do not give."""
    wrong = [
        f"{name} is {_shown(stated)} but the scores give {_shown(true)}"
        for name, stated, true in _differing(report, evidence)
    ]
    if not wrong:
        return []
    more = f"; and {len(wrong) - 6} more" if len(wrong) > 6 else ""
    return [ResultWarning("mismatch", f"{'; '.join(wrong[:6])}{more}. Run the comparison again.", True)]


def _tuned_on_test(evidence: Evidence) -> list[ResultWarning]:
    """A sweep mean that is the mean of the first 4 test seeds, or of all of them."""
    tuning = evidence.protocol.tuning_seeds
    has_own_seeds = tuning and not any(seed in evidence.protocol.seeds for seed in tuning)
    if evidence.idea.tuning.rates or evidence.idea.tuning.effort or has_own_seeds:
        return []
    for arm in evidence.arms:
        for count in (4, evidence.n):
            mean = mean_and_std(arm.scores[:count])[0]
            if mean is not None and any(
                t.mean is not None and _agrees(t.mean, mean, 0, digits=5) for t in arm.tuning.sweep
            ):
                certain = not _discrete(np.concatenate([other.scores for other in evidence.arms]))
                which = f"all {evidence.n}" if count >= evidence.n else "the first 4"
                chance = "" if certain else " These scores are discrete, so it may be chance."
                message = (
                    f"{'Tuning used' if certain else 'It is possible that tuning used'} the test scores: a "
                    f"sweep mean of the {arm.role} equals its mean over {which} test seeds.{chance} That "
                    "favours the arm with more configurations. Tune on separate seeds."
                )
                return [ResultWarning("tuned_on_test", message, certain and evidence.test.verdict == BETTER)]
    return []


def _differing(report: Report, evidence: Evidence) -> Differences:
    bench = report["bench_report"]
    test, stated = evidence.test, table(bench.get("comparison"))
    noise = max(_noise(arm.scores) for arm in evidence.arms)
    percent_noise = 100 * noise / abs(evidence.baseline.mean or math.inf)
    yield from _differing_figure(bench, "n_seeds", evidence.n, 0)
    for arm in evidence.arms:
        summary, owner = spellings.test_scores(bench, arm.role), f"the {arm.role}'s "
        yield from _differing_figure(summary, "mean", arm.mean, _noise(arm.scores), owner)
        yield from _differing_figure(summary, "std", arm.std, _noise(arm.scores), owner)
        yield from _differing_figure(summary, "n", len(arm.scores), 0, owner)
    for key in _FIGURES:
        true, slack = getattr(test, key), percent_noise if key.endswith("pct") else noise
        if "mde" in key:
            slack += _ROUNDED_FACTOR * abs(true or 0)
        yield from _differing_figure(stated, key, true, slack)
    for key in _COUNTS:
        yield from _differing_figure(stated, key, getattr(test, key), 0)
    lists = {
        "per_seed_diffs": noise,
        "ci95": noise,
        "ci95_rel_pct": percent_noise,
        "ratio_ci95": percent_noise / 100,
        "win_probability_ci95": 0,
    }
    for key, slack in lists.items():
        found, derived = items(stated.get(key)), getattr(test, key) or ()
        if key in stated and len(found) != len(derived):
            yield f"the length of {key}", len(found), len(derived)
        elif key in stated:
            pairs = enumerate(zip(found, derived, strict=True))
            yield from ((f"{key}[{i}]", a, b) for i, (a, b) in pairs if not _agrees(a, b, slack))
    for arm in evidence.arms:
        yield from _differing_rates(evidence.task.direction, arm)
        for trial in (*arm.tuning.sweep, *arm.tuning.settings):
            if len(trial.scores) and not _agrees(trial.mean, true := mean_and_std(trial.scores)[0], 0):
                yield f"a sweep mean of the {arm.role}", trial.mean, true
    yield from _differing_verdicts(report, evidence)
    yield from _differing_extras(report, evidence)


def _differing_figure(
    stated: dict[str, Any], key: str, true: Any, slack: float, owner: str = ""
) -> Differences:
    if key in stated and not _agrees(stated[key], true, slack):
        yield owner + key, stated[key], true


def _differing_rates(direction: str, arm: ArmRuns) -> Differences:
    """Each seed's learning rate must be one that the search behind the report could have chosen.

    Today all seeds at one setting share it. In jbench 0.4 it was near the seed's best or the other seeds'.
    Before that each seed searched alone, and kept its best or the safest one that ties.
    """
    possible_gain = arm.tuning.possible_gain
    for rates in arm.tuning.rates:
        losses = np.nan_to_num(rates.scores if direction == "lower" else -rates.scores, nan=np.inf)
        best = rates.lrs[losses == losses.min()]
        others = rates.lrs[[safest(losses)]]
        if possible_gain and possible_gain.by_neighbours:
            best = others = rates.lrs if arm.tuning.settings else np.array([arm.tuning.lr or best[0]])
        elif possible_gain:
            of_others = [other.chosen for other in arm.tuning.rates if other is not rates]
            landmarks = [*best, *of_others, arm.tuning.lr or best[0]]
            distances = np.abs(np.log(rates.lrs[:, None] / landmarks)).min(axis=1)
            others = rates.lrs[np.isfinite(rates.scores) & (distances < _NEAR)]
        if rates.chosen not in [*best, *others]:
            yield f"a seed's lr in the {arm.role}", rates.chosen, float(best[0])


def _differing_verdicts(report: Report, evidence: Evidence) -> Differences:
    test, stated = evidence.test, table(report["bench_report"].get("comparison"))
    p, verdict = number(stated.get("p_value")), test.verdict
    if "p_value" in stated and (
        p is None or not (abs(p - test.p_value) <= _p_slack(stated, evidence) or _agrees(p, test.p_value, 0))
    ):
        yield "p_value", stated["p_value"], test.p_value
    elif p is not None and (p < ALPHA) != (test.p_value < ALPHA):  # its sampled p fell just across the line
        improved = ((test.delta_mean or 0) < 0) == (evidence.task.direction == "lower")
        verdict = NO_WIN if p >= ALPHA else BETTER if improved else WORSE
    derived = write.verdicts(verdict, evidence.conclusion.mechanism_ok)
    claims = [(stated, "verdict", verdict), (stated, "system_worked", verdict == BETTER)]
    claims += [(report, key, derived[key]) for key in ("worked", "system_verdict", "practical_verdict")]
    claims += [(table(stated.get("equivalence")), "equivalent", test.equivalent)]
    claims += [(stated, "non_inferior", test.non_inferior)]
    yield from ((key, holder[key], true) for holder, key, true in claims if holder.get(key, true) != true)
    confirmed = flag(spellings.signature(report).get("confirmed"))
    mechanism_ok = evidence.conclusion.mechanism_ok
    if None not in (confirmed, mechanism_ok) and confirmed != mechanism_ok:
        yield "mechanism_ok", report["mechanism_ok"], int(bool(confirmed))


def _noise(scores: np.ndarray) -> float:
    """How far off a figure may be if it was worked out in float32, or before the scores were rounded."""
    finite = scores[np.isfinite(scores)].tolist()
    size = max(map(abs, finite), default=0.0)
    return 2e-7 * size + min(3 * min(map(_half_last_place, finite), default=0.0), 1e-4 * size)


def _half_last_place(value: float) -> float:
    return 0.5 * 10.0 ** min(int(Decimal(repr(value)).as_tuple().exponent), 300)


def _differing_extras(report: Report, evidence: Evidence) -> Differences:
    """Mechanism checks and secondary metrics, where the report keeps their per-seed values."""
    outcomes, mechanism_ok = [], evidence.conclusion.mechanism_ok
    stated_checks = tables(spellings.signature(report).get("checks"))
    for stated, (check, _) in zip(stated_checks, evidence.checks, strict=True):
        if len(check.values) == evidence.n:
            rival = check.rival if check.rival is not None and len(check.rival) == evidence.n else None
            outcome = judge_check(check.claim, check.values, rival, evidence.test)
            outcomes.append(outcome.confirmed)
            true = write.check(Checked(check._replace(rival=rival, drawing=None), outcome))
            yield from _differing_keys(f"check {check.name!r:.40}", stated, true)
    if outcomes and len(outcomes) == len(evidence.checks) and all_confirmed(outcomes) != mechanism_ok:
        yield "the mechanism", mechanism_ok, all_confirmed(outcomes)
    bench = report["bench_report"]
    for stated, challenge in zip(tables(bench.get("challenges")), evidence.challenges, strict=True):
        yield from _differing_keys(f"challenge {challenge.name!r:.40}", stated, write.challenge(challenge))
    if bench.get("robust") != (stands := challenges.robust(evidence.challenges)):
        yield "robust", bench.get("robust"), stands
    entries = tables(bench.get("secondary_metrics"))
    for stated, metric in zip(entries, evidence.secondary, strict=True):
        true = write.secondary(metric)
        for part in ("comparison", *read.ROLES):
            yield from _differing_keys(metric.name, table(stated.get(part)), true.get(part, {}))


def _differing_keys(owner: str, stated: dict[str, Any], true: dict[str, Any]) -> Differences:
    for key, value in true.items():
        if key in stated and isinstance(value, float | int | None) and not isinstance(value, bool):
            agrees = _agrees(stated[key], value, 0)
        else:
            agrees = key not in ("verdict", "confirmed", "outcome") or stated.get(key, value) == value
        if not agrees:
            yield f"{key} of {owner}", stated[key], value


def _p_slack(stated: dict[str, Any], evidence: Evidence) -> float:
    """Five standard errors of a p-value from 20,000 sign flips, unless the report names its test."""
    if text(stated.get("test")):
        return 1e-9
    p, samplers = evidence.test.p_value, 1 + (evidence.n > signflip.MAX_EXACT)
    return 5 * math.sqrt(samplers * p * (1 - p) / signflip.FLIPS) + 3 / signflip.FLIPS


def _agrees(stated: Any, true: float | None, slack: float, digits: int = 3) -> bool:
    """Equal within `slack`, or after rounding to the digits stated, if those are `digits` or more."""
    value = number(stated)
    if value is None or true is None:
        return stated is None and true is None
    rounding = 0 if isinstance(true, int) else min(_half_last_place(value), 5 * 10.0**-digits * abs(true))
    return abs(value - true) <= slack + 1e-6 * abs(true) + rounding * 1.001


def _discrete(scores: np.ndarray) -> bool:
    """Whether the scores look like counts out of one total, as accuracies and percentages do."""
    values = np.unique(np.abs(scores[np.isfinite(scores)]))
    if len(values) <= len(scores) // 2 or (values % 1 == 0).all():
        return True
    totals = np.arange(1, 20_001)
    shares = values / 100 if values.max() > 1 else values
    for share in shares:
        counts = totals * min(share, 1e6)
        totals = totals[np.abs(counts - counts.round()) <= 2e-7 * counts]
    return len(totals) > 0 and values.max() <= 100


def _shown(value: Any) -> str:
    return f"{value:.7g}" if isinstance(value, float) else "null" if value is None else f"{value!r:.40}"
