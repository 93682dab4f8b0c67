"""What an arm's search tried and chose, as a report keeps it."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from jbench._backends.protocol import Tested
from jbench._runs.tuning import ConfigScores, Effort, RateScores, Tuning
from jbench._search.listed import ListedSearch
from jbench._search.runs import RateSearch
from jbench._search.settings import SettingSearch
from jbench._spec import describe


def of(
    settings: SettingSearch, tested: Tested, by_seed: Sequence[RateSearch], pilot_seeds: Sequence[int]
) -> Tuning:
    """`by_seed` has the search behind each tested trial."""
    seeds, space = [trial.seed for trial in tested.trials], settings.arm.space
    chosen = Tuning(
        config=describe.config(tested.typical.config),
        configs=[describe.config(trial.config) for trial in tested.trials],
    )
    if isinstance(by_seed[0], ListedSearch):
        sweep = _by_rate(settings.tried, set(settings.seeds))
        effort = Effort(len(sweep), len(space.configs), space.is_given)
        return chosen._replace(sweep=sweep, tried=[scores.config for scores in sweep], effort=effort)
    has_choice = len(settings.tried) > 1 or pilot_seeds
    all_seeds = {*pilot_seeds, *seeds}
    return chosen._replace(
        sweep=_by_rate(dict.fromkeys(by_seed), all_seeds),
        tried=[scores.config for scores in _by_rate(settings.tried, all_seeds)],
        rates=list(map(_of_seed, by_seed, seeds)),
        pilot_rates=[_of_seed(by_seed[0], seed) for seed in pilot_seeds],
        settings=[_at(search, search.best, settings.seeds) for search in settings.tried]
        if has_choice
        else [],
        effort=Effort(len(settings.tried), len(space.settings), space.is_given),
    )


def _by_rate(searches: Iterable[RateSearch], seeds: Collection[int]) -> list[ConfigScores]:
    return [
        _at(search, lr, [seed for seed in search.errors[lr] if seed in seeds])
        for search in searches
        for lr in sorted(search.errors)
    ]


def _at(search: RateSearch, lr: float, seeds: Sequence[int]) -> ConfigScores:
    return ConfigScores.of(describe.config(search.config(lr)), _scores(search, search.errors_at(lr, seeds)))


def _of_seed(search: RateSearch, seed: int) -> RateScores:
    lrs = [lr for lr in sorted(search.errors) if seed in search.errors[lr]]
    errors = np.array([search.errors[lr][seed] for lr in lrs])
    return RateScores(np.array(lrs), _scores(search, errors), search.best)


def _scores(search: RateSearch, errors: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(errors), search.sign * errors, np.nan)
