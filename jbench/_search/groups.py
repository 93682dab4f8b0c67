"""Many seeds search in groups, each for itself, so that no error of tuning is shared by more than a few.

A paired test takes its seeds for independent. The error of one search for all seeds would stay while the
interval shrinks, so a placebo would win more often with more seeds.
"""

import dataclasses
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from jbench._runs.tuning import Allowance
from jbench._search.rates import FreeSearch, first_rates
from jbench._search.rounds import Search, together
from jbench._search.runs import RateSearch
from jbench._spec.signature import Config
from jbench._stats import rate_curve

_FEWEST_SEEDS = 8
_FEWEST_SPARE = 12  # runs, without which a group could not find a rate


def count(n_seeds: int) -> int:
    """The number of groups for these seeds, if runs are not short."""
    return max(1, n_seeds // _FEWEST_SEEDS)


def affordable(n_seeds: int, spare: int) -> int:
    """The number of new groups that these seeds and spare runs suffice for. It may be 0."""
    return min(n_seeds // _FEWEST_SEEDS, spare // _FEWEST_SPARE)


@dataclasses.dataclass(eq=False)
class GroupedSearch(RateSearch):
    """Its curve is fitted to the runs of all groups. That curve gives the allowance, and chooses no rate.

    Attributes:
        usual: The rates around which a group scouts.
        pilots: These seeds form one group, which the first of the test seeds then join.
        earlier: The search at another setting. A group starts from what its first seed found there.
    """

    usual: Sequence[float]
    pilots: Sequence[int] = ()
    earlier: "GroupedSearch | None" = None
    _group_of: dict[int, FreeSearch] = dataclasses.field(default_factory=dict)

    def cover(self, seeds: Sequence[int]) -> Search[None]:
        new = [seed for seed in seeds if seed not in self._group_of]
        if not new:
            return
        n_groups = 0 if new[0] in self.pilots else affordable(len(new), self.spare)
        parts = [part.tolist() for part in np.array_split(new, max(1, n_groups))]
        joins_last = self._group_of and (n_groups == 0 or self._group_of.keys() == set(self.pilots))
        for index, part in enumerate(parts):
            group = self._groups[-1] if joins_last and index == 0 else self._new_group(part[0])
            self._group_of |= dict.fromkeys(part, group)
        yield from self._in_groups(new, FreeSearch.cover)

    def refine(self, seeds: Sequence[int], least_gain: float) -> Search[None]:
        yield from self._in_groups(seeds, lambda group, own: group.refine(own, least_gain))

    def chosen(self, seed: int) -> float:
        return self._group_of[seed].chosen(seed)

    def allowance(self, seeds: Iterable[int]) -> Allowance:
        """A scout that ran out of runs may have seen only a plateau. Then there is no bound."""
        unseen = [group.unseen_rates() for group in self._groups] if self.spare == 0 else [[]]
        return Allowance(None, unseen[0]) if all(unseen) else super().allowance(seeds)

    def at(self, setting: Config, spare: int) -> "GroupedSearch":
        return GroupedSearch(self.arm, setting, self.sign, spare, self.usual, self.pilots, earlier=self)

    @property
    def _groups(self) -> list[FreeSearch]:
        return list(dict.fromkeys(self._group_of.values()))

    def _new_group(self, seed: int) -> FreeSearch:
        if self.earlier and seed in self.earlier._group_of:
            return self.earlier._group_of[seed].at(self.setting, spare=0)
        return FreeSearch(self.arm, self.setting, self.sign, 0, first_rates(self.usual, seed))

    def _in_groups(
        self, seeds: Sequence[int], step: Callable[[FreeSearch, list[int]], Search[None]]
    ) -> Search[None]:
        """Take a step in the groups of these seeds. Each is lent an equal share of the spare runs."""
        members: dict[FreeSearch, list[int]] = {}
        for seed in seeds:
            members.setdefault(self._group_of[seed], []).append(seed)
        share, self.spare = divmod(self.spare, len(members))
        for group in members:
            group.spare = share
        yield from together([step(group, own) for group, own in members.items()])
        for group in members:
            self.spare += group.spare
            self.scores |= group.scores
        first, *others = self._groups
        self.curve = rate_curve.fit(self.points()) if others else first.curve
