"""What an effect is worth in training or in distance from the floor, and how the training went."""

import math
from collections.abc import Iterator

import numpy as np

from jbench._evidence.evidence import Evidence
from jbench._evidence.progress import gap_closed, validation_curves
from jbench._stats import curves
from jbench._stats.paired import BETTER, NO_WIN

_QUICKLY = 0.1  # of the score, in the last quarter of the steps


def line(evidence: Evidence) -> str | None:
    """What the effect is worth, if the verdict has found one. A figure on the other side of 1 is left out."""
    if evidence.verdict == NO_WIN:
        return None
    found = evidence.equivalent_training
    disagrees = found and found.ratio is not None and (found.ratio > 1) != (evidence.verdict == BETTER)
    return (None if disagrees else equivalent_line(evidence)) or floor_line(evidence)


def equivalent_line(evidence: Evidence) -> str | None:
    if evidence.test.is_rounding or not (evidence.other_lengths and (found := evidence.equivalent_training)):
        return None
    ran = np.array(evidence.other_lengths.steps) / evidence.task.budget.steps
    under, over = f"under {ran[0]:.2g}", f"over {ran[-1]:.2g}"
    if found.ratio is None:
        is_ahead = evidence.task.sign * (evidence.test.delta_mean or 0) < 0
        return f"the baseline needs {over if is_ahead else under} times its training to match the idea"
    low = under if found.low is None else f"{math.floor(100 * found.low) / 100:.2f}"
    high = over if found.high is None else f"{math.ceil(100 * found.high) / 100:.2f}"
    return f"the baseline needs {found.ratio:.2f} times its training to match the idea ({low} to {high})"


def blunt_line(evidence: Evidence) -> str | None:
    """Why there is no win, if even a perfect model would hardly have shown one."""
    mean, visible = evidence.baseline.mean, evidence.test.mde_80
    if evidence.verdict != NO_WIN or evidence.task.floor is None or not mean or not visible:
        return None
    gap = max(0.0, evidence.task.sign * (mean - evidence.task.floor))
    if gap >= 2 * visible:
        return None
    remedy = "Use a harder track, or more seeds" if evidence.test.narrows_with_seeds else "Use a harder track"
    return (
        f"the track leaves too little room: a perfect model would gain {gap / abs(mean):.1%}, and these "
        f"seeds need {visible / abs(mean):.1%} to show a gain. {remedy}"
    )


def floor_line(evidence: Evidence) -> str | None:
    if evidence.verdict != BETTER or not (closed := gap_closed(evidence)):
        return None
    floor = f"the best possible {evidence.task.metric}, {evidence.task.floor:.3g}"
    share = "all" if closed[0] > 0.995 else f"{closed[0]:.0%}"
    return f"the idea closes {share} of the baseline's gap to {floor}"


def notes(evidence: Evidence) -> Iterator[str]:
    if (both := validation_curves(evidence)) is None:
        return
    gains = {arm.role: curves.late_gain(*curve) for arm, curve in zip(evidence.arms, both, strict=True)}
    # With fresh data every baseline is still improving, so that is not worth a note.
    if not (evidence.other_lengths or evidence.task.budget.fresh_data) and (
        quick := [f"the {role}'s by {min(gain, 0.99):.0%}" for role, gain in gains.items() if gain > _QUICKLY]
    ):
        yield (
            f"Validation scores were still improving quickly in the last quarter, {' and '.join(quick)}, so "
            "a longer training may give another verdict."
        )
    (steps, baseline), (own_steps, idea) = both
    if evidence.verdict != NO_WIN and np.array_equal(steps, own_steps):
        leader = (idea, baseline) if evidence.verdict == BETTER else (baseline, idea)
        if leads := curves.closing(steps, *leader):
            yield "The gap was closing: {:.0%} halfway, and {:.0%} at the end.".format(*leads)
