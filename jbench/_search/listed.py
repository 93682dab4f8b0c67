"""Choosing among learning rates that were listed."""

import dataclasses
from collections.abc import Sequence

from jbench._search.rounds import Search
from jbench._search.runs import RateSearch
from jbench._stats.tuning_curve import TuningCurve


@dataclasses.dataclass(eq=False)
class ListedSearch(RateSearch):
    """The seeds that it covers first try every learning rate, and choose for all that come later.

    Attributes:
        is_fixed: Whether the user gave the learning rates, so that none may be added.
    """

    lrs: Sequence[float]
    is_fixed: bool
    _choosing: Sequence[int] = ()
    _seeds: Sequence[int] = ()

    def cover(self, seeds: Sequence[int]) -> Search[None]:
        self._choosing = self._choosing or seeds
        self._seeds = seeds
        yield from self._run(self._missing(self.lrs, self._choosing))
        self.best = self._best_on(self._choosing)
        yield from self._run(self._missing([self.best], seeds))

    def refine(self) -> Search[None]:
        added = [lr for lr in self.possible_gain().next_lrs if lr not in self.lrs]
        cost = len(added) * len(self._choosing) + len(set(self._seeds) - set(self._choosing))
        if not (self.is_fixed or self.ignores_lr) and cost <= self.runs_left:
            self.lrs = [*self.lrs, *added]
            yield from self.cover(self._seeds)

    def curve(self) -> TuningCurve:
        return TuningCurve.of(self.errors, self.best)
