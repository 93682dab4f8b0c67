"""Whether the learning rates were tuned finely enough for the verdict."""

import math
from collections.abc import Iterator

from jbench._evidence.figures import Effect
from jbench._runs.table import ArmRuns, Doubt, PairedRuns
from jbench._runs.tuning import Allowance
from jbench._stats.paired import BETTER, PairedTest
from jbench._support.names import listed


def find(runs: PairedRuns) -> Iterator[Doubt]:
    if any(arm.tuning.is_by_user for arm in runs.arms):
        return
    if not any(arm.tuning.allowance for arm in runs.arms):
        yield from _without_allowances(runs)
    margin = (runs.rule.margin or 0) * abs(runs.baseline.mean or 0)
    for arm in runs.arms:
        if not (allowance := arm.tuning.allowance):
            continue
        if allowance.gain is None:
            yield _at_edge(runs, arm, _remedy(runs, arm, allowance))
        elif arm is runs.loser and allowance.gain > 0 and allowance.gain >= (gap := _least_gap(runs.test)):
            yield Doubt(
                "coarse_tuning",
                f"A better rate could improve the {arm.role}'s {runs.task.metric} by up to "
                f"{allowance.gain:.3g}, and the gap between the arms may be as small as {gap:.3g}. "
                f"{_remedy(runs, arm, allowance)}",
                True,
            )
        elif _is_held_to_margin(runs, arm) and allowance.gain > margin:
            yield Doubt(
                "coarse_tuning",
                f"A better rate could give the {arm.role} up to {amount(runs, allowance.gain)}, which is "
                f"more than the margin. {_remedy(runs, arm, allowance)}",
                True,
            )


def _is_held_to_margin(runs: PairedRuns, arm: ArmRuns) -> bool:
    """Whether a finding of a tie, or that the idea is no worse, rests on this arm's tuning."""
    return bool(runs.test.equivalent or (runs.test.non_inferior and arm is runs.baseline))


def amount(runs: PairedRuns, gain: float) -> str:
    """A gain in the unit in which the effect is shown."""
    scores = [arm.scores for arm in runs.arms]
    unit = Effect.of(runs.test, runs.task.metric, scores).unit
    if unit == "%" and runs.baseline.mean:
        return f"{_two_digits(100 * gain / runs.baseline.mean)}%"
    if unit == "points":
        are_shares = max(own.max() for own in scores) <= 1
        return f"{_two_digits(100 * gain if are_shares else gain)} points"
    return f"{gain:.2g}"


def _two_digits(value: float) -> str:
    """Without an exponent, which the format `.2g` would give to 120."""
    rounded = float(f"{value:.2g}")
    return f"{rounded:g}"


def next_lrs(allowance: Allowance) -> str:
    return listed([f"{lr:.3g}" for lr in dict.fromkeys(allowance.next_lrs)])


def grid_of(arm: ArmRuns) -> str:
    return "grid" if arm.role == "idea" else "baseline_grid"


def _least_gap(test: PairedTest) -> float:
    """The interval's nearer end, since an error of tuning shifts the whole interval."""
    if test.delta_mean is None:
        return math.inf
    return min(map(abs, test.ci95 or [test.delta_mean]))


def _remedy(runs: PairedRuns, arm: ArmRuns, allowance: Allowance) -> str:
    lrs = next_lrs(allowance)
    if runs.task.source == "table":
        return f"Run it at lr {lrs} too."
    if not arm.tuning.rates:
        return f"List lr {lrs} too, or leave lr out of the grids."
    if allowance.gain is None:
        return f"Give the {runs.task.source} lrs near {lrs}, and raise any max_runs."
    return f"Use more seeds, and raise any max_runs. The rates to try next are {lrs}."


def _at_edge(runs: PairedRuns, arm: ArmRuns, remedy: str) -> Doubt:
    lr, lrs = arm.tuning.lr or 0, arm.tuning.lrs
    seen = "is the only one tried" if len(lrs) == 1 else "is not clearly better than the last one tried"
    if len(lrs) > 1 and not lrs[0] < lr < lrs[-1]:
        seen = f"is the {'smallest' if lr <= lrs[0] else 'largest'} tried"
    message = f"The {arm.role}'s chosen lr, {lr:g}, {seen}, so it may be undertuned. {remedy}"
    is_held = arm.tuning.allowance is not None and _is_held_to_margin(runs, arm)
    return Doubt("grid_edge", message, arm is runs.loser or is_held)


def _without_allowances(runs: PairedRuns) -> Iterator[Doubt]:
    """The rule of reports before jbench 0.4, in which each seed searched alone among rates 3 times apart."""
    for arm in runs.arms:
        searches, lr, lrs = arm.tuning.rates, arm.tuning.lr, arm.tuning.lrs
        is_stuck = sum(own.at_edge for own in searches) > len(searches) / 4
        if is_stuck or (not searches and lr is not None and lrs and not lrs[0] < lr < lrs[-1]):
            yield _at_edge(runs, arm, "Try a wider range of lr.")
    has_listed_rates = runs.protocol.by_validation and not runs.idea.tuning.rates and runs.idea.tuning.lr
    if runs.test.verdict == BETTER and has_listed_rates:
        yield Doubt(
            "listed_rates",
            "The learning rates came from a fixed list. One of them may happen to suit the idea better than "
            "any suits the baseline, and that alone can give a small win. Run the comparison again.",
        )
