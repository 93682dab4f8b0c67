"""The course of the training, and the room that was left."""

import math

import numpy as np

from jbench._evidence.evidence import Evidence
from jbench._stats import power


def gap_closed(evidence: Evidence) -> tuple[float, tuple[float, float] | None] | None:
    """The share of the baseline's distance from the floor that the idea removes, with its interval.

    None unless the baseline is clearly short of the floor: test scores are samples, and the floor is not.
    """
    mean, std, test = evidence.baseline.mean, evidence.baseline.std, evidence.test
    floor = evidence.task.floor
    if floor is None or mean is None or std is None or test.delta_mean is None or evidence.n < 2:
        return None
    gap = floor - mean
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
