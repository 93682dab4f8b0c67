"""What two arms' validation curves say about whether the race is over.

A curve is seeds × checkpoints, signed so that lower is better. Its last checkpoint is the end of the run.
"""

import numpy as np

from jbench._stats.paired import BETTER, judge


def late_gain(steps: np.ndarray, curve: np.ndarray) -> float:
    """The typical improvement over the last quarter, as a fraction of the score before it."""
    before = curve[:, np.abs(steps - 0.75 * steps[-1]).argmin()]
    with np.errstate(all="ignore"):
        return float(np.median(np.nan_to_num((before - curve[:, -1]) / np.abs(before))))


def closing(steps: np.ndarray, leader: np.ndarray, other: np.ndarray) -> tuple[float, float] | None:
    """The leader's relative lead halfway and at the end, if it fell significantly and by over a third."""
    at = [int(np.abs(steps - 0.5 * steps[-1]).argmin()), -1]
    with np.errstate(all="ignore"):
        halfway, end = ((other - leader)[:, at] / np.abs(other[:, at]).mean(0)).T
    if not np.isfinite([halfway, end]).all() or not 0 < 1.5 * end.mean() < halfway.mean():
        return None
    return (
        (float(halfway.mean()), float(end.mean())) if judge(halfway, end, "lower").verdict == BETTER else None
    )
