"""Numbers as text. Every view shows an effect through `Effect`, so that they all agree."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from jbench._stats.paired import Interval, PairedTest


def figure(value: float | None, among: Iterable[float | None] = ()) -> str:
    """With 4 digits, or as many more as tell apart all the values that it is shown `among`."""
    if value is None:
        return "n/a"
    digits = 7 if 0.9999 < value < 1 else 4  # a radius just below 1 must not read as 1
    # Means of the same scores in another order differ in their last bits.
    values = {float(f"{other:.14g}") for other in among if other is not None}
    while len({f"{other:.{digits}g}" for other in values}) < len(values):
        digits += 1
    return f"{value:.{digits}g}"


def percent(value: float | None) -> str:
    if value is None:
        return "n/a"
    if 1e-10 < 100 + value < 0.1:  # it must not read as all of the score
        return f"{value:.{math.ceil(-math.log10(100 + value))}f}%"
    return f"{value:+,.0f}%" if 999.5 <= abs(value) < 1e7 else f"{value:+.3g}%" if value else "0%"


def operations(count: float) -> str:
    power = min(5, max(0, int(math.log10(max(count, 1)) // 3)))
    return f"{count / 1000**power:.3g} {' kMGTP'[power]}".strip()


class Effect(NamedTuple):
    """The idea less the baseline, and its 95% interval. `unit` is "%", "points", or "" for the metric's."""

    change: float | None
    ends: Interval | None
    unit: str

    @staticmethod
    def of(test: PairedTest, metric: str, scores: Sequence[np.ndarray]) -> "Effect":
        """Accuracy is in points. A percentage needs positive scores, and comes from their ratio."""
        both = np.concatenate(scores)
        if "accuracy" in metric.lower() and 0 <= both.min() <= both.max() <= 100:
            factor = 100 if both.max() <= 1 else 1
            ends = test.ci95 and (factor * test.ci95[0], factor * test.ci95[1])
            return Effect(factor * (test.delta_mean or 0), ends, "points")
        if ratios := test.ratio_ci95:
            return Effect(test.delta_rel_pct, (100 * (ratios[0] - 1), 100 * (ratios[1] - 1)), "%")
        if test.ci95 is None and both.min() > 0:
            return Effect(test.delta_rel_pct, None, "%")
        return Effect(test.delta_mean, test.ci95, "")

    def written(self, value: float | None) -> str:
        if value is None or self.unit == "%":
            return percent(value)
        return f"{value + 0.0:+.3g} {self.unit}".strip()

    @property
    def size(self) -> str:
        return self.written(self.change)

    @property
    def interval(self) -> str:
        if self.ends is None:
            return "n/a"
        return f"{self.written(self.ends[0]).removesuffix(' points')} to {self.written(self.ends[1])}"

    def __str__(self) -> str:
        return f"{self.size} ({f'95% interval {self.interval}' if self.ends else 'no interval'})"
