"""How many runs a search makes at most, and how a limit on them is shared out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jbench._backends.protocol import Arm, Backend, Extras
from jbench._search.rates import WIDE_RATES, WIDE_ROUNDS
from jbench._search.settings import most_settings
from jbench._spec.signature import identity_of, without_lr
from jbench._support.errors import InputError

_WIDE = 4  # rounds are wide if the backend can run all seeds at this many learning rates at once
_SEARCH_RUNS = 16  # of the search at one setting, for each seed
_USUAL_SEEDS = 8


class RunBudget(NamedTuple):
    """The runs of one comparison.

    Attributes:
        is_wide: Whether a round is to hold all seeds at several learning rates.
        runs_left: Those that the search at one setting may make, besides one for each seed and listed rate.
        fewest, most: Of all arms together.
    """

    is_wide: bool
    runs_left: int
    fewest: int
    most: int


def plan(
    backend: Backend,
    listed: Mapping[Arm, Sequence[float]],
    extras: Extras,
    looks: Sequence[int],
    n_pilots: int,
    max_runs: int | None,
) -> RunBudget:
    """`listed` has each arm's listed learning rates, if any, and `looks` the rising numbers of test seeds."""
    arms = list(listed)

    def needed(n_settings: Mapping[Arm, int], n_seeds: int) -> int:
        n_configs = sum(_n_configs(arm, listed[arm], n_settings[arm]) for arm in arms)
        return n_configs * n_pilots + len(arms) * n_seeds if n_pilots else n_configs * n_seeds

    in_grids = {arm: len(arm.space.settings) for arm in arms}
    with_extras = {arm: most_settings(arm, arms, extras) for arm in arms}
    runs_at_each_rate = max(in_grids.values()) * max(_USUAL_SEEDS, n_pilots or looks[0])
    is_wide = max_runs is None and backend.parallel_runs >= _WIDE * runs_at_each_rate
    n_seeds, n_searches = max(_USUAL_SEEDS, n_pilots + looks[-1]), sum(with_extras.values())
    runs_left = _SEARCH_RUNS * n_seeds
    if all(arm.space.given_lrs for arm in arms):
        runs_left = 0
    elif is_wide:
        runs_left = (len(looks) + bool(n_pilots)) * (WIDE_ROUNDS + 1) * WIDE_RATES * n_seeds
    reserved = backend.guard_runs + needed(with_extras, looks[-1])
    if max_runs is not None:
        if max_runs < reserved:
            raise InputError(
                f"max_runs is {max_runs}, but these seeds and grids need {reserved} runs before any learning "
                "rate is tuned. Raise it, or use fewer seeds. If both arms are tuned already, pass "
                "tuned=True."
            )
        runs_left = min(runs_left, (max_runs - reserved) // n_searches)
    return RunBudget(is_wide, runs_left, needed(in_grids, looks[0]), reserved + n_searches * runs_left)


def _n_configs(arm: Arm, lrs: Sequence[float], n_settings: int) -> int:
    if not arm.space.lists_rates:
        return n_settings * max(1, len(lrs))
    n_rates = Counter(identity_of(without_lr(config)) for config in arm.space.configs)
    return len(arm.space.configs) + (n_settings - len(n_rates)) * max(n_rates.values())
