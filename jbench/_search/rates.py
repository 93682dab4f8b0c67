"""The search for a learning rate that nobody has listed.

It is a pattern search (Hooke and Jeeves, 1961) in the logarithm of the learning rate:

1. The coarse search tries learning rates 4 times apart, and goes on past an end that may hide a better one.
2. A refinement divides the two gaps beside the best learning rate. Where noise hides what that could gain, it
   compares the same learning rates on more seeds instead.
3. The final runs train every seed at the best learning rate.

The tuner asks for further refinements while they could change the verdict. Learning rates are compared on a
fixed share of the seeds, so with more seeds the error of tuning shrinks as fast as the verdict's interval.
"""

import dataclasses
import itertools
import math
from collections.abc import Sequence

import numpy as np

from jbench._runs.tuning import COARSE_STEP, PossibleGain, between, rounded
from jbench._search.rounds import Search
from jbench._search.runs import RateSearch
from jbench._stats.paired import outliers
from jbench._stats.tuning_curve import TuningCurve

WIDE_RATES, WIDE_ROUNDS = 8, 4  # the learning rates in a wide round, and the most such rounds
_USUAL_STEPS, _MOST_STEPS = 3, 8  # of the coarse search, to either side
_COARSE, _FIRST, _CLOSE = 1, 3, 6  # of every 8 seeds, those on which each stage compares learning rates
_CLEAR_GAIN = 3  # standard errors: a smaller possible gain calls for more seeds, and not for finer steps
_TOO_FEW_TO_SMOOTH = 3  # seeds, whose noise cannot be told from the curve's shape
_RETRIES = 4  # each at half of the learning rate before


def around(centre: float, steps: int = 1) -> list[float]:
    """Coarse learning rates to both sides, with the nearest first."""
    return [rounded(centre * COARSE_STEP**step) for step in sorted(range(-steps, steps + 1), key=abs)]


def on_coarse_grid(lr: float, centre: float) -> float:
    """The same digits by whichever steps it was reached, so that equal arms make the same runs."""
    nearest = rounded(centre * COARSE_STEP ** round(math.log(lr / centre, COARSE_STEP)))
    return nearest if math.isclose(lr, nearest, rel_tol=0.02) else rounded(lr)


def usual_range(centre: float, lrs: Sequence[float]) -> list[float]:
    """The coarse search of an arm about which nothing is known. It spans all of a track's `lrs`."""
    furthest = max(abs(math.log(lr / centre, COARSE_STEP)) for lr in lrs)
    return around(centre, max(_USUAL_STEPS, math.ceil(furthest)))


@dataclasses.dataclass(eq=False)
class FreeSearch(RateSearch):
    """A search that chooses the learning rates to try.

    Attributes:
        start: The first ones of its coarse search, with the likeliest first.
        full_range: Those that it must have tried before its arm can lose.
        is_wide: Whether a round of many runs costs little more than one run. Each then has all the seeds.
    """

    start: Sequence[float]
    full_range: Sequence[float]
    is_wide: bool
    _seeds: list[int] = dataclasses.field(default_factory=list)  # the pilots, if any, and the test seeds
    _n_seeds: int = 0  # of the pilots, and later of the test seeds
    _choosing: list[int] = dataclasses.field(default_factory=list)  # those that compare learning rates
    _is_losing: bool = False

    def cover(self, seeds: Sequence[int]) -> Search[None]:
        is_first = not self._seeds
        if set(seeds) <= set(self._seeds):
            return
        self._seeds = list(dict.fromkeys([*self._seeds, *seeds]))
        self._n_seeds = len(seeds)
        if self.is_wide:
            yield from self._wide_rounds()
            return
        if is_first:
            yield from self.search_coarsely(seeds)
            self._add_choosing(seeds[: _share(_FIRST, len(seeds))])
            yield from self._compare_closely(self._finer(1))
        yield from self._final_runs()
        yield from self._retry_failures()

    def search_coarsely(self, seeds: Sequence[int]) -> Search[None]:
        self._add_choosing(seeds[: _share(_COARSE, len(seeds))])
        lrs = self.start
        while (yield from self._compare(lrs)):
            lrs = self._past_open_ends(1)

    def refine(self) -> Search[None]:
        if self.is_wide:
            return
        curve = self.curve()
        if untried := self._untried_far_away():
            yield from self._glance_at(untried)
        elif self._lacks_seeds() and _cautious_gain(curve) <= _CLEAR_GAIN * curve.standard_error:
            self._add_choosing(self._seeds[: _share(_CLOSE, self._n_seeds)])
            yield from self._compare_closely([])
        elif self.possible_gain().gain:
            yield from self._compare_closely(self._finer(1))
        yield from self._final_runs()
        yield from self._retry_failures()

    def widen_before_losing(self) -> None:
        self._is_losing = True

    def curve(self) -> TuningCurve:
        """Of the choosing seeds alone, since the others have only run where the best once was."""
        choosing = set(self._choosing)
        errors = {
            lr: {seed: error for seed, error in by_seed.items() if seed in choosing}
            for lr, by_seed in self.errors.items()
        }
        curve = TuningCurve.of(errors, self._best_on(self._choosing))
        return curve.smoothed(len(choosing)) if len(choosing) > _TOO_FEW_TO_SMOOTH else curve

    def possible_gain(self) -> PossibleGain:
        curve = self.curve()
        found = PossibleGain.of(curve)
        if found.gain is None or self.ignores_lr:
            return found
        untried = self._untried_far_away() if self._is_losing and not self.is_wide else []
        if self._affordable(untried, self._choosing[:1]):
            return found._replace(gain=None, next_lrs=untried)
        if self._lacks_seeds():  # so the gain may be as large as the noise hides
            return found._replace(gain=max(_cautious_gain(curve), curve.standard_error))
        return found._replace(gain=curve.beyond_noise(_cautious_gain(curve)))

    def _wide_rounds(self) -> Search[None]:
        """It makes all its rounds whatever the verdict, so the baseline's runs serve any later idea."""
        self._add_choosing(self._seeds)
        if self.errors:
            lrs = sorted(self.errors, key=lambda lr: abs(math.log(lr / self.best)))[:WIDE_RATES]
        else:
            lrs = around(self.start[0], WIDE_RATES)[:WIDE_RATES]
            lrs += [lr for lr in self.full_range if not min(lrs) / 2 < lr < 2 * max(lrs)]
        for _ in range(WIDE_ROUNDS):
            yield from self._compare(lrs)
            further = self._past_open_ends(WIDE_RATES // 2)
            in_each_gap = (WIDE_RATES - len(further)) // len(self._neighbours())
            lrs = further + self._finer(in_each_gap)

    def _compare(self, lrs: Sequence[float]) -> Search[bool]:
        """Run the choosing seeds at these learning rates, and update the best. False if no run was made."""
        runs = self._affordable(lrs, self._choosing)
        yield from self._run(runs)
        self.best = self.curve().best_lr
        return bool(runs)

    def _compare_closely(self, finer: Sequence[float]) -> Search[None]:
        """Then move on while a neighbour is better, so that the best ends between two that were run."""
        yield from self._compare([self.best, *(finer or self._neighbours())])
        while (yield from self._compare(self._neighbours() + self._past_the_best())):
            pass

    def _glance_at(self, lrs: Sequence[float]) -> Search[None]:
        """As in the coarse search. Only a learning rate that looks better is run on the other seeds."""
        yield from self._run(self._affordable(lrs, self._choosing[: _share(_COARSE, self._n_seeds)]))
        curve = self.curve()
        better = [lr for lr, excess in zip(curve.lrs.tolist(), curve.excess, strict=True) if excess < 0]
        yield from self._compare_closely([lr for lr in better if lr in lrs])

    def _final_runs(self) -> Search[None]:
        yield from self._run(self._missing([self.best], self._seeds))

    def _retry_failures(self) -> Search[None]:
        """If some seeds fail at the best learning rate and not at a lower one, they join in the choice."""
        errors = self.errors_at(self.best, self._seeds)
        has_failed = np.isinf(errors) | (outliers(errors) > 0)
        if has_failed.all() or not has_failed.any():
            return
        failed, lr = list(itertools.compress(self._seeds, has_failed)), self.best
        halfway_to_sound = (errors[has_failed] + np.median(errors[~has_failed])) / 2
        for _ in range(_RETRIES):
            lr = rounded(lr / 2)
            if not self._affordable([lr], self._seeds):
                return
            yield from self._run(self._missing([lr], sorted({*failed, self._choosing[0]})))
            if (self.errors_at(lr, failed) < halfway_to_sound).all():
                self._add_choosing(failed)
                yield from self._compare_closely([lr])
                yield from self._final_runs()
                return
            if (self.errors_at(lr, failed) > errors[has_failed]).all():  # those seeds are only hard
                return

    def _add_choosing(self, seeds: Sequence[int]) -> None:
        self._choosing = list(dict.fromkeys([*self._choosing, *seeds]))

    def _lacks_seeds(self) -> bool:
        return not set(self._seeds[: _share(_CLOSE, self._n_seeds)]) <= set(self._choosing)

    def _affordable(self, lrs: Sequence[float], seeds: Sequence[int]) -> list[tuple[float, int]]:
        """The missing runs of as many of these as leave enough for the final runs."""
        started = set().union(*self.errors.values())
        room = 0 if self.ignores_lr else self.runs_left - len(started - set(self._choosing))
        room = max(0, room) + len(set(seeds) - started)
        runs: list[tuple[float, int]] = []
        for lr in dict.fromkeys(lrs):
            missing = self._missing([lr], seeds)
            if len(runs) + len(missing) <= room:
                runs += missing
        return runs

    def _neighbours(self) -> list[float]:
        lrs = sorted(self.errors)
        index = lrs.index(self.best)
        return lrs[max(0, index - 1) : index] + lrs[index + 1 : index + 2]

    def _finer(self, count: int) -> list[float]:
        """This many learning rates in each gap beside the best."""
        return [lr for neighbour in self._neighbours() for lr in between(self.best, neighbour, count)]

    def _untried_far_away(self) -> list[float]:
        required = self.full_range if self._is_losing else ()
        lowest, highest = min(self.errors), max(self.errors)
        untried = [lr for lr in required if not lowest / 1.1 < lr < highest * 1.1]
        return untried or self._past_open_ends(1)

    def _past_the_best(self) -> list[float]:
        ends = {-1: min(self.errors), 1: max(self.errors)}
        return [lr for side, end in ends.items() if end == self.best for lr in self._past(side, 1)]

    def _past_open_ends(self, count: int) -> list[float]:
        """An end is closed if it is clearly worse than the best, and the error is not falling towards it."""
        curve = self.curve()
        has_learned = not min(self.errors[self.best].values()) >= self.constant_error
        lrs = []
        for side, end, inner in ((-1, 0, 1), (1, -1, -2)):
            is_falling = len(curve.lrs) > 1 and curve.excess[end] < curve.excess[inner] / 2
            is_closed = curve.is_clearly_worse(end) and not is_falling and has_learned
            has_diverged = min(self.errors[curve.lrs[end]].values()) == math.inf
            if not is_closed and not (side == 1 and has_diverged):
                lrs += self._past(side, count)
        return lrs

    def _past(self, side: int, count: int) -> list[float]:
        end, centre = min(self.errors) if side < 0 else max(self.errors), self.full_range[0]
        lrs = [on_coarse_grid(end * COARSE_STEP ** (side * step), centre) for step in range(1, count + 1)]
        return [lr for lr in lrs if abs(math.log(lr / self.start[0], COARSE_STEP)) < _MOST_STEPS + 0.5]


def _cautious_gain(curve: TuningCurve) -> float:
    """Here caution costs only runs, so it allows for a cliff just below the next learning rate."""
    return max(curve.possible_gain(), curve.gain_up_to_next())


def _share(eighths: int, n_seeds: int) -> int:
    return max(eighths, math.ceil(eighths * n_seeds / 8))
