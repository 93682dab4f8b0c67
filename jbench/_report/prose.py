"""A report's figures as sentences, for its own prose fields and for every view."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._report.study import ArmRecord, Study, items, number
from jbench._stats.paired import BETTER, NO_WIN, WORSE
from jbench._stats.power import unseen_failure_rate


def figure(value: float | None, sign: str = "") -> str:
    if value is None:
        return "n/a"
    digits = 7 if 0.9999 < value < 1 else 4  # a radius just below 1 must not read as 1
    return f"{value:{sign}.{digits}g}"


def percent(value: float | None) -> str:
    if value is None:
        return "n/a"
    return f"{value:+,.0f}%" if 1000 <= abs(value) < 1e7 else f"{value:+.3g}%" if value else "0%"


def interval(ends: Sequence[float | None] | None, relative: bool = False) -> str:
    if not ends:
        return "n/a"
    return " to ".join(percent(end) if relative else figure(end, "+") for end in ends)


def config(values: Mapping[str, Any]) -> str:
    return (
        ", ".join(f"{k}={v:g}" if type(v) is float else f"{k}={v}" for k, v in values.items())
        or "not recorded"
    )


def title(study: Study) -> str:
    against = "" if study.baseline.name == "baseline" else f" against {study.baseline.name}"
    return f"{study.idea.name}{against} on {study.track}"


def effect(study: Study) -> str:
    test = study.test
    if test.delta_mean is None:
        return f"undefined, because {test.baseline_diverged + test.idea_diverged} test runs diverged"
    absolute = figure(test.delta_mean, "+")
    if test.delta_rel_pct is None:
        return absolute + (f" (95% interval {interval(test.ci95)})" if test.ci95 else "")
    if test.ci95_rel_pct is None:
        return f"{percent(test.delta_rel_pct)}, or {absolute} (too few seeds for an interval)"
    return f"{percent(test.delta_rel_pct)} (95% interval {interval(test.ci95_rel_pct, True)}), or {absolute}"


def wins(study: Study) -> str:
    test = study.test
    low, high = test.win_probability_ci95
    tied = f", {test.ties} tied" if test.ties else ""
    chance = f"{test.win_probability:.0%} ({low:.0%} to {high:.0%})"
    return f"{test.idea_wins} of {test.n_pairs} seeds{tied}; chance on a new seed {chance}"


def p_value(study: Study) -> str:
    looks = items(study.protocol.get("looks"))
    if len(looks) > 1 and study.n in looks:
        return f"{study.p_value:.3g} (sequential; stopped at look {looks.index(study.n) + 1} of {len(looks)})"
    return f"{study.p_value:.3g} " + (
        f"({study.test.test})" if study.p_value == study.test.p_value else "(as recorded)"
    )


def power(study: Study) -> str | None:
    """What a result that is not significant leaves open."""
    test = study.test
    if study.verdict != NO_WIN or not test.mde_80:
        return None
    if test.is_rounding:
        return f"a mean difference below {100 * test.min_effect:g}% counts as rounding"
    size = figure(test.mde_80) if test.mde_80_rel_pct is None else percent(test.mde_80_rel_pct).lstrip("+")
    needed = (
        f"; the observed one needs about {test.seeds_needed:,}" if (test.seeds_needed or 0) > study.n else ""
    )
    fixed = " fixed in advance" if test.alpha_share < 1 else ""
    return f"{study.n} seeds{fixed} find an effect of {size} four times in five{needed}"


def equivalence(study: Study) -> str | None:
    if not study.test.equivalence:
        return None
    margin = f"{100 * study.test.equivalence['margin']:g}%"
    return (
        f"no difference larger than {margin}"
        if study.test.equivalent
        else f"a difference of {margin} is not ruled out"
    )


def mechanism(study: Study) -> str:
    if study.mechanism_ok is None:
        return "undecided" if study.signature.get("checks", study.signature) else "not checked"
    if study.mechanism_ok and study.checks and all(check.get("by_construction") for check in study.checks):
        return "confirmed, by construction only"
    return "confirmed" if study.mechanism_ok else "not confirmed"


def verdict(study: Study) -> str:
    distrust = " This result is not trusted; see its warnings." if study.trusted is False else ""
    margin = f" Equivalence: {found}." if (found := equivalence(study)) else ""
    return (
        f"{title(study)}: {study.verdict}. The change in {study.metric} ({study.direction} is better) was "
        f"{effect(study)}. The idea won {study.test.idea_wins} of {study.n} paired seeds, "
        f"p = {study.p_value:.3g}.{margin} Mechanism: {mechanism(study)}.{distrust}"
    )


def arm(study: Study, record: ArmRecord) -> str:
    return (
        f"Mean test {study.metric} {figure(record.mean)}, std {figure(record.std)}, at "
        f"{config(record.config)}, the best of {len(record.sweep)} configurations by validation."
    )


def scope(study: Study) -> str:
    epochs = study.protocol.get("epochs")
    return f"Only the {study.track} track was tested, for {epochs} epochs on {study.n} paired seeds."


def notes(study: Study) -> list[str]:
    """Limits of the result that are no fault in it."""
    found = []
    if study.verdict == BETTER:
        found.append(
            f"{study.n} seeds cannot rule out a failure of the idea that strikes up to "
            f"{100 * unseen_failure_rate(study.n):.2g}% of seeds; a large one would undo the win."
        )
    if (
        study.verdict == WORSE
        and study.baseline.lr
        and study.idea.lrs
        and study.baseline.lr not in study.idea.lrs
    ):
        found.append(
            f"The idea never tried the baseline's chosen lr, {study.baseline.lr:g}, which alone can decide a "
            "close result. Add it to grid."
        )
    if rows := number(study.bench.get("data_set_rows")):
        found.append(
            f"All seeds share one finite data set of {rows:,.0f} rows, so the verdict is about that data set."
        )
    for record in study.arms:
        if failed := sum(bool(np.isnan(trial.scores).any()) for trial in record.sweep):
            found.append(
                f"In tuning, {failed} of the {record.role}'s {len(record.sweep)} configurations "
                "diverged and ranked last."
            )
    if study.trusted is None:
        found.append("This report carries no warnings of its own; jbench audit checks it.")
    return found
