"""Each arm's configuration for each test seed. Tuning sees validation scores only."""

import collections
import functools
import math
import statistics
from collections.abc import Sequence

import numpy as np

from jbench._backends.protocol import Arm, Backend, Tested, Trial
from jbench._runs.tuning import Tuning
from jbench._search import budget, groups, records, settings
from jbench._search.groups import GroupedSearch
from jbench._search.listed import ListedSearch
from jbench._search.rates import first_rates
from jbench._search.rounds import Search, Validate, run_search, together
from jbench._search.runs import RateSearch
from jbench._search.settings import SettingSearch
from jbench._spec.signature import Config, identity_of, without_lr
from jbench._stats.power import t_factor

_ROUNDS = 3  # of refining
_TINY = 0.01
_NOTABLE, _WORTH_A_RUN = 0.2, 0.08  # of the half-width of the interval of the arms' difference


class Tuner:
    """Tunes the arms, of which the first is the baseline.

    A grid's setting is chosen for all test seeds by pilot seeds, where the backend allows that. Otherwise
    each test seed chooses its own, so that no choice among many settings has seen its test rows.

    Args:
        n_seeds: The most test seeds that it will be given.
        tests_for_tie: Whether the result may claim a tie, which needs fine tuning as a win does.
    """

    def __init__(
        self,
        backend: Backend,
        arms: Sequence[Arm],
        n_seeds: int,
        pilot_seeds: Sequence[int],
        max_runs: int | None = None,
        tests_for_tie: bool = False,
    ) -> None:
        self._tests_for_tie = tests_for_tie
        self._arms, self._lrs = arms, backend.lrs
        self._direction = next(iter(backend.directions.values()))
        self._sign = 1 if self._direction == "lower" else -1
        self._listed = {arm: _listed_rates(arm, arms, backend.lrs) for arm in arms}
        has_choice = any(len(arm.space.settings) > 1 or len(self._listed[arm]) > 1 for arm in arms)
        self.pilot_seeds = list(pilot_seeds) if has_choice and backend.has_pilots else []
        self.budget = budget.plan(self._listed, n_seeds, len(self.pilot_seeds), max_runs, backend.guard_runs)
        self._seeds: list[int] = []
        self._settings: dict[Arm, SettingSearch] = {}
        self._candidates: dict[Arm, list[RateSearch]] = {}

    def first_trials(self, seeds: Sequence[int]) -> list[Trial]:
        """The trials with which `choose` will start."""
        return next(settings.choose(list(self._setting_searches(seeds).values())))

    def fewest_runs(self, seeds: Sequence[int]) -> int:
        """Those of the arms' own grids, and of the first scouts."""
        choosing, total = self.pilot_seeds or seeds, 0
        n_scouts = 1 if self.pilot_seeds else max(1, groups.affordable(len(seeds), self.budget.first))
        scouting = min(n_scouts * (len(first_rates(self._lrs, choosing[0])) - 1), self.budget.first)
        for arm, listed in self._listed.items():
            n_settings = len(arm.space.settings)
            n_configs = len(arm.space.configs) if arm.space.lists_rates else n_settings * max(1, len(listed))
            total += n_configs * len(choosing) + len(seeds) * bool(self.pilot_seeds)
            total += 0 if listed else scouting
        return total

    def choose(self, seeds: Sequence[int], validate: Validate) -> None:
        """Tune every arm for these test seeds, of which the first may be those of an earlier call."""
        self._seeds = list(seeds)
        run_search(self._choose(), validate)

    def best_setting(self, validate: Validate) -> Config:
        """The first arm's, by the pilot seeds alone."""
        search = self._setting_searches([])[self._arms[0]]
        run_search(settings.choose([search]), validate)
        return search.best().setting

    def tested(self, arm: Arm) -> Tested:
        """Its typical trial has the median rate, among those with the setting that most seeds chose."""
        search, seeds = self._commonest(arm)
        lr = statistics.median_low(map(search.chosen, seeds))
        typical = search.trial(next(seed for seed in seeds if search.chosen(seed) == lr))
        return Tested([self._search(arm, seed).trial(seed) for seed in self._seeds], typical)

    def record(self, arm: Arm) -> Tuning:
        """What an arm chose and tried."""
        search, seeds = self._commonest(arm)
        by_seed = [self._search(arm, seed) for seed in self._seeds]
        found = records.of(self._settings[arm], self.tested(arm), by_seed, self.pilot_seeds)
        return found._replace(allowance=self._settings[arm].allowance(search, seeds))

    def _choose(self) -> Search[None]:
        if not self._candidates:
            self._settings = self._setting_searches(self._seeds)
            searches = list(self._settings.values())
            yield from settings.choose(searches)
            chosen = [[own] for own in settings.agreed(searches)] if self.pilot_seeds else None
            self._candidates = dict(zip(self._arms, chosen or [own.tried for own in searches], strict=True))
            for arm in self._arms:
                self._settings[arm].best(self._candidates[arm]).spare += self.budget.refining
        yield from together([own.cover(self._seeds) for arm in self._arms for own in self._candidates[arm]])
        for index in range(_ROUNDS):
            wanted = self._to_refine(is_first=index == 0)
            yield from together([search.refine(self._seeds, gain) for search, gain in wanted.items()])

    def _to_refine(self, is_first: bool) -> dict[RateSearch, float]:
        """The searches whose finer tuning could change a verdict, each with the gain that is worth a run."""
        errors = {arm: self._errors(arm) for arm in self._arms}
        baseline = self._arms[0]
        wanted: dict[RateSearch, float] = {}
        for idea in self._arms[1:]:
            for arm, other in ((baseline, idea), (idea, baseline)):
                with np.errstate(all="ignore"):
                    gaps = errors[arm] - errors[other]
                gaps = gaps[np.isfinite(gaps)]
                if len(gaps) < 2 or not gaps.any():
                    continue
                margin = t_factor(len(gaps)) * gaps.std(ddof=1) / math.sqrt(len(gaps))
                search, seeds = self._commonest(arm)
                if _is_same_method(gaps, margin, search) and not self._tests_for_tie:
                    continue
                gain = search.allowance(seeds).gain
                gain = math.inf if gain is None else gain
                is_in_reach = -margin < gaps.mean() < 2 * margin + gain
                # At first few seeds have shaped the curve, so a close call gets a round whatever it says.
                if is_in_reach and (is_first or search.expected_gain(seeds) > _NOTABLE * margin):
                    wanted[search] = min(_WORTH_A_RUN * margin, wanted.get(search, math.inf))
        return wanted

    def _errors(self, arm: Arm) -> np.ndarray:
        scores = [self._search(arm, seed).chosen_scores([seed]) for seed in self._seeds]
        return self._sign * np.concatenate(scores)

    def _search(self, arm: Arm, seed: int) -> RateSearch:
        """The search at the setting that a seed uses."""
        if len(candidates := self._candidates[arm]) == 1:
            return candidates[0]
        errors = self._sign * np.concatenate([own.chosen_scores([seed]) for own in candidates])
        return candidates[np.where(np.isfinite(errors), errors, np.inf).argmin()]

    def _commonest(self, arm: Arm) -> tuple[RateSearch, list[int]]:
        """The search that most seeds use, and those seeds."""
        seeds = collections.defaultdict(list)
        for seed in self._seeds:
            seeds[self._search(arm, seed)].append(seed)
        return max(seeds.items(), key=lambda item: len(item[1]))

    def _setting_searches(self, seeds: Sequence[int]) -> dict[Arm, SettingSearch]:
        choosing = self.pilot_seeds or list(seeds)
        return {
            arm: SettingSearch(arm, choosing, self._direction, functools.partial(self._new, arm))
            for arm in self._arms
        }

    def _new(self, arm: Arm, setting: Config, earlier: RateSearch | None) -> RateSearch:
        spare = self.budget.further if earlier else self.budget.first
        own = [c["lr"] for c in arm.space.configs if identity_of(without_lr(c)) == identity_of(setting)]
        if arm.space.lists_rates and own:
            return ListedSearch(arm, setting, self._sign, spare, own, bool(arm.space.given_lrs))
        if earlier:
            return earlier.at(setting, spare)
        if self._listed[arm]:
            return ListedSearch(arm, setting, self._sign, spare, self._listed[arm], is_fixed=False)
        return GroupedSearch(arm, setting, self._sign, spare, self._lrs, self.pilot_seeds)


def _is_same_method(gaps: np.ndarray, margin: float, search: RateSearch) -> bool:
    """Whether the arms differ by a tiny part of one run's noise, and in no clear direction."""
    is_tiny = search.curve is not None and np.abs(gaps).max() < _TINY * search.curve.least_noise
    return is_tiny and abs(gaps.mean()) < margin


def _listed_rates(arm: Arm, arms: Sequence[Arm], usual: Sequence[float]) -> list[float]:
    """An arm that lists no rates, beside one that does, tries those and the usual ones."""
    listing = [arm] if arm.space.lists_rates else [own for own in arms if own.space.lists_rates]
    lrs = {config["lr"] for own in listing for config in own.space.configs}
    return sorted(lrs if arm.space.lists_rates or not lrs else {*lrs, *usual})
