"""Choosing the hyperparameters other than `lr`, with equal effort for every arm.

A setting is scored at its own best learning rate. An arm with a smaller grid spends the difference on the
hyperparameters in `extras`.
"""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Extras
from jbench._runs.tuning import PossibleGain
from jbench._search import extras
from jbench._search.extras import RelativeDecay
from jbench._search.rounds import Search, together
from jbench._search.runs import RateSearch
from jbench._spec.signature import Config, distinct, identity_of
from jbench._stats import tuning_curve
from jbench._stats.paired import BETTER, judge, rank


@dataclasses.dataclass
class SettingSearch:
    """The settings that one arm has tried on some seeds.

    Attributes:
        extra_names: The hyperparameters that it may tune besides those of its grid.
        new: `new(setting, earlier)` makes the search for a setting's learning rate, from an earlier search.
        tried: At first, the search at the arm's first setting.
    """

    arm: Arm
    extra_names: Collection[str]
    seeds: Sequence[int]
    new: Callable[[Config, RateSearch], RateSearch]
    tried: list[RateSearch]

    def attempt(self, settings: Iterable[Config]) -> Search[None]:
        """Try those that are new."""
        known = {identity_of(search.setting) for search in self.tried}
        untried = [setting for setting in distinct(settings) if identity_of(setting) not in known]
        added = [self.new(setting, self.best()) for setting in untried]
        yield from together([search.cover(self.seeds) for search in added])
        self.tried += added

    def errors(self, search: RateSearch) -> np.ndarray:
        return search.errors_at(search.best, self.seeds)

    def best(self, among: Iterable[RateSearch] | None = None) -> RateSearch:
        return min(among or self.tried, key=lambda search: rank(self.errors(search), "lower"))

    def possible_gains(self, chosen: RateSearch) -> dict[RateSearch, PossibleGain]:
        """What further tuning of each setting could gain over the runs of the `chosen` one."""
        if len(chosen.errors) == 1 and len(self.tried) > 1:  # each setting came with one learning rate
            return {chosen: PossibleGain.of(tuning_curve.pooled(search.errors for search in self.tried))}
        found = {chosen: chosen.possible_gain()}
        for other in self.tried:
            if other is not chosen:
                with np.errstate(invalid="ignore"):
                    deficit = float(np.mean(self.errors(other) - self.errors(chosen)))
                found[other] = PossibleGain.of_other_setting(other.curve(), deficit)
        return found

    def best_with(self, training: Hashable) -> RateSearch:
        return self.best([search for search in self.tried if _training(search) == training])

    def borrow(self, offers: Iterable[tuple[Arm, Config]]) -> Search[None]:
        """Try its best setting with the training of other arms, as far as its own is open."""
        best, settings = self.best().setting, []
        for owner, offer in offers:
            usable = {name: value for name, value in offer.items() if name in self.extra_names}
            decay = usable.get("weight_decay")
            if not (decay is None or isinstance(decay, RelativeDecay) or self.arm.has_optimizer_of(owner)):
                del usable["weight_decay"]
            if usable:
                fixed = {name: value for name, value in best.items() if name not in self.extra_names}
                settings.append(fixed | usable)
        yield from self.attempt(settings)

    def fill(self, count: int) -> Search[None]:
        """Change each part of its best setting alone, and then all that helped, up to `count` settings."""
        for changes in extras.changes(self.extra_names):
            if not changes or len(self.tried) >= count:
                return
            start, n_before = self.best(), len(self.tried)
            new = [change for change in changes if not self._has_tried(change)]
            yield from self.attempt({**start.setting, **change} for change in new[: count - n_before])
            combined = dict(start.setting)
            for change, search in zip(new, self.tried[n_before:], strict=False):
                combined |= change if self.best([start, search]) is search else {}
            if len(self.tried) < count:
                yield from self.attempt([combined])

    def _has_tried(self, change: Config) -> bool:
        return any(change.items() <= search.setting.items() for search in self.tried)


def choose(searches: Sequence[SettingSearch]) -> Search[None]:
    """Try each arm's grid, and make the efforts equal."""

    def each(step: Callable[[SettingSearch], Search[None]]) -> Search[Any]:
        return together(list(map(step, searches)))

    def most() -> int:
        return max(len(search.tried) for search in searches)

    yield from each(lambda search: search.tried[0].cover(search.seeds))
    yield from each(lambda search: search.attempt(search.arm.space.settings[1:]))
    if not any(search.extra_names for search in searches):
        return
    listed = _listed([search.arm for search in searches])
    yield from each(lambda search: search.borrow(listed))
    yield from each(lambda search: search.fill(most()))
    winners = [(search.arm, extras.part_of(search.best().setting)) for search in searches]
    yield from each(lambda search: search.borrow(offer for offer in winners if offer[0] is not search.arm))
    yield from each(lambda search: search.fill(most()))


def most_settings(arm: Arm, arms: Sequence[Arm], open_to_tuning: Extras) -> int:
    """The most that `choose` can make this arm try."""
    if not open_to_tuning.get(arm):
        return len(arm.space.settings)
    owners = [owner for owner, _ in _listed(arms)]
    with_listed = [
        len(other.space.settings) + (len(owners) - owners.count(other) if open_to_tuning.get(other) else 0)
        for other in arms
    ]
    return max(with_listed) + len(arms) - 1


def agreed(searches: Sequence[SettingSearch]) -> list[RateSearch]:
    """Every arm takes the training that is best for all together, unless its own best is clearly better.

    Pilot seeds choose for all test seeds, so two decays chosen by noise would differ on each of them alike.
    """

    def for_all(training: Hashable) -> tuple[int, float]:
        return rank(np.concatenate([s.errors(s.best_with(training)) for s in searches]), "lower")

    tried = [list(map(_training, search.tried)) for search in searches]
    common = [training for training in tried[0] if all(training in of_arm for of_arm in tried)]
    if not common:
        return [search.best() for search in searches]
    training, chosen = min(common, key=for_all), []
    for search in searches:
        shared, best = search.errors(search.best_with(training)), search.errors(search.best())
        diverges_more = np.isinf(shared).sum() > np.isinf(best).sum()
        departs = diverges_more or judge(shared, best, "lower").verdict == BETTER
        chosen.append(search.best() if departs else search.best_with(training))
    return chosen


def _listed(arms: Sequence[Arm]) -> list[tuple[Arm, Config]]:
    """Each arm's listed values of the extra hyperparameters."""
    return [(arm, part) for arm in arms for part in distinct(map(extras.part_of, arm.space.settings)) if part]


def _training(search: RateSearch) -> Hashable:
    return identity_of(extras.part_of(search.setting))
