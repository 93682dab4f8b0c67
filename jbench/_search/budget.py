"""How many runs a search makes at least and at most, and how a limit on them is shared out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jbench._backends.protocol import Arm
from jbench._search import groups
from jbench._search.settings import most_settings
from jbench._spec.signature import identity_of, without_lr
from jbench._support.errors import InputError

_SPARE = 16  # for an arm's first setting, in each group of seeds
_REFINING_FOR_EACH_SEED = 3
_SPARE_WHILE_CHOOSING = 12  # for each further setting, likewise


class Budget(NamedTuple):
    """The runs of one comparison.

    Attributes:
        needed: The most that it cannot do without, which are one for each seed, setting and listed rate.
        first, further: The spare runs for an arm's first setting, and for each of its others.
        refining: The spare runs for each arm once its setting is chosen, on top of those that it has left.
        most: All of those together.
    """

    needed: int
    first: int
    further: int
    refining: int
    most: int


def plan(
    listed: Mapping[Arm, Sequence[float]], n_seeds: int, n_pilots: int, max_runs: int | None, reserved: int
) -> Budget:
    """`listed` has each arm's listed rates, if any. `reserved` runs are the backend's own."""
    arms = list(listed)
    settings = {arm: most_settings(arm, arms) for arm in arms}
    n_choosing = n_pilots or n_seeds
    needed = reserved + sum(
        _configurations(arm, listed[arm], settings[arm]) * n_choosing + n_seeds * bool(n_pilots)
        for arm in arms
    )
    n_further = sum(settings.values()) - len(arms)
    choosing_groups = 1 if n_pilots else groups.count(n_seeds)
    first = _SPARE * choosing_groups + n_choosing
    further = _SPARE_WHILE_CHOOSING * choosing_groups + n_choosing // 2
    refining = _REFINING_FOR_EACH_SEED * n_seeds
    if any(listed.values()):  # no rate is scouted, and none is added to those that the user gave
        first = further = 0
        refining = 0 if all(arm.space.given_lrs for arm in arms) else refining + 6 * n_choosing
    else:  # the groups that form once the pilots have chosen
        refining += _SPARE * (groups.count(n_seeds) - choosing_groups)
    if max_runs is not None:
        if max_runs < needed:
            raise InputError(
                f"max_runs is {max_runs}, but these seeds and grids need {needed} runs before any rate is "
                "tuned. Raise it, or use fewer seeds. If both arms are tuned already, pass tuned=True."
            )
        spare = max_runs - needed
        further = min(further, spare // (2 * len(arms) + n_further))
        first = min(first, (spare - n_further * further) // len(arms))
        refining = min(refining, (spare - n_further * further) // len(arms) - first)
    return Budget(
        needed, first, further, refining, needed + len(arms) * (first + refining) + n_further * further
    )


def _configurations(arm: Arm, lrs: Sequence[float], n_settings: int) -> int:
    if not arm.space.lists_rates:
        return n_settings * max(1, len(lrs))
    rates: dict[object, int] = {}
    for config in arm.space.configs:
        setting = identity_of(without_lr(config))
        rates[setting] = rates.get(setting, 0) + 1
    return len(arm.space.configs) + (n_settings - len(rates)) * max(rates.values())
