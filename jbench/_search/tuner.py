"""Each arm's configuration for each test seed. Only validation scores choose it."""

import collections
import dataclasses
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jbench._backends.protocol import Arm, Backend, Extras, Tested, Trial, Validation
from jbench._runs.tuning import PossibleGain, Tuning
from jbench._search import budget, close_calls, records, settings
from jbench._search.rates import FreeSearch
from jbench._search.rounds import Search, Validate, run_search, together
from jbench._search.runs import RateSearch
from jbench._search.settings import SettingSearch
from jbench._search.starts import Starts, listed_rates
from jbench._spec.signature import Config


@dataclasses.dataclass(frozen=True)
class Request:
    """What a plan asks of the tuning.

    Attributes:
        looks: The rising numbers of test seeds that it may be given.
        pilot_seeds: Those that may choose a grid's setting.
        is_pooled: Whether a study will use the effects, even those that are too small for a verdict.
        earlier_best: See `Starts`.
    """

    looks: Sequence[int]
    pilot_seeds: Sequence[int]
    max_runs: int | None = None
    is_pooled: bool = False
    earlier_best: Mapping[str, float] = dataclasses.field(default_factory=dict)


def first_trials(
    backend: Backend, arms: Sequence[Arm], request: Request, seeds: Sequence[int]
) -> list[Trial]:
    """Each arm's first round, as it is if nothing limits the search and no arm waits for the baseline."""
    starts = Starts(backend, arms, request.earlier_best, runs_left=sys.maxsize, is_wide=False)
    searches = [starts.first(arm, starts.known_best) for arm in arms]
    return next(together([search.cover(_pilots(backend, arms, request) or seeds) for search in searches]))


def _pilots(backend: Backend, arms: Sequence[Arm], request: Request) -> list[int]:
    n_choices = [max(len(arm.space.settings), len(listed_rates(arm, arms, backend.lrs))) for arm in arms]
    return list(request.pilot_seeds) if max(n_choices) > 1 and backend.has_pilots else []


class Tuner:
    """Tunes the arms, of which the first is the baseline.

    A grid's setting is chosen for all test seeds by pilot seeds, where the backend allows that. Otherwise
    each test seed chooses its own, so that no choice among many settings has seen its test rows.

    Args:
        validate: In place of the backend's.

    Attributes:
        rounds: How many batches of runs it has made, one after another.
    """

    def __init__(
        self,
        backend: Backend,
        arms: Sequence[Arm],
        extras: Extras,
        request: Request,
        validate: Validate | None = None,
    ) -> None:
        self._arms, self._extras, self._request = arms, extras, request
        self._validate = validate or backend.validate
        listed = {arm: listed_rates(arm, arms, backend.lrs) for arm in arms}
        self.pilot_seeds = _pilots(backend, arms, request)
        self.budget = budget.plan(
            backend, listed, extras, request.looks, len(self.pilot_seeds), request.max_runs
        )
        self.rounds = 0
        self._starts = Starts(backend, arms, request.earlier_best, self.budget.runs_left, self.budget.is_wide)
        self._seeds: list[int] = []
        self._settings: dict[Arm, SettingSearch] = {}
        self._candidates: dict[Arm, list[RateSearch]] = {}  # the settings among which a test seed chooses

    def choose(self, seeds: Sequence[int]) -> None:
        """Tune every arm for these test seeds, of which the first may be those of an earlier call."""
        self._seeds = list(seeds)
        if not self._settings:
            self._run(self._choose_settings(self.pilot_seeds or self._seeds))
        self._run(self._cover_test_seeds())
        while self._refine(self._in_close_calls()):
            pass

    def settle(self, room: Mapping[Arm, float]) -> bool:
        """Refine each arm that may gain more than the `room` that a verdict leaves it. False if none did."""
        in_doubt = []
        for arm in room:
            self._commonest(arm)[0].widen_before_losing()
            search, possible_gain = self._most_to_gain(arm)
            if possible_gain.exceeds(room[arm] / close_calls.MARGIN_OF_SAFETY):
                in_doubt.append(search)
        if not self._refine(in_doubt):
            return False
        self.choose(self._seeds)
        return True

    def best_setting(self) -> Config:
        """The first arm's, by the pilot seeds alone."""
        self._run(self._choose_settings(self.pilot_seeds))
        return self._settings[self._arms[0]].best().setting

    def tested(self, arm: Arm) -> Tested:
        """Its typical trial has the setting that most seeds chose."""
        search, seeds = self._commonest(arm)
        return Tested([self._search(arm, seed).trial(seed) for seed in self._seeds], search.trial(seeds[0]))

    def possible_gain(self, arm: Arm) -> PossibleGain:
        return self._most_to_gain(arm)[1]

    def record(self, arm: Arm) -> Tuning:
        """What an arm chose and tried."""
        by_seed = [self._search(arm, seed) for seed in self._seeds]
        found = records.of(self._settings[arm], self.tested(arm), by_seed, self.pilot_seeds)
        return found._replace(possible_gain=self.possible_gain(arm))

    def _choose_settings(self, seeds: Sequence[int]) -> Search[None]:
        baselines_best = self._starts.known_best
        baseline = self._starts.first(self._arms[0], baselines_best)
        if baselines_best is None and isinstance(baseline, FreeSearch) and not baseline.is_wide:
            yield from baseline.search_coarsely(seeds)
            baselines_best = baseline.best
        ideas = [self._starts.first(idea, baselines_best) for idea in self._arms[1:]]
        for first in (baseline, *ideas):
            extra_names = self._extras.get(first.arm, ())
            self._settings[first.arm] = SettingSearch(
                first.arm, extra_names, seeds, self._starts.later, [first]
            )
        yield from settings.choose(list(self._settings.values()))

    def _cover_test_seeds(self) -> Search[None]:
        """A change of setting takes a run on each test seed, which `max_runs` does not provide for."""
        if not self.pilot_seeds:
            self._candidates = {arm: self._settings[arm].tried for arm in self._arms}
        elif not self._candidates or self._request.max_runs is None:
            agreed = settings.agreed(list(self._settings.values()))
            self._candidates = {search.arm: [search] for search in agreed}
        searches = [search for arm in self._arms for search in self._candidates[arm]]
        yield from together([search.cover(self._seeds) for search in searches])

    def _in_close_calls(self) -> list[RateSearch]:
        baseline, *ideas = self._arms
        wanted, is_pooled = [], self._request.is_pooled
        for idea in ideas:
            with np.errstate(invalid="ignore"):
                gaps = self._errors(idea) - self._errors(baseline)
            for arm, deficits in ((baseline, -gaps), (idea, gaps)):
                search = self._commonest(arm)[0]
                if search not in wanted and close_calls.is_worth_refining(search, deficits, is_pooled):
                    wanted.append(search)
        return wanted

    def _most_to_gain(self, arm: Arm) -> tuple[RateSearch, PossibleGain]:
        possible_gains = self._settings[arm].possible_gains(self._commonest(arm)[0])
        return max(possible_gains.items(), key=lambda item: item[1].bound)

    def _refine(self, searches: Sequence[RateSearch]) -> bool:
        """False if that made no run."""
        rounds_before = self.rounds
        self._run(together([search.refine() for search in searches]))
        return self.rounds > rounds_before

    def _run(self, search: Search[Any]) -> None:
        def validate(trials: Sequence[Trial]) -> list[Validation]:
            self.rounds += 1
            return self._validate(trials)

        run_search(search, validate)

    def _errors(self, arm: Arm) -> np.ndarray:
        return np.array([self._search(arm, seed).error_of(seed) for seed in self._seeds])

    def _search(self, arm: Arm, seed: int) -> RateSearch:
        """The search at the setting that a seed uses."""
        return min(self._candidates[arm], key=lambda search: search.error_of(seed))

    def _commonest(self, arm: Arm) -> tuple[RateSearch, list[int]]:
        """The search that most seeds use, and those seeds."""
        seeds = collections.defaultdict(list)
        for seed in self._seeds:
            seeds[self._search(arm, seed)].append(seed)
        return max(seeds.items(), key=lambda item: len(item[1]))
