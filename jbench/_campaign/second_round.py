"""Wins are earned twice.

Eight seeds cannot give a p-value small enough for a family-wise correction, and all ideas share one
baseline, so its unlucky seeds can hand every idea a win. Each trusted win is therefore tuned and tested
again, with its baseline, on fresh seeds, and corrected for the number of such wins.
"""

from collections.abc import Sequence

from jbench._plan import seeds
from jbench._plan.seeds import MAX_TUNING, Seeds
from jbench._results.result import Result
from jbench._stats.multiple import holm
from jbench._stats.paired import ALPHA, BETTER

MIN_TEST_SEEDS = 24


def is_win(verdict: str | None, trusted: bool | None) -> bool:
    return verdict == BETTER and bool(trusted)


def passes_screening(result: Result) -> bool:
    """A win that only coarse tuning puts in doubt goes on too, since more seeds may settle that.

    In a campaign of jbench 0.4 it did not, and counting it now would change that campaign's corrections.
    """
    faults = {warning.code for warning in result.warnings if warning.breaks_trust}
    possible_gain = result._evidence.baseline.tuning.possible_gain
    may_be_settled = faults == {"coarse_tuning"} and possible_gain is not None and possible_gain.by_neighbours
    return is_win(result.verdict, result.trusted or may_be_settled)


def fresh_seeds(screening: Seeds) -> Seeds:
    return seeds.fresh_seeds(screening, 2, max(MIN_TEST_SEEDS, len(screening.test)), MAX_TUNING)


def confirm(p_values: Sequence[float], wins: Sequence[bool], others: int = 0) -> list[tuple[float, bool]]:
    """For each candidate, its Holm-adjusted p-value and whether its win stands.

    A candidate that did not win again counts among the family with a p-value of 1, as do `others` more.
    """
    adjusted = holm([p if won else 1.0 for p, won in zip(p_values, wins, strict=True)] + [1.0] * others)
    return [(p, p < ALPHA) for p in adjusted[: len(p_values)]]
