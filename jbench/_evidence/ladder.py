"""The comparisons of a scale as the rungs of a ladder."""

import itertools
from collections.abc import Sequence

import numpy as np

from jbench._evidence.evidence import Evidence
from jbench._runs.table import Neighbour
from jbench._runs.task import Task
from jbench._stats.trend import Rung

_MORE_COMPUTE = 1.01


def as_error(task: Task, scores: np.ndarray) -> np.ndarray:
    """Scores as distances from perfect. A score where higher is better is taken to end at 1.

    It is then given half a test row more, so that a perfect accuracy has a logarithm.
    """
    if task.direction == "lower":
        return scores
    half_a_row = 0.5 / max(1, task.budget.n_test or 1000)
    return np.where(scores <= 1, 1 - scores + half_a_row, np.nan)


def as_errors(evidence: Evidence) -> list[np.ndarray]:
    return [as_error(evidence.task, arm.scores) for arm in evidence.arms]


def flops(comparisons: Sequence[Evidence]) -> list[float] | None:
    """Of the baseline's run on each rung. None unless they are known, and grow."""
    found = [work.total if (work := evidence.baseline.details.work) else 0.0 for evidence in comparisons]
    grows = all(0 < _MORE_COMPUTE * lower < upper for lower, upper in itertools.pairwise(found))
    return found if grows else None


def rungs(
    comparisons: Sequence[Evidence], sizes: Sequence[float], neighbours: Sequence[Neighbour | None]
) -> list[Rung]:
    """Where FLOP cannot be the compute, the sizes are."""
    counted = flops(comparisons)
    computes, found = counted or sizes, []
    for index, (evidence, neighbour) in enumerate(zip(comparisons, neighbours, strict=True)):
        task, beside = evidence.task, abs(index - 1)
        compute, scores = computes[beside], comparisons[beside].baseline.scores
        if neighbour and counted:
            compute, scores = neighbour
        elif task.arguments != comparisons[beside].task.arguments:
            scores = np.full(evidence.n, np.nan)
        floor = None if task.floor is None else float(as_error(task, np.array(task.floor)))
        baseline, idea = as_errors(evidence)
        others = as_error(task, scores)
        found.append(Rung(computes[index], floor, baseline, idea, compute, others, evidence.test.shared_rows))
    return found
