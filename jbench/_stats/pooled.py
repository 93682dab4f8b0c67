"""One verdict over several tracks: the chance that the idea wins a run.

Each track casts one vote on each seed, whatever its metric and however large the gap. All tracks get the
same keys for a seed, so their votes may be correlated. The samples are therefore the seeds, each with its
sum of votes, and never the (track, seed) pairs.
"""

from typing import NamedTuple

import numpy as np

from jbench._stats import power
from jbench._stats.paired import ALPHA, Interval, judge
from jbench._stats.power import MIN_SEEDS


class Pooled(NamedTuple):
    verdict: str
    p_value: float
    win_probability: float
    ci95: Interval | None


def of(votes: np.ndarray) -> Pooled:
    """From tracks × seeds of 1 for a win, -1 for a loss and 0 for a tie. NaN is a seed that a track lacks."""
    tracks, n = votes.shape
    # A track with fewer seeds counts as much as the others, so each of its votes counts more.
    weighted = np.nan_to_num(votes) * n / np.isfinite(votes).sum(1, keepdims=True)
    # Votes take too few values for a t-test.
    test = judge(np.zeros(n), weighted.sum(0), "higher", min_seeds=MIN_SEEDS)
    chance = 0.5 + float(weighted.mean()) / 2
    if test.ci95 is None:
        return Pooled(test.verdict, test.p_value, chance, None)
    low, high = (min(1.0, max(0.0, 0.5 + end / (2 * tracks))) for end in test.ci95)
    if low == high:  # the seeds happen to agree, which does not make the chance certain
        low, high = power.proportion_interval(n * chance, n * (1 - chance))
        if test.p_value < ALPHA and low <= 0.5 <= high:  # so cautious an interval would contradict the test
            return Pooled(test.verdict, test.p_value, chance, None)
    return Pooled(test.verdict, test.p_value, chance, (low, high))
