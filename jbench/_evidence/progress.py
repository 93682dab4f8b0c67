"""The course of the training, and the room that was left."""

import math
from typing import NamedTuple

import numpy as np

from jbench._evidence.evidence import Evidence
from jbench._stats import curves, power
from jbench._stats.curves import Median


class SpeedUp(NamedTuple):
    """How much sooner the idea reaches the baseline's final validation score than the baseline does.

    A ratio is 0 on a seed where the idea never does, and `idea_steps` is then infinite.
    """

    idea_steps: Median
    in_steps: Median
    in_work: Median | None


def speed_up(evidence: Evidence) -> SpeedUp | None:
    if (both := validation_curves(evidence)) is None or evidence.task.source != "track":
        return None
    goals = both[0][1][:, -1]
    needed = [curves.steps_to(goals, steps, curve) for steps, curve in both]
    work = [
        arm.details.work.outside + arm.details.work.steps * own / steps[-1]
        for arm, own, (steps, _) in zip(evidence.arms, needed, both, strict=True)
        if arm.details.work and arm.details.work.steps > 0
    ]
    in_work = Median.of(work[0] / work[1]) if len(work) == 2 else None
    return SpeedUp(Median.of(needed[1]), Median.of(needed[0] / needed[1]), in_work)


def gap_closed(evidence: Evidence) -> tuple[float, tuple[float, float] | None] | None:
    """The share of the baseline's distance from the floor that the idea removes, with its interval.

    None unless the baseline is clearly short of the floor: test scores are samples, and the floor is not.
    """
    mean, std, test = evidence.baseline.mean, evidence.baseline.std, evidence.test
    if (
        evidence.task.floor is None
        or mean is None
        or std is None
        or test.delta_mean is None
        or evidence.n < 2
    ):
        return None
    gap = evidence.task.floor - mean
    if -evidence.task.sign * gap <= power.t_factor(evidence.n) * std / math.sqrt(evidence.n - 1):
        return None
    ends = sorted(end / gap for end in test.ci95 or ())
    return test.delta_mean / gap + 0.0, (ends[0], ends[1]) if ends else None


def validation_curves(evidence: Evidence) -> list[tuple[np.ndarray, np.ndarray]] | None:
    """Each arm's steps and errors, unless one has none or has diverged."""
    found = []
    for arm in evidence.arms:
        if arm.details.progress is None:
            return None
        steps, scores = map(np.asarray, arm.details.progress)
        if not np.isfinite(scores[:, -1]).all():
            return None
        found.append((steps, evidence.task.sign * scores))
    return found
