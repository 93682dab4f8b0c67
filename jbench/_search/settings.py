"""Choosing the hyperparameters other than `lr`, with equal effort for every arm.

A setting is scored at each seed's own best rate. An arm with a smaller grid spends the difference on weight
decays, but only if nobody has set its decay.
"""

import dataclasses
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm
from jbench._search.rates import RateGrid, RateSearch, RelativeDecay
from jbench._search.rounds import Search, together
from jbench._spec.signature import Config, identity_of
from jbench._stats.paired import BETTER, judge, rank

Candidate = list[RateSearch]  # one setting, on each of the seeds that choose


@dataclasses.dataclass
class SettingSearch:
    """The settings that one arm has tried on some seeds."""

    arm: Arm
    grid: RateGrid
    seeds: Sequence[int]
    direction: str
    tried: list[Candidate] = dataclasses.field(default_factory=list)

    def attempt(self, settings: Iterable[Config], n_seeds: int | None = None) -> Search[None]:
        """After an arm's first setting, each seed starts around the rate that it found then."""
        sign, seeds = 1 if self.direction == "lower" else -1, self.seeds[:n_seeds]
        starts = (
            [search.around_chosen for search in self.tried[0]]
            if self.tried
            else [self.grid.start] * len(seeds)
        )
        new = [
            [RateSearch(self.grid, self.arm, setting, seed, sign) for seed in seeds] for setting in settings
        ]
        yield from together([s.run(start) for own in new for s, start in zip(own, starts, strict=False)])
        self.tried += new

    def best(self, among: Iterable[Candidate] | None = None) -> Candidate:
        return min(among or self.tried, key=lambda own: rank(best_scores(own), self.direction))

    def best_with(self, decay: Hashable) -> Candidate:
        return self.best([own for own in self.tried if _decay(own[0].setting) == decay])

    @property
    def decays(self) -> list[Hashable]:
        return [_decay(own[0].setting) for own in self.tried]

    def with_decays(self, decays: Iterable[float], count: int | None = None) -> list[Config]:
        """Its best setting at the first `count` of `decays` that it has not tried, if its decay is open."""
        if not self.arm.decay_is_open:
            return []
        settings = ({**self.best()[0].setting, "weight_decay": decay} for decay in decays)
        untried = (setting for setting in settings if _decay(setting) not in self.decays)
        return list({_decay(setting): setting for setting in itertools.islice(untried, count)}.values())


def best_scores(candidate: Candidate) -> np.ndarray:
    return np.array([search.score(search.chosen) for search in candidate])


def choose(searches: Sequence[SettingSearch]) -> Search[list[Candidate]]:
    """Try each arm's grid, make the efforts equal, and give each arm's choice."""

    def attempt(wanted: Iterable[Iterable[Config]]) -> Search[Any]:
        return together([search.attempt(own) for search, own in zip(searches, wanted, strict=True)])

    def up_to(count: int, search: SettingSearch) -> list[Config]:
        return search.with_decays(_spare_decays(), max(0, count - len(search.tried)))

    def of_others(search: SettingSearch, decays: dict[Arm, list[Any]]) -> list[Config]:
        usable = [
            decay
            for arm, own in decays.items()
            for decay in own
            if isinstance(decay, RelativeDecay) or (decay is not None and search.arm.has_optimizer_of(arm))
        ]
        return search.with_decays(usable)

    yield from attempt(search.arm.space.settings[:1] for search in searches)
    if all(len(search.arm.space.settings) == 1 for search in searches):
        return [search.best() for search in searches]
    yield from attempt(search.arm.space.settings[1:] for search in searches)
    listed = {search.arm: search.arm.space.decays for search in searches}
    yield from attempt(of_others(search, listed) for search in searches)
    # The arm with the largest grid will try the decay that wins in another arm, which makes one more.
    largest = max(searches, key=lambda search: len(search.arm.space.settings))
    count = len(largest.tried) + largest.arm.decay_is_open
    yield from attempt(up_to(count, s) if len(s.tried) < len(largest.tried) else [] for s in searches)
    winners = {search.arm: [search.best()[0].setting.get("weight_decay")] for search in searches}
    yield from attempt(of_others(search, winners) for search in searches)
    count = max(len(search.tried) for search in searches)
    yield from attempt(up_to(count, search) for search in searches)
    return _agreed(searches) if len(searches[0].seeds) > 1 else [search.best() for search in searches]


def by_halving(search: SettingSearch) -> Search[Config]:
    """The best of one arm's many settings: all try a quarter of the seeds, and the best quarter the rest."""
    settings, few = search.arm.space.settings, max(2, len(search.seeds) // 4)
    yield from search.attempt(settings[:1])
    yield from search.attempt(settings[1:], few)
    ranked = sorted(search.tried, key=lambda own: rank(best_scores(own[:few]), search.direction))
    del search.tried[1:]
    yield from search.attempt(own[0].setting for own in ranked[: -(-len(ranked) // 4)])
    return search.best()[0].setting


def _agreed(searches: Sequence[SettingSearch]) -> list[Candidate]:
    """Every arm takes the decay that is best for all together, unless its own best is clearly better.

    Pilot seeds choose for all test seeds, so two decays chosen by noise would differ on each of them alike.
    """
    direction = searches[0].direction

    def for_all(decay: Hashable) -> tuple[int, float]:
        return rank(np.concatenate([best_scores(s.best_with(decay)) for s in searches]), direction)

    common = [decay for decay in searches[0].decays if all(decay in search.decays for search in searches)]
    if not common:
        return [search.best() for search in searches]
    decay, chosen = min(common, key=for_all), []
    for search in searches:
        shared, own = best_scores(search.best_with(decay)), best_scores(search.best())
        diverges_more = rank(shared, direction)[0] > rank(own, direction)[0]
        departs = diverges_more or judge(shared, own, direction).verdict == BETTER
        chosen.append(search.best() if departs else search.best_with(decay))
    return chosen


def _decay(setting: Config) -> Hashable:
    return identity_of({"weight_decay": setting.get("weight_decay")})


def _spare_decays() -> Iterator[RelativeDecay]:
    """From 0.03 to 10, in an order that covers the range evenly wherever it is cut."""
    for i in itertools.count():
        yield RelativeDecay(f"{10 ** (1 - 2.5 * ((0.5 + 0.618034 * i) % 1)):.{2 if i < 30 else 5}g}")
