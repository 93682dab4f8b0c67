"""Whether the learning rates were tuned finely enough for the verdict."""

from collections.abc import Iterator

from jbench._runs.table import ArmRuns, PairedRuns, ResultWarning
from jbench._runs.tuning import PossibleGain, room_for_tuning
from jbench._stats.paired import BETTER
from jbench._support.names import listed


def find(runs: PairedRuns) -> Iterator[ResultWarning]:
    if any(arm.tuning.is_by_user for arm in runs.arms):
        return
    if not any(arm.tuning.possible_gain for arm in runs.arms):
        yield from _without_possible_gains(runs)
    for arm in runs.arms:
        if not (possible_gain := arm.tuning.possible_gain):
            continue
        is_old = not possible_gain.by_neighbours
        room = room_for_tuning(
            runs.test, arm.role, runs.baseline.mean, to_interval=is_old, whole_margin=is_old
        )
        if possible_gain.gain is None:
            yield _at_edge(arm, _remedy(runs, arm, possible_gain), breaks_trust=room is not None)
        elif room is not None and possible_gain.exceeds(room):
            limit = (
                "the gap between the arms is" if possible_gain.by_neighbours else "the gap may be as small as"
            )
            if arm is not runs.loser:
                limit = "the margin leaves"
            yield ResultWarning(
                "coarse_tuning",
                f"A better learning rate could improve the {arm.role}'s {runs.task.metric} by up to "
                f"{possible_gain.gain:.3g}, and {limit} {room:.3g}. {_remedy(runs, arm, possible_gain)}",
                True,
            )


def _remedy(runs: PairedRuns, arm: ArmRuns, possible_gain: PossibleGain) -> str:
    lrs = listed([f"{lr:.3g}" for lr in dict.fromkeys(possible_gain.next_lrs)])
    if runs.task.source == "table":
        return f"Run it at lr {lrs} too."
    if not arm.tuning.rates:
        return f"List lr {lrs} too, or leave lr out of the grids."
    if possible_gain.gain is None:
        return f"Raise any max_runs, or give the {runs.task.source} lrs near {lrs}."
    return "The search had no runs left. Use more seeds, which gives it more, and raise any max_runs."


def _at_edge(arm: ArmRuns, remedy: str, breaks_trust: bool) -> ResultWarning:
    lr, lrs = arm.tuning.lr or 0, arm.tuning.lrs
    seen = "is the only one tried" if len(lrs) == 1 else "is not clearly better than the last one tried"
    if len(lrs) > 1 and not lrs[0] < lr < lrs[-1]:
        seen = f"is the {'smallest' if lr <= lrs[0] else 'largest'} tried"
    message = f"The {arm.role}'s chosen lr, {lr:g}, {seen}, so it may be undertuned. {remedy}"
    return ResultWarning("grid_edge", message, breaks_trust)


def _without_possible_gains(runs: PairedRuns) -> Iterator[ResultWarning]:
    """The rule of reports before jbench 0.4, in which each seed searched alone among rates 3 times apart."""
    for arm in runs.arms:
        searches, lr, lrs = arm.tuning.rates, arm.tuning.lr, arm.tuning.lrs
        is_stuck = sum(search.at_edge for search in searches) > len(searches) / 4
        if is_stuck or (not searches and lr is not None and lrs and not lrs[0] < lr < lrs[-1]):
            yield _at_edge(arm, "Try a wider range of lr.", breaks_trust=arm is runs.loser)
    has_listed_rates = runs.protocol.by_validation and not runs.idea.tuning.rates and runs.idea.tuning.lr
    if runs.test.verdict == BETTER and has_listed_rates:
        yield ResultWarning(
            "listed_rates",
            "The learning rates came from a fixed list. One of them may happen to suit the idea better than "
            "any suits the baseline, and that alone can give a small win. Run the comparison again.",
        )
