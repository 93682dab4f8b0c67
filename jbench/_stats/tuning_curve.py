"""An arm's validation error against its learning rate, from runs that were really made.

No shape is assumed for the whole curve. The learning rates beside the best one show how far the error could
still fall between them. Only differences of errors are used, so their zero and their unit do not matter.
"""

import itertools
import math
import statistics
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

# By learning rate, and then by seed. Lower is better, and a run that diverged has an infinite error.
Errors = Mapping[float, Mapping[Any, float]]

_CLEARLY_WORSE = 4  # standard errors
_NEAR_THE_BEST = 2.5  # standard errors
_NEGLIGIBLE = 0.5  # standard errors
_FEWEST_GROUPS = 8


class TuningCurve(NamedTuple):
    """The learning rates that were run, each against the best one.

    Attributes:
        lrs: In rising order.
        excess: For each, its mean error less that of the best one, on the seeds that both were run on.
        counts: For each, its number of runs.
        best: The index of the best learning rate.
        noise: The standard deviation of a seed's difference between the best and a neighbour. 0 if unknown.
    """

    lrs: np.ndarray
    excess: np.ndarray
    counts: np.ndarray
    best: int
    noise: float

    @staticmethod
    def of(errors: Errors, best_lr: float) -> "TuningCurve":
        lrs = sorted(errors)
        best = lrs.index(best_lr)
        excess = [_excess(errors[lr], errors[best_lr]) for lr in lrs]
        counts = [len(errors[lr]) for lr in lrs]
        # Runs at too high a learning rate are erratic, so the steadier side gives the noise.
        neighbours = [lr for lr in lrs[max(0, best - 1) : best + 2] if lr != best_lr]
        deviations = [_deviation(errors[lr], errors[best_lr]) for lr in neighbours]
        noise = min((deviation for deviation in deviations if deviation is not None), default=0.0)
        return TuningCurve(np.array(lrs), np.array(excess), np.array(counts), best, noise)

    @property
    def best_lr(self) -> float:
        return float(self.lrs[self.best])

    @property
    def standard_error(self) -> float:
        """Of the excess of a neighbour of the best learning rate."""
        return self.noise / math.sqrt(self.counts[max(0, self.best - 1) : self.best + 2].min())

    def is_clearly_worse(self, index: int) -> bool:
        return self.excess[index] > _CLEARLY_WORSE * self.noise / math.sqrt(self.counts[index])

    def smoothed(self, fewest_runs: int) -> "TuningCurve":
        """With a parabola through the learning rates that score nearly alike, so that luck picks none.

        The best one is then the lowest on that parabola, of those with at least `fewest_runs`.
        """
        limit = _NEAR_THE_BEST * self.standard_error
        first = last = self.best
        # The error rises gently towards lower rates, so that side can lend the parabola one more point.
        while first > 0 and self.excess[first] < limit and self.excess[first - 1] < 3 * limit:
            first -= 1
        while last + 1 < len(self.lrs) and self.excess[last + 1] < limit:
            last += 1
        near = np.arange(first, last + 1)
        if len(near) <= 3:
            return self
        distances = np.log(self.lrs[near] / self.best_lr)
        parabola = np.polyfit(distances, self.excess[near], 2, w=np.sqrt(self.counts[near]))
        excess = self.excess.copy()
        excess[near] = np.polyval(parabola, distances)
        eligible = near[self.counts[near] >= fewest_runs]
        best = int(eligible[excess[eligible].argmin()])
        return self._replace(excess=excess - excess[best], best=best)

    def open_sides(self) -> list[int]:
        """The sides, -1 for lower and 1 for higher, on which a far better learning rate may be untried.

        That is so past an end that is the best. It is so past both if neither is clearly worse than the best,
        since learning rates at which nothing is learned score alike.
        """
        if len(self.lrs) > 1 and not self.excess.any():
            return []
        sides = [side for side, end in ((-1, 0), (1, len(self.lrs) - 1)) if self.best == end]
        if sides or self.is_clearly_worse(0) or self.is_clearly_worse(-1):
            return sides
        return [-1, 1]

    def possible_gain(self) -> float:
        """How far the error could fall between the best learning rate and its neighbours.

        A convex curve lies above the extension of each of its chords. A curve that levels off at higher
        learning rates is not convex: it has a cliff, or a narrow valley, so the gain is then doubled.
        """
        if not 0 < self.best < len(self.lrs) - 1:
            return 0.0
        lower, best = self.best - 1, self.best
        below, above = self._slope(lower), self._slope(best)
        if lower > 0:
            outer_below = min(self._slope(lower - 1), below)
        else:
            outer_below = -math.inf if above < math.inf else 2 * below
        has_outer = best + 2 < len(self.lrs)
        levels_off = has_outer and not self._slope(best + 1) > above
        outer_above = self._slope(best + 1) if has_outer and not levels_off else math.inf
        gains = [
            _depth(self._width(lower), -above, -below, -outer_below),
            _depth(self._width(best), below, above, outer_above),
        ]
        gain = max((gain for gain in gains if 0 < gain < math.inf), default=0.0)
        return 2 * gain if levels_off else gain

    def likely_gain(self) -> float:
        """The possible gain needs a sharp corner between two learning rates, and most curves have none.

        A convex curve gets a third of it, which covers any parabola. If the neighbours are lopsided, it gets
        twice what the parabola through them gains. Any other curve gets half, unless they are lopsided.
        """
        gain, best = self.possible_gain(), self.best
        if not gain or np.isinf(rises := self.excess[[best - 1, best + 1]]).any():
            return gain
        slopes = [self._slope(index) for index in range(max(0, best - 2), min(best + 2, len(self.lrs) - 1))]
        if any(lower >= upper for lower, upper in itertools.pairwise(slopes)):
            return gain / 2 if 2 * rises.min() > rises.max() else gain
        near = slice(best - 1, best + 2)
        curvature, slope, _ = np.polyfit(np.log(self.lrs[near] / self.best_lr), self.excess[near], 2)
        return min(gain, max(gain / 3, float(slope**2 / (2 * curvature))))

    def gain_up_to_next(self) -> float:
        """How far the error would fall if it kept its slope from the best learning rate up to the next."""
        if not 0 < self.best < len(self.lrs) - 1:
            return 0.0
        gain = -self._slope(self.best - 1) * self._width(self.best)
        return gain if gain < math.inf else 0.0

    def gain_past_end(self, factor: float) -> float:
        """If the best learning rate is at an end: what the slope there gives, this factor further out."""
        if len(self.lrs) == 1 or 0 < self.best < len(self.lrs) - 1:
            return 0.0
        slope = abs(self._slope(0 if self.best == 0 else self.best - 1))
        return slope * math.log(factor) if slope < math.inf else 0.0

    def beyond_noise(self, gain: float) -> float:
        """The gain, or 0 if these runs could not tell a learning rate that has it from the best one."""
        return gain if gain > _NEGLIGIBLE * self.standard_error else 0.0

    def _width(self, index: int) -> float:
        return math.log(self.lrs[index + 1] / self.lrs[index])

    def _slope(self, index: int) -> float:
        """From a learning rate to the next."""
        return (float(self.excess[index + 1]) - float(self.excess[index])) / self._width(index)


def pooled(settings: Iterable[Errors]) -> TuningCurve:
    """One curve for settings that each have their own learning rates, as in a random search.

    The learning rates are cut into groups of neighbours, and the best of each group stands for it.
    """
    least: dict[float, float] = {}
    for errors in settings:
        for lr, by_seed in errors.items():
            least[lr] = min(statistics.fmean(by_seed.values()), least.get(lr, math.inf))
    n_groups = min(len(least), max(_FEWEST_GROUPS, math.isqrt(len(least))))
    groups = np.array_split(sorted(least), n_groups)
    lrs = [min(group.tolist(), key=least.__getitem__) for group in groups]
    return TuningCurve.of({lr: {0: least[lr]} for lr in lrs}, min(lrs, key=least.__getitem__))


def _depth(width: float, before: float, chord: float, after: float) -> float:
    """How far below the start of a gap the extensions of the chords before and after it meet."""
    if math.isinf(after):
        return -before * width
    if after <= before:
        return 0.0
    if math.isinf(before):
        return (after - chord) * width
    return -before * width * (after - chord) / (after - before)


def _excess(errors: Mapping[Hashable, float], best: Mapping[Hashable, float]) -> float:
    """Infinite if more of its runs diverged. Runs that share no seed are compared by their means."""
    shared = errors.keys() & best.keys()
    values = [errors[seed] for seed in shared] if shared else list(errors.values())
    best_values = [best[seed] for seed in shared] if shared else list(best.values())
    if values.count(math.inf) / len(values) > best_values.count(math.inf) / len(best_values):
        return math.inf
    if shared:
        return statistics.fmean(_differences(errors, best) or [0])
    return _finite_mean(values) - _finite_mean(best_values)


def _deviation(errors: Mapping[Hashable, float], best: Mapping[Hashable, float]) -> float | None:
    if errors.keys() & best.keys():
        differences = _differences(errors, best)
        return float(np.std(differences, ddof=1)) if len(differences) > 1 else None
    finite = [error for error in best.values() if error < math.inf]
    return math.sqrt(2) * float(np.std(finite, ddof=1)) if len(finite) > 1 else None


def _differences(errors: Mapping[Hashable, float], best: Mapping[Hashable, float]) -> list[float]:
    differences = (error - best[seed] for seed, error in errors.items() if seed in best)
    return [difference for difference in differences if math.isfinite(difference)]


def _finite_mean(values: list[float]) -> float:
    return statistics.fmean([value for value in values if value < math.inf] or [0])
