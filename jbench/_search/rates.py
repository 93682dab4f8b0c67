"""Finding a rate that nobody has listed: scout widely on one seed, close in on a few, then run them all.

A seed's tested run is chosen by the fitted curve, and not by its own score. Otherwise an arm would gain
from the luck of each further run, and the loser of a comparison gets more of those.

An error of tuning that seeds share looks like an effect to a paired test. So each seed has a fine grid of
rates of its own, a close verdict has every seed add to the curve, and many seeds search in `groups`. What is
left of that error is counted in the allowance.
"""

import dataclasses
import math
from collections.abc import Iterable, Sequence

import numpy as np

from jbench._search.rounds import Search
from jbench._search.runs import RateSearch
from jbench._search.spares import GOLDEN
from jbench._spec.signature import Config
from jbench._stats.rate_curve import RateCurve, rounded
from jbench._support.seeding import words

_STEP = math.log(5)  # between the rates that scout
_FEWEST_SCOUTS = 4
_REACH, _REACH_IF_FLAT = 7, 3  # steps past either end of the first rates
_MOST_HALVINGS = 4
_CLEAR = 3  # times the noise
_FAILED = 5  # times the noise
_MOST_PROBED = 4  # seeds
_FINE_STEPS = _STEP / np.array([8, 16, 32, 64])  # between the rates at which one seed may be tested
_FINE_COST = 0.2  # times the noise


def first_rates(lrs: Sequence[float], seed: int) -> list[float]:
    """Logarithms that span a track's `lrs`. They are shifted at random, and alike in every arm."""
    low, high = math.log(min(lrs)), math.log(max(lrs))
    count = max(_FEWEST_SCOUTS, 1 + math.ceil((high - low) / _STEP))
    shift = (int(words(seed, "ladder")[0]) / 2**32 - 0.5) / 2
    return [(low + high) / 2 + _STEP * (index - (count - 1) / 2 + shift) for index in range(count)]


def _fine_step(curve: RateCurve) -> float:
    """All seeds lose a little by not being at the bottom, so in a narrow valley the step is smaller."""
    for step in _FINE_STEPS:
        rates = (curve.best + step * np.array([-0.29, 0, 0.29])).clip(curve.low, curve.high)
        below, least, above = curve.excess(rates)  # at one standard deviation of a seed's rate
        if (below + above) / 2 - least <= _FINE_COST * curve.least_noise:
            break
    return step


@dataclasses.dataclass(eq=False)
class FreeSearch(RateSearch):
    """Rates are logarithms here, but for those that are run. Each seed's first run is not one of the `spare`.

    Attributes:
        start: The rates that the first seed tries.
        is_wide: Whether it looks further on both sides even if those rates show a valley.
    """

    start: Sequence[float]
    is_wide: bool = True
    _covered: list[int] = dataclasses.field(default_factory=list)
    _n_rounds: int = 0
    _tolerance: float = math.inf
    _spread: float = 0.0

    def cover(self, seeds: Sequence[int]) -> Search[None]:
        if not (new := [seed for seed in seeds if seed not in self._covered]):
            return
        if not self._covered:
            yield from self._scout(new[0])
            yield from self._close_in(new)
        self._covered += new
        yield from self._settle(new, self.curve.least_noise / 4 if self.curve else 0)

    def refine(self, seeds: Sequence[int], least_gain: float) -> Search[None]:
        self._n_rounds += 1
        probed = np.roll(seeds, self._n_rounds)  # so that a seed tries the other side next
        yield from self._probe(probed[: max(2, self.spare - len(seeds))].tolist(), 1)
        yield from self._settle(seeds, least_gain)

    def chosen(self, seed: int) -> float:
        """The nearest to the curve's bottom, of the seed's runs that did not fail."""
        errors = {lr: self._error(seed, lr) for lr in sorted(self.scores[seed])}
        least = min(errors.values())
        if len(errors) == 1 or math.isinf(least) or self.curve is None:
            return min(errors, key=errors.__getitem__)
        sound = [lr for lr, error in errors.items() if error - least <= self._tolerance and error < math.inf]
        distances = np.abs(np.log(sound) - self.curve.best)
        return sound[np.lexsort([distances, self.curve.excess(np.log(sound))])[0]]

    def unseen_rates(self) -> list[float]:
        """If the scout has not finished: a rate past each end of its own that is as good as the best."""
        scout = next(iter(self.scores))
        lrs = sorted(self.scores[scout])
        if len(lrs) >= len(self.start) + 2 and not self._further(scout, False):
            return []
        errors = [self._error(scout, lr) for lr in lrs]
        ends = ((errors[0], math.log(lrs[0]) - _STEP), (errors[-1], math.log(lrs[-1]) + _STEP))
        return [rounded(log_lr) for error, log_lr in ends if error <= min(errors) + self._spread]

    def at(self, setting: Config, spare: int) -> "FreeSearch":
        if self.curve is None:
            return FreeSearch(self.arm, setting, self.sign, spare, self.start)
        start = [self.curve.best + step * _STEP / 2 for step in (-1, 0, 1)]
        return FreeSearch(self.arm, setting, self.sign, spare, start, is_wide=False)

    def _try(self, wanted: Iterable[tuple[int, float]]) -> Search[bool]:
        """Run as many of these seeds and rates as there are spare runs for."""
        allowed: dict[tuple[int, float], None] = {}
        started = set(self.scores)
        for seed, log_lr in wanted:
            lr = rounded(log_lr)
            is_new = lr not in self.scores.get(seed, ()) and (seed, lr) not in allowed
            if is_new and (seed not in started or (self.spare > 0 and not self.is_pointless)):
                self.spare -= seed in started
                started.add(seed)
                allowed[seed, lr] = None
        return (yield from self._run(allowed))

    def _scout(self, seed: int) -> Search[None]:
        middle = np.mean(self.start)
        yield from self._try((seed, own) for own in sorted(self.start, key=lambda own: abs(own - middle)))
        yield from self._widen(self.is_wide)

    def _widen(self, in_any_case: bool = False) -> Search[None]:
        scout = next(iter(self.scores))
        while (yield from self._try((scout, own) for own in self._further(scout, in_any_case))):
            in_any_case = False

    def _further(self, seed: int, in_any_case: bool) -> list[float]:
        """One step past each end of the scout's rates at which a better one may lie.

        Rates too low to learn all score alike, and so do rates that kill the network. A curve may also have
        two valleys. So an end counts as closed only if it is clearly worse than the best, and rising.
        """
        lrs = sorted(self.scores[seed])
        errors = np.array([self._error(seed, lr) for lr in lrs])
        best, clear = errors.min(), _CLEAR * self.curve.most_noise if self.curve else 0.0
        has_not_learned = best >= self.sign * self.constant - clear
        found = []
        for end, inner, step in ((0, 1, -_STEP), (-1, -2, _STEP)):
            further = math.log(lrs[end]) + step
            past = max(min(self.start) - further, further - max(self.start)) / _STEP
            is_usable = end == 0 or (errors[-1] < math.inf and errors[-1] <= errors[0] + clear)
            if len(lrs) == 1 or (errors[end] == best and errors[inner] > best) or math.isinf(best):
                is_open = past < _REACH + 0.5 and is_usable
            else:
                is_falling = errors[end] < errors[inner] - clear
                is_flat = errors[end] <= best + clear or has_not_learned
                is_open = past < _REACH_IF_FLAT + 0.5 and is_usable and (is_falling or is_flat)
            if is_open or (in_any_case and (end == 0 or errors[-1] < math.inf)):
                found.append(further)
        return found

    def _close_in(self, seeds: Sequence[int]) -> Search[None]:
        """Pairs of runs around the bottom, a seed at a time, until it is known to within the noise."""
        fewest = 2 if self.is_wide else 0
        for count, seed in enumerate(seeds[:_MOST_PROBED] if self.is_wide else seeds[1:_MOST_PROBED]):
            curve = self.curve
            if curve is None or (count >= fewest and curve.excess([curve.best])[0] <= curve.most_noise):
                return
            if self.spare < count + 3:  # each of these seeds may need one more, at the best rate
                return
            yield from self._probe([seed], 2)

    def _probe(self, seeds: Sequence[int], each: int) -> Search[None]:
        if self.curve and seeds:
            rates = self.curve.probes(each * len(seeds))
            yield from self._try(zip(np.repeat(seeds, each).tolist(), rates, strict=True))
            yield from self._widen()  # now that the noise is better known

    def _settle(self, seeds: Sequence[int], least_gain: float) -> Search[None]:
        """Run each seed near the bottom, unless it has a run that is about as good."""
        targets = {seed: self._target(seed) for seed in seeds}
        yield from self._try(own for own in targets.items() if self._gain(*own) > least_gain)
        wall = self.curve.wall if self.curve else math.inf  # those runs may have moved it
        yield from self._try(
            (seed, self._target(seed)) for seed in seeds if math.log(self.chosen(seed)) >= wall
        )
        yield from self._rescue(seeds)

    def _rescue(self, seeds: Sequence[int]) -> Search[None]:
        """Halve the rate of each seed that failed, as long as it still fails and that makes it no worse."""
        lrs = {seed: self.chosen(seed) for seed in self._failed(seeds)}
        for _ in range(_MOST_HALVINGS):
            halves = {seed: rounded(math.log(lr / 2)) for seed, lr in lrs.items()}
            yield from self._try((seed, math.log(lr)) for seed, lr in halves.items())
            ran = [seed for seed, lr in halves.items() if lr in self.scores[seed]]
            lrs = {
                seed: halves[seed]
                for seed in self._failed(ran)
                if self._error(seed, halves[seed]) <= self._error(seed, lrs[seed])
            }

    def _target(self, seed: int) -> float:
        """The seed's own rate that is nearest to the bottom."""
        if (curve := self.curve) is None:
            return math.log(self.chosen(next(iter(self.scores))))
        if curve.ends_in_cliff:
            return curve.best
        shift = GOLDEN * self._covered.index(seed)
        step = _fine_step(curve)
        nearest = step * (round(curve.best / step - shift) + shift)
        return min(max(nearest, curve.low), curve.high)

    def _gain(self, seed: int, log_lr: float) -> float:
        if seed not in self.scores:
            return math.inf
        if self.curve is None:
            return 0.0
        now, then = self.curve.excess([math.log(self.chosen(seed)), log_lr])
        return now - then

    def _failed(self, seeds: Sequence[int]) -> list[int]:
        """Those whose run diverged, or fell short of the others by half of what a good rate gains.

        A second try is a gain in itself where runs are erratic. A limit that followed the seeds' spread would
        give that gain to one arm and not to the other, by chance.
        """
        errors = {seed: self._error(seed, self.chosen(seed)) for seed in self._covered}
        finite = np.array([error for error in errors.values() if error < math.inf])
        if self.curve is None or not len(finite):
            return []
        self._spread = 1.48 * float(np.median(np.abs(finite - np.median(finite))))
        noise = min(self.curve.most_noise, self._spread or math.inf)  # the failures inflate the fitted noise
        self._tolerance = max(_FAILED * noise, self.curve.depth / 2)
        usual = np.quantile(finite, 0.25)
        return [seed for seed in seeds if self._error(seed, self.chosen(seed)) > usual + self._tolerance]
