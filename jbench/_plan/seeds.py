"""The test seeds, and the pilot seeds that tune what a test seed does not. The two never overlap."""

import collections
import dataclasses
import itertools
import numbers
from collections.abc import Sequence
from typing import Any

from jbench._stats import sequential
from jbench._stats.paired import MAX_SEEDS
from jbench._stats.power import MIN_SEEDS, MIN_SEEDS_OF_T_TEST
from jbench._support.errors import InputError, whole_number

FIRST_TUNING_SEED = 1_000_000
MIN_TUNING, MAX_TUNING = 8, 32
MAX_AUTO = 64  # past this, the first look's share of the 5% nears the smallest p that 8 seeds give


class _Default(int):
    """A number that the user has not given."""


USUAL = _Default(8)


@dataclasses.dataclass(frozen=True)
class Seeds:
    """The test seeds that may be used, the looks at them (see `sequential`), and the tuning seeds."""

    test: list[int]
    looks: dict[int, float]
    tuning: list[int]


def choose_seeds(seeds: Any, max_seeds: Any = 32, tuned: bool = False) -> Seeds:
    if tuned and seeds is USUAL:
        seeds = MIN_SEEDS
    if isinstance(seeds, Seeds):
        return seeds
    if isinstance(seeds, str) and seeds == "auto":
        test = list(range(whole_number("max_seeds", max_seeds, sequential.LOOK, MAX_AUTO)))
        looks = sequential.shares(len(test))
    else:
        test = seed_list(seeds)
        looks = {len(test): 1.0}
    taken = set(test)
    free = (seed for seed in itertools.count(FIRST_TUNING_SEED) if seed not in taken)
    return Seeds(test, looks, list(itertools.islice(free, min(max(len(test), MIN_TUNING), MAX_TUNING))))


def fresh_seeds(used: Seeds, round_: int, n_test: int, n_tuning: int) -> Seeds:
    """Seeds for a later round. Each round has a million of its own, and `used` are left out of them."""
    taken = {*used.test, *used.tuning}
    free = (seed for seed in itertools.count(round_ * FIRST_TUNING_SEED) if seed not in taken)
    tuning, test = (list(itertools.islice(free, n)) for n in (n_tuning, n_test))
    return Seeds(test, {n_test: 1.0}, tuning)


def seed_list(seeds: Any) -> list[int]:
    """The seeds meant by a count or a list."""
    if isinstance(seeds, numbers.Number):
        return list(range(whole_number("seeds", seeds, high=MAX_SEEDS)))
    if isinstance(seeds, str) or not hasattr(seeds, "__len__"):
        raise InputError(f"seeds must be a count or a list of seeds, or 'auto' in compare; got {seeds!r}.")
    whole_number("The number of seeds", len(seeds), high=MAX_SEEDS)
    given = seeds.tolist() if hasattr(seeds, "tolist") else seeds
    listed = [whole_number("A seed", seed, 0) for seed in given]
    if repeated := [seed for seed, count in collections.Counter(listed).items() if count > 1]:
        raise InputError(f"Seeds are repeated: {repeated}. A repeat is not new evidence; list each once.")
    return listed


def family_seeds(seeds: int | Sequence[int] | None, rows: int) -> Seeds:
    """By default 8, or 4 more at a time until the smallest p would pass even Bonferroni's correction."""
    if seeds is None:
        seeds = next(n for n in range(8, 64, 4) if rows * 2 ** (1 - n) < 0.05)
    if len(listed := seed_list(seeds)) < MIN_SEEDS_OF_T_TEST:
        raise InputError(
            f"With {len(listed)} seeds no row could reach p < 0.05. Use {MIN_SEEDS_OF_T_TEST} or more, or "
            "leave seeds out for a number that suits the rows."
        )
    return choose_seeds(listed)
