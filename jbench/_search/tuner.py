"""Each arm's configuration for each test seed. Tuning sees validation scores only."""

import collections
import dataclasses
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Backend, Trial
from jbench._runs.tuning import ConfigScores, Effort, RateScores, Tuning
from jbench._search import listed_rates, settings
from jbench._search.listed_rates import ListSearch
from jbench._search.rates import RateGrid, RateSearch
from jbench._search.rounds import Search, Validate, run_search, together
from jbench._search.settings import SettingSearch
from jbench._spec import describe
from jbench._spec.signature import Config, identity_of


@dataclasses.dataclass
class Choice:
    """What an arm trains on a test seed, with the searches among its grid and for its rate."""

    trial: Trial
    among: SettingSearch | ListSearch
    rate: RateSearch | None = None


class Tuner:
    """Tunes the arms, of which the first is the baseline.

    A grid's setting is chosen for all test seeds by pilot seeds, where the backend allows that. Otherwise
    each test seed chooses its own, so that no choice has seen its test rows.
    """

    def __init__(self, backend: Backend, arms: Sequence[Arm], pilot_seeds: Sequence[int]) -> None:
        self._arms, self._grid = arms, RateGrid.over(backend.lrs)
        self._direction = next(iter(backend.directions.values()))
        self._lists_rates = any(arm.space.lists_rates for arm in arms)
        has_choice = self._lists_rates or any(len(arm.space.settings) > 1 for arm in arms)
        self.pilot_seeds = list(pilot_seeds) if has_choice and backend.has_pilots else []
        self.choices: dict[Arm, list[Choice]] = {arm: [] for arm in arms}
        self._piloted: list[Choice] = []

    def first_trials(self, seeds: Sequence[int]) -> list[Trial]:
        """The trials with which `choose` will start."""
        return next(self._choose(seeds))

    def choose(self, seeds: Sequence[int], validate: Validate) -> None:
        """Add every arm's choice for some further test seeds."""
        for choices in run_search(self._choose(seeds), validate):
            for choice in choices:
                self.choices[choice.trial.arm].append(choice)

    def typical(self, arm: Arm) -> Choice:
        """The choice at the median rate, among those with the setting that most seeds chose."""
        by_setting = collections.defaultdict(list)
        for choice in self.choices[arm]:
            by_setting[identity_of(choice.rate.setting if choice.rate else choice.trial.config)].append(
                choice
            )
        commonest = max(by_setting.values(), key=len)
        lr = statistics.median_low(choice.trial.config["lr"] for choice in commonest)
        return next(choice for choice in commonest if choice.trial.config["lr"] == lr)

    def record(self, arm: Arm) -> Tuning:
        """What an arm chose and tried."""
        choices = self.choices[arm]
        searches: list[Any] = list({id(choice.among): choice.among for choice in choices}.values())
        rates = [choice.rate for choice in choices if choice.rate]
        if self._lists_rates:
            sweep = _pooled((c, c, row) for s in searches for c, row in zip(s.configs, s.scores, strict=True))
            effort = Effort(max(len(s.configs) for s in searches), len(arm.space.configs), arm.space.is_given)
            tried, by_setting = sweep, []
        else:
            every = [rate for search in searches for candidate in search.tried for rate in candidate]
            effort = Effort(max(len(s.tried) for s in searches), len(arm.space.settings), arm.space.is_given)
            sweep, tried = _by_rate(rates), _by_rate(every + rates)
            by_setting = _by_setting(every) if effort.tried > 1 or self.pilot_seeds else []
        return Tuning(
            config=describe.config(self.typical(arm).trial.config),
            configs=[describe.config(choice.trial.config) for choice in choices],
            sweep=sweep,
            tried=[own.config for own in tried],
            rates=list(map(_rate_scores, rates)),
            settings=by_setting,
            effort=effort,
        )

    def _choose(self, seeds: Sequence[int]) -> Search[list[list[Choice]]]:
        if not self.pilot_seeds:
            return (yield from together([self._among_grids([seed]) for seed in seeds]))
        self._piloted = self._piloted or (yield from self._among_grids(self.pilot_seeds))
        return (yield from together([self._as_piloted(seed) for seed in seeds]))

    def _among_grids(self, seeds: Sequence[int]) -> Search[list[Choice]]:
        """Each arm's choice by these seeds, as it is on the first of them."""
        if self._lists_rates:
            lists = [ListSearch(arm, seeds, self._direction) for arm in self._arms]
            yield from listed_rates.choose(lists)
            return [Choice(Trial(own.arm, seeds[0], own.best), own) for own in lists]
        searches = [SettingSearch(arm, self._grid, seeds, self._direction) for arm in self._arms]
        chosen = yield from settings.choose(searches)
        return [_choice(candidate[0], among) for candidate, among in zip(chosen, searches, strict=True)]

    def _as_piloted(self, seed: int) -> Search[list[Choice]]:
        """Each arm at the pilots' setting, with a rate of this seed's own unless rates are listed."""
        if self._lists_rates:
            return [Choice(choice.trial._replace(seed=seed), choice.among) for choice in self._piloted]
        rates = [dataclasses.replace(c.rate, seed=seed, tried={}) for c in self._piloted if c.rate]
        yield from together([rate.run(self._grid.start) for rate in rates])
        return [_choice(rate, piloted.among) for rate, piloted in zip(rates, self._piloted, strict=True)]


def _choice(rate: RateSearch, among: SettingSearch | ListSearch) -> Choice:
    return Choice(Trial(rate.arm, rate.seed, rate.config(rate.chosen)), among, rate)


def _pooled(entries: Iterable[tuple[Config, Config, Any]]) -> list[ConfigScores]:
    """From (key, configuration, scores): all the scores of each key, under its first configuration."""
    found: dict[Any, tuple[Config, list[float]]] = {}
    for key, config, scores in entries:
        found.setdefault(identity_of(key), (config, []))[1].extend(scores)
    return [ConfigScores.of(describe.config(config), np.array(scores)) for config, scores in found.values()]


def _by_rate(searches: Sequence[RateSearch]) -> list[ConfigScores]:
    tried = sorted(
        ((index, search) for search in searches for index in search.tried), key=lambda pair: pair[0]
    )
    return _pooled(
        ({**search.setting, "lr": index}, search.config_at(search.grid.rate(index)), [search.score(index)])
        for index, search in tried
    )


def _by_setting(searches: Sequence[RateSearch]) -> list[ConfigScores]:
    """Each setting's scores at each seed's best rate, under its configuration at their median."""
    lrs = collections.defaultdict(list)
    for search in searches:
        lrs[identity_of(search.setting)].append(search.config(search.chosen)["lr"])
    return _pooled(
        (
            own.setting,
            own.config_at(statistics.median_low(lrs[identity_of(own.setting)])),
            [own.score(own.chosen)],
        )
        for own in searches
    )


def _rate_scores(search: RateSearch) -> RateScores:
    order = sorted(search.tried)
    lrs = np.array([search.config(index)["lr"] for index in order])
    return RateScores(lrs, np.array(list(map(search.score, order))), search.config(search.chosen)["lr"])
