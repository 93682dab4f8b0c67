"""What is kept of the values that each step gives: some of the steps, and where each stopped being finite."""

from typing import NamedTuple

import numpy as np

NEVER = np.iinfo(np.int32).max
_FEWEST_POINTS = 50


def logged_steps(total: int) -> np.ndarray:
    """Evenly spaced steps, counted from 0, and the last one."""
    stride = max(1, total // _FEWEST_POINTS)
    return np.unique([*range(0, total, stride), total - 1])


class Log(NamedTuple):
    """The runs of one call. Its arrays are filled as the runs go on.

    Attributes:
        values: Runs × logged steps × names; NaN at the steps that a run has not taken.
        first_non_finite: Runs × names, the first of all steps at which a value was not finite, or `NEVER`.
    """

    values: np.ndarray
    first_non_finite: np.ndarray

    @staticmethod
    def empty(width: int, n_points: int, n_names: int) -> "Log":
        values = np.full((width, n_points, n_names), np.nan, np.float32)
        return Log(values, np.full((width, n_names), NEVER, np.int32))

    def add(self, steps: np.ndarray, start: int, found: np.ndarray, is_live: np.ndarray) -> None:
        """`found` is runs × steps × names, from the step `start` on. `steps` are those to keep."""
        points = np.flatnonzero((start <= steps) & (steps < start + found.shape[1]))
        self.values[np.ix_(is_live, points)] = found[np.ix_(is_live, steps[points] - start)]
        is_faulty = ~np.isfinite(found) & is_live[:, None, None]
        if is_faulty.any():
            first = np.where(is_faulty.any(axis=1), start + is_faulty.argmax(axis=1), NEVER)
            np.minimum(self.first_non_finite, first, out=self.first_non_finite)
